"""Kohonen's two learning rules, over a block of scaled rows. Rows of weight 0 change nothing."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.backend import distributed
from keras_attn.layers.som import SOMLayer, best_matching_units, inverse_root, split_missing
from keras_attn.models.maps.coded import Coded

_STRIDE = 32


class Tally(NamedTuple):
    """How an epoch has gone so far. It stays on the device."""

    wins: Tensor  # the weight that each cell has won
    error: Tensor  # the mean distance to the winner

    @classmethod
    def empty(cls, cells: int) -> "Tally":
        return cls(np.zeros(cells, "float32"), np.zeros((), "float32"))


def gather(model: Coded, has_gaps: bool, block: Nest, sums: Nest, tally: Tally) -> Nest:
    """The batch rule's first half: add to each cell's sums, of values and of their weights."""
    layer, (x, weights), own = model.map, block, distributed.part()
    costs, x, seen = model._costs(x, has_gaps)
    winners, costs = best_matching_units(costs)
    shares = weights[:, None] if seen is None else weights[:, None] * seen
    parts = zip(sums, (_target(model, x) * shares, shares), strict=True)
    sums = [total + own.total(ops.segment_sum(part, winners, layer.cells)) for total, part in parts]
    return sums, *_count(layer, tally, *map(own.joined, (winners, costs, weights)))


def spread(model: Coded, has_gaps: bool, cells: Tensor, sums: Nest, sigma: Tensor) -> Tensor:
    """Its second half, for some cells: the damped sum of values over the damped sum of weights."""
    damping = ops.relu(
        model.map.neighborhood_weights(cells, sigma)
    )  # a mean has no negative weights
    values, weights = (backend.exact_einsum("ab,bc->ac", damping, total) for total in sums)
    means = values / ops.where(weights > 0, weights, 1)
    return ops.where(weights > 0, means, ops.take(model.map.prototypes, cells, axis=0))


def online(
    model: Coded,
    has_gaps: bool,
    x: Tensor,
    weights: Tensor,
    alphas: Tensor,
    sigmas: Tensor,
    tally: Tally,
) -> Nest:
    """W_i += alpha Damp(i, winner) (x - W_i), row by row. Gives W, the tally and the errors."""
    layer, inputs = model.map, (x, alphas, sigmas)
    is_plain = not (has_gaps or layer.neighborhood.repels or layer.distance == "cosine")
    if is_plain and x.shape[1] > 2 * _STRIDE and x.shape[0] % _STRIDE == 0:
        strides = [ops.reshape(part, (-1, _STRIDE, *part.shape[1:])) for part in inputs]
        prototypes, found = backend.scan(lambda *a: _stride(layer, *a), layer.prototypes, strides)
    else:
        prototypes, found = backend.scan(
            lambda *a: _row(model, has_gaps, *a), layer.prototypes, inputs
        )
    winners, costs = (ops.reshape(part, (-1,)) for part in found)
    codebook = ops.reshape(prototypes, layer.codebook.shape)
    return codebook, *_count(layer, tally, winners, costs, weights)


def _row(model: Coded, has_gaps: bool, prototypes: Tensor, inputs: Nest) -> Nest:
    layer, (row, alpha, sigma) = model.map, inputs
    row, seen = split_missing(row[None]) if has_gaps else (row[None], None)
    row = _target(model, row)
    moves = row - prototypes if seen is None else (row - prototypes) * seen
    if layer.distance == "cosine":
        costs = layer.costs(row, seen, prototypes)[0]
    else:
        costs = ops.sum(moves * moves, axis=-1)
    winner, cost = best_matching_units(costs)
    moved = prototypes + alpha * layer.neighborhood_weights(winner, sigma)[:, None] * moves
    if layer.neighborhood.repels:  # or a cell that never wins is pushed to infinity
        low, high = ops.min(prototypes, axis=0), ops.max(prototypes, axis=0)
        moved = ops.minimum(ops.maximum(moved, ops.minimum(low, row)), ops.maximum(high, row))
    return moved, (winner, cost)


def _stride(layer: SOMLayer, prototypes: Tensor, inputs: Nest) -> Nest:
    """Do what `_row` does for several wide rows, with the prototypes read and written just once.

    When W moves a share h of the way to x, its squared distance from a later row y becomes
    (1 - h) |W - y|^2 + h |x - y|^2 - h (1 - h) |W - x|^2. So the winners follow from distances.
    """
    rows, alphas, sigmas = inputs
    order = ops.arange(_STRIDE, dtype="int32")

    def step(table: Tensor, inputs: Nest) -> Nest:
        # A row to come has its distances in the table, and a past one its share in each prototype.
        now, apart, alpha, sigma = inputs
        costs = ops.take(table, now, axis=0)
        winner, cost = best_matching_units(costs)
        share = alpha * layer.neighborhood_weights(winner, sigma)
        kept = (1 - share) * table
        later = kept + share * (apart[:, None] - (1 - share) * costs)
        earlier = ops.where(order[:, None] < now, kept, share)
        return ops.where(order[:, None] > now, later, earlier), (winner, cost)

    table = ops.transpose(layer.costs(prototypes, None, rows))
    shares, found = backend.scan(
        step, table, (order, layer.costs(rows, None, rows), alphas, sigmas)
    )
    left = 1 - ops.sum(shares, axis=0)
    return left[:, None] * prototypes + backend.exact_einsum("bk,bd->kd", shares, rows), found


def _count(
    layer: SOMLayer, tally: Tally, winners: Tensor, costs: Tensor, weights: Tensor
) -> tuple[Tally, Tensor]:
    """Add a block to the tally. Also gives each row's error, which is 0 if it has no weight."""
    errors = ops.where(weights > 0, layer.to_distances(ops.relu(costs)), 0)
    wins = tally.wins + ops.segment_sum(weights, winners, layer.cells)
    surprise = ops.sum(weights * (errors - tally.error))
    return Tally(wins, tally.error + surprise / ops.maximum(ops.sum(wins), 1e-30)), errors


def _target(model: Coded, x: Tensor) -> Tensor:
    """Give what a row moves the prototypes towards."""
    if model._learns_directions:
        return x * inverse_root(ops.sum(x * x, axis=-1, keepdims=True))
    return x
