"""Readers, the tokenizer and batching. These work on strings and arrays, and know no model."""

from keras_attn.data.arithmetic import generate_arithmetic
from keras_attn.data.batching import CaptionBatches, PairBatches, TextBatches, pad
from keras_attn.data.caption_files import find_captioned
from keras_attn.data.captions import Captioned, read_captioned
from keras_attn.data.clusters import generate_clusters
from keras_attn.data.columns import Columns
from keras_attn.data.corpus import read_corpus
from keras_attn.data.dates import generate_dates
from keras_attn.data.examples import Examples, Reader, read_small_digits
from keras_attn.data.feature_cache import cached_features
from keras_attn.data.idx import read_idx
from keras_attn.data.image_pairs import ImagePairs, read_image_pairs
from keras_attn.data.image_store import StoredImages, read_images, store_images
from keras_attn.data.labelled import read_labelled
from keras_attn.data.memory_tasks import EpisodeBatches, Episodes, generate_episodes
from keras_attn.data.parallel import hold_out, read_parallel
from keras_attn.data.reviews import generate_reviews
from keras_attn.data.sample_batches import SampleBatches
from keras_attn.data.scenes import SceneBatches, scatter
from keras_attn.data.table import Table, read_table
from keras_attn.data.tagged import read_tagged
from keras_attn.data.text import read_lines
from keras_attn.data.tfidf import TfIdf
from keras_attn.data.tokenizer import Tokenizer

__all__ = [
    "CaptionBatches",
    "Captioned",
    "Columns",
    "EpisodeBatches",
    "Episodes",
    "Examples",
    "ImagePairs",
    "PairBatches",
    "Reader",
    "SampleBatches",
    "SceneBatches",
    "StoredImages",
    "Table",
    "TextBatches",
    "TfIdf",
    "Tokenizer",
    "cached_features",
    "find_captioned",
    "generate_arithmetic",
    "generate_clusters",
    "generate_dates",
    "generate_episodes",
    "generate_reviews",
    "hold_out",
    "pad",
    "read_captioned",
    "read_corpus",
    "read_idx",
    "read_image_pairs",
    "read_images",
    "read_labelled",
    "read_lines",
    "read_parallel",
    "read_small_digits",
    "read_table",
    "read_tagged",
    "scatter",
    "store_images",
]
