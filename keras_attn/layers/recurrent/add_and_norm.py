"""The connection between two layers of a recurrent stack."""

from typing import Any

import keras

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Shape, Tensor


@stored_as("Junction")
class AddAndNorm(keras.Layer):
    """Dropout, then optionally a residual connection and layer normalization ("add and norm").

    The residual connection is left out where the recurrent layer changed the width.
    """

    def __init__(self, residual: bool, dropout: float, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = keras.layers.Dropout(dropout, seed=seed, dtype=self.dtype_policy)
        self.norm = None
        if residual:
            self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype_policy)

    def build(self, outputs_shape: Shape) -> None:
        if self.norm is not None:
            self.norm.build(outputs_shape)

    def call(self, outputs: Tensor, inputs: Tensor, training: bool | None = None) -> Tensor:
        outputs = self.dropout(outputs, training=training)
        if self.norm is None:
            return outputs
        return self.norm(outputs + inputs if inputs.shape[-1] == outputs.shape[-1] else outputs)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None
