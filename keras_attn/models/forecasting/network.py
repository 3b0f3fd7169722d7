"""The part of a forecaster that attends: over the columns, and then over the past steps.

Each target is forecast by itself, with weights that all targets share.

    w         = attention(target, columns)
    token[t]  = sum over columns c of w[c] * embed(c, x[t, c])    for past and future steps
    query[h]  = BiGRU(token[h], the linear forecast, the window's level)
    found[h]  = attention(query[h], past tokens, with a learned bias for each lag)
    output[h] = feed-forward(query[h] + found[h])

A past token holds its own step alone, so that its weight says how much that step was used.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import initializers, layers, ops

from keras_attn._core.types import Shape, Tensor
from keras_attn._core.vectors import unit_length
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.encoder import RecurrentEncoder

# Adam moves a weight by about its learning rate, and these logits have to travel several units.
_LAG_GAIN, _COLUMN_GAIN = 20.0, 5.0
# Later layers could amplify a column that has next to no weight, and the weights would then say
# nothing. Noise of a fixed size drowns such a column.
_NOISE, _CALENDAR_GATE = 0.1, 0.3


class Attended(NamedTuple):
    outputs: Tensor  # (B, targets, horizon, outputs)
    column_weights: Tensor  # (B, targets, 1 + columns). The first is the target's own column.
    step_weights: Tensor  # (B * targets, heads, horizon, context), if they were asked for


class ColumnAttention(keras.Layer):
    """Weighs the columns for each target, and embeds each step as their weighted sum.

    This is variable selection (Lim et al. 2021), once for a window. Each feature's embedding has
    a fixed length, so a column's weight is its true scale.
    """

    def __init__(
        self,
        widths: list[int],
        targets: int,
        units: int,
        attention: Attention | None,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.targets, self.units = attention, targets, units
        self.noise = layers.GaussianNoise(_NOISE, seed=seed, dtype=self.dtype_policy)
        # A target's own column comes first, so that all targets embed their own past alike.
        self._membership = np.repeat(np.eye(1 + len(widths), dtype="float32"), [1, *widths], axis=1)
        self._is_offered = ~np.eye(targets, 1 + len(widths), 1, bool)

    def build(self, past_shape: Shape) -> None:
        # The features that belong to no column are the calendar's, which is always in view.
        calendar = 1 + past_shape[-1] - self._membership.shape[1]
        self._membership = np.pad(self._membership, ((0, 0), (0, calendar)))
        self._fixed_gates = _CALENDAR_GATE * (1 - self._membership.sum(axis=0))
        columns, features = self._membership.shape
        small = initializers.RandomNormal(stddev=0.01)
        self.kernel = self.add_weight((features, self.units), "random_normal", name="kernel")
        self.gaps = self.add_weight((features, self.units), "zeros", name="gaps")
        if self.attention is not None:
            large = initializers.RandomNormal(stddev=1.0)
            self.queries = self.add_weight((self.targets, self.units), large, name="queries")
            self.keys = self.add_weight((columns, self.units), small, name="keys")
            self.activity = self.add_weight((columns, self.units), "zeros", name="activity")
            self.attention.build((None, None, self.units), (None, None, self.units))

    def call(self, past: Tensor, training: bool | None = None) -> Tensor:
        """Return the columns' weights, (B, targets, 1 + columns), for (B, context, features)."""
        batch, dtype = ops.shape(past)[0], past.dtype
        is_offered = ops.repeat(ops.convert_to_tensor(self._is_offered[None]), batch, axis=0)
        if self.attention is None:
            return ops.cast(is_offered, dtype) / (len(self._membership) - 1)
        # A column's key knows how far from its mean the column has been in this window.
        squares = ops.pad(ops.mean(ops.square(without_gaps(past)), axis=1), ((0, 0), (1, 0)))
        squares = ops.matmul(squares, ops.cast(self._membership.T, dtype))
        activity = ops.log(1 + squares)  # `log1p` has no ONNX form
        keys = _COLUMN_GAIN * self.keys + activity[..., None] * self.activity
        queries = ops.repeat(self.queries[None], batch, axis=0)
        options = {"attention_mask": is_offered, "return_attention_scores": True}
        return ops.cast(self.attention(queries, keys, **options, training=training)[1], dtype)

    def embed(
        self, x: Tensor, weights: Tensor, training: bool | None, own: Tensor = None
    ) -> Tensor:
        """Embed (B, T, the last features), and any (B, targets, T) of the targets' own values.

        Returns (B, targets, T, units).
        """
        dtype = self.compute_dtype
        kernel = unit_length(ops.cast(self.kernel, "float32")) * self.units**0.5
        gates = ops.matmul(weights, ops.cast(self._membership, dtype))
        gates = gates * (len(self._membership) - 1) ** 0.5  # for a variance of 1 under even weights
        gates = gates + ops.cast(self._fixed_gates, dtype)
        first, x = self._membership.shape[1] - x.shape[-1], ops.cast(x, dtype)
        gated = [gates[..., None] * ops.cast(y, dtype) for y in (kernel, self.gaps)]
        features = ops.concatenate([without_gaps(x), ops.cast(ops.isnan(x), dtype)], axis=-1)
        kernels = ops.concatenate([y[:, :, first:] for y in gated], axis=2)
        tokens = ops.einsum("btf,bkfu->bktu", features, kernels)
        if training and self.attention is not None:
            noise = self.noise(ops.zeros_like(x), training=True)
            tokens = tokens + ops.matmul(noise, ops.cast(kernel[first:], dtype))[:, None]
        if own is None:
            return tokens
        own = ops.cast(own, dtype)[..., None]
        return tokens + ops.where(
            ops.isnan(own), gated[1][:, :, :1], without_gaps(own) * gated[0][:, :, :1]
        )


