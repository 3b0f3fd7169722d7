"""A stack of recurrent layers that reads a padded sequence."""

from functools import partial
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn.errors import check_choice
from keras_attn.layers import cells, cudnn
from keras_attn.seeds import integer_seed
from keras_attn.types import Nest, Shape, Tensor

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
        check_choice("cell", cell, tuple(CELLS))
        seed = integer_seed(seed)
        options = {"dtype": self.dtype_policy}
        self.directions = 2 if bidirectional else 1
        self.output_width = units * self.directions
        self.cells = [
            CELLS[cell](units, seed=seed, **options) for _ in range(num_layers * self.directions)
        ]
        self.junctions = [
            Junction(residual, dropout, seed + depth, **options) for depth in range(num_layers)
        ]
        for junction in self.junctions:
            junction.dropout.batch_axis = 1  # time comes first here, which replicas need to know

    def build(self, inputs_shape: Shape) -> None:
        for index, cell in enumerate(self.cells):
            cell.build((None, inputs_shape[-1] if index < self.directions else self.output_width))
        for junction in self.junctions:
            junction.build((None, None, self.output_width))
        kernels = [cudnn.find_kernel(cell, partial(_read_one_way, cell)) for cell in self.cells]
        self._kernels = kernels if all(kernels) else []

    def call(
        self, inputs: Tensor, mask: Tensor, training: bool | None = None
    ) -> tuple[Tensor, Tensor]:
        inputs, mask = ops.swapaxes(inputs, 0, 1), ops.swapaxes(mask, 0, 1)
        for depth, junction in enumerate(self.junctions):
            layer = slice(depth * self.directions, (depth + 1) * self.directions)
            if self._kernels and backend.can_use_cudnn():
                outputs, summary = _read_with_cudnn(self._kernels[layer], inputs, mask)
            else:
                outputs, summary = _read(self.cells[layer], inputs, mask)
            inputs = junction(outputs, inputs, training=training)
        return ops.swapaxes(inputs, 0, 1), summary

    def start(self, batch_size: int) -> Nest:
        """Give the first states of a stack that has one direction."""
        return [cells.initial_states(cell, batch_size) for cell in self.cells]

    def step(self, inputs: Tensor, states: Nest) -> tuple[Tensor, Nest]:
        """Run such a stack for one step, on (B, 1, D) inputs."""
        new_states = []
        for cell, junction, state in zip(self.cells, self.junctions, states, strict=True):
            outputs, state = cells.stepper(cell, False)(inputs[:, 0], None, state)
            inputs = junction(outputs[:, None], inputs)
            new_states.append(state)
        return inputs, new_states

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def _turn(x: Tensor, direction: int) -> Tensor:
    """Reverse time for direction 1, the backward one."""
    return ops.flip(x, axis=0) if direction else x


def _read_with_cudnn(kernels: list[Any], inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    outputs = [kernel(_turn(inputs, d), _turn(mask, d)) for d, kernel in enumerate(kernels)]
    joined = ops.concatenate([_turn(x, d) for d, x in enumerate(outputs)], axis=-1)
    return joined, ops.concatenate([x[-1] for x in outputs], axis=-1)


def _read_one_way(cell: keras.Layer, inputs: Tensor, mask: Tensor) -> Tensor:
    return _read([cell], inputs, mask)[0]


def _read(layer: list[keras.Layer], inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Run a forward cell and any backward one over (T, B, D), side by side in one loop."""
    unrolled = [cells.unroll(cell, _turn(inputs, d), False) for d, cell in enumerate(layer)]
    steps = [(shares, _turn(mask, d)) for d, (shares, _) in enumerate(unrolled)]

    def advance(states: Nest, step: Nest) -> tuple[Nest, Nest]:
        kept = [
            cells.select(real, run_cell(share, None, old)[1], old)
            for (_, run_cell), (share, real), old in zip(unrolled, step, states, strict=True)
        ]
        return kept, [state[0] for state in kept]

    first = [cells.initial_states(cell, ops.shape(inputs)[1]) for cell in layer]
    last, outputs = backend.scan(advance, first, steps)
    joined = ops.concatenate([_turn(x, d) for d, x in enumerate(outputs)], axis=-1)
    return joined, ops.concatenate([state[0] for state in last], axis=-1)
