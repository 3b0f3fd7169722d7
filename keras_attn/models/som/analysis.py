"""What can be read off trained prototypes and their lattice, as functions of arrays."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_attn.errors import InputError, check_choice
from keras_attn.lattices import Lattice
from keras_attn.layers.som import SOMLayer

_SLACK = 1e-3


def reach(lattice: Lattice, neighbors: int | None) -> float:
    """Return the greatest distance between adjacent cells."""
    corners = len(lattice.outline)
    check_choice("neighbors", neighbors, (None, 4, 8) if corners == 4 else (None, corners))
    return (1 if neighbors == 4 else lattice.reach) + _SLACK


def adjacency(layer: SOMLayer, neighbors: int | None = None) -> Any:
    """Return which cells are adjacent, as a sparse matrix."""
    from scipy.spatial import KDTree

    points = layer.lattice.positions(layer.shape).reshape(-1, 2)
    index = KDTree(points - points.min(axis=0), boxsize=layer.lattice.period(layer.shape))
    near = index.sparse_distance_matrix(index, reach(layer.lattice, neighbors), 2, "coo_matrix")
    return (near > 0).tolil()


def u_matrix(layer: SOMLayer, neighbors: int | None) -> np.ndarray:
    prototypes = ops.convert_to_numpy(layer.prototypes).astype("float64")
    if layer.distance == "cosine":
        prototypes /= np.maximum(np.linalg.norm(prototypes, axis=1, keepdims=True), 1e-12)
    means = []
    for prototype, others in zip(prototypes, adjacency(layer, neighbors).rows, strict=True):
        squares = np.square(prototypes[others] - prototype).sum(axis=1)
        distances = squares / 2 if layer.distance == "cosine" else np.sqrt(squares)
        means.append(distances.sum() / max(1, len(others)))
    return np.reshape(means, layer.shape)


def topographic_error(layer: SOMLayer, two_best: np.ndarray, neighbors: int | None) -> float:
    first, second = (ops.convert_to_tensor(layer.points[cells]) for cells in two_best.T)
    apart = ops.convert_to_numpy(layer.lattice.distances(first, second, layer.shape))
    return float(np.mean(apart > reach(layer.lattice, neighbors)))


def ward_clusters(layer: SOMLayer, k: int, connectivity: Any) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.preprocessing import normalize

    if not 1 <= k <= layer.cells:
        raise InputError(f"`k` must be from 1 to the {layer.cells} cells. Received: {k}")
    if k == 1:
        return np.zeros(layer.cells, int)
    points = ops.convert_to_numpy(layer.prototypes)
    points = normalize(points) if layer.distance == "cosine" else points
    return AgglomerativeClustering(k, connectivity=connectivity).fit_predict(points)


def top_words(
    weights: np.ndarray, words: list[str], regions: Any, count: int
) -> dict[int, list[str]]:
    """Find the words whose (cells, words) weights are furthest above their mean in each region."""
    regions = np.arange(len(weights)) if regions is None else np.ravel(regions)
    usual, found = weights.mean(axis=0), {}
    for region in np.unique(regions):
        best = np.argsort(usual - weights[regions == region].mean(axis=0))[:count]
        found[int(region)] = [words[index] for index in best]
    return found


def count_classes(nearest: Sequence[np.ndarray], y: Any) -> dict[int, Counter]:
    """Count the classes of the rows of each best matching unit."""
    units, errors = nearest
    y = ops.convert_to_numpy(y) if ops.is_tensor(y) else np.asarray(y, dtype=object)
    if y.shape not in ((len(units),), (len(units), 1)):
        raise InputError(f"Expected a class for each of {len(units)} rows: {y.shape}")
    cells: dict[int, Counter] = defaultdict(Counter)
    for cell, error, label in zip(units.tolist(), errors, y.ravel().tolist(), strict=True):
        if label is not None and label == label and not np.isnan(error):  # a NaN is no class
            cells[cell][label.item() if isinstance(label, np.generic) else label] += 1
    if not cells:
        raise InputError("No row has both a value and a class.")
    return cells


def fill_frame(frame: Any, columns: list[str] | None, given: np.ndarray, filled: np.ndarray) -> Any:
    """Copy a pandas DataFrame, with new values for those columns that had missing ones."""
    frame, names = frame.copy(), {str(name): name for name in frame.columns}
    for name, before, after in zip(columns or names, given.T, filled.T, strict=True):
        if np.isnan(before).any():
            frame[names[name]] = after
    return frame


def fit_lengths(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Scale each direction to fit its row's known values, by least squares."""
    axes = tuple(range(1, rows.ndim))
    overlap = np.nansum(directions * rows, axes, keepdims=True)
    length = np.sum(np.square(directions) * ~np.isnan(rows), axes, keepdims=True)
    return directions * overlap / np.maximum(length, 1e-30)
