"""Kohonen's two update rules, as pure functions of a block of scaled rows.

With prototypes W, a row's best matching unit (BMU) c(x), and the neighbourhood function h:

    batch:  W_i = sum_x h(i, c(x)) x / sum_x h(i, c(x)), once an epoch
    online: W_i += alpha h(i, c(x)) (x - W_i), for each row in turn

A row of weight 0 changes nothing. With `normalize`, rows are first scaled to length 1. `costs` are
squared Euclidean distances, or cosine distances. A unit is a cell of the map.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.batch import all_rows, batch_sum
from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.som import (
    SOMLayer,
    best_matching_units,
    split_missing,
    unit_length,
)

_ROWS_AT_ONCE = 32
_MOST_CELLS_IN_RINGS = 1024  # since their table has an entry for each pair


class EpochStatistics(NamedTuple):
    """How an epoch has gone so far. It stays on the device."""

    hits: Tensor  # the weight of the rows of which each unit is the BMU
    error: Tensor  # the mean distance to the BMU


class Rings(NamedTuple):
    """The few distinct distances between the cells of a lattice."""

    radii: np.ndarray
    index: np.ndarray  # (cells, cells), into `radii`


def find_rings(layer: SOMLayer) -> Rings | None:
    """Return them where they pay: in a compiled loop, reading their table costs more than h."""
    if backend.HAS_XLA or layer.cells > _MOST_CELLS_IN_RINGS:
        return None
    distances = layer.lattice.distances(layer.points[:, None], layer.points, layer.shape)
    radii, index = np.unique(ops.convert_to_numpy(distances), return_inverse=True)
    return Rings(radii, index.reshape(layer.cells, -1))


def batch_sums(
    layer: SOMLayer,
    normalize: bool,
    has_missing: bool,
    block: Nest,
    prototypes: Tensor,
    sums: Nest,
    statistics: EpochStatistics,
) -> Nest:
    """The batch rule's first half: add each row, and its weight, to the sums of its BMU.

    Returns the sums, each row's BMU, the statistics, and each row's error.
    """
    x, weights = block
    x, observed = split_missing(x) if has_missing else (x, None)
    units, costs = best_matching_units(layer.costs(x, observed, prototypes))
    counts = weights[:, None] if observed is None else weights[:, None] * observed
    terms = zip(sums, ((unit_length(x) if normalize else x) * counts, counts), strict=True)
    sums = [total + batch_sum(ops.segment_sum(term, units, layer.cells)) for total, term in terms]
    units = all_rows(units)
    return sums, units, *_count(layer, statistics, units, all_rows(costs), all_rows(weights))


def batch_update(layer: SOMLayer, cells: Tensor, sums: Nest, sigma: Tensor) -> Tensor:
    """Its second half: return the new prototypes of some cells."""
    h = ops.relu(layer.neighborhood_weights(cells, sigma))  # a mean has no negative weights
    values, weights = (backend.exact_einsum("ab,bc->ac", h, total) for total in sums)
    means = values / ops.where(weights > 0, weights, 1)
    return ops.where(weights > 0, means, ops.take(layer.prototypes, cells, axis=0))


def online_update(
    layer: SOMLayer,
    normalize: bool,
    has_missing: bool,
    rings: Rings | None,
    block: Nest,
    alphas: Tensor,
    sigmas: Tensor,
    statistics: EpochStatistics,
) -> Nest:
    """Apply the online rule. Returns the prototypes, the statistics and each row's error."""
    x, weights = block
    inputs: Nest = (x, alphas, sigmas)
    step = partial(_online_step, layer, normalize, has_missing)
    is_plain = not (has_missing or layer.neighborhood.repels or layer.distance == "cosine")
    if is_plain and x.shape[1] > 2 * _ROWS_AT_ONCE and x.shape[0] % _ROWS_AT_ONCE == 0:
        rates, shares_around = _learning_rates(layer, rings, alphas, sigmas)
        inputs = [ops.reshape(part, (-1, _ROWS_AT_ONCE, part.shape[1])) for part in (x, rates)]
        step = partial(_online_steps_at_once, layer, shares_around)
    prototypes, found = backend.scan(step, layer.prototypes, inputs)
    units, costs = (ops.reshape(part, (-1,)) for part in found)
    codebook = ops.reshape(prototypes, layer.codebook.shape)
    return codebook, *_count(layer, statistics, units, costs, weights)