class ForecastNetwork(keras.Layer):
    """From a normalized window to some numbers for each target and step ahead, at first all 0."""

    def __init__(
        self,
        widths: list[int],
        targets: int,
        units: int,
        outputs: int,
        attention: MultiHead | None,
        dropout: float,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options, over_columns = {"dtype": self.dtype_policy}, None
        if attention is not None:  # columns have no order, along which a window could lie
            score, alignment = attention.score.unbuilt_copy(), attention.alignment.unbuilt_copy()
            alignment = "soft" if alignment.window else alignment
            over_columns = Attention(score, alignment, seed=seed + 1, **options)
        self.columns = ColumnAttention(widths, targets, units, over_columns, seed + 2, **options)
        self.attention = attention
        self.level = Dense(units, **options)
        self.encoder = RecurrentEncoder(units // 2, "gru", 1, True, False, 0.0, seed, **options)
        self.norm = layers.LayerNormalization(**options)
        self.hidden = Dense(2 * units, "gelu", **options)
        self.dropout = layers.Dropout(dropout, seed=seed, **options)
        self.head = Dense(outputs, kernel_initializer="zeros", **options)

    def build(self, past_shape: Shape, future_shape: Shape, levels_shape: Shape) -> None:
        context, (horizon, levels), units = past_shape[1], levels_shape[2:], self.columns.units
        self.horizons = self.add_weight((horizon, units), "zeros", name="horizons")
        self.columns.build(past_shape)
        self.level.build((None, levels))
        for layer in (self.encoder, self.norm, self.hidden):
            layer.build((None, horizon, units))
        self.head.build((None, 3 * units))
        if self.attention is not None:
            self.attention.build((None, horizon, units), (None, context, units))
            shape = (self.attention.num_heads, context + horizon)
            self.lags = self.add_weight(shape, "zeros", name="lags")

    def call(
        self,
        past: Tensor,
        future: Tensor,
        levels: Tensor,
        return_weights: bool = False,
        training: bool | None = None,
    ) -> Attended:
        """`levels` is what each target's forecast starts from, (B, targets, horizon, any)."""
        targets, units = self.columns.targets, self.columns.units
        context, horizon = past.shape[1], levels.shape[2]
        weights = self.columns(past, training=training)
        # Targets join the batch first: before TensorFlow 2.22, oneDNN gets (B, 1, T, D) wrong.
        x = self.level(ops.reshape(levels, (-1, horizon, levels.shape[3]))) + self.horizons
        if future.shape[-1]:
            x = x + ops.reshape(self.columns.embed(future, weights, training), (-1, horizon, units))
        x = x + self.encoder(x, ops.ones(ops.shape(x)[:2], "bool"))[0].sequence
        step_weights = None
        if self.attention is not None:
            own = ops.swapaxes(past[..., :targets], 1, 2)
            tokens = self.columns.embed(past, weights, training, own)
            # A step of which only the calendar is known is a gap in time.
            is_real = ~ops.all(ops.isnan(past[..., : past.shape[-1] - future.shape[-1]]), axis=-1)
            found = self.attention(
                self.norm(x),
                ops.reshape(tokens, (-1, context, units)),
                value_mask=ops.repeat(is_real, targets, axis=0),
                attention_bias=self._lag_bias(context, horizon),
                query_positions=self._last_steps(is_real, horizon),
                return_attention_scores=return_weights,
                training=training,
            )
            found, step_weights = found if return_weights else (found, None)
            x = x + found
        x = ops.concatenate([x, self.hidden(self.norm(x))], axis=-1)
        outputs = self.head(self.dropout(x, training=training))
        shape = (-1, targets, horizon, outputs.shape[-1])
        return Attended(ops.reshape(outputs, shape), weights, step_weights)

    def _lag_bias(self, context: int, horizon: int) -> Tensor:
        """Lay out each head's logits by lag as (1, heads, horizon, context)."""
        # Rows of one entry less shift by one each, with no gather, whose gradient is slow.
        heads, width = self.lags.shape
        repeated = ops.tile(_LAG_GAIN * self.lags, (1, horizon))[:, : horizon * (width - 1)]
        return ops.reshape(repeated, (1, heads, horizon, width - 1))[..., horizon - 1 :]

    def _last_steps(self, is_real: Tensor, horizon: int) -> Tensor:
        """Centre a local alignment on the latest step, which is counted from the first real one."""
        if self.attention.alignment.window is None:  # type: ignore[union-attr]
            return None
        last = is_real.shape[1] - 1 - ops.argmax(ops.cast(is_real, "int32"), axis=1)
        return ops.repeat(ops.repeat(last, self.columns.targets)[:, None], horizon, axis=1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def without_gaps(x: Tensor) -> Tensor:
    return ops.where(ops.isnan(x), ops.zeros_like(x), x)
