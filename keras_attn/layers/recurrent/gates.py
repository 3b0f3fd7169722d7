"""Keras' own cells, with their inputs projected for all steps at once.

One large matrix product, and one for its gradient, is much faster than a small one at each step.
The weights are the cell's, and so is the result.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import keras
from keras import ops

from keras_attn._core.batch import flatten_rows
from keras_attn._core.types import Nest, Tensor

Advance: TypeAlias = Callable[[Tensor, Tensor, list[Nest]], tuple[Tensor, list[Nest]]]
"""A step function: `(this step's input, any fed-back input, states) -> (output, states)`."""


def can_project_ahead(cell: Any) -> bool:
    return (
        type(cell) in _GATES
        and cell.use_bias
        and getattr(cell, "reset_after", True)
        and not (cell.dropout or cell.recurrent_dropout)
    )


def project_ahead(cell: Any, inputs: Tensor) -> tuple[Tensor, Advance]:
    """Project (T, B, D) inputs by the kernel's first D rows. Return them and a step function."""
    kernel, recurrent_kernel, bias = (
        ops.cast(ops.convert_to_tensor(weight), cell.compute_dtype)
        for weight in (cell.kernel, cell.recurrent_kernel, cell.bias)
    )
    steps, batch, width = ops.shape(inputs)
    flat = flatten_rows(ops.cast(inputs, cell.compute_dtype))
    bias, recurrent_bias = (bias[0], bias[1]) if bias.ndim == 2 else (bias, None)
    projected = ops.reshape(ops.matmul(flat, kernel[:width]) + bias, (steps, batch, bias.shape[0]))
    fed_kernel = kernel[width:]

    def advance(x: Tensor, fed: Tensor, states: list[Nest]) -> tuple[Tensor, list[Nest]]:
        if fed is not None:
            x = x + ops.matmul(fed, fed_kernel)
        recurrent = ops.matmul(states[0], recurrent_kernel)
        if recurrent_bias is not None:
            recurrent = recurrent + recurrent_bias
        states = _GATES[type(cell)](cell, x, recurrent, states)
        return states[0], states

    return projected, advance


def _simple(cell: Any, x: Tensor, recurrent: Tensor, states: list[Tensor]) -> list[Tensor]:
    return [cell.activation(x + recurrent)]


def _gru(cell: Any, x: Tensor, recurrent: Tensor, states: list[Tensor]) -> list[Tensor]:
    x_update, x_reset, x_candidate = ops.split(x, 3, axis=-1)
    h_update, h_reset, h_candidate = ops.split(recurrent, 3, axis=-1)
    gate = cell.recurrent_activation
    candidate = cell.activation(x_candidate + gate(x_reset + h_reset) * h_candidate)
    return [candidate + gate(x_update + h_update) * (states[0] - candidate)]


def _lstm(cell: Any, x: Tensor, recurrent: Tensor, states: list[Tensor]) -> list[Tensor]:
    input_gate, forget_gate, candidate, output_gate = ops.split(x + recurrent, 4, axis=-1)
    gate = cell.recurrent_activation
    cell_state = gate(forget_gate) * states[1] + gate(input_gate) * cell.activation(candidate)
    return [gate(output_gate) * cell.activation(cell_state), cell_state]


_GATES = {
    keras.layers.SimpleRNNCell: _simple,
    keras.layers.GRUCell: _gru,
    keras.layers.LSTMCell: _lstm,
}
