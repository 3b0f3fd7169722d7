"""Standardizing the columns of a table, and turning the results back into its units."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from keras_attn._core.plugin import Plain


class Scaler(NamedTuple):
    """Each column's mean, in float64, and its scale, or `None` to centre only."""

    mean: np.ndarray
    scale: np.ndarray | None

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """Centre in the rows' own precision, and only then round to float32."""
        centred = rows - self.mean.astype(np.result_type(rows, "float32"))
        scaled = centred if self.scale is None else centred / self.scale
        return scaled.astype("float32", copy=False)

    def inverse_transform(self, rows: np.ndarray) -> np.ndarray:
        return (rows if self.scale is None else rows * self.scale) + self.mean


@keras.saving.register_keras_serializable("keras_attn")
class Columns(Plain):
    """Names, scales and ranges. Make one with `from_rows`, and give it to a model as `columns=`.

    Attributes:
        names: Of the columns.
        means: Their means.
        deviations: Their standard deviations.
        ranges: The least and the greatest value of each.
        decimals: The number of decimal places of each.
        label: The name of the column of classes, if there is one.
    """

    def __init__(
        self,
        names: Sequence[str],
        means: Sequence[float],
        deviations: Sequence[float],
        ranges: Sequence[Sequence[float]],
        decimals: Sequence[int],
        label: str | None = None,
    ) -> None:
        self.names, self.means, self.deviations = list(names), list(means), list(deviations)
        self.ranges, self.decimals = [list(pair) for pair in ranges], list(decimals)
        self.label = label

    @classmethod
    def from_rows(cls, rows: Any, names: Sequence[str], label: str | None = None) -> Self:
        """Measure a table.

        Args:
            rows: Its numbers, (n, columns), with NaN for missing values.
            names: The name of each column.
            label: The name of its column of classes, if it has one.

        Returns:
            The table's `Columns`.
        """
        rows = np.ascontiguousarray(rows, "float64")
        rows = np.where(np.isnan(rows).all(axis=0), 0, rows)
        ranges = np.stack([np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)], axis=1).tolist()
        means, deviations = np.nanmean(rows, axis=0).tolist(), np.nanstd(rows, axis=0).tolist()
        return cls(names, means, deviations, ranges, [*map(_decimals, rows.T)], label)

    def standardize(self, rows: Any) -> np.ndarray:
        """Scale rows to a mean of 0 and a variance of 1, to train on.

        Args:
            rows: (n, columns), in the table's units.

        Returns:
            (n, columns), in float32.
        """
        return self.scaler.transform(np.asarray(rows, "float64"))

    def restore(self, samples: Any) -> np.ndarray:
        """Undo `standardize`.

        Args:
            samples: (n, columns), as a model generates them.

        Returns:
            (n, columns) in the table's units, within its ranges and rounded as it was.
        """
        rows = self.scaler.inverse_transform(np.asarray(samples, "float64"))
        columns = np.clip(rows, *np.transpose(self.ranges)).T
        return np.stack([*map(np.round, columns, self.decimals)], axis=1) + 0.0  # and not -0

    @property
    def scaler(self) -> Scaler:
        """The means and the scales together."""
        return Scaler(np.array(self.means), self.scales)

    @property
    def scales(self) -> np.ndarray:
        """What divides each column: its deviation, or 1 if it is constant."""
        return np.array([x or 1.0 for x in self.deviations])


def _decimals(column: np.ndarray) -> int:
    values = column[~np.isnan(column)][:10_000]
    # 115.12299999999999 has 3 decimals, and so has what float32 makes of 115.123.
    slack = np.abs(values) * (2**-24 if (values == values.astype("float32")).all() else 1e-13)
    return next((x for x in range(17) if (np.abs(values.round(x) - values) <= slack).all()), 30)
