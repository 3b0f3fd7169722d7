"""A stack of recurrent layers that reads a padded sequence."""

from functools import partial
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.random import integer_seed
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.errors import check_choice
from keras_attn.layers.protocols import Encoded
from keras_attn.layers.recurrent import cells, cudnn
from keras_attn.layers.recurrent.add_and_norm import AddAndNorm
from keras_attn.layers.recurrent.cells import CELLS


@stored_as(junctions="add_and_norms")
class RecurrentEncoder(keras.Layer):
    """Recurrent layers over (B, T, D). It follows the `Encoder` protocol.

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
        self.add_and_norms = [
            AddAndNorm(residual, dropout, seed + depth, **options) for depth in range(num_layers)
        ]
        for add_and_norm in self.add_and_norms:
            add_and_norm.dropout.batch_axis = 1  # tensors are time-major, as replicas must know

    def build(self, inputs_shape: Shape) -> None:
        for index, cell in enumerate(self.cells):
            cell.build((None, inputs_shape[-1] if index < self.directions else self.output_width))
        for add_and_norm in self.add_and_norms:
            add_and_norm.build((None, None, self.output_width))
        kernels = [
            cudnn.find_kernel(cell, partial(_run_one_direction, cell)) for cell in self.cells
        ]
        self._kernels = kernels if all(kernels) else []

    def call(
        self, inputs: Tensor, mask: Tensor, training: bool | None = None
    ) -> tuple[Encoded, Tensor]:
        inputs, is_real = ops.swapaxes(inputs, 0, 1), ops.swapaxes(mask, 0, 1)
        for depth, add_and_norm in enumerate(self.add_and_norms):
            layer = slice(depth * self.directions, (depth + 1) * self.directions)
            if self._kernels and backend.can_use_cudnn():
                outputs, summary = _run_cudnn(self._kernels[layer], inputs, is_real)
            else:
                outputs, summary = _run_layer(self.cells[layer], inputs, is_real)
            inputs = add_and_norm(outputs, inputs, training=training)
        return Encoded(ops.swapaxes(inputs, 0, 1), summary), mask

    def start(self, batch_size: int) -> Nest:
        """Return the initial states of a unidirectional stack."""
        return [cells.initial_states(cell, batch_size) for cell in self.cells]

    def step(self, inputs: Tensor, states: Nest) -> tuple[Tensor, Nest]:
        """Run a unidirectional stack for one step, on (B, 1, D) inputs."""
        new_states = []
        for cell, add_and_norm, state in zip(self.cells, self.add_and_norms, states, strict=True):
            outputs, state = cells.stepper(cell, False)(inputs[:, 0], None, state)
            inputs = add_and_norm(outputs[:, None], inputs)
            new_states.append(state)
        return inputs, new_states

    def read(self, inputs: Tensor, states: Nest, mask: Tensor) -> tuple[Tensor, Nest]:
        """Do `step` over (B, n, D) inputs. Those that the (B, n) mask hides change no state."""

        def advance(states: Nest, given: Nest) -> tuple[Nest, Tensor]:
            outputs, new_states = self.step(given[0][:, None], states)
            return cells.select(given[1], new_states, states), outputs[:, 0]

        by_time = ops.swapaxes(inputs, 0, 1), ops.swapaxes(mask, 0, 1)
        states, outputs = backend.scan(advance, states, by_time)
        return ops.swapaxes(outputs, 0, 1), states

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def _in_direction(x: Tensor, direction: int) -> Tensor:
    """Reverse time for direction 1, the backward one."""
    return ops.flip(x, axis=0) if direction else x


def _run_cudnn(kernels: list[Any], inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    outputs = [
        kernel(_in_direction(inputs, d), _in_direction(mask, d)) for d, kernel in enumerate(kernels)
    ]
    joined = ops.concatenate([_in_direction(x, d) for d, x in enumerate(outputs)], axis=-1)
    return joined, ops.concatenate([x[-1] for x in outputs], axis=-1)


def _run_one_direction(cell: keras.Layer, inputs: Tensor, mask: Tensor) -> Tensor:
    return _run_layer([cell], inputs, mask)[0]


def _run_layer(layer: list[keras.Layer], inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Run a forward cell and any backward one over (T, B, D), side by side in one loop."""
    unrolled = [cells.unroll(cell, _in_direction(inputs, d), False) for d, cell in enumerate(layer)]
    steps = [(x, _in_direction(mask, d)) for d, (x, _) in enumerate(unrolled)]

    def advance(states: Nest, step: Nest) -> tuple[Nest, Nest]:
        kept = [
            cells.select(real, run_cell(x, None, old)[1], old)
            for (_, run_cell), (x, real), old in zip(unrolled, step, states, strict=True)
        ]
        return kept, [state[0] for state in kept]

    first = [cells.initial_states(cell, ops.shape(inputs)[1]) for cell in layer]
    last, outputs = backend.scan(advance, first, steps)
    joined = ops.concatenate([_in_direction(x, d) for d, x in enumerate(outputs)], axis=-1)
    return joined, ops.concatenate([state[0] for state in last], axis=-1)
