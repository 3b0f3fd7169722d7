"""Decoding numbers with an `AttentionDecoder`, each output of which is its next input."""

from typing import Any

import keras
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.random import split_seed
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.attention.inspection import is_recording, record, recording
from keras_attn.layers.attention.masks import carried_mask
from keras_attn.layers.recurrent import cells
from keras_attn.layers.symbolic import as_shared


def _build(
    decoder: Any, head: keras.Layer, steps: int, first: Shape, memory: Shape, known: Shape | None
) -> None:
    check_positive(steps=steps)
    if len(first) != 2:
        raise InputError(f"Expected `first` of (batch, width). Received: {first}")
    if known is not None and (len(known) != 3 or known[1] not in (None, steps)):
        raise InputError(f"Expected `known` of (batch, {steps}, width). Received: {known}")
    width = first[-1] + (known[-1] if known else 0)
    if not decoder.built:
        decoder.build((None, steps, width), memory)
    if (expected := decoder._cell_input_width - decoder._fed_width) != width:
        raise InputError(f"The decoder takes inputs of width {expected}. Received: {width}")
    if (fed := head(keras.KerasTensor((None, decoder.output_width))).shape[-1]) != first[-1]:
        raise InputError(
            f"The head's output is the next input, so it must have the width {first[-1]} of "
            f"`first`. It has {fed}."
        )


def roll_out(
    decoder: Any,
    head: keras.Layer,
    steps: int,
    first: Tensor,
    memory: Tensor,
    initial_state: Nest = None,
    known: Tensor = None,
    memory_mask: Tensor = None,
    training: bool | None = None,
) -> Tensor:
    dtype = decoder.compute_dtype
    memory_mask = carried_mask(memory) if memory_mask is None else memory_mask
    first, memory = ops.cast(first, dtype), ops.cast(memory, dtype)
    shapes = (None if x is None else tuple(x.shape) for x in (first, memory, known))
    _build(decoder, head, steps, *shapes)  # type: ignore[arg-type]
    state, needs_weights = decoder._start(memory, memory_mask, initial_state), is_recording()
    given = {"step": ops.arange(steps)}
    if known is not None:
        given["known"] = ops.swapaxes(ops.cast(known, dtype), 0, 1)
    if training and getattr(decoder.attention, "seed_generator", None):
        given["seed"] = split_seed(decoder.attention.seed_generator, steps)

    def advance(carry: Nest, step: dict[str, Tensor]) -> tuple[Nest, Nest]:
        inputs, old = carry[0], state._make((*carry[1], state.memory))
        if known is not None:
            inputs = ops.concatenate([inputs, step["known"]], axis=-1)
        output, new, maps = decoder._step(run_cell, inputs, old, step.get("seed"), training)
        output = head(output, training=training)
        return (ops.cast(output, dtype), new[:3]), (output, *maps[:needs_weights])

    masks = decoder.cell, ops.shape(first)[0], decoder._cell_input_width, training
    with recording(None), cells.dropout_masks(*masks):
        run_cell = cells.stepper(decoder.cell, training)
        outputs, *maps = backend.scan(advance, (first, state[:3]), given)[1]
    if maps:
        record(decoder.attention, ops.moveaxis(maps[0], 0, maps[0].ndim - memory.ndim + 1))
    return ops.swapaxes(outputs, 0, 1)


@keras.saving.register_keras_serializable("keras_attn")
class RollOut(keras.Layer):
    """The node of `AttentionDecoder.roll_out` in a functional model. It takes tensors by name."""

    def __init__(self, decoder: Any, head: Any, steps: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.decoder, self.head = registry.get("layer", decoder), registry.get("layer", head)
        self.steps, self.dtype_policy = steps, self.decoder.dtype_policy

    def build(self, inputs_shape: dict[str, Shape]) -> None:
        shapes = (inputs_shape.get(name) for name in ("first", "memory", "known"))
        _build(self.decoder, self.head, self.steps, *shapes)  # type: ignore[arg-type]

    def call(self, inputs: dict[str, Nest], training: bool | None = None) -> Tensor:
        return roll_out(self.decoder, self.head, self.steps, **inputs, training=training)

    def compute_output_spec(self, inputs: dict[str, Nest], training: bool | None = None) -> Tensor:
        batch, width = inputs["first"].shape
        return keras.KerasTensor((batch, self.steps, width), self.head.compute_dtype)

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> None:
        return None

    def get_config(self) -> Config:
        parts = {"decoder": as_shared(self.decoder), "head": as_shared(self.head)}
        return {**super().get_config(), **parts, "steps": self.steps}
