"""Measures of quality, on strings and arrays."""

from keras_attn.metrics.perplexity import Perplexity
from keras_attn.metrics.text import bleu, chrf, exact_match, translation_scores

__all__ = ["Perplexity", "bleu", "chrf", "exact_match", "translation_scores"]
