"""Sorting out the many ways in which an attention layer can be called."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_attn import backend
from keras_attn.errors import InputError
from keras_attn.types import Shape, Tensor


class Arguments(NamedTuple):
    """The tensors of one call, each with at most one mask."""

    query: Tensor
    value: Tensor
    key: Tensor
    query_mask: Tensor
    value_mask: Tensor


def unpack(query: Any, value: Any, key: Any) -> tuple[Any, Any, Any]:
    """Spell out `layer([query, value, key])`, for tensors and shapes alike."""
    if not (isinstance(query, list | tuple) and not isinstance(query[0], int | None)):
        return query, value, key
    if value is not None or key is not None or len(query) > 3:
        raise InputError("Give `[query, value, key]` as one list or as separate arguments.")
    return _three(query)


def sort_arguments(
    query: Any, value: Tensor, key: Tensor, masks: Sequence[Any], value_mask: Any, key_mask: Any
) -> Arguments:
    """Give every tensor its mask.

    Keras puts the masks of the first argument in `mask` when it is the only tensor and in
    `query_mask` otherwise. `masks` holds both; either may be a list that follows the inputs.
    """
    query, value, key = unpack(query, value, key)
    by_tensor = zip(
        *(_three(m if isinstance(m, list | tuple) else [m]) for m in masks), strict=True
    )
    query_mask, listed_value_mask, listed_key_mask = (both(*found) for found in by_tensor)
    value_mask = both(value_mask, key_mask, listed_value_mask, listed_key_mask)
    if value is None:
        value, value_mask = query, both(value_mask, query_mask)
    check_mask("query", query_mask, query.shape[:-1])
    return Arguments(query, value, key, query_mask, value_mask)


def both(*masks: Tensor) -> Tensor:
    """Join masks with `and`; None if all are."""
    given = [as_mask(mask) for mask in masks if mask is not None]
    return reduce(ops.logical_and, given) if given else None


def as_mask(mask: Tensor) -> Tensor:
    """Cast to bool. An additive mask would come out inverted, so refuse it where values show."""
    mask = ops.convert_to_tensor(mask)
    is_float = keras.backend.is_float_dtype(mask.dtype)
    if is_float and not backend.is_traced(mask) and ops.any(mask < 0):
        raise InputError(
            "Expected a mask that is true or 1 at real positions. Received one with negative "
            "values. For a mask that is meant to be added to the scores, give `mask == 0`."
        )
    return ops.cast(mask, "bool")


def carried_mask(x: Tensor) -> Tensor:
    """Give the mask that Keras carries with `x`, or else one that is all true."""
    return _MaskReader(name="mask_reader", autocast=False)(x)


class _MaskReader(keras.Layer):
    """Keras shows a tensor's mask only to a layer that is called on it."""

    def call(self, x: Tensor, mask: Tensor = None) -> Tensor:
        return ops.ones(ops.shape(x)[:-1], "bool") if mask is None else mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def blank(x: Tensor, mask: Tensor) -> Tensor:
    """Put zeros in `x` wherever a mask over its leading axes is false."""
    if mask is None:
        return x
    return ops.where(mask[(..., *[None] * (x.ndim - mask.ndim))], x, ops.zeros((), x.dtype))


def clean_memory(value: Tensor, key: Tensor, mask: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    """Check values and any keys, and zero their padding: a weight of 0 would not cancel NaN."""
    check_mask("value", mask, value.shape[:-1])
    check_shapes(value.shape, value.shape, (value if key is None else key).shape)
    value = blank(ops.cast(value, dtype), mask)
    return value, value if key is None else blank(ops.cast(key, dtype), mask)


def flatten_steps(x: Tensor) -> Tensor:
    """Make a sequence (B, T, D) of one vector (B, D) or of a grid (B, H, W, D)."""
    if x.ndim == 4:
        batch, height, width, _ = ops.shape(x)
        return ops.reshape(x, (batch, height * width, x.shape[-1]))
    return x if x.ndim == 3 else x[:, None]


def check_shapes(query: Shape, value: Shape, key: Shape) -> None:
    """Refuse ranks and lengths that attention has no meaning for."""
    if len(query) not in (2, 3, 4) or len(value) not in (3, 4):
        raise InputError(
            "Expected a query of (batch, width) or (batch, steps, width), and a value of "
            "(batch, steps, width) or (batch, rows, columns, width). "
            f"Received: query {tuple(query)}, value {tuple(value)}"
            + ". Does the layer before it need `return_sequences=True`?"
            * (len(value) == 2)
        )
    if 0 in value[1:-1]:
        raise InputError(f"Expected at least one value to attend to. Received: {tuple(value)}")
    if not _agree(value[1:-1], key[1:-1]):
        raise InputError(
            f"Expected one key for each value. Received: value {tuple(value)}, key {tuple(key)}"
        )


def check_rows(query: Shape, value: Shape) -> None:
    """Refuse batches that do not pair off."""
    if not _agree(query[:1], value[:1]):
        raise InputError(
            "Expected a query and a value with the same number of rows. "
            f"Received: query {tuple(query)}, value {tuple(value)}"
        )


def check_mask(name: str, mask: Tensor, expected: Shape) -> None:
    """Refuse a mask that does not have one entry for each step."""
    if mask is not None and not _agree(mask.shape[1:], expected[1:]):
        raise InputError(
            f"Expected a {name} mask of shape {tuple(expected)}. Received: {tuple(mask.shape)}"
        )


def _agree(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and not any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(first, second, strict=True)
    )


def _three(items: Sequence[Any]) -> tuple[Any, Any, Any]:
    first, second, third = [*items, None, None][:3]
    return first, second, third
