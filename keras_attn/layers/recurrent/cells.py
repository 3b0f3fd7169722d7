"""Running any Keras RNN cell a step at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature

import keras
from keras import ops, tree

from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.recurrent import gates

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


def stepper(cell: keras.Layer, training: bool | None) -> gates.Advance:
    """Return the cell's step function. It keeps the states' structure, as compiled loops need."""
    options = {"training": bool(training)} if "training" in signature(cell.call).parameters else {}

    def advance(inputs: Tensor, fed: Tensor, states: list[Nest]) -> tuple[Tensor, list[Nest]]:
        inputs = inputs if fed is None else ops.concatenate([inputs, fed], axis=-1)
        output, new_states = cell(inputs, states, **options)
        return output, tree.pack_sequence_as(states, tree.flatten(new_states))

    return advance


def unroll(
    cell: keras.Layer, inputs: Tensor, training: bool | None
) -> tuple[Tensor, gates.Advance]:
    """Prepare a loop over (T, B, D) inputs. Return the tensor to scan, and the step function."""
    if gates.can_project_ahead(cell):
        return gates.project_ahead(cell, inputs)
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
