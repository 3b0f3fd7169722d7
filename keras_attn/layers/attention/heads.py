"""Several attention heads as a pure function, on (B, heads, T, D) queries, keys and values."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.random import split_seed
from keras_attn._core.types import Tensor
from keras_attn.alignments import Alignment, Soft
from keras_attn.layers.attention import blocks, flash
from keras_attn.layers.attention.head import (
    AttentionOutput,
    Memory,
    attend_one_head,
    drop,
    run_score,
)
from keras_attn.layers.attention.masks import AttentionMasks
from keras_attn.positions import Position
from keras_attn.scores import Dot, General, ScaledDot, Score


class Heads(NamedTuple):
    """The parts of the heads. There is one score and one alignment for each, or one for all."""

    scores: Sequence[Score]
    alignments: Sequence[Alignment]
    position: Position | None
    dropout: float


def attend_heads(
    heads: Heads,
    query: Tensor,
    memory: Memory,
    masks: AttentionMasks,
    seed: Any,
    return_weights: bool,
) -> AttentionOutput:
    """Return each head's context and weights. Keys and values may have fewer heads."""
    if not return_weights and _suits_flash(heads, query, memory.keys, masks, seed):
        return AttentionOutput(_flash_context(query, memory.keys, memory.values, masks), None, None)
    in_turn = not return_weights and blocks.is_worthwhile(query.shape[2], memory.keys.shape[2])
    attend = partial(_attend_at_once, heads, return_weights=return_weights, in_turn=in_turn)
    return blocks.run(attend, query, memory, masks, seed, return_weights, heads.alignments[0])


def _attend_at_once(
    heads: Heads,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    masks: AttentionMasks,
    seed: Any,
    *,
    return_weights: bool,
    in_turn: bool,
) -> AttentionOutput:
    """`in_turn` runs separate heads one after another, so that they do not take memory at once."""
    count = query.shape[1]
    keys, values = repeat_heads(keys, count), repeat_heads(values, count)
    position = heads.position if heads.position and heads.position.adds_bias else None
    # A local window may lie elsewhere in each head, and so gives each its own distances.
    is_apart = len(heads.scores) > 1 or bool(position and heads.alignments[0].window is not None)
    groups = count if is_apart else 1
    seeds = [None] * groups if seed is None else split_seed(seed, groups)
    if not is_apart and type(heads.alignments[0]) is Soft and not return_weights:
        context = _softmax_context(heads, position, query, keys, values, masks, seeds[0])
        return AttentionOutput(context, None, None)

    def position_bias(distances: Tensor, head: int) -> Tensor:
        assert position is not None
        if is_apart:
            return position.score_bias(distances)[:, head]  # type: ignore[index]
        return _as_rows(position.score_bias(distances[::count]))

    outputs: list[tuple[Tensor, ...]] = []
    for head in range(groups):
        if in_turn and outputs:
            outputs[-1], query = backend.barrier((outputs[-1], query))
        own = head % len(heads.scores)
        q, k, v = (x[:, head] if is_apart else _as_rows(x) for x in (query, keys, values))
        output = attend_one_head(
            heads.scores[own],
            heads.alignments[own],
            heads.dropout,
            q,
            k,
            v,
            masks=masks.of_head(head) if is_apart else masks.heads_as_rows(count),
            seed=seeds[head],
            return_weights=return_weights,
            position_bias=partial(position_bias, head=head) if position else None,
        )
        outputs.append(output if return_weights else output[:1])
    joined = [
        ops.stack(list(parts), axis=1) if is_apart else _as_heads(parts[0], count)
        for parts in zip(*outputs, strict=True)
    ]
    return AttentionOutput(*joined) if return_weights else AttentionOutput(joined[0], None, None)


def _suits_flash(
    heads: Heads, query: Tensor, keys: Tensor, masks: AttentionMasks, seed: Any
) -> bool:
    """Tell whether long sequences suit `flash`, which is faster than other blocks."""
    return (
        all(type(score) in (Dot, ScaledDot, General) for score in heads.scores)
        and type(heads.alignments[0]) is Soft
        and not (heads.position and heads.position.adds_bias)
        and (seed is None or not heads.dropout)
        and masks.is_diagonal
        and all(x is None for x in (masks.before, masks.pairs, masks.bias))
        and blocks.is_worthwhile(query.shape[2], keys.shape[2])
        and backend.cudnn_is_allowed()  # which it is not for a second derivative
    )


def _flash_context(query: Tensor, keys: Tensor, values: Tensor, masks: AttentionMasks) -> Tensor:
    count = query.shape[1]
    q, k, v = (
        ops.cast(_as_rows(repeat_heads(x, count)), query.dtype) for x in (query, keys, values)
    )
    real = ops.repeat(masks.values, count, axis=0)
    context = flash.attend(q, k, v, real, causal=masks.after == 0)
    return ops.cast(_as_heads(context, count), values.dtype)


def project_keys(scores: Sequence[Score], keys: Tensor) -> Tensor:
    """Apply each head's `Score.project_keys`. With one score, grouped keys stay grouped."""
    if len(scores) == 1:
        return _as_heads(scores[0].project_keys(_as_rows(keys)), keys.shape[1])
    keys = repeat_heads(keys, len(scores))
    return ops.stack([score.project_keys(keys[:, i]) for i, score in enumerate(scores)], axis=1)


def repeat_heads(x: Tensor, count: int, axis: int = 1) -> Tensor:
    """Give each query head the keys or values of its group, as in grouped-query attention."""
    return x if x.shape[axis] == count else ops.repeat(x, count // x.shape[axis], axis=axis)


def _softmax_context(
    heads: Heads,
    position: Position | None,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    masks: AttentionMasks,
    seed: Any,
) -> Tensor:
    """Compute the commonest case in fewer passes: the masks are one term, which heads share."""
    count, score, is_seen = query.shape[1], heads.scores[0], masks.dense()
    term = 0.0 if masks.bias is None else masks.bias
    if position is not None:
        term = term + position.score_bias(masks.distances())  # type: ignore[operator]
    term = ops.cast(ops.where(is_seen, term, -1e30), query.dtype)
    scores = _as_heads(run_score(score, _as_rows(query), _as_rows(keys)), count) + term
    is_single = isinstance(scores.shape[-1], int) and scores.shape[-1] == 1  # Keras would warn
    weights = _as_rows(ops.exp(scores - scores) if is_single else ops.softmax(scores))
    weights = drop(weights, heads.dropout, None if seed is None else split_seed(seed, 2)[1])
    context = _as_heads(ops.matmul(ops.cast(weights, values.dtype), _as_rows(values)), count)
    return context * ops.cast(ops.any(is_seen, axis=-1, keepdims=True), context.dtype)


def _as_rows(x: Tensor) -> Tensor:
    """(B, heads, T, D) -> (B * heads, T, D)."""
    return ops.reshape(x, (-1, *ops.shape(x)[2:]))


def _as_heads(x: Tensor, count: int) -> Tensor:
    return ops.reshape(x, (-1, count, *ops.shape(x)[1:]))
