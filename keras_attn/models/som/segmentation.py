"""The methods of a map that group its cells into segments, and give each row its segment.

Cells are merged by Ward's method (1963), which joins the two groups A and B of least cost:

    n_A n_B / (n_A + n_B) |mean_A - mean_B|^2

Here n counts the rows in a group's cells, and only adjacent groups may join.
"""

import warnings
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keras_attn.errors import InputError
from keras_attn.models.som import analysis, inputs, search

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel

_MOST_CHOSEN = 12
_EMPTY_CELL = 1e-6  # its weight, as a share of the mean; it joins a neighbour and moves no mean


def segment(self: "PrototypeModel", k: int | None = None, x: Any = None) -> np.ndarray:
    """Group the cells into connected segments, by Ward's method, weighted by their rows.

    The segments are numbered from 0, largest first. They are saved with the map, and kept until it
    is trained again.

    Args:
        k: How many. By default, the number from 2 to 12 that has the highest silhouette.
        x: The rows that weight the cells. By default, those of the last epoch. A `DeepSOM`, and a
            map from version 0.1.0, have no count of those.

    Returns:
        Each cell's segment, shaped like the map.

    Raises:
        InputError: If `k` is more than the cells that have rows, or `x` is needed.
    """
    self._require_training()
    layer = self._on_lattice()
    if x is None and self.training_hits is None:
        raise InputError("This map has no count of its rows. Give them, as in `segment(k, x)`.")
    hits = np.ravel([*(self.training_hits or ())] if x is None else self.hits(x)).astype("float64")
    if not (used := int(np.count_nonzero(hits))):
        raise InputError("No row has a place on the map, so there is nothing to segment.")
    if k is not None and not (isinstance(k, Integral) and 1 <= k <= used):
        raise InputError(f"`k` must be from 1 to the {used} cells that have rows. Received: {k!r}")
    _warn_of_units(self)
    points, weights = analysis.compared_prototypes(self.map), hits + _EMPTY_CELL * hits.mean()
    # Square cells that touch only at a corner would not look connected.
    neighbours = analysis.adjacency(layer, 4 if len(layer.lattice.outline) == 4 else None).rows
    merges = ward_merges(points, weights, neighbours)
    counts = [k] if k else range(min(2, used), min(_MOST_CHOSEN, max(min(2, used), used // 2)) + 1)
    candidates = [cut_tree(merges, layer.cells, count) for count in counts]
    groups = max(candidates, key=lambda groups: silhouette(points, weights, groups))
    ranks = np.argsort(np.argsort(-np.bincount(groups, hits), kind="stable"))
    self.segments = ranks[groups].tolist()
    return ranks[groups].reshape(layer.shape)


def _warn_of_units(model: "PrototypeModel") -> None:
    """Unscaled, a table's segments may be no more than bands of its widest column."""
    if model.standardize or model.column_weights or len(model.columns or ()) < 2:
        return
    variances = model.codebook.reshape(model.map.cells, -1).var(axis=0)
    if variances.max() > 0.95 * variances.sum():
        warnings.warn(
            f"The columns are not scaled, and {(model.columns or [])[variances.argmax()]!r} alone "
            "decides the segments. To give each column the same weight, train with "
            "`standardize=True`.",
            stacklevel=3,
        )


def assign(self: "PrototypeModel", x: Any) -> pd.DataFrame:
    """Place rows on the map, and in its segments.

    Args:
        x: The rows.

    Returns:
        A DataFrame with the index of `x`, if it has one. It has the BMU's `row` and `column`, the
            `distance` from it, and its `segment`. All are missing for a row that has no BMU, and
            `segment` is missing until the method of that name has been called.
    """
    units, errors = self._search(search.nearest, x)
    rows, columns = np.unravel_index(units, self.shape)
    has_no_bmu = np.isnan(errors)

    def integers(values: np.ndarray, is_missing: np.ndarray) -> Any:
        return pd.arrays.IntegerArray(values.astype("int64"), is_missing.copy())

    segments = np.array([*(self.segments or [-1] * self.map.cells)])[units]
    found = {
        "row": integers(rows, has_no_bmu),
        "column": integers(columns, has_no_bmu),
        "distance": errors,
        "segment": integers(segments, has_no_bmu | (segments < 0)),
    }
    return pd.DataFrame(found, inputs.index_of(x))


def ward_merges(
    points: np.ndarray, weights: np.ndarray, neighbours: Sequence[Sequence[int]]
) -> list[tuple[int, int]]:
    """Return the pairs that are joined, in order. The group of merge i is number `cells + i`."""
    groups = dict(enumerate(zip(weights.tolist(), points, strict=True)))
    near = {cell: {*others} for cell, others in enumerate(neighbours)}

    def priced(a: int, b: int) -> tuple[float, int, int]:
        (n_a, mean_a), (n_b, mean_b) = groups[a], groups[b]
        return n_a * n_b / (n_a + n_b) * float(np.square(mean_a - mean_b).sum()), a, b

    heapify(heap := [priced(a, b) for a in near for b in near[a] if a < b])
    merges: list[tuple[int, int]] = []
    while heap:
        _, a, b = heappop(heap)
        if a not in groups or b not in groups:  # one has been merged since the pair was priced
            continue
        (n_a, mean_a), (n_b, mean_b), new = groups.pop(a), groups.pop(b), len(points) + len(merges)
        groups[new] = n_a + n_b, (n_a * mean_a + n_b * mean_b) / (n_a + n_b)
        near[new] = (near.pop(a) | near.pop(b)) - {a, b}
        for other in near[new]:
            near[other] = near[other] - {a, b} | {new}
            heappush(heap, priced(other, new))
        merges.append((a, b))
    return merges


def cut_tree(merges: list[tuple[int, int]], cells: int, k: int) -> np.ndarray:
    """Return each cell's group, from 0, when the merging stops at `k` groups."""
    roots = np.arange(cells + len(merges))
    for step, pair in reversed([*enumerate(merges[: cells - k])]):
        roots[[*pair]] = roots[cells + step]
    return np.unique(roots[:cells], return_inverse=True)[1]


def group_means(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = (groups == np.arange(groups.max() + 1)[:, None]) * weights
    return members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1e-30)


def silhouette(points: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Compute the weighted, simplified silhouette (Hruschka et al. 2004).

    A point has (b - a) / max(a, b), at a distance a from its group's mean and b from the next.
    """
    from scipy.spatial.distance import cdist

    if not groups.any():
        return 0.0
    distances = cdist(points, group_means(points, weights, groups))
    is_own = groups[:, None] == np.arange(distances.shape[1])
    own, other = distances[is_own], np.where(is_own, np.inf, distances).min(axis=1)
    return float(
        np.average((other - own) / np.maximum(np.maximum(own, other), 1e-30), weights=weights)
    )
