"""Quantiles that do not cross, and their calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from keras import ops
from scipy.special import ndtri

from keras_attn._core.types import Tensor
from keras_attn.errors import InputError

_LEAST_WIDENING = 0.1


def with_median(quantiles: Sequence[float]) -> list[float]:
    if np.ndim(quantiles) != 1 or not all(0 < level < 1 for level in quantiles):
        raise InputError(f"`quantiles` must be numbers between 0 and 1. Received: {quantiles!r}")
    return sorted({0.5, *map(float, quantiles)})


def as_columns(values: np.ndarray, targets: list[str], levels: list[float]) -> pd.DataFrame:
    """Name the columns of (steps, targets, levels), with each target's median first."""
    places = sorted(range(len(levels)), key=lambda place: levels[place] != 0.5)
    endings = {n: f"_q{100 * levels[n]:g}" if levels[n] != 0.5 else "" for n in places}
    return pd.DataFrame(
        {x + endings[n]: values[:, k, n] for k, x in enumerate(targets) for n in places}
    )


def quantile_offsets(raw: Tensor, levels: Sequence[float], widening: Tensor) -> Tensor:
    """Turn (..., levels - 1) into each quantile's distance from the median, (..., levels).

    Each gap between neighbours is positive, and at first is that of a normal distribution.
    """
    gaps = ops.softplus(raw) * ops.convert_to_tensor(np.diff(ndtri(levels)), "float32") * widening
    middle, places = levels.index(0.5), np.arange(len(levels))
    signs = (places[:-1, None] < places).astype("float32") - (places[:-1, None] < middle)
    # A sum in order, since a matrix product on a GPU rounds, and neighbours could then cross.
    return ops.sum(gaps[..., None] * ops.convert_to_tensor(signs), axis=-2)


class Scored(NamedTuple):
    values: np.ndarray  # (n,)
    quantiles: np.ndarray  # (n, levels)
    levels: list[float]

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[:, self.levels.index(0.5)]


def best_trust(linear: Scored, corrected: Scored) -> float:
    """Return the share of the correction that has the least absolute error."""
    errors, correction = linear.values - linear.median, corrected.median - linear.median
    return min(np.linspace(1, 0, 21), key=lambda x: np.abs(errors - x * correction).mean())


def widening(spans: list[Scored]) -> float:
    """Return the factor under which the outer quantiles hold their share, on average over spans.

    This is conformal prediction with one factor. One for each side would follow the median's bias
    in these few rows, which seldom lasts.
    """
    levels = spans[0].levels
    if not (ends := [n for n in (0, -1) if levels[n] != 0.5]):
        return 1.0
    needed = [
        np.max([(x.values - x.median) / (x.quantiles[:, n] - x.median) for n in ends], axis=0)
        for x in spans
    ]
    evenly = [np.nanquantile(own, np.linspace(0, 1, 1001)) for own in needed]
    outside = sum(min(levels[n], 1 - levels[n]) for n in ends)
    return max(_LEAST_WIDENING, float(np.quantile(evenly, 1 - outside)))
