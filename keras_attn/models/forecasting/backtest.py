"""Scoring a forecaster, and three baselines, on every window of a span of time."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_attn._core.types import Config
from keras_attn.data.series.windows import Windows
from keras_attn.models.forecasting.linear import fill_gaps

METHODS = ("model", "last_value", "seasonal_naive", "ridge")


class Backtest(NamedTuple):
    """The errors of a model, and of the `last_value`, the `seasonal_naive` forecast and `ridge`.

    Attributes:
        metrics: The model's `mse` and `mae`, in each target's standard deviations in the training
            rows. `coverage` is the share of the values between the outer quantiles. `baselines` has
            the others' `mse` and `mae`, `beaten_by` those with the lower `mae`, and `by_target`
            the model's errors in each target's own units.
        by_horizon: Each method's `mae` as a column, by the number of steps ahead.
        by_target: Each method's mean absolute error as a column, by target and in its units.
    """

    metrics: Config
    by_horizon: pd.DataFrame
    by_target: pd.DataFrame


def naive_forecast(windows: Windows, season: int) -> np.ndarray:
    """Repeat the last season, or with a season of 1 the last value. Returns (B, horizon, targets).

    A gap takes the value of an earlier season, else the last value, else the series' mean.
    """
    seasons = max(1, windows.context // season)
    past = windows.around(windows.origins, np.arange(-seasons * season, 0))
    past = past[..., : windows.target_count]
    last = fill_gaps(past.reshape(len(past), seasons, -1))[:, -1].reshape(len(past), season, -1)
    last = np.where(np.isnan(last), fill_gaps(past)[:, -1:], last)
    return np.nan_to_num(last)[:, np.arange(windows.horizon) % season]


def score(
    chunks: Iterable[Windows],
    forecast: Callable[[Windows], np.ndarray],
    ridge: Callable[[Windows], np.ndarray],
    levels: list[float],
    season: int,
    targets: list[str],
) -> Backtest:
    """Sum the errors chunk by chunk. `forecast` gives quantiles, and `ridge` one value."""
    sums, counts, covered, windows = np.zeros(()), np.zeros(()), np.zeros(len(targets)), 0
    for chunk in chunks:
        y, quantiles = chunk[:][1], forecast(chunk)
        naive = [naive_forecast(chunk, steps) for steps in (1, season)]
        errors = np.abs(np.stack([quantiles[..., levels.index(0.5)], *naive, ridge(chunk)]) - y)
        errors = np.where(np.isnan(y), 0, errors).astype("float64")
        own = errors * chunk.scaling[1]
        sums = sums + np.stack([errors**2, errors, own**2, own]).sum(axis=2)
        counts, windows = counts + (~np.isnan(y)).sum(axis=0), windows + len(chunk)
        covered += ((quantiles[..., 0] <= y) & (y <= quantiles[..., -1])).sum(axis=(0, 1))

    with np.errstate(invalid="ignore"):  # a target, or a step, may have no value at all
        mse, mae = sums[:2].sum(axis=(2, 3)) / counts.sum()
        by_horizon = sums[1].sum(axis=2) / counts.sum(axis=1)
        own_mse, own_mae = sums[2:].sum(axis=2) / counts.sum(axis=0)
        coverages = covered / counts.sum(axis=0)
    found = {
        name: {"mse": float(a), "mae": float(b)}
        for name, a, b in zip(METHODS, mse, mae, strict=True)
    }
    metrics: Config = found.pop("model")
    figures = {"mae": own_mae[0], "rmse": np.sqrt(own_mse[0])}
    if len(levels) > 1:
        metrics["coverage"], figures["coverage"] = float(covered.sum() / counts.sum()), coverages
    metrics |= {
        "windows": windows,
        "baselines": found,
        "beaten_by": [name for name, own in found.items() if own["mae"] < metrics["mae"]],
        "by_target": pd.DataFrame(figures, targets).dropna().to_dict("index"),
    }
    steps = pd.RangeIndex(1, len(counts) + 1, name="steps ahead")
    return Backtest(
        metrics,
        pd.DataFrame(by_horizon.T, steps, METHODS),
        pd.DataFrame(own_mae.T, targets, METHODS),
    )
