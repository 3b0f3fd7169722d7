"""The statistics of a map's data, and the prototypes that training starts from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_attn.data.batching.rows import Block, Rows
from keras_attn.errors import InputError
from keras_attn.models.som import inputs

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel

_SAMPLE_SIZE = 4000


class ColumnStatistics(NamedTuple):
    mean: np.ndarray  # of each column, in float64, as is the next
    deviation: np.ndarray
    sample: np.ndarray  # (n, D), in random order, heavy rows first; may hold NaN
    weights: np.ndarray  # (n,), what is left of their weights after being drawn by them
    row_shape: tuple[int, ...]


def adapt(model: "PrototypeModel", rows: Rows) -> None:
    """Build a map for its rows, and set its scaling and its first prototypes."""
    generator, size = np.random.default_rng(model.seed), max(_SAMPLE_SIZE, model.map.cells)
    blocks = rows.peek(model._block_size)
    if not (rows.streams or model.standardize):  # any offset near the mean will do
        blocks = rows.blocks(model._block_size, rows.draw(size, generator))
    found = column_statistics(blocks, size, generator, model.columns)
    model.build((None, *found.row_shape))
    inputs.flatten(found.sample, model.width, model.columns)
    model.offset.assign(inputs.float32_terms(found.mean * model._centres))
    deviation = model.table_encoder.scaling.scales if model.table_encoder else found.deviation
    varies = model.standardize & (deviation > 1e-30)
    model.scale.assign(np.where(varies, deviation, 1).astype("float32"))
    inputs.refuse_overflow(model._scale(found.sample), model.columns)
    first = model._initial_prototypes(found, generator).astype("float32")
    model.map.codebook.assign(first.reshape(model.map.codebook.shape))
    model.map.step.assign(0)
    model.adapted.assign(1.0)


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
    # Subspace iteration: a whole decomposition of wide data would take longer than training.
    basis = generator.normal(size=(x.shape[1], 12)).astype("float32")
    for _ in range(5):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    _, deviations, turn = np.linalg.svd(centred @ basis, full_matrices=False)
    axes = (deviations[:, None] * turn @ basis.T)[:2]
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    spans = np.ptp(positions, axis=0)
    plane = (2 * (positions - positions.min(axis=0)) - spans) / np.where(spans > 0, spans, 1)
    return mean + plane[:, np.argsort(-spans, kind="stable")[: len(axes)]] @ axes


def distinct_rows(x: np.ndarray, count: int) -> np.ndarray:
    """Take the first `count` different rows, and go round again if there are fewer."""
    distinct = list({row.tobytes(): row for row in x}.values())
    return np.array([distinct[index % len(distinct)] for index in range(count)])
