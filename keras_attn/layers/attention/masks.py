"""Padding, causal and attention masks, and the positions of queries."""

from functools import reduce
from typing import NamedTuple

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError


class AttentionMasks(NamedTuple):
    """The masks of one call, kept apart so that local attention needs no (Tq, Tv) mask."""

    values: Tensor  # (B, Tv) bool: the padding mask
    positions: Tensor  # (B, Tq): each query's position, counted from the first real value
    causal_limit: Tensor = None  # (B, Tq): the last visible index, under a causal mask
    pairs: Tensor = None  # (B, Tq, Tv) bool: the caller's `attention_mask`

    def dense(self) -> Tensor:
        """Combine the masks into one that broadcasts to (B, Tq, Tv)."""
        mask = self.values[:, None]
        if self.causal_limit is not None:
            indices = ops.arange(ops.shape(self.values)[1])
            mask = ops.logical_and(mask, indices <= self.causal_limit[..., None])
        return mask if self.pairs is None else ops.logical_and(mask, self.pairs)

    def at(self, indices: Tensor) -> Tensor:
        """Look up the mask at (B, Tq, W) indices of values."""
        if self.pairs is not None:
            return ops.take_along_axis(self.dense(), indices, axis=-1)
        mask = gather_steps(self.values, indices)
        if self.causal_limit is not None:
            mask = ops.logical_and(mask, indices <= self.causal_limit[..., None])
        return mask

    def span(self) -> tuple[Tensor, Tensor]:
        """Return the first index that each query can see, and the length up to the last."""
        mask = self.values[:, None] if self.pairs is None else self.dense()
        first, last = first_true(mask), last_true(mask)
        if self.causal_limit is not None:
            last = ops.minimum(last, self.causal_limit)
        return first, ops.maximum(last - first + 1, 0)


def make_masks(
    query: Tensor,
    value_mask: Tensor,
    query_mask: Tensor,
    attention_mask: Tensor,
    query_positions: Tensor,
    causal: bool,
) -> AttentionMasks:
    """Flatten the masks of one call, whatever the ranks of its query and value."""
    values = flatten_steps(value_mask[..., None])[..., 0]
    batch, steps, _ = ops.shape(flatten_steps(query))
    if query_positions is None:
        positions = indices = ops.broadcast_to(ops.arange(steps, dtype="int32"), (batch, steps))
        if query_mask is not None and query.ndim == 3:
            positions = indices - first_true(query_mask)[:, None]  # padding may come first
    else:
        positions = ops.broadcast_to(ops.cast(query_positions, "int32"), ops.shape(query)[:-1])
        positions = ops.reshape(positions, (batch, steps))
        indices = positions + first_true(values)[:, None]

    pairs = None
    if attention_mask is not None:
        pairs = as_mask(attention_mask)
        if query.ndim == 2 and pairs.ndim == value_mask.ndim + 1 and pairs.shape[1] == 1:
            pairs = pairs[:, 0]
        expected = (*query.shape[:-1], *value_mask.shape[1:])
        if pairs.ndim > len(expected) or any(
            isinstance(size, int) and isinstance(wanted, int) and size not in (1, wanted)
            for size, wanted in zip(pairs.shape[::-1], expected[::-1], strict=False)
        ):
            raise InputError(
                f"Expected an attention mask that broadcasts to {expected}. "
                f"Received: {tuple(pairs.shape)}"
            )
        pairs = ops.broadcast_to(pairs, (*ops.shape(query)[:-1], *ops.shape(value_mask)[1:]))
        pairs = ops.reshape(pairs, (batch, steps, ops.shape(values)[1]))
    return AttentionMasks(values, positions, indices if causal else None, pairs)


def keep_last_query(
    query: Tensor, masks: AttentionMasks, mask: Tensor
) -> tuple[Tensor, AttentionMasks]:
    """Keep each row's last unmasked query, (B, Dq), and its masks."""
    if mask is None:
        mask = ops.ones(ops.shape(query)[:-1], "bool")
    index = last_true(flatten_steps(mask[..., None])[..., 0])[:, None, None]

    def last(x: Tensor) -> Tensor:
        if x is None:
            return None
        return ops.take_along_axis(x, index if x.ndim == 3 else index[..., 0], axis=1)

    return last(flatten_steps(query))[:, 0], AttentionMasks(masks.values, *map(last, masks[1:]))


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
