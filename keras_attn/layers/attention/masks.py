"""Padding, causal and attention masks, and the positions of queries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Self

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.plugin import full_precision
from keras_attn._core.types import Shape, Tensor
from keras_attn.errors import InputError


@dataclass(frozen=True)
class AttentionMasks:
    """What each query of one call may see, kept in parts so that none need be (Tq, Tv).

    Attributes:
        values: The padding mask, (B, Tv).
        positions: Each query's position, counted from its row's first real token, (B, Tq).
        aligned: The index of the value that has the same position, (B, Tq).
        indices: The index around which a causal mask or a sliding window lies, (B, Tq).
        before: How many values before that index a query sees, or `None` for all.
        after: How many after it. A causal mask makes this 0.
        is_diagonal: Whether `indices` is known to be 0, 1, 2... in every row.
        pairs: The caller's `attention_mask`, (B or 1, heads or 1, Tq or 1, Tv).
        bias: The caller's `attention_bias`, in the same form.
    """

    values: Tensor
    positions: Tensor
    aligned: Tensor
    indices: Tensor
    before: int | None = None
    after: int | None = None
    is_diagonal: bool = False
    pairs: Tensor = None
    bias: Tensor = None

    def dense(self) -> Tensor:
        """Combine the masks into one that broadcasts to (B, heads, Tq, Tv)."""
        mask = self._within_reach(self.values[:, None], self._all_indices())[:, None]
        return mask if self.pairs is None else ops.logical_and(mask, self.pairs)

    def at(self, indices: Tensor) -> Tensor:
        """Look up one head's mask at (B, Tq, W) indices of values."""
        mask = self._within_reach(gather_steps(self.values, indices), indices)
        return mask if self.pairs is None else ops.logical_and(mask, look_up(self.pairs, indices))

    def distances(self, indices: Tensor = None) -> Tensor:
        """Return the positions of all values, or of those at `indices`, minus their queries'."""
        return (self._all_indices() if indices is None else indices) - self.aligned[..., None]

    def span(self) -> tuple[Tensor, Tensor]:
        """Return the first index that each query can see, and the length up to the last."""
        mask = self.values[:, None] if self.pairs is None else self.dense()[:, 0]
        first, last = first_true(mask), last_true(mask)
        if self.before is not None:
            first = ops.maximum(first, self.indices - self.before)
        if self.after is not None:
            last = ops.minimum(last, self.indices + self.after)
        return first, ops.maximum(last - first + 1, 0)

    def by_query(self) -> dict[str, tuple[Tensor, int]]:
        """Return the tensors that have an axis of queries, each with that axis."""
        axes = {"positions": -1, "aligned": -1, "indices": -1, "pairs": -2, "bias": -2}
        return {x: (getattr(self, x), axes[x]) for x in axes if getattr(self, x) is not None}

    def crop(self, queries: slice, keys: slice) -> Self:
        """Keep the masks of some queries and some keys."""
        return replace(
            self._map_pairs(lambda x: x[:, :, slice(None) if x.shape[2] == 1 else queries, keys]),
            values=self.values[:, keys],
            positions=self.positions[:, queries],
            aligned=self.aligned[:, queries] - keys.start,
            indices=self.indices[:, queries] - keys.start,
            is_diagonal=False,
        )

    def of_head(self, head: int) -> Self:
        return self._map_pairs(lambda x: x if x.shape[1] == 1 else x[:, head : head + 1])

    def heads_as_rows(self, count: int) -> Self:
        """Make each of `count` heads a row of the batch."""

        def as_rows(x: Tensor) -> Tensor:
            sizes = ops.shape(x)[2:]
            x = ops.broadcast_to(x, (ops.shape(self.values)[0], count, *sizes))
            return ops.reshape(x, (-1, 1, *sizes))

        names = ("values", "positions", "aligned", "indices")
        rows = {name: ops.repeat(getattr(self, name), count, axis=0) for name in names}
        return replace(self._map_pairs(as_rows), **rows)

    def _map_pairs(self, change: Callable[[Tensor], Tensor]) -> Self:
        pairs, bias = (None if x is None else change(x) for x in (self.pairs, self.bias))
        return replace(self, pairs=pairs, bias=bias)

    def _all_indices(self) -> Tensor:
        return ops.arange(ops.shape(self.values)[1], dtype="int32")

    def _within_reach(self, mask: Tensor, indices: Tensor) -> Tensor:
        if self.before is not None:
            mask = ops.logical_and(mask, indices >= self.indices[..., None] - self.before)
        if self.after is not None:
            mask = ops.logical_and(mask, indices <= self.indices[..., None] + self.after)
        return mask


