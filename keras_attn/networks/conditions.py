"""What a conditional network can be told. Each network embeds it with weights of its own."""

from dataclasses import dataclass

import keras
from keras import layers

from keras_attn._core.types import Tensor
from keras_attn.errors import check_positive
from keras_attn.networks.convolutional import image_encoder


class Condition:
    """Base class of conditions."""

    generator_units = 64
    """Width of the embedding that a generator gets beside its latent."""

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        """Give a new `keras.Input`, and its (B, units) embedding by new layers."""
        raise NotImplementedError(f"{type(self).__name__} must define `embed(units)`.")


@dataclass(frozen=True)
class Classes(Condition):
    """One of `count` classes, by its number from 0."""

    count: int
    generator_units = 8  # at 64, a generator ignores its latent and makes one sample for each class

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        check_positive(count=self.count)
        given = keras.Input((), dtype="int32")
        unit_variance = keras.initializers.RandomNormal(stddev=1.0)
        return given, layers.Embedding(self.count, units, unit_variance)(given)


@dataclass(frozen=True)
class Vector(Condition):
    """`width` numbers."""

    width: int

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input((self.width,))
        return given, layers.Dense(units, "leaky_relu")(given)


@dataclass(frozen=True)
class Image(Condition):
    """An image, as a whole. Where the sample lines up with it, use `unet` and `patch_gan`."""

    shape: tuple[int, int, int]

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input(self.shape)
        return given, image_encoder(self.shape, units)(given)


@dataclass(frozen=True)
class Sentence(Condition):
    """Token ids below `vocabulary_size`, padded with 0: a GRU reads them, and they are averaged."""

    vocabulary_size: int
    generator_units = 16  # any wider, and a generator takes its variety from the wording

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input((None,), dtype="int32")
        unit_variance = keras.initializers.RandomNormal(stddev=1.0)
        words = layers.Embedding(self.vocabulary_size, units, unit_variance)(given)
        mask = keras.ops.not_equal(given, 0)
        states = layers.GRU(units, return_sequences=True)(words)  # padding comes last
        # The words themselves give a signal from the first step, before the GRU has learned.
        mean = layers.GlobalAveragePooling1D()(words + states, mask=mask)
        return given, layers.LayerNormalization()(mean)
