"""The networks of `TabularGAN`, whose rows are one-hot modes followed by normal scores."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from keras_attn import backend
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.preprocessing.table_modes import TableModes


@keras.saving.register_keras_serializable("keras_attn")
class DrawModes(keras.Layer):
    """Draws one mode in each column, by the straight-through Gumbel-softmax (Jang et al. 2017).

    Its noise comes from the latents, so a generator is a plain function of its inputs. The column
    of the condition gets the condition's mode, and a score is 0 unless its own mode is drawn.

    Args:
        sizes: The number of modes of each column.
        scored_modes: For each score, the mode that has it.
        **kwargs: Arguments of `keras.Layer`. The dtype is always float32.
    """

    def __init__(self, sizes: Sequence[int], scored_modes: Sequence[int], **kwargs: object) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.sizes, self.scored_modes = list(sizes), list(scored_modes)
        # The columns are padded to one size, so that one softmax serves all.
        is_mode = np.arange(max(2, *sizes)) < np.array(sizes)[:, None]
        self._padded = np.where(is_mode, is_mode.cumsum().reshape(is_mode.shape) - 1, 0)
        self._padding = np.where(is_mode, 0, -1e9).astype("float32")
        self._unpadded = np.flatnonzero(is_mode)

    def call(self, inputs: Nest) -> Tensor:
        outputs, normal_noise, conditions = inputs
        count = sum(self.sizes)
        uniform = ops.clip(0.5 + 0.5 * ops.erf(normal_noise * 0.5**0.5), 1e-7, 1 - 1e-7)
        logits = outputs[:, :count] - ops.log(-ops.log(uniform)) + 1e4 * conditions
        logits = ops.add(ops.take(logits, self._padded, axis=1), self._padding)
        soft = ops.softmax(logits)
        hard = ops.one_hot(backend.argmax(logits), self._padded.shape[1], dtype="float32")
        drawn = ops.reshape(hard + (soft - ops.stop_gradient(soft)), (-1, self._padded.size))
        modes = ops.take(drawn, self._unpadded, axis=1)
        if not self.scored_modes:
            return modes
        scores = outputs[:, count:] * ops.take(modes, np.array(self.scored_modes), axis=1)
        return ops.concatenate([modes, scores], axis=1)

    def compute_output_shape(self, input_shapes: Nest) -> Shape:
        return input_shapes[0]

    def get_config(self) -> Config:
        return {**super().get_config(), **config_of(self, "sizes", "scored_modes")}


def table_generator(table: TableModes, latent_dim: int, units: int) -> keras.Model:
    """Its latents are `latent_dim` for the network, and one more for each mode."""
    count = sum(table.sizes)
    latents, given = keras.Input((latent_dim + count,)), keras.Input((), dtype="int32")
    conditions = ops.one_hot(given, count, dtype="float32")
    x = layers.Dense(units)(layers.Concatenate()([latents[:, :latent_dim], conditions]))
    for _ in range(2):
        x = x + layers.Dense(units)(layers.ReLU()(layers.LayerNormalization()(x)))
    # Each mode starts at its share of the rows, which the rare ones would take long to reach.
    shares = np.log(table.counts / table.counts.max() + 1e-6)
    small = keras.initializers.RandomNormal(stddev=0.02)
    output = layers.Dense(table.width, kernel_initializer=small, dtype="float32")
    outputs = output(layers.ReLU()(layers.LayerNormalization()(x)))
    output.bias.assign(np.pad(shares, (0, len(table.scored_modes))))
    draw = DrawModes(table.sizes, table.scored_modes)
    rows = draw([outputs, latents[:, latent_dim:], conditions])
    return keras.Model([latents, given], rows, name="generator")


def table_discriminator(table: TableModes, units: int, packing: int) -> keras.Model:
    rows, given = keras.Input((packing * table.width,)), keras.Input((), dtype="int32")
    x = layers.Concatenate()([rows, ops.one_hot(given, sum(table.sizes), dtype="float32")])
    for _ in range(2):
        x = layers.LeakyReLU(0.2)(layers.Dense(units)(x))
    return keras.Model([rows, given], layers.Dense(1)(x), name="discriminator")
