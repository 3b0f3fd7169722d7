"""A forecast's loss, in which gaps do not count."""

from collections.abc import Sequence
from typing import NamedTuple

from keras import ops

from keras_attn._core.batch import mean_over
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError
from keras_attn.models.forecasting.network import without_gaps


class Targets(NamedTuple):
    """Each window's values in one row, which is the form that Keras' losses and metrics take."""

    values: Tensor  # (B, horizon * targets, 1)
    is_real: Tensor  # (B, horizon * targets)
    weights: Tensor  # `is_real`, times any sample weights

    def like(self, forecast: Tensor, width: int = 1) -> Tensor:
        return ops.reshape(forecast, (-1, self.values.shape[1], width))

    def mean(self, losses: Tensor) -> Tensor:
        return mean_over(ops.sum(losses, axis=-1) * self.weights, self.is_real)


def as_targets(y: Tensor, sample_weight: Tensor, size: int) -> Targets:
    """`sample_weight` is of each window, of each of its steps, or of each value."""
    if y is None:
        raise InputError("Expected targets beside the windows. `batches` makes both.")
    y = ops.cast(y, "float32")
    weights = is_real = ops.cast(~ops.isnan(y), "float32")
    if sample_weight is not None:
        given = ops.cast(sample_weight, "float32")
        weights = is_real * given[(..., *[None] * (3 - given.ndim))]
    masks = (ops.reshape(x, (-1, size)) for x in (is_real, weights))
    return Targets(ops.reshape(without_gaps(y), (-1, size, 1)), *masks)


def pinball_loss(
    targets: Targets, quantiles: Tensor, levels: Sequence[float], has_median: bool
) -> Tensor:
    """Return the median's absolute error, plus twice the other quantiles' mean pinball loss."""
    errors = targets.values - targets.like(quantiles, len(levels))
    shares = [float(has_median) if x == 0.5 else 1 / (len(levels) - 1) for x in levels]
    level, share = (ops.convert_to_tensor([*x], "float32") for x in (levels, shares))
    return targets.mean(2 * share * ops.maximum(level * errors, (level - 1) * errors))
