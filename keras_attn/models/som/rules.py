"""Kohonen's two update rules, as pure functions of a block of scaled rows.

With prototypes W, a row's best matching unit (BMU) c(x), and the neighbourhood function h:

    batch:  W_i = sum_x h(i, c(x)) x / sum_x h(i, c(x)), once an epoch
    online: W_i += alpha h(i, c(x)) (x - W_i), for each row in turn

A row of weight 0 changes nothing. With `normalize`, rows are first scaled to length 1. `costs` are
squared Euclidean distances, or cosine distances. A unit is a cell of the map.
"""

from functools import partial
from typing import NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.batch import all_rows, batch_sum
from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.som import SOMLayer, best_matching_units, inverse_root, split_missing

_ROWS_AT_ONCE = 32


class EpochStatistics(NamedTuple):
    """How an epoch has gone so far. It stays on the device."""

    hits: Tensor  # the weight of the rows of which each unit is the BMU
    error: Tensor  # the mean distance to the BMU


def batch_sums(
    layer: SOMLayer,
    normalize: bool,
    has_missing: bool,
    block: Nest,
    sums: Nest,
    statistics: EpochStatistics,
) -> Nest:
    """The batch rule's first half: add each row, and its weight, to the sums of its BMU."""
    x, weights = block
    x, observed = split_missing(x) if has_missing else (x, None)
    units, costs = best_matching_units(layer.costs(x, observed, layer.prototypes))
    counts = weights[:, None] if observed is None else weights[:, None] * observed
    terms = zip(sums, ((_unit_length(x) if normalize else x) * counts, counts), strict=True)
    sums = [total + batch_sum(ops.segment_sum(term, units, layer.cells)) for total, term in terms]
    return sums, *_count(layer, statistics, all_rows(units), all_rows(costs), all_rows(weights))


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
        inputs = [ops.reshape(part, (-1, _ROWS_AT_ONCE, *part.shape[1:])) for part in inputs]
        step = partial(_online_steps_at_once, layer)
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
    row = _unit_length(row) if normalize else row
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


def _online_steps_at_once(layer: SOMLayer, prototypes: Tensor, inputs: Nest) -> Nest:
    """Take the steps of several wide rows, with the prototypes read and written just once.

    When W moves a share h of the way to x, its squared distance from a later row y becomes
    (1 - h) |W - y|^2 + h |x - y|^2 - h (1 - h) |W - x|^2. So the BMUs follow from distances.
    """
    rows, alphas, sigmas = inputs
    order = ops.arange(_ROWS_AT_ONCE, dtype="int32")

    def step(table: Tensor, inputs: Nest) -> Nest:
        # A row to come has its distances in the table, and a past one its share in each prototype.
        now, to_other_rows, alpha, sigma = inputs
        costs = ops.take(table, now, axis=0)
        unit, cost = best_matching_units(costs)
        share = alpha * layer.neighborhood_weights(unit, sigma)
        kept = (1 - share) * table
        later = kept + share * (to_other_rows[:, None] - (1 - share) * costs)
        earlier = ops.where(order[:, None] < now, kept, share)
        return ops.where(order[:, None] > now, later, earlier), (unit, cost)

    table = ops.transpose(layer.costs(prototypes, None, rows))
    between_rows = layer.costs(rows, None, rows)
    shares, found = backend.scan(step, table, (order, between_rows, alphas, sigmas))
    remaining = 1 - ops.sum(shares, axis=0)
    return remaining[:, None] * prototypes + backend.exact_einsum("bk,bd->kd", shares, rows), found


def _count(
    layer: SOMLayer, statistics: EpochStatistics, units: Tensor, costs: Tensor, weights: Tensor
) -> tuple[EpochStatistics, Tensor]:
    """Add a block to the statistics. Also returns each row's error, or 0 without weight."""
    errors = ops.where(weights > 0, layer.to_distances(ops.relu(costs)), 0)
    hits = statistics.hits + ops.segment_sum(weights, units, layer.cells)
    change = ops.sum(weights * (errors - statistics.error))
    mean_error = statistics.error + change / ops.maximum(ops.sum(hits), 1e-30)
    return EpochStatistics(hits, mean_error), errors


def _unit_length(x: Tensor) -> Tensor:
    return x * inverse_root(ops.sum(x * x, axis=-1, keepdims=True))
