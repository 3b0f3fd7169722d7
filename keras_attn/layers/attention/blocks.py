"""Attention by blocks of queries, which skips the keys that they cannot see.

No (Tq, Tv) tensor is ever whole, so memory grows linearly with the length. A block still sees all
of its keys at once, which is why any score, alignment and position can be used.

- Under a narrow sliding window, each block and its own keys become a row of a larger batch.
- Otherwise a loop visits the blocks, and the backward pass computes each one's scores again.
  A compiled loop has one shape, so there are a few loops, or stages, each with the keys it needs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from keras import ops

from keras_attn import backend
from keras_attn._core.random import split_seed
from keras_attn._core.types import Tensor
from keras_attn.alignments import Alignment
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.masks import AttentionMasks

Attend: TypeAlias = Callable[[Tensor, Tensor, Tensor, AttentionMasks, Any], Tensor]
"""From a query, keys, values, their masks and a seed to the context. Time is the axis -2."""

BLOCK = 128
MOST_SCORES = 1024 * 1024
"""Up to this many scores for each row and head, computing them at once is faster."""
_MOST_STAGES = 8  # with which a causal mask saves 44% of the work, of a possible 50%


def is_worthwhile(queries: Any, keys: Any, window: int | None = None) -> bool:
    """Tell whether these lengths repay blocks. Those that a graph does not know never do."""
    if not (isinstance(queries, int) and isinstance(keys, int) and queries > BLOCK):
        return False
    return queries * keys > MOST_SCORES or (window is not None and 2 * (window + BLOCK) <= keys)


def run(
    attend: Callable[..., AttentionOutput],
    query: Tensor,
    memory: Memory,
    masks: AttentionMasks,
    seed: Any,
    return_weights: bool,
    alignment: Alignment,
) -> AttentionOutput:
    """Attend by blocks, unless the weights are wanted. A local alignment has its own windows."""
    given = query, memory.keys, memory.values, masks, seed
    if return_weights or alignment.window is not None:
        return attend(*given)
    return AttentionOutput(attend_by_blocks(lambda *x: attend(*x).context, *given), None, None)


def attend_by_blocks(
    attend: Attend, query: Tensor, keys: Tensor, values: Tensor, masks: AttentionMasks, seed: Any
) -> Tensor:
    """Return what `attend` would for these arguments, but for the random numbers that it draws."""
    length, key_count = query.shape[-2], keys.shape[-2]
    before, after = (masks.before, masks.after) if masks.is_diagonal else (None, None)
    if not is_worthwhile(length, key_count, before):
        return attend(query, keys, values, masks, seed)
    has_pairs = masks.pairs is not None or masks.bias is not None
    if before is not None and after is not None and not has_pairs:
        block = BLOCK * max(1, (before + after) // (4 * BLOCK))
        if block + before + after < key_count:
            return _attend_in_band(attend, query, keys, values, masks, seed, block)

    contexts, seeds = [], None if seed is None else split_seed(seed, -(-length // BLOCK))
    for stage in stages(length, is_causal=after is not None):
        start, stop = stage.start, stage.stop
        first = 0 if before is None else min(max(start - before, 0), key_count - 1)
        seen = slice(first, key_count if after is None else min(stop + after, key_count))
        own_seeds = None if seeds is None else seeds[start // BLOCK : -(-stop // BLOCK)]
        own = query[..., start:stop, :], keys[..., seen, :], values[..., seen, :]
        context = _loop(attend, *own, masks.crop(stage, seen), own_seeds)
        context, query, keys, values = backend.barrier((context, query, keys, values))
        contexts.append(context)
    return ops.concatenate(contexts, axis=-2)


def stages(length: int, is_causal: bool) -> list[slice]:
    """Divide the queries among the loops, in whole pairs of blocks."""
    pairs = -(-length // (2 * BLOCK))
    count = min(_MOST_STAGES, -(-pairs // 2)) if is_causal else 1
    stride = 2 * BLOCK * -(-pairs // count)
    return [slice(start, min(start + stride, length)) for start in range(0, length, stride)]


def _loop(
    attend: Attend, query: Tensor, keys: Tensor, values: Tensor, masks: AttentionMasks, seeds: Any
) -> Tensor:
    blocks = {"query": cut(query, -2, BLOCK)} | ({} if seeds is None else {"seed": seeds})
    shared = {"keys": keys, "values": values}
    for name, (x, axis) in masks.by_query().items():
        if x.shape[axis] == 1 and query.shape[-2] > 1:  # it is broadcast along the queries
            shared[name] = x
        else:
            blocks[name] = cut(x, axis, BLOCK)

    def attend_block(block: dict[str, Tensor], shared: dict[str, Tensor]) -> Tensor:
        given = {**block, **shared}
        query, keys, values, seed = (
            given.pop(x, None) for x in ("query", "keys", "values", "seed")
        )
        return attend(query, keys, values, replace(masks, **given), seed)

    return join(backend.map_recomputing(attend_block, blocks, shared), query.shape[-2])


def _attend_in_band(
    attend: Attend,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    masks: AttentionMasks,
    seed: Any,
    block: int,
) -> Tensor:
    """Attend under a sliding window, with each block and the keys around it as a row."""
    assert masks.before is not None and masks.after is not None
    count = -(-query.shape[-2] // block)
    earlier, later = -(-masks.before // block), -(-masks.after // block)

    def as_rows(blocks: Tensor) -> Tensor:
        return ops.reshape(blocks, (-1, *blocks.shape[2:]))

    def around_each_block(x: Tensor, axis: int) -> Tensor:
        size = (count + later) * block
        x = x[..., :size] if axis == -1 else x[..., :size, :]
        blocks = cut(_pad(x, axis, earlier * block, size - x.shape[axis]), axis, block)
        # On TensorFlow, the gradient of `blocks[n : n + count]` is ten times as slow.
        corner, sizes = [0] * (blocks.ndim - 1), [count, *ops.shape(blocks)[1:]]
        shifted = [ops.slice(blocks, [n, *corner], sizes) for n in range(earlier + 1 + later)]
        return as_rows(ops.concatenate(shifted, axis=axis))

    first_keys = (ops.arange(count, dtype="int32")[:, None, None] - earlier) * block
    band_masks = replace(
        masks,
        values=around_each_block(masks.values, -1),
        positions=as_rows(cut(masks.positions, -1, block)),
        aligned=as_rows(cut(masks.aligned, -1, block) - first_keys),
        indices=as_rows(cut(masks.indices, -1, block) - first_keys),
        is_diagonal=False,
    )
    memory = around_each_block(keys, -2), around_each_block(values, -2)
    context = attend_by_blocks(attend, as_rows(cut(query, -2, block)), *memory, band_masks, seed)
    return join(ops.reshape(context, (count, -1, *context.shape[1:])), query.shape[-2])


def _pad(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    if not (before or after):
        return x
    widths = [(0, 0)] * x.ndim
    widths[axis] = (before, after)
    is_mask = ops.dtype(x) == "bool"  # which not every backend pads
    return ops.pad(ops.cast(x, "int32"), widths) > 0 if is_mask else ops.pad(x, widths)


def cut(x: Tensor, axis: int, block: int) -> Tensor:
    """(B, ..., T, ...) -> (blocks, B, ..., block, ...), with the last block filled up."""
    x, axis = _pad(x, axis, 0, -x.shape[axis] % block), axis % x.ndim
    shape = ops.shape(x)
    x = ops.reshape(x, (*shape[:axis], x.shape[axis] // block, block, *shape[axis + 1 :]))
    return ops.moveaxis(x, axis, 0)


def join(blocks: Tensor, length: int) -> Tensor:
    """(blocks, B, ..., block, D) -> (B, ..., length, D)."""
    x = ops.moveaxis(blocks, 0, blocks.ndim - 3)
    x = ops.reshape(x, (*ops.shape(x)[:-3], x.shape[-3] * x.shape[-2], x.shape[-1]))
    return x[..., :length, :]
