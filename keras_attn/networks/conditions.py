"""The kinds of condition of a conditional network. Each network embeds it with its own weights."""

from dataclasses import dataclass

import keras
from keras import layers

from keras_attn._core.types import Tensor
from keras_attn.errors import check_positive
from keras_attn.networks.convolutional import image_encoder


class Condition:
    """Base class of conditions. A subclass must implement `embed`."""

    generator_units = 64
    """Width of the embedding that a generator gets beside its latent."""

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        """Create an input for the condition, and new layers that embed it.

        Args:
            units: Width of the embedding.

        Returns:
            The new `keras.Input`, and its embedding, (B, units).
        """
        raise NotImplementedError(f"{type(self).__name__} must define `embed(units)`.")


@dataclass(frozen=True)
class Classes(Condition):
    """A class label as the condition.

    Attributes:
        count: The number of classes. A label is an integer from 0 to `count - 1`.
    """

    count: int
    generator_units = 8  # at 64, a generator ignores its latent and makes one sample for each class

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        check_positive(count=self.count)
        given = keras.Input((), dtype="int32")
        unit_variance = keras.initializers.RandomNormal(stddev=1.0)
        return given, layers.Embedding(self.count, units, unit_variance)(given)


@dataclass(frozen=True)
class Vector(Condition):
    """A vector of numbers as the condition.

    Attributes:
        width: The length of the vector.
    """

    width: int

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input((self.width,))
        return given, layers.Dense(units, "leaky_relu")(given)


@dataclass(frozen=True)
class Image(Condition):
    """An image as the condition, encoded into one vector.

    Where the sample lines up with the image pixel by pixel, use `unet` and `patch_gan`.

    Attributes:
        shape: The image's (height, width, channels).
    """

    shape: tuple[int, int, int]

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input(self.shape)
        return given, image_encoder(self.shape, units)(given)


@dataclass(frozen=True)
class Sentence(Condition):
    """A sentence as the condition, encoded by a GRU and averaged over its tokens.

    Attributes:
        vocabulary_size: The number of token ids. Sentences are padded at the end with id 0.
    """

    vocabulary_size: int
    generator_units = 16  # any wider, and a generator takes its variety from the wording

    def embed(self, units: int) -> tuple[Tensor, Tensor]:
        given = keras.Input((None,), dtype="int32")
        unit_variance = keras.initializers.RandomNormal(stddev=1.0)
        words = layers.Embedding(self.vocabulary_size, units, unit_variance)(given)
        is_word = keras.ops.not_equal(given, 0)
        # An empty sentence is averaged over its padding, because a mean of nothing is NaN.
        is_empty = keras.ops.logical_not(keras.ops.any(is_word, axis=1, keepdims=True))
        mask = keras.ops.logical_or(is_word, is_empty)
        states = layers.GRU(units, return_sequences=True)(words)  # padding comes last
        # The words themselves give a signal from the first step, before the GRU has learned.
        mean = layers.GlobalAveragePooling1D()(words + states, mask=mask)
        return given, layers.LayerNormalization()(mean)
