"""Measures of quality, on strings and arrays."""

from keras_attn.metrics.classes import class_scores, confusion_matrix, regression_scores
from keras_attn.metrics.perplexity import Perplexity
from keras_attn.metrics.samples import (
    frechet_distance,
    kernel_distance,
    mode_coverage,
    precision_recall,
)
from keras_attn.metrics.tables import (
    closest_row_distances,
    column_similarities,
    pair_similarities,
    utility_score,
)
from keras_attn.metrics.tags import entity_scores, tag_scores
from keras_attn.metrics.text import bleu, caption_scores, chrf, exact_match, translation_scores

__all__ = [
    "Perplexity",
    "bleu",
    "caption_scores",
    "chrf",
    "class_scores",
    "closest_row_distances",
    "column_similarities",
    "confusion_matrix",
    "entity_scores",
    "exact_match",
    "frechet_distance",
    "kernel_distance",
    "mode_coverage",
    "pair_similarities",
    "precision_recall",
    "regression_scores",
    "tag_scores",
    "translation_scores",
    "utility_score",
]
