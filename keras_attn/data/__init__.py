"""Readers, the tokenizer and batching. These work on strings and arrays, and know no model."""

from keras_attn.data.batching.samples import SampleBatches, SceneBatches, scatter
from keras_attn.data.batching.tokens import CaptionBatches, PairBatches, TextBatches, pad
from keras_attn.data.io.feature_cache import cached_features
from keras_attn.data.io.idx import read_idx
from keras_attn.data.io.image_store import StoredImages, read_images, store_images
from keras_attn.data.io.text import read_lines
from keras_attn.data.preprocessing.scaling import Columns
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.tfidf import TfIdf
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.data.readers.captions import Captioned, find_captioned, read_captioned
from keras_attn.data.readers.corpus import read_corpus, read_inputs
from keras_attn.data.readers.examples import Examples, Reader, read_small_digits
from keras_attn.data.readers.frames import read_frame, read_table
from keras_attn.data.readers.image_pairs import ImagePairs, read_image_pairs
from keras_attn.data.readers.labelled import read_labelled
from keras_attn.data.readers.parallel import hold_out, read_parallel
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.data.readers.tagged import read_tagged
from keras_attn.data.readers.vectors import read_vectors
from keras_attn.data.series.encoder import SeriesEncoder
from keras_attn.data.series.timeline import split_by_time
from keras_attn.data.synthetic.clusters import generate_clusters
from keras_attn.data.synthetic.memory_tasks import EpisodeBatches, Episodes, generate_episodes
from keras_attn.data.synthetic.series import generate_sales
from keras_attn.data.synthetic.texts import generate_arithmetic, generate_dates, generate_reviews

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
    "Schema",
    "SeriesEncoder",
    "StoredImages",
    "Table",
    "TableEncoder",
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
    "generate_sales",
    "hold_out",
    "pad",
    "read_captioned",
    "read_corpus",
    "read_frame",
    "read_idx",
    "read_image_pairs",
    "read_images",
    "read_inputs",
    "read_labelled",
    "read_lines",
    "read_parallel",
    "read_small_digits",
    "read_table",
    "read_tagged",
    "read_vectors",
    "scatter",
    "split_by_time",
    "store_images",
]
