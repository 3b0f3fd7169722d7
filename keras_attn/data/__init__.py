"""Readers, the tokenizer and batching. These work on strings and arrays, and know no model."""

from keras_attn.data.batching import PairBatches, pad
from keras_attn.data.dates import generate_dates
from keras_attn.data.parallel import hold_out, read_parallel
from keras_attn.data.text import read_lines
from keras_attn.data.tokenizer import Tokenizer

__all__ = [
    "PairBatches",
    "Tokenizer",
    "generate_dates",
    "hold_out",
    "pad",
    "read_lines",
    "read_parallel",
]
