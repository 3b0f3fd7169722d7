"""From one window to its quantiles: normalize, forecast linearly, correct, and scale back."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.models.forecasting.linear import LinearPath, normalize
from keras_attn.models.forecasting.network import Attended, ForecastNetwork
from keras_attn.models.forecasting.quantiles import quantile_offsets

_LEAST_VOLATILITY = 0.1
CORRECTIONS = 3
"""How many of the network's outputs move the median. The others space the quantiles."""


class WindowForecast(keras.Layer):
    """It computes in float32 whatever the network does, since 16 bits would round the values."""

    def __init__(
        self, network: ForecastNetwork, levels: list[float], season: int, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.network, self.levels, self.targets = network, levels, network.columns.targets
        self.season = season

    def build(self, past_shape: Shape, future_shape: Shape) -> None:
        self.linear = LinearPath(*future_shape[1:], dtype="float32")
        self.linear.build((None, None, past_shape[1]))
        self.network.build(past_shape, future_shape, (None, self.targets, future_shape[1], 5))
        self.widening = self.add_weight((), "ones", trainable=False, name="widening")
        self.trust = self.add_weight((), "ones", trainable=False, name="trust")

    def calibrate(self, trust: float = 1.0, widening: float = 1.0) -> None:
        self.trust.assign(trust)
        self.widening.assign(widening)

    def call(
        self,
        past: Tensor,
        future: Tensor,
        return_weights: bool = False,
        training: bool | None = None,
    ) -> tuple[Tensor, Attended]:
        values, mean, scale = normalize(past, self.targets)
        own = (past[..., : self.targets] - ops.swapaxes(mean, 1, 2)) / ops.swapaxes(scale, 1, 2)
        past = ops.concatenate([own, past[..., self.targets :]], axis=-1)
        # The linear path has a loss of its own, so that it stays right without the correction.
        linear = ops.stop_gradient(self.linear(values))
        start = mean + scale * linear
        levels = (linear, values[..., -1:], start, mean, ops.log(scale))
        levels = ops.stack([x + ops.zeros_like(linear) for x in levels], axis=-1)

        found = self.network(past, future, levels, return_weights=return_weights, training=training)
        outputs = ops.cast(found.outputs, "float32")
        # A cause may act in proportion to the window's spread, by a fixed amount, or as a factor.
        correction = scale * outputs[..., 0] + outputs[..., 1] + start * outputs[..., 2]
        median = start + self.trust * correction
        spread = quantile_offsets(outputs[..., CORRECTIONS:], self.levels, self.widening)
        spread = spread * (scale * self._volatility(values))[..., None]
        return ops.swapaxes(median[..., None] + spread, 1, 2), found

    def _volatility(self, values: Tensor) -> Tensor:
        """Return the seasonal naive forecast's error within each window, which scales the interval.

        A window's deviation is mostly its seasons, and says less of how hard it is to forecast.
        """
        lag = self.season if 2 * self.season <= values.shape[-1] else 1
        errors = ops.abs(values[..., lag:] - values[..., :-lag])
        return _LEAST_VOLATILITY + ops.sum(errors, -1, keepdims=True) / max(1, errors.shape[-1])

    def linear_forecast(self, past: Tensor) -> Tensor:
        """Return the linear path's alone, (B, horizon, targets)."""
        values, mean, scale = normalize(ops.cast(past, "float32"), self.targets)
        return ops.swapaxes(mean + scale * self.linear(values), 1, 2)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None
