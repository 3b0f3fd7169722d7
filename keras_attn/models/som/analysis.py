"""What can be read off trained prototypes and their lattice, as functions of arrays."""

from typing import Any

import numpy as np
from keras import ops

from keras_attn.errors import InputError, check_choice
from keras_attn.lattices import Lattice
from keras_attn.layers.som import SOMLayer
from keras_attn.models.som.inputs import unit_rows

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


def compared_prototypes(layer: SOMLayer) -> np.ndarray:
    """Return the prototypes, (cells, D), where Euclidean distances rank as the map's own do."""
    points = ops.convert_to_numpy(layer.prototypes).astype("float64")
    return unit_rows(points) if layer.distance == "cosine" else points


def u_matrix(layer: SOMLayer, neighbors: int | None) -> np.ndarray:
    prototypes, means = compared_prototypes(layer), []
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


def fill_frame(frame: Any, filled: Any) -> Any:
    """Copy a pandas DataFrame, with its missing values taken from another's rows in order."""
    frame, names = frame.copy(), {str(name): name for name in frame.columns}
    for name, values in filled.items():
        given = frame[names[str(name)]]
        if given.hasnans and given.dtype.kind in "iuf":  # a prototype is no whole number
            given = given.astype("float64")
        if given.hasnans:
            frame[given.name] = given.where(given.notna(), values.to_numpy())
    return frame


def fill_missing(
    rows: np.ndarray, prototypes: np.ndarray, codebook: np.ndarray, are_directions: bool
) -> np.ndarray:
    """Take each missing value from the row's prototype or, if it has none, from their mean."""
    if are_directions:  # scale each to fit its row's known values, by least squares
        axes = tuple(range(1, rows.ndim))
        overlap = np.nansum(prototypes * rows, axes, keepdims=True)
        length = np.sum(np.square(prototypes) * ~np.isnan(rows), axes, keepdims=True)
        prototypes = prototypes * overlap / np.maximum(length, 1e-30)
    mean = codebook.reshape(-1, *rows.shape[1:]).mean(axis=0)
    return np.where(np.isnan(rows), np.where(np.isnan(prototypes), mean, prototypes), rows)


def ranks_among(errors: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return for each error the share of the usual ones that are smaller. NaN stays NaN."""
    shares = np.searchsorted(np.sort(usual), errors) / np.count_nonzero(~np.isnan(usual))
    return np.where(np.isnan(errors), np.nan, shares)
