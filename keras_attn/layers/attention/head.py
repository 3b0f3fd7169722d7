"""One attention head as a pure function: scores, then weights, then a weighted sum."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from keras_attn._core.random import draw_uniform, split_seed
from keras_attn._core.types import Tensor
from keras_attn.alignments import Alignment, Focus
from keras_attn.errors import InputError
from keras_attn.layers.attention.masks import AttentionMasks, gather_steps, look_up, scatter_add
from keras_attn.scores import Score


class Memory(NamedTuple):
    """The keys and values that `prepare` projects once for many queries. All are batch-first.

    Attributes:
        keys: The projected keys.
        values: The values, of which the context vector is a weighted sum.
        mask: True at real positions, (B, Tv), or (B, H, W) for a grid.
    """

    keys: Tensor
    values: Tensor
    mask: Tensor


class AttentionOutput(NamedTuple):
    """The result of an attention head.

    Attributes:
        context: The context vectors, (B, Tq, D).
        weights: The attention weights, (B, Tq, Tv). They may be `None` if they were not asked for.
        probabilities: The weights before any sampling, in the same form.
    """

    context: Tensor
    weights: Tensor
    probabilities: Tensor


def attend_one_head(
    score: Score,
    alignment: Alignment,
    dropout: float,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    masks: AttentionMasks,
    seed: Tensor,
    *,
    return_weights: bool,
    position_bias: Callable[[Tensor], Tensor] | None = None,
) -> AttentionOutput:
    """Attend from (B, Tq, Dq) queries to (B, Tv, D) values. `seed` is None outside training."""
    query = ops.cast(query, score.compute_dtype)
    focus = Focus(query, ops.cast(masks.aligned, query.dtype))
    if alignment.window is None:
        indices, scores, mask = None, run_score(score, query, keys), masks.dense()[:, 0]
    else:
        indices, inside, focus = _place_windows(alignment, alignment.window, focus, masks)
        scores = _score_windows(score, query, gather_steps(keys, indices))
        mask = ops.logical_and(inside, masks.at(indices))
    if masks.bias is not None:
        scores = scores + (masks.bias[:, 0] if indices is None else look_up(masks.bias, indices))
    if position_bias is not None:
        scores = scores + position_bias(masks.distances(indices))
    probabilities = alignment(scores, mask, focus)

    seeds = (None, None) if seed is None else split_seed(seed, 2)
    weights = alignment.choose(probabilities, seeds[0])
    used = ops.cast(drop(weights, dropout, seeds[1]), values.dtype)

    if alignment.window is None:
        return AttentionOutput(ops.matmul(used, values), weights, probabilities)
    context = ops.einsum("bqw,bqwd->bqd", used, gather_steps(values, indices))
    if not return_weights:
        return AttentionOutput(context, None, None)
    length = ops.shape(values)[1]
    weights, probabilities = (scatter_add(x, indices, length) for x in (weights, probabilities))
    return AttentionOutput(context, weights, probabilities)


def drop(weights: Tensor, rate: float, seed: Tensor) -> Tensor:
    if not rate or seed is None:
        return weights
    return ops.where(draw_uniform(weights, seed) < rate, 0, weights / (1 - rate))


def run_score(score: Score, query: Tensor, keys: Tensor) -> Tensor:
    scores = score(query, keys)
    if scores.ndim != 3:
        raise InputError(
            f"The {type(score).__name__} score must give (batch, queries, keys). "
            f"It gave {tuple(scores.shape)}."
        )
    return scores


def _place_windows(
    alignment: Alignment, window: int, focus: Focus, masks: AttentionMasks
) -> tuple[Tensor, Tensor, Focus]:
    """Return each window's indices (B, Tq, W), which of them exist, and the focus with offsets."""
    dtype = focus.query.dtype
    centres = alignment.centres(focus, *(ops.cast(x, dtype) for x in masks.span()))[..., None]
    nearest = ops.cast(ops.floor(ops.stop_gradient(centres) + 0.5), "int32")
    wanted = nearest + ops.arange(-window, window + 1, dtype="int32")
    indices = ops.clip(wanted, 0, ops.shape(masks.values)[1] - 1)
    offsets = ops.cast(wanted, dtype) - centres
    return indices, ops.equal(indices, wanted), focus._replace(offsets=offsets)


def _score_windows(score: Score, query: Tensor, keys: Tensor) -> Tensor:
    """Score each query against its own keys (B, Tq, W, D), by making it a row of the batch."""
    batch, steps = ops.shape(query)[:2]
    size, width = keys.shape[2:]
    scores = run_score(
        score, ops.reshape(query, (-1, 1, query.shape[-1])), ops.reshape(keys, (-1, size, width))
    )
    return ops.reshape(scores, (batch, steps, size))