def make_masks(
    query: Tensor,
    value_mask: Tensor,
    *,
    query_mask: Tensor = None,
    attention_mask: Tensor = None,
    attention_bias: Tensor = None,
    query_positions: Tensor = None,
    causal: bool = False,
    window: int | None = None,
    head_axes: Shape = (),
) -> AttentionMasks:
    """Flatten the masks of one call, whatever the ranks of its query and value."""
    values = flatten_steps(value_mask[..., None])[..., 0]
    batch, steps, _ = ops.shape(flatten_steps(query))
    if query_positions is None:
        positions = indices = ops.broadcast_to(ops.arange(steps, dtype="int32"), (batch, steps))
        if query_mask is not None and query.ndim == 3:
            positions = indices - first_true(query_mask)[:, None]  # padding may come first
        aligned = positions + first_true(values)[:, None]
    else:
        positions = ops.broadcast_to(ops.cast(query_positions, "int32"), ops.shape(query)[:-1])
        positions = ops.reshape(positions, (batch, steps))
        indices = aligned = positions + first_true(values)[:, None]

    pairs = bias = None
    if attention_mask is not None:
        pairs = _by_pair("an attention mask", as_mask(attention_mask), query, value_mask, head_axes)
    if attention_bias is not None:
        bias = ops.convert_to_tensor(attention_bias)
        if ops.dtype(bias) == "bool":
            raise InputError("`attention_bias` is added to the scores. A mask is `attention_mask`.")
        # A row of minus infinity would have no softmax.
        bias = ops.maximum(ops.cast(bias, full_precision(ops.dtype(query))), -1e29)
        bias = _by_pair("an attention bias", bias, query, value_mask, head_axes)
    reach = None if window is None else window - 1
    band = reach, 0 if causal else reach, query_positions is None
    return AttentionMasks(values, positions, aligned, indices, *band, pairs, bias)


def _by_pair(what: str, x: Tensor, query: Tensor, value_mask: Tensor, head_axes: Shape) -> Tensor:
    """Shape a mask or a bias as (B or 1, heads or 1, Tq or 1, Tv)."""
    given, steps = tuple(x.shape), (*query.shape[1:-1], *value_mask.shape[1:])
    if x.ndim < len(steps) + 2:
        x = x[(None,) * (len(steps) + 1 - x.ndim)][:, None]
    elif not head_axes and query.ndim > 2:
        x = x[None]  # a single head has no axis of its own, so this is refused
    expected = (query.shape[0], *(head_axes or (1,)), *steps)
    if x.ndim > len(expected) or any(
        isinstance(size, int) and isinstance(wanted, int) and size not in (1, wanted)
        for size, wanted in zip(x.shape, expected, strict=True)
    ):
        by_head = f", or with an axis of heads to {expected}" if head_axes else ""
        raise InputError(
            f"Expected {what} that broadcasts to {(query.shape[0], *steps)}{by_head}. "
            f"Received: {given}"
        )
    queries = ops.shape(query)[1:-1]
    if all(isinstance(size, int) and size == 1 for size in x.shape[2 : query.ndim]):
        queries = (1,) * len(queries)
    keys, leading = ops.shape(value_mask)[1:], ops.shape(x)[:2]
    x = ops.broadcast_to(x, (*leading, *queries, *keys))
    return ops.reshape(x, (*leading, prod(queries), prod(keys)))


def look_up(pairs: Tensor, indices: Tensor) -> Tensor:
    """Pick (B, Tq, W) indices of values from one head's mask or bias."""
    whole = ops.broadcast_to(pairs[:, 0], (*ops.shape(indices)[:2], ops.shape(pairs)[-1]))
    return ops.take_along_axis(whole, indices, axis=-1)