def _online_step(
    layer: SOMLayer, normalize: bool, has_missing: bool, prototypes: Tensor, inputs: Nest
) -> Nest:
    """Take one row's step. `_online_steps_at_once` has the same rule, so change both together."""
    row, alpha, sigma = inputs
    row, observed = split_missing(row[None]) if has_missing else (row[None], None)
    row = unit_length(row) if normalize else row
    moves = row - prototypes if observed is None else (row - prototypes) * observed
    if layer.distance == "cosine":
        costs = layer.costs(row, observed, prototypes)[0]
    else:
        costs = ops.sum(moves * moves, axis=-1)
    unit, cost = best_matching_units(costs)
    moved = prototypes + alpha * layer.neighborhood_weights(unit, sigma)[:, None] * moves
    if layer.neighborhood.repels:  # or a cell that is never the BMU is pushed to infinity
        low, high = ops.min(prototypes, axis=0), ops.max(prototypes, axis=0)
        moved = ops.minimum(ops.maximum(moved, ops.minimum(low, row)), ops.maximum(high, row))
    return moved, (unit, cost)


def _learning_rates(
    layer: SOMLayer, rings: Rings | None, alphas: Tensor, sigmas: Tensor
) -> tuple[Tensor, Callable[[Tensor, Tensor], Tensor]]:
    """Return numbers for each row, and the function of those and a BMU that gives alpha h.

    With rings, h is evaluated for all the rows beforehand. That takes most operations out of the
    loop, which matters on a backend that runs them one by one.
    """
    if rings is None:
        pairs = ops.stack([alphas, sigmas], axis=1)
        return pairs, lambda pair, unit: pair[0] * layer.neighborhood_weights(unit, pair[1])
    radii, index = map(ops.convert_to_tensor, rings)
    h = ops.vectorized_map(partial(layer.neighborhood, radii), sigmas)
    return alphas[:, None] * h, lambda by_ring, unit: by_ring[index[unit]]


def _online_steps_at_once(
    layer: SOMLayer,
    shares_around: Callable[[Tensor, Tensor], Tensor],
    prototypes: Tensor,
    inputs: Nest,
) -> Nest:
    """Take the steps of several wide rows, with the prototypes read and written just once.

    When W moves a share h of the way to x, its squared distance from a later row y becomes
    (1 - h) |W - y|^2 + h |x - y|^2 - h (1 - h) |W - x|^2. So the BMUs follow from distances.
    """
    rows, rates = inputs

    def step(table: Tensor, inputs: Nest) -> Nest:
        now, to_other_rows, rate = inputs
        costs = table[now]
        unit = backend.argmax(-costs)
        share = shares_around(rate, unit)
        later = table + share * (to_other_rows - table - (costs - share * costs))
        return later, (unit, costs, share)

    table = ops.transpose(layer.costs(prototypes, None, rows))
    order = ops.arange(_ROWS_AT_ONCE, dtype="int32")
    between_rows = layer.costs(rows, None, rows)[..., None]
    units, costs, shares = backend.scan(step, table, (order, between_rows, rates))[1]
    # Each step shrinks the shares of the rows before it, and of the old prototype.
    kept = ops.flip(ops.cumprod(ops.flip(1 - shares, 0), axis=0), 0)
    shares = shares * ops.concatenate([kept[1:], ops.ones_like(kept[:1])])
    moved = kept[0][:, None] * prototypes + backend.exact_einsum("bk,bd->kd", shares, rows)
    return moved, (units, ops.min(costs, axis=-1))


def _count(
    layer: SOMLayer, statistics: EpochStatistics, units: Tensor, costs: Tensor, weights: Tensor
) -> tuple[EpochStatistics, Tensor]:
    """Add a block to the statistics. Also returns each row's error, or 0 without weight."""
    errors = ops.where(weights > 0, layer.to_distances(ops.relu(costs)), 0)
    hits = statistics.hits + ops.segment_sum(weights, units, layer.cells)
    change = ops.sum(weights * (errors - statistics.error))
    mean_error = statistics.error + change / ops.maximum(ops.sum(hits), 1e-30)
    return EpochStatistics(hits, mean_error), errors
