"""The methods of a map that say how unusual a row is, and in which columns.

A row with gaps is nearer to its best matching unit (BMU) for two reasons: fewer columns add to the
distance, and fewer had to fit when the BMU was chosen. So its distance is scaled up by the share
that its missing columns usually add, and is then ranked among usual rows with as many gaps.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from keras_attn.data.batching.rows import Rows
from keras_attn.errors import InputError, check_positive
from keras_attn.models.som import inputs, search

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel

_SAMPLE_SIZE = 4000
_SHARES = np.linspace(0, 1, 201)  # at which the usual distances are saved
_GAP_LEVELS = 6
_MANY_COLUMNS = 200  # with more, gaps hardly change the BMU


def calibrate_anomalies(self: "PrototypeModel", x: Any) -> None:
    """Measure how far usual rows lie from the map, for `anomalies`.

    The result holds no row. It is saved with the map, and kept until that is trained again.

    Args:
        x: Usual rows, such as the training data. A sample of 4,000 is used.

    Raises:
        InputError: If `x` is a stream of batches, or none of its rows has a BMU.
    """
    self._require_training()
    rows, generator = self._rows(x), np.random.default_rng(self.seed)
    if rows.streams:
        raise InputError("Give the usual rows as an array, a DataFrame or texts, not as batches.")
    sample = next(rows.blocks(_SAMPLE_SIZE, rows.draw(_SAMPLE_SIZE, generator))).values
    sample = inputs.flatten(sample, self.width, self.columns)
    squares = np.concatenate([*_squared_residuals(self, Rows(sample))])
    if np.isnan(squares).all():
        raise InputError("None of the usual rows has a place on the map.")
    usual = np.nansum(squares, axis=0) / np.maximum(1, (~np.isnan(squares)).sum(axis=0)) + 1e-12
    count, columns = len(usual), pd.factorize(pd.Series(self._feature_columns()))[0]
    levels = np.linspace(count, 1, 1 if count > _MANY_COLUMNS else _GAP_LEVELS).round()
    present, quantiles = [], []
    for level in np.unique(levels):
        masked = squares
        if level < count:
            is_kept = generator.random((len(sample), count)).argsort(axis=1) < level
            with_gaps = Rows(np.where(is_kept[:, columns], sample, np.nan))
            masked = np.concatenate([*_squared_residuals(self, with_gaps)])
        if not np.isnan(distances := _full_distances(masked, usual)).all():
            present.append(int(level))
            quantiles.append(np.nanquantile(distances, _SHARES).tolist())
    self.anomaly_reference = {"usual": usual.tolist(), "present": present, "quantiles": quantiles}


def anomalies(self: "PrototypeModel", x: Any, count: int = 3) -> pd.DataFrame:
    """Score how unusual each row is, and name the columns that make it so. Gaps do not lower it.

    Args:
        x: The rows.
        count: How many columns to name.

    Returns:
        A DataFrame with the index of `x`, if it has one. `score` is the share of usual rows that
            are nearer to their BMUs, from 0 to 1. `distance` allows for gaps, and ranks the rows
            that score 1. `column_1` adds the most to the squared distance, and `share_1` is how
            much; and so on. All are missing for a row that has no BMU.

    Raises:
        InputError: If `calibrate_anomalies` has not been called.
    """
    check_positive(count=count)
    if (reference := self.anomaly_reference) is None:
        raise InputError(
            "The map has no usual rows to compare with. Call `calibrate_anomalies(x)`."
        )
    names = np.array([*dict.fromkeys(self._feature_columns())], object)
    usual, parts = np.array([*reference["usual"]]), []
    for squares in _squared_residuals(self, self._rows(x)):
        distances, present = _full_distances(squares, usual), (~np.isnan(squares)).sum(axis=1)
        scores = _ranks(distances, present, [*reference["present"]], reference["quantiles"])
        found: dict[str, Any] = {"score": scores, "distance": distances}
        shares = squares / np.maximum(np.nansum(squares, axis=1, keepdims=True), 1e-30)
        for rank, column in enumerate(np.argsort(-shares, axis=1)[:, :count].T, 1):  # NaN is last
            share = shares[np.arange(len(shares)), column]
            found[f"column_{rank}"] = np.where(np.isnan(share), np.array(None), names[column])
            found[f"share_{rank}"] = share
        parts.append(pd.DataFrame(found))
    result, index = pd.concat(parts, ignore_index=True), inputs.index_of(x)
    return result if index is None else result.set_axis(index)


def _squared_residuals(model: "PrototypeModel", rows: Rows) -> Iterator[np.ndarray]:
    """Yield blocks of (rows, the user's columns), in scaled units, with NaN for what is missing."""
    prototypes = model._scale(model.codebook.reshape(model.map.cells, -1))
    columns = pd.factorize(pd.Series(model._feature_columns()))[0]
    starts = np.unique(columns, return_index=True)[1]
    for block in rows.blocks(model._block_size):
        units, errors = model._search(search.nearest, Rows(block.values))
        scaled, matched = model._scale(block.values), prototypes[units]
        if model._learns_directions:
            is_missing = np.isnan(scaled)
            scaled, matched = (
                inputs.unit_rows(np.where(is_missing, 0, x)) for x in (scaled, matched)
            )
            scaled[is_missing] = np.nan
        squares = np.add.reduceat(np.square(scaled - matched, dtype="float64"), starts, axis=1)
        yield np.where(np.isnan(errors)[:, None], np.nan, squares)


def _full_distances(squares: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Estimate the distance that each row would have with all of its columns."""
    share = ~np.isnan(squares) @ usual / usual.sum()
    return np.sqrt(np.nansum(squares, axis=1) / np.where(share > 0, share, np.nan))


def _ranks(
    distances: np.ndarray, present: np.ndarray, levels: list[int], quantiles: Iterable[Any]
) -> np.ndarray:
    """Rank distances at the two levels that are nearest to each row's count of present columns."""
    ranks = np.zeros(len(distances))
    for is_level, usual in zip(np.eye(len(levels)), quantiles, strict=True):
        # Equal distances share the lowest of their ranks, so that a repeated row is not odd.
        distinct, first = np.unique([*usual], return_index=True)
        rank = np.interp(distances, distinct, _SHARES[first], right=1.0)
        ranks += np.interp(present, levels, is_level) * rank
    return np.where(np.isnan(distances), np.nan, ranks.clip(0, 1))
