"""Callbacks for `fit`."""

from collections.abc import Iterable
from typing import Any

import keras

from keras_attn.data.tokenizer import as_texts
from keras_attn.metrics.text import translation_scores


class TranslationScores(keras.callbacks.Callback):
    """Adds `val_bleu`, `val_chrf` and `val_exact_match` to the logs of each epoch.

    List it before the callbacks that monitor them, and give those `mode="max"`.

    Args:
        source: Validation sentences.
        target: Their translations.
        beam_size: 1 is greedy decoding.
    """

    def __init__(self, source: Iterable[str], target: Iterable[str], beam_size: int = 1) -> None:
        super().__init__()
        self.source, self.target, self.beam_size = as_texts(source), as_texts(target), beam_size

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        translations = self.model.translate(self.source, self.beam_size)
        lowercase = self.model.target_tokenizer.lowercase
        scores = translation_scores(translations, self.target, lowercase=lowercase)
        logs.update({f"val_{name}": value for name, value in scores.items()})
