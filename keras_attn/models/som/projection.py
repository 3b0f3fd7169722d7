"""Wide rows in their leading principal components, where best matching units are cheap to find.

A prototype that lies in those components is at an exact distance from a row, if the length of what
the row has outside them is one more coordinate. So the batch rule runs unchanged on the projected
rows. All that is approximate is that the prototypes lack the other components until the end.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from keras_attn.data.batching.rows import Block, Rows
from keras_attn.data.preprocessing.scaling import Scaler
from keras_attn.models.som.initialization import SAMPLE_SIZE, principal_subspace
from keras_attn.models.som.inputs import flatten

_COMPONENTS = 63
_LEAST_VARIANCE = 0.8  # that they must hold. Below it, too much of what tells rows apart is lost.
# With fewer of any of these, projecting costs about what it saves.
_LEAST_ROWS, _LEAST_COLUMNS, _LEAST_CELLS = 10_000, 256, 200

_thread_pools = cache(ThreadpoolController)


class Projection(NamedTuple):
    basis: np.ndarray  # (D, components + 1), orthonormal but for a last column of zeros
    rows: Rows  # projected, with the length of the remainder in the last column


def project(rows: Rows, scaler: Scaler, cells: int, size: int, seed: int) -> Projection | None:
    """Project an array's scaled rows, in blocks of `size`, unless that would not serve."""
    width = len(scaler.mean)
    is_small = (rows.count or 0) < _LEAST_ROWS or width < _LEAST_COLUMNS or cells < _LEAST_CELLS
    if rows.streams or is_small:
        return None
    generator = np.random.default_rng(seed)
    drawn = rows.blocks(size, rows.draw(SAMPLE_SIZE, generator))
    sample = np.concatenate([block.values for block in _scaled(drawn, scaler)])
    variance = np.einsum("ij,ij->", sample, sample)
    if not 0 < variance < 1e30:  # which a missing value also fails
        return None
    basis = principal_subspace(sample / variance**0.5, _COMPONENTS, 2, generator)
    basis = np.pad(basis, ((0, 0), (0, 1)))
    if np.square(sample @ basis).sum() < _LEAST_VARIANCE * variance:
        return None
    parts = []
    for x, weights in _scaled(rows.blocks(size), scaler):
        squares = np.einsum("ij,ij->i", x, x)
        if not squares.max() < 1e30:
            return None
        projected = x @ basis
        remainder = squares - np.einsum("ij,ij->i", projected, projected)
        projected[:, -1] = np.sqrt(np.maximum(remainder, 0))
        parts.append((projected, weights))
    projected, weights = map(np.concatenate, zip(*parts, strict=True))
    return Projection(basis, Rows(projected, weights))


def small_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiply on one thread. NumPy's others would spin afterwards, on the backend's cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        return a @ b


def sum_whole_rows(
    blocks: Iterator[Block], scaler: Scaler, units: np.ndarray, cells: int
) -> np.ndarray:
    """Add up the scaled, weighted rows of each unit, given every row's BMU: (cells, D)."""
    sums, start = np.zeros((cells, len(scaler.mean)), "float32"), 0
    for x, weights in _scaled(blocks, scaler):
        members = weights, (units[start : start + len(x)], np.arange(len(x)))
        sums += sparse.csc_array(members, shape=(cells, len(x))) @ x
        start += len(x)
    return sums


def _scaled(blocks: Iterator[Block], scaler: Scaler) -> Iterator[Block]:
    for values, weights in blocks:
        yield Block(scaler.transform(flatten(values, len(scaler.mean), None)), weights)
