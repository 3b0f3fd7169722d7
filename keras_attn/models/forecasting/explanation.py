"""Summing a forecaster's attention weights by past step, by lag and by column."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Explanation(NamedTuple):
    """Where a forecaster looked. Each part sums to 1.

    Attributes:
        steps: The attention weight of each past step, by how many steps it lies before the first
            that is forecast. The latest is 1.
        columns: The attention weight of each column.
        lags: The same weights as `steps`, by the distance from the step that is being forecast.
        linear: Each past step's share of the linear path's weights, which sees the target alone.
    """

    steps: pd.Series
    columns: pd.Series
    lags: pd.Series
    linear: pd.Series


def summarize(
    weights: Iterable[tuple[np.ndarray, np.ndarray]],
    targets: list[int],
    columns: list[str],
    kernel: np.ndarray,
) -> Explanation:
    """Average some targets' weights.

    Args:
        weights: For each batch, the sums over its windows of the columns' weights,
            (targets, 1 + columns), and of the steps', (targets, horizon, context).
        targets: The places of the targets to explain.
        columns: The names of the columns, which begin with the targets.
        kernel: The linear path's, (context, horizon).
    """
    by_column, by_step = (
        np.sum(x, axis=0, dtype="float64")[targets] for x in zip(*weights, strict=True)
    )
    of_columns = by_column[:, 1:].sum(axis=0)
    of_columns[targets] += by_column[:, 0]
    by_step = by_step.sum(axis=0)[:, ::-1]
    lags = np.add.outer(*map(np.arange, by_step.shape))
    return Explanation(
        _shares(by_step.sum(axis=0), "steps back"),
        _shares(of_columns, "column").set_axis(pd.Index(columns, name="column")),
        _shares(np.bincount(lags.ravel(), by_step.ravel()), "lag"),
        _shares(np.abs(kernel).sum(axis=1)[::-1], "steps back"),
    )


def _shares(weights: np.ndarray, name: str) -> pd.Series:
    index = pd.RangeIndex(1, len(weights) + 1, name=name)
    return pd.Series(weights / (weights.sum() or 1), index, name="weight")
