"""Running any Keras RNN cell a step at a time, and Keras' own cells faster.

For those, the inputs of all steps are projected at once. One large matrix product, and one for its
gradient, is much faster than a small one at each step. The weights and the result are the cell's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any, TypeAlias

import keras
from keras import ops, tree

from keras_attn._core.batch import flatten_rows
from keras_attn._core.types import Nest, Tensor

Advance: TypeAlias = Callable[[Tensor, Tensor, list[Nest]], tuple[Tensor, list[Nest]]]
"""A step function: `(this step's input, any fed-back input, states) -> (output, states)`."""

CELLS = {
    "lstm": keras.layers.LSTMCell,
    "gru": keras.layers.GRUCell,
    "rnn": keras.layers.SimpleRNNCell,
}


def output_width(cell: keras.Layer) -> int:
    return getattr(cell, "output_size", None) or tree.flatten(cell.state_size)[0]


def initial_states(cell: keras.Layer, batch_size: Tensor) -> list[Nest]:
    """Return the cell's own initial states, or zeros."""
    if hasattr(cell, "get_initial_state"):
        return _as_list(cell.get_initial_state(batch_size=batch_size))
    sizes = _as_list(cell.state_size)
    return tree.map_structure(lambda size: ops.zeros((batch_size, size), cell.compute_dtype), sizes)


def last_output(cell: keras.Layer, states: list[Nest]) -> Tensor:
    """Find the output that goes with some states: the top cell's first, as in Keras' cells."""
    top = states[-1] if isinstance(cell, keras.layers.StackedRNNCells) else states
    first = tree.flatten(top)[0]
    if tuple(first.shape[1:]) == (output_width(cell),):
        return first
    return ops.zeros((ops.shape(first)[0], output_width(cell)), cell.compute_dtype)


def stepper(cell: keras.Layer, training: bool | None) -> Advance:
    """Return the cell's step function. It keeps the states' structure, as compiled loops need."""
    options = {"training": bool(training)} if "training" in signature(cell.call).parameters else {}

    def advance(inputs: Tensor, fed: Tensor, states: list[Nest]) -> tuple[Tensor, list[Nest]]:
        inputs = inputs if fed is None else ops.concatenate([inputs, fed], axis=-1)
        output, new_states = cell(inputs, states, **options)
        return output, tree.pack_sequence_as(states, tree.flatten(new_states))

    return advance


def unroll(cell: keras.Layer, inputs: Tensor, training: bool | None) -> tuple[Tensor, Advance]:
    """Prepare a loop over (T, B, D) inputs. Return the tensor to scan, and the step function."""
    if can_project_ahead(cell):
        return project_ahead(cell, inputs)
    return inputs, stepper(cell, training)


def select(mask: Tensor, new: Nest, old: Nest) -> Nest:
    """Take each row from `new` where the (B,) mask is true, and from `old` elsewhere."""
    return tree.map_structure(
        lambda a, b: ops.where(mask[(..., *[None] * (a.ndim - 1))], a, b), new, old
    )


@contextmanager
def dropout_masks(
    cell: keras.Layer, batch_size: Tensor, input_width: int, training: bool | None
) -> Iterator[None]:
    """Draw the cell's dropout masks ahead of a loop, and forget them after it.

    Keras' cells draw them on first use, which a traced loop forbids, and keep them for good.
    """
    dropping = []
    for inner in getattr(cell, "cells", [cell]):
        if training and hasattr(inner, "get_dropout_mask"):
            dropping.append(inner)
            inner.get_dropout_mask(ops.ones((batch_size, input_width), inner.compute_dtype))
            inner.get_recurrent_dropout_mask(
                ops.ones((batch_size, output_width(inner)), inner.compute_dtype)
            )
        input_width = output_width(inner)
    try:
        yield
    finally:
        for inner in dropping:
            inner.reset_dropout_mask()
            inner.reset_recurrent_dropout_mask()


def _as_list(states: Nest) -> list[Nest]:
    return list(states) if tree.is_nested(states) else [states]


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
