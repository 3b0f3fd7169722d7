"""The statistics of a map's data, and the prototypes that training starts from."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from keras_attn.data.batching.rows import Block, Rows
from keras_attn.errors import InputError, listed
from keras_attn.lattices import Grid
from keras_attn.models.som import inputs

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel

SAMPLE_SIZE = 4000
_NORMAL_IQR = 1.349  # the interquartile range of a standard normal distribution


class ColumnStatistics(NamedTuple):
    mean: np.ndarray  # of each column, in float64, as is the next
    deviation: np.ndarray
    sample: np.ndarray  # (n, D), in random order, heavy rows first; may hold NaN
    weights: np.ndarray  # (n,), what is left of their weights after being drawn by them
    row_shape: tuple[int, ...]


def adapt(model: "PrototypeModel", rows: Rows) -> None:
    """Build a map for its rows, and set its scaling and its first prototypes."""
    generator, size = np.random.default_rng(model.seed), max(SAMPLE_SIZE, model.map.cells)
    blocks = rows.peek(model._block_size)
    if not (rows.streams or model.standardize):  # any offset near the mean will do
        blocks = rows.blocks(model._block_size, rows.draw(size, generator))
    found = column_statistics(blocks, size, generator, model.columns)
    if model._needs_shape:
        model._set_shape(default_shape(rows.count or 1))
    model.build((None, *found.row_shape))
    inputs.flatten(found.sample, model.width, model.columns)
    model.offset.assign(inputs.float32_terms(found.mean * model._centres))
    model.scale.assign((_spreads(model, found) / np.sqrt(_weights(model))).astype("float32"))
    inputs.refuse_overflow(model._scale(found.sample), model.columns)
    first = model._initial_prototypes(found, generator).astype("float32")
    model.map.codebook.assign(first.reshape(model.map.codebook.shape))
    model.map.step.assign(0)
    model.adapted.assign(1.0)
    model._forget_analysis()


def default_shape(rows: int) -> Grid:
    """Return a square of about 5 sqrt(rows) cells (Vesanto and Alhoniemi 2000), up to 20x20."""
    side = 2 * min(10, max(1, round((5 * rows**0.5) ** 0.5 / 2)))  # even, for a hexagonal torus
    return side, side


def check_weights(given: Any) -> list[list[Any]] | None:
    """Return the columns' weights as pairs, which unlike JSON's keys keep a name's type."""
    pairs = dict({} if given is None else given).items()
    for name, weight in pairs:
        if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
            raise InputError(
                f"The weight of column {name!r} must be a number above 0. To leave a column out, "
                f"drop it. Received: {weight!r}"
            )
    return [[str(name), float(weight)] for name, weight in pairs] or None


def _weights(model: "PrototypeModel") -> np.ndarray:
    weights, names = dict(model.column_weights or ()), [*map(str, model._feature_columns())]
    if unknown := weights.keys() - {*names}:
        raise InputError(
            f"`column_weights` names {min(unknown)!r}, but the map's columns are: "
            f"{listed(dict.fromkeys(names), 30)}"
        )
    return np.array([weights.get(name, 1.0) for name in names])


def _spreads(model: "PrototypeModel", found: ColumnStatistics) -> np.ndarray:
    """Return what divides each feature to standardize it."""
    encoder = model.table_encoder
    spreads = encoder.scaling.scales if encoder else found.deviation
    if model.standardize == "robust":
        low, high = pd.DataFrame(found.sample).quantile([0.25, 0.75]).to_numpy()
        is_robust = high - low > 1e-30  # a column of mostly zeros keeps its standard deviation
        if encoder:
            is_robust &= [encoder.types[x] in ("number", "date") for x in encoder.feature_columns]
        spreads = np.where(is_robust, (high - low) / _NORMAL_IQR, spreads)
    return np.where(bool(model.standardize) & (spreads > 1e-30), spreads, 1)


def column_statistics(
    blocks: Iterable[Block], size: int, generator: np.random.Generator, names: list[str] | None
) -> ColumnStatistics:
    """In one pass, find the columns' weighted moments and draw `size` rows."""
    origin, count = None, 0
    kept: list[tuple[np.ndarray, ...]] = []
    for values, weights in blocks:
        x = values.reshape(len(values), -1)[weights > 0].astype("float64")
        weights = weights[weights > 0].astype("float64")
        inputs.refuse_huge(x, names if names and len(names) == x.shape[1] else None)
        if origin is None:
            origin, sums = np.full(x.shape[1], np.nan), np.zeros((3, x.shape[1]))
        seen = ~np.isnan(x)
        if np.isnan(origin).any() and len(x):
            # Measured from a value of its own, a column of timestamps keeps its variance.
            origin = np.where(np.isnan(origin), np.fmax.reduce(x, axis=0), origin)
        offsets = np.where(seen, x - origin, 0)
        sums += [weights @ seen, weights @ offsets, weights @ np.square(offsets)]
        count += len(x)
        kept.append((generator.exponential(size=len(x)) / weights, x, weights))
        if sum(len(part[0]) for part in kept) > 2 * size:
            kept = [_smallest_keys(kept, size)]
    if origin is None or not sums[0].any():
        raise InputError("There is nothing to learn from: every value is missing or has weight 0.")
    _, shift, square = sums / np.where(sums[0] > 0, sums[0], 1)
    _, sample, weights = _smallest_keys(kept, size)
    return ColumnStatistics(
        np.nan_to_num(origin) + shift,
        np.sqrt(np.maximum(square - shift**2, 0)),
        sample,
        weights if count <= size else np.ones(len(sample)),
        values.shape[1:],
    )


def _smallest_keys(parts: list[tuple[np.ndarray, ...]], size: int) -> tuple[np.ndarray, ...]:
    """Keep the rows with the least keys (Efraimidis and Spirakis 2006)."""
    joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(joined[0])[:size]
    return tuple(column[order] for column in joined)


def principal_plane(
    x: np.ndarray, weights: np.ndarray, positions: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Lay (cells, 2) positions on the first two principal components, the longer side first."""
    mean = np.average(x, axis=0, weights=weights)
    centred = ((x - mean) * np.sqrt(weights / weights.sum())[:, None]).astype("float32")
    basis = principal_subspace(centred, 12, 5, generator)
    _, deviations, turn = np.linalg.svd(centred @ basis, full_matrices=False)
    axes = (deviations[:, None] * turn @ basis.T)[:2]
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    spans = np.ptp(positions, axis=0)
    plane = (2 * (positions - positions.min(axis=0)) - spans) / np.where(spans > 0, spans, 1)
    return mean + plane[:, np.argsort(-spans, kind="stable")[: len(axes)]] @ axes


def principal_subspace(
    centred: np.ndarray, size: int, iterations: int, generator: np.random.Generator
) -> np.ndarray:
    """Return an orthonormal basis, (D, size), that nearly spans the leading components."""
    # Subspace iteration: a whole decomposition of wide data would take longer than training.
    basis = generator.normal(size=(centred.shape[1], size)).astype("float32")
    for _ in range(iterations):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis


def distinct_rows(x: np.ndarray, count: int) -> np.ndarray:
    """Take the first `count` different rows, and go round again if there are fewer."""
    distinct = list({row.tobytes(): row for row in x}.values())
    return np.resize(distinct, (count, x.shape[1]))
