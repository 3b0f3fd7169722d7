"""Character-level word features from a CNN (dos Santos and Zadrozny 2014)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Shape, Tensor
from keras_attn.layers.dense import Dense
from keras_attn.layers.text.token_embedding import TokenEmbedding

_LENGTH, _WINDOW, _WIDTH = 16, 4, 24
_BUCKETS = 1021  # a prime. Code points share these, so that no alphabet has to be kept
_BEGIN, _END = _BUCKETS + 1, _BUCKETS + 2


def spell(words: Sequence[str]) -> np.ndarray:
    """Return character ids, (words, 16), with start and end marks. Long words lose their middle."""
    encoded = np.zeros((len(words), _LENGTH), "int32")
    for row, word in zip(encoded, words, strict=True):
        ids = [_BEGIN, *(1 + ord(character) % _BUCKETS for character in word), _END]
        row[: len(ids)] = ids if len(ids) <= _LENGTH else ids[: _LENGTH // 2] + ids[-_LENGTH // 2 :]
    return encoded


@stored_as("Spelling")
class CharacterCNN(keras.Layer):
    """A convolution over the character ids of `spell`, max-pooled: (B, T, 16) -> (B, T, units).

    The model that owns it saves its settings.
    """

    def __init__(self, units: int, dropout: float, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        options = {"dtype": self.dtype_policy}
        self.units = units
        self.embedding = TokenEmbedding(_END + 1, _WIDTH, 0.0, seed, **options)
        self.filters = Dense(units, **options)
        self.dropout = keras.layers.Dropout(dropout, seed=seed, **options)
        self.build(None)

    def build(self, ids_shape: Shape | None) -> None:
        self.filters.build((None, _WINDOW * _WIDTH))

    def call(self, ids: Tensor, training: bool | None = None) -> Tensor:
        vectors = self.embedding(ops.reshape(ids, (-1, _LENGTH)))
        places = _LENGTH - _WINDOW + 1
        # As one matrix product, this trains much faster on a CPU than as a `Conv1D`.
        windows = ops.concatenate([vectors[:, i : i + places] for i in range(_WINDOW)], axis=-1)
        found = self.filters(ops.reshape(windows, (-1, _WINDOW * _WIDTH)))
        pooled = ops.max(ops.reshape(found, (-1, places, self.units)), axis=1)
        features = ops.reshape(ops.tanh(pooled), (*ops.shape(ids)[:2], self.units))
        return self.dropout(features, training=training)
