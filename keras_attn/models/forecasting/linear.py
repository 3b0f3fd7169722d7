"""Forecasting a window linearly: the model's linear path, and ridge regression."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.data.series.windows import Windows
from keras_attn.models.forecasting.network import without_gaps

_LEAST_VARIANCE = 0.01  # of a window, as a share of its series'
_PENALTIES = 10.0 ** np.arange(-2, 5.5, 0.5)
_MOST_SEQUENCES, _AT_ONCE = 60_000, 4096
_MOST_BLOCKS, _MOST_KNOWN, _FOLDS = 24, 1000, 5


class Normalized(NamedTuple):
    values: Tensor  # (B, targets, context), with each gap filled by the value before it
    mean: Tensor  # (B, targets, 1)
    scale: Tensor


def normalize(past: Tensor, targets: int) -> Normalized:
    """Scale the targets of each window by their mean and deviation (Kim et al. 2022)."""
    x = ops.swapaxes(past[..., :targets], 1, 2)
    count = ops.maximum(ops.sum(ops.cast(~ops.isnan(x), x.dtype), -1, keepdims=True), 1)
    mean = ops.sum(without_gaps(x), -1, keepdims=True) / count
    variance = ops.sum(ops.square(without_gaps(x - mean)), -1, keepdims=True) / count
    for power in range((x.shape[-1] - 1).bit_length()):  # doubling the reach each time
        earlier = ops.concatenate([x[..., : 2**power], x[..., : -(2**power)]], axis=-1)
        x = ops.where(ops.isnan(x), earlier, x)
    scale = ops.sqrt(variance + _LEAST_VARIANCE)
    return Normalized(without_gaps(x - mean) / scale, mean, scale)


class LinearPath(keras.Layer):
    """One linear map from a target's past to its future, which starts as ridge regression's."""

    def __init__(self, horizon: int, known_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.horizon, self.known_width = horizon, known_width

    def build(self, values_shape: Shape) -> None:
        context = values_shape[-1]
        # Neighbouring steps move together, so Adam's updates to a whole row would add up.
        self._gain = 1 / context
        self.kernel = self.add_weight((context, self.horizon), "zeros", name="kernel")
        width = context + self.known_width * _blocks(self.horizon, self.known_width).shape[1] + 1
        self.ridge = self.add_weight((width, self.horizon), "zeros", trainable=False, name="ridge")

    def call(self, values: Tensor) -> Tensor:
        return ops.matmul(values, self._gain * self.kernel)

    def start_from_ridge(self, windows: Windows) -> None:
        """Fit ridge regression twice: on the past alone, and as a baseline with what is known."""
        windows = windows.at_most_sequences(_MOST_SEQUENCES)
        by_time = windows.origins[np.argsort(windows.positions, kind="stable")]
        folds = [_moments(windows.at(x)) for x in np.array_split(by_time, _FOLDS) if len(x)]
        self.kernel.assign(_solve(folds, windows.context) / self._gain)
        self.ridge.assign(_solve(folds, self.ridge.shape[0]))

    def ridge_forecast(self, windows: Windows) -> np.ndarray:
        """Return the baseline's forecast, (B, horizon, targets)."""
        past, future = windows[:][0]
        x, mean = _regressors(past[..., : windows.target_count], future)
        return (x @ self.ridge.numpy() + mean).swapaxes(1, 2)


def fill_gaps(x: np.ndarray) -> np.ndarray:
    """Fill each gap of (B, T, any) with the value before it. One at the start stays."""
    steps = np.where(np.isnan(x), 0, np.arange(x.shape[1])[:, None])
    return np.take_along_axis(x, np.maximum.accumulate(steps, axis=1), axis=1)


def _blocks(horizon: int, known_width: int) -> np.ndarray:
    """Return (horizon, blocks), which averages the known steps so that they stay few."""
    count = max(1, min(horizon, _MOST_BLOCKS, _MOST_KNOWN // max(1, known_width)))
    members = np.eye(count, dtype="float32")[np.arange(horizon) * count // horizon]
    return members / members.sum(axis=0)


def _regressors(past: np.ndarray, future: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's window less its mean, the known steps and a 1, and that mean."""
    count = np.maximum(1, (~np.isnan(past)).sum(axis=1, dtype="float32"))
    mean = (np.nansum(past, axis=1) / count)[..., None]
    centred = np.nan_to_num(fill_gaps(past).swapaxes(1, 2) - mean)
    known = np.nan_to_num(future).swapaxes(1, 2) @ _blocks(*future.shape[1:])
    known = np.repeat(known.reshape(len(past), 1, -1), past.shape[2], axis=1)
    return np.concatenate([centred, known, np.ones_like(mean)], axis=-1), mean


def _moments(windows: Windows) -> tuple[Any, Any]:
    """Return X'X and X'Y."""
    gram: Any = 0.0
    cross: Any = 0.0
    for chunk in windows.chunks(max(1, _AT_ONCE // windows.target_count)):
        (past, future), later = chunk[:]
        x, mean = _regressors(past[..., : later.shape[-1]], future)
        # A gap among the targets takes its neighbour's value, or rows with any would be lost.
        y = fill_gaps(fill_gaps(later)[:, ::-1])[:, ::-1].swapaxes(1, 2) - mean
        is_used = ~np.isnan(y[..., 0])
        x, y = x[is_used].astype("float64"), y[is_used]
        gram, cross = gram + x.T @ x, cross + x.T @ y
    return gram, cross


def _solve(folds: list[tuple[Any, Any]], width: int) -> np.ndarray:
    """Fit the first `width` regressors, with the penalty that cross-validation finds best."""
    folds = [(gram[:width, :width], cross[:width]) for gram, cross in folds]
    gram, cross = map(sum, zip(*folds, strict=True))
    errors = np.zeros(len(_PENALTIES))
    for held_gram, held_cross in folds:
        values, vectors = np.linalg.eigh(gram - held_gram)
        rotated = vectors.T @ (cross - held_cross)
        for index, penalty in enumerate(_PENALTIES):
            kernel = vectors @ (rotated / (values.clip(0) + penalty)[:, None])
            errors[index] += np.sum(kernel * (held_gram @ kernel - 2 * held_cross))
    return np.linalg.solve(gram + _PENALTIES[errors.argmin()] * np.eye(width), cross)
