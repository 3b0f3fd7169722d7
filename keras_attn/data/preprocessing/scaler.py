"""Centring and scaling columns of numbers."""

from typing import NamedTuple

import numpy as np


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
