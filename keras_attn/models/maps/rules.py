"""Kohonen's two learning rules, over a block of scaled rows. Rows of weight 0 change nothing."""

from keras import ops

from keras_attn import backend
from keras_attn.layers.som_layer import inverse_root, split_missing
from keras_attn.models.maps.coded import Coded
from keras_attn.types import Nest, Tensor


def tally(model: Coded, has_gaps: bool, x: Tensor, weights: Tensor) -> Nest:
    """The batch rule's first half: each cell's sums and weights, and each row's error."""
    layer = model.map
    costs, x, seen = model._costs(x, has_gaps)
    winners, weights = ops.argmin(costs, axis=-1), weights[:, None]
    sums = ops.segment_sum(_target(model, x) * weights, winners, layer.cells)
    counts = ops.segment_sum(weights if seen is None else weights * seen, winners, layer.cells)
    return sums, counts, layer.to_distances(ops.min(costs, axis=-1))


def spread(
    model: Coded, has_gaps: bool, cells: Tensor, sums: Tensor, counts: Tensor, sigma: Tensor
) -> Tensor:
    """Its second half, for some cells: the damped sum of sums over the damped sum of weights."""
    damping = ops.relu(model.map.damping(cells, sigma))  # a mean has no negative weights
    totals = ops.matmul(damping, counts)
    means = ops.matmul(damping, sums) / ops.where(totals > 0, totals, 1)
    return ops.where(totals > 0, means, ops.take(model.map.prototypes, cells, axis=0))


def online(
    model: Coded, has_gaps: bool, x: Tensor, alphas: Tensor, sigmas: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """W_i += alpha Damp(i, winner) (x - W_i), row by row. Gives W, the winners and the errors."""
    layer = model.map

    def step(prototypes: Tensor, inputs: Nest) -> tuple[Tensor, Nest]:
        row, alpha, sigma = inputs
        row, seen = split_missing(row[None]) if has_gaps else (row[None], None)
        row = _target(model, row)
        moves = row - prototypes if seen is None else (row - prototypes) * seen
        if layer.distance == "cosine":
            costs = layer.costs(row, seen, prototypes)[0]
        else:
            costs = ops.sum(moves * moves, axis=-1)
        winner = ops.argmin(costs, axis=0)
        moved = prototypes + alpha * layer.damping(winner, sigma)[:, None] * moves
        if layer.neighborhood.repels:  # or a cell that never wins is pushed to infinity
            low, high = ops.min(prototypes, axis=0), ops.max(prototypes, axis=0)
            moved = ops.minimum(ops.maximum(moved, ops.minimum(low, row)), ops.maximum(high, row))
        return moved, (winner, ops.min(costs))

    prototypes, (winners, costs) = backend.scan(step, layer.prototypes, (x, alphas, sigmas))
    return prototypes, winners, layer.to_distances(costs)


online.loops = True  # type: ignore[attr-defined]


def _target(model: Coded, x: Tensor) -> Tensor:
    """Under the cosine distance, prototypes learn directions alone."""
    if model.map.distance == "cosine":
        return x * inverse_root(ops.sum(x * x, axis=-1, keepdims=True))
    return x
