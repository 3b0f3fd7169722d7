"""A token embedding that can be tied to the output layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.errors import InputError


class TokenEmbedding(keras.Layer):
    """An embedding with dropout whose table can also serve as the output layer.

    The table is kept small, as an output layer needs, and looked-up vectors are scaled by
    sqrt(width) to unit variance (Vaswani et al. 2017). The model that owns it saves its settings.
    """

    def __init__(self, size: int, width: int, dropout: float, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = width**0.5
        initializer = keras.initializers.RandomNormal(stddev=0.5 / self.scale)
        self.table = self.add_weight(name="table", shape=(size, width), initializer=initializer)
        self.dropout = keras.layers.Dropout(dropout, seed=seed, dtype=self.dtype_policy)
        self.build(None)

    def build(self, ids_shape: Shape | None) -> None:
        pass

    def call(self, ids: Tensor, training: bool | None = None) -> Tensor:
        vectors = ops.take(self.table, ops.cast(ids, "int32"), axis=0)
        return self.dropout(vectors * self.scale, training=training)

    def logits(self, vectors: Tensor) -> Tensor:
        """Score every token against (N, width) or (B, T, width) vectors."""
        formula = "nd,vd->nv" if vectors.ndim == 2 else "btd,vd->btv"
        return ops.einsum(formula, vectors, ops.cast(self.table, vectors.dtype))

    def load(self, vectors: Any, vocabulary: Sequence[str]) -> None:
        """Start from pretrained vectors: an array with a row for each id, or a dict by token."""
        table = np.array(ops.convert_to_numpy(self.table)) * self.scale
        if isinstance(vectors, Mapping):
            known = [i for i, token in enumerate(vocabulary) if token in vectors]
            if not known:
                raise InputError("No token of the vocabulary has a vector in `embeddings`.")
            table[known] = [vectors[vocabulary[i]] for i in known]
        elif np.shape(vectors) == table.shape:
            table = np.asarray(vectors)
        else:
            raise InputError(
                f"Expected `embeddings` of shape {table.shape}. Received: {np.shape(vectors)}"
            )
        self.table.assign(table / self.scale)


def vector_width(vectors: Any) -> int:
    """Return the width of pretrained vectors, in either form that `TokenEmbedding.load` takes."""
    return len(next(iter(vectors.values() if isinstance(vectors, Mapping) else vectors)))
