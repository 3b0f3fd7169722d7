"""A stack of recurrent layers that reads a padded sequence."""

from typing import Any

import keras
from keras import ops

from keras_attn.errors import check_choice
from keras_attn.seeds import integer_seed
from keras_attn.types import Shape, Tensor

RECURRENT_LAYERS = {
    "lstm": keras.layers.LSTM,
    "gru": keras.layers.GRU,
    "rnn": keras.layers.SimpleRNN,
}
CELLS = {
    "lstm": keras.layers.LSTMCell,
    "gru": keras.layers.GRUCell,
    "rnn": keras.layers.SimpleRNNCell,
}


class Junction(keras.Layer):
    """What follows a recurrent layer: dropout, then perhaps a residual and layer normalization.

    The residual is left out where the layer changed the width.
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


class RecurrentEncoder(keras.Layer):
    """Recurrent layers over (B, T, D). Gives the states (B, T, width) and a summary (B, width).

    `units` is the width of each direction. The model that owns it saves its settings.
    """

    def __init__(
        self,
        units: int,
        cell: str,
        num_layers: int,
        bidirectional: bool,
        residual: bool,
        dropout: float,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("cell", cell, tuple(RECURRENT_LAYERS))
        seed = integer_seed(seed)
        options = {"dtype": self.dtype_policy}
        self.directions = 2 if bidirectional else 1
        self.output_width = units * self.directions
        self.recurrent, self.junctions = [], []
        for depth in range(num_layers):
            layer = RECURRENT_LAYERS[cell](
                units, return_sequences=True, return_state=True, seed=seed, **options
            )
            self.recurrent.append(
                keras.layers.Bidirectional(layer, **options) if bidirectional else layer
            )
            self.junctions.append(Junction(residual, dropout, seed + depth, **options))

    def build(self, inputs_shape: Shape) -> None:
        for layer, junction in zip(self.recurrent, self.junctions, strict=True):
            layer.build(inputs_shape)
            inputs_shape = (None, None, self.output_width)
            junction.build(inputs_shape)

    def call(
        self, inputs: Tensor, mask: Tensor = None, training: bool | None = None
    ) -> tuple[Tensor, Tensor]:
        for layer, junction in zip(self.recurrent, self.junctions, strict=True):
            outputs, *states = layer(inputs, mask=mask, training=training)
            inputs = junction(outputs, inputs, training=training)
        last_outputs = states[:: len(states) // self.directions]
        return inputs, ops.concatenate(last_outputs, axis=-1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None
