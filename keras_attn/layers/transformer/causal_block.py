"""A Transformer block with causal self-attention (Vaswani et al. 2017)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Shape, Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import Memory
from keras_attn.layers.dense import Dense


@stored_as(widen="feed_forward_in", narrow="feed_forward_out")
class CausalBlock(keras.Layer):
    """Causal self-attention, then a GELU feed-forward network, each as a pre-norm residual.

    The model that owns it saves its settings.
    """

    def __init__(
        self, attention: Attention, units: int, dropout: float, seed: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not attention.return_sequences:
            raise InputError("A language model's attention must have `return_sequences=True`.")
        options = {"dtype": self.dtype_policy}
        self.attention, self.units = attention, units
        self.norms = [keras.layers.LayerNormalization(epsilon=1e-5, **options) for _ in range(2)]
        self.feed_forward_in = Dense(2 * units, **options)
        self.feed_forward_out = Dense(units, **options)
        self.dropout = keras.layers.Dropout(dropout, seed=seed, **options)

    def build(self, inputs_shape: Shape) -> None:
        for layer in (self.attention, *self.norms, self.feed_forward_in):
            if not layer.built:
                layer.build(inputs_shape)
        self.feed_forward_out.build((None, None, self.feed_forward_in.units))
        if self.attention.output_width != self.units:
            raise InputError(
                f"The attention layer gives a width of {self.attention.output_width}, "
                f"but the model has {self.units} units."
            )

    def call(self, inputs: Tensor, mask: Tensor, training: bool | None = None) -> Tensor:
        query = self.norms[0](inputs)
        attended = self.attention(query, mask=mask, use_causal_mask=True, training=training)
        return self._finish(inputs, attended, training)

    def start(self, batch_size: int, length: int) -> Memory:
        """Return an empty KV cache, with room for the keys and values of `length` steps."""
        zeros = ops.zeros((batch_size, length, self.units), self.compute_dtype)
        return self.attention.prepare(zeros, value_mask=ops.zeros((batch_size, length), "bool"))

    def step(self, inputs: Tensor, cache: Memory, time: Tensor) -> tuple[Tensor, Memory]:
        """Decode (B, 1, units) inputs at each row's own `time`, (B,), and update the KV cache."""
        query = self.norms[0](inputs)
        new = self.attention.prepare(query, value_mask=ops.ones(ops.shape(query)[:2], "bool"))
        now = ops.equal(ops.arange(ops.shape(cache.mask)[1], dtype="int32"), time[:, None])
        cache = Memory(
            ops.where(_expand_mask(now, cache.keys), new.keys, cache.keys),
            ops.where(_expand_mask(now, cache.values), new.values, cache.values),
            ops.logical_or(now, cache.mask),
        )
        attended = self.attention.attend(query, cache, query_positions=time[:, None])[0]
        return self._finish(inputs, attended, False), cache

    def _finish(self, inputs: Tensor, attended: Tensor, training: bool | None) -> Tensor:
        x = inputs + self.dropout(attended, training=training)
        wide = self.feed_forward_in(self.norms[1](x))
        hidden = wide * (0.5 + 0.5 * ops.erf(wide * 0.5**0.5))  # GELU: Keras' own has no ONNX form
        return x + self.dropout(self.feed_forward_out(hidden), training=training)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None


def _expand_mask(mask: Tensor, cached: Tensor) -> Tensor:
    """Shape a (B, T) mask for keys or values of (B, T, D), or of (B, heads, T, D)."""
    return mask[:, :, None] if cached.ndim == 3 else mask[:, None, :, None]


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Return sinusoidal positional encodings, with wavelengths from 2 pi to 10,000 times that."""
    channels = np.arange(width, dtype="float32")
    frequencies, phases = 1e-4 ** (channels // 2 * 2 / width), channels % 2 * np.pi / 2
    frequencies, phases = (ops.convert_to_tensor(x, "float32") for x in (frequencies, phases))
    return ops.sin(ops.cast(positions, "float32")[..., None] * frequencies + phases)
