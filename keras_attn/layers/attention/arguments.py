"""Normalizing and checking the arguments of a call to an attention layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keras import ops

from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.masks import combine_masks, masked_fill


class Arguments(NamedTuple):
    """The tensors of one call, each with at most one mask."""

    query: Tensor
    value: Tensor
    key: Tensor
    query_mask: Tensor
    value_mask: Tensor

    @property
    def real_queries(self) -> Tensor:
        """The query's mask. In self-attention the value's stands in for it."""
        is_own = self.query_mask is None and self.value is self.query
        return self.value_mask if is_own else self.query_mask


class Request(NamedTuple):
    """The other arguments of one call."""

    attention_mask: Tensor
    attention_bias: Tensor
    query_positions: Tensor
    causal: bool
    needs_weights: bool
    seed: Any
    training: bool | None


def unpack(query: Any, value: Any, key: Any) -> tuple[Any, Any, Any]:
    """Unpack the list form `layer([query, value, key])`, for tensors and shapes alike."""
    if not (isinstance(query, list | tuple) and not isinstance(query[0], int | None)):
        return query, value, key
    if value is not None or key is not None or len(query) > 3:
        raise InputError("Give `[query, value, key]` as one list or as separate arguments.")
    return _three(query)


def with_first_mask(options: Config, name: str) -> Config:
    """Rename the first input's mask to `mask`, the only one that Keras passes on to the output."""
    if options.get("mask") is None and options.get(name) is not None:
        options["mask"] = options.pop(name)
    return options


def sort_arguments(
    query: Any, value: Tensor, key: Tensor, masks: Sequence[Any], value_mask: Any, key_mask: Any
) -> Arguments:
    """Pair every tensor with its mask.

    Keras puts the masks of the first argument in `mask` when it is the only tensor and in
    `query_mask` otherwise. `masks` holds both; either may be a list that follows the inputs.
    """
    query, value, key = unpack(query, value, key)
    triples = [_three(mask if isinstance(mask, list | tuple) else [mask]) for mask in masks]
    by_tensor = zip(*triples, strict=True)
    query_mask, listed_value_mask, listed_key_mask = (combine_masks(*found) for found in by_tensor)
    value_mask = combine_masks(value_mask, key_mask, listed_value_mask, listed_key_mask)
    if value is None:
        value = query
        value_mask = query_mask if value_mask is None else combine_masks(value_mask, query_mask)
    check_mask("query", query_mask, query.shape[:-1])
    return Arguments(query, value, key, query_mask, value_mask)


def clean_memory(value: Tensor, key: Tensor, mask: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    """Check values and any keys, and zero their padding: a weight of 0 would not cancel NaN."""
    check_mask("value", mask, value.shape[:-1])
    check_shapes(value.shape, value.shape, (value if key is None else key).shape)
    value = masked_fill(ops.cast(value, dtype), mask)
    return value, value if key is None else masked_fill(ops.cast(key, dtype), mask)


def check_shapes(query: Shape, value: Shape, key: Shape) -> None:
    """Raise `InputError` for ranks and lengths that attention cannot take."""
    if len(query) not in (2, 3, 4) or len(value) not in (3, 4):
        hint = ". Does the layer before it need `return_sequences=True`?" if len(value) == 2 else ""
        raise InputError(
            "Expected a query of (batch, width) or (batch, steps, width), and a value of "
            "(batch, steps, width) or (batch, rows, columns, width). "
            f"Received: query {tuple(query)}, value {tuple(value)}{hint}"
        )
    if 0 in value[1:-1]:
        raise InputError(f"Expected at least one value to attend to. Received: {tuple(value)}")
    if not _agree(value[1:-1], key[1:-1]):
        raise InputError(
            f"Expected one key for each value. Received: value {tuple(value)}, key {tuple(key)}"
        )


def check_rows(query: Shape, value: Shape) -> None:
    """Raise `InputError` if the query and the value have different batch sizes."""
    if not _agree(query[:1], value[:1]):
        raise InputError(
            "Expected a query and a value with the same number of rows. "
            f"Received: query {tuple(query)}, value {tuple(value)}"
        )


def check_step(query: Shape, mask: Tensor, cache: Shape, width: int) -> None:
    """Raise `InputError` unless new tokens suit a layer and its cache."""
    if len(query) != 3 or not _agree((query[0], query[2]), (cache[0], width)):
        raise InputError(
            f"Expected new tokens of ({cache[0]}, steps, {width}), with a row for each of the "
            f"cache's. Received: {tuple(query)}"
        )
    check_mask("query", mask, query[:-1])


def check_mask(name: str, mask: Tensor, expected: Shape) -> None:
    """Raise `InputError` unless the mask has one entry for each step."""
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