def keep_last_query(
    query: Tensor, masks: AttentionMasks, mask: Tensor
) -> tuple[Tensor, AttentionMasks]:
    """Keep each row's last unmasked query, (B, Dq), and its masks."""
    if mask is None:
        mask = ops.ones(ops.shape(query)[:-1], "bool")
    index = last_true(flatten_steps(mask[..., None])[..., 0])

    def last(x: Tensor, axis: int) -> Tensor:
        if isinstance(x.shape[axis], int) and x.shape[axis] == 1:
            return x
        x = ops.broadcast_to(x, (ops.shape(index)[0], *ops.shape(x)[1:]))
        return ops.take_along_axis(x, index[(..., *[None] * (x.ndim - 1))], axis=axis % x.ndim)

    kept = {name: last(*found) for name, found in masks.by_query().items()}
    return last(flatten_steps(query), 1)[:, 0], replace(masks, is_diagonal=False, **kept)


def first_true(mask: Tensor) -> Tensor:
    """Find the first true along the last axis; 0 if there is none."""
    return ops.cast(ops.argmax(ops.cast(mask, "int32"), axis=-1), "int32")


def last_true(mask: Tensor) -> Tensor:
    """Find the last true along the last axis; 0 if there is none."""
    return ops.max(ops.cast(mask, "int32") * ops.arange(ops.shape(mask)[-1], dtype="int32"), -1)


def gather_steps(sequences: Tensor, indices: Tensor) -> Tensor:
    """Pick (B, Tq, W) steps from each row of (B, Tv, ...)."""
    batch, length = ops.shape(sequences)[:2]
    flat = ops.reshape(sequences, (-1, *sequences.shape[2:]))
    return ops.take(flat, indices + length * ops.arange(batch, dtype="int32")[:, None, None], 0)


def scatter_add(weights: Tensor, indices: Tensor, length: Tensor) -> Tensor:
    """Add up (B, Tq, W) weights at their indices among all positions: (B, Tq, length)."""
    batch, steps = ops.shape(weights)[:2]
    starts = length * ops.reshape(ops.arange(batch * steps, dtype="int32"), (batch, steps, 1))
    flat = ops.segment_sum(
        ops.reshape(weights, (-1,)), ops.reshape(indices + starts, (-1,)), batch * steps * length
    )
    return ops.reshape(flat, (batch, steps, length))


def combine_masks(*masks: Tensor) -> Tensor:
    """Combine masks with a logical and, skipping `None`. Return `None` if all are `None`."""
    given = [as_mask(mask) for mask in masks if mask is not None]
    return reduce(ops.logical_and, given) if given else None


def as_mask(mask: Tensor) -> Tensor:
    """Cast a mask to bool. An additive mask would come out inverted, so it is refused.

    That check is skipped inside a compiled function, where the values are not known.
    """
    mask = ops.convert_to_tensor(mask)
    is_float = keras.backend.is_float_dtype(mask.dtype)
    if is_float and not backend.is_traced(mask) and ops.any(mask < 0):
        raise InputError(
            "Expected a mask that is true or 1 at real positions. Received one with negative "
            "values. For a mask that is meant to be added to the scores, give `mask == 0`."
        )
    return ops.cast(mask, "bool")


def carried_mask(x: Tensor) -> Tensor:
    """Return the mask that Keras carries with `x`, or else one that is all true."""
    return _MaskReader(name="mask_reader", autocast=False)(x)


class _MaskReader(keras.Layer):
    """Keras shows a tensor's mask only to a layer that is called on it."""

    def call(self, x: Tensor, mask: Tensor = None) -> Tensor:
        return ops.ones(ops.shape(x)[:-1], "bool") if mask is None else mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def masked_fill(x: Tensor, mask: Tensor) -> Tensor:
    """Put zeros in `x` wherever a mask over its leading axes is false."""
    if mask is None:
        return x
    return ops.where(mask[(..., *[None] * (x.ndim - mask.ndim))], x, ops.zeros((), x.dtype))


def flatten_steps(x: Tensor) -> Tensor:
    """Make a sequence (B, T, D) of one vector (B, D) or of a grid (B, H, W, D)."""
    if x.ndim == 4:
        batch, height, width, _ = ops.shape(x)
        return ops.reshape(x, (batch, height * width, x.shape[-1]))
    return x if x.ndim == 3 else x[:, None]
