"""The networks of pix2pix (Isola et al. 2017). Images have values from 0 to 1."""

from collections.abc import Sequence

import keras
from keras import layers

from keras_attn._core.types import Tensor
from keras_attn.errors import check_positive
from keras_attn.layers.vision.resampling import DownsamplingBlock, UpsamplingBlock
from keras_attn.networks.convolutional import check_image_shape, down, pyramid, trim


def unet(image_shape: Sequence[int], channels: int = 3, *, filters: int = 32) -> keras.Model:
    """Turn an image of any size into another, with a shortcut across each level.

    Unlike the paper's, it has no free transposed convolutions, which leave a checkerboard.

    Args:
        image_shape: The input's (height, width, channels).
        channels: The output's.
        filters: Of the first layer. They double inwards, up to four times.
    """
    check_positive(channels=channels)
    images = keras.Input(check_image_shape(image_shape))
    (size, _), *levels = pyramid(image_shape, filters, smallest=4)
    x, skips = layers.Rescaling(2.0, -1.0)(images), []
    for depth, (_, width) in enumerate(levels):
        x = down(x, min(width, 4 * filters), _normalize if 0 < depth < len(levels) - 1 else None)
        skips.append(x)
    for skip in reversed(skips[:-1]):
        x = trim(UpsamplingBlock(skip.shape[3])(x), skip.shape[1:3])
        x = layers.Concatenate()([layers.ReLU()(_normalize(x)), skip])
    x = trim(UpsamplingBlock(channels, "zeros")(x), size)  # so that it starts from plain grey
    return keras.Model(images, layers.Activation("sigmoid")(x), name="unet")


def patch_gan(
    image_shape: Sequence[int],
    condition_channels: int | None = 3,
    *,
    filters: int = 32,
    depth: int = 3,
) -> keras.Model:
    """Give a logit for each patch of an image, beside the same patch of its condition.

    Unlike the paper's, it normalizes nothing. That would hide an image's contrast from it, and
    the generator's walls would come out grainy.

    Args:
        image_shape: The sample's (height, width, channels).
        condition_channels: Those of the image that it is told. With `None` it is told nothing.
        filters: Of the first layer.
        depth: How many times the sides are halved. At 3, a patch is 70 pixels wide.
    """
    check_positive(condition_channels=condition_channels, filters=filters, depth=depth)
    inputs = x = keras.Input(check_image_shape(image_shape))
    if condition_channels is not None:
        inputs = [inputs, keras.Input((*image_shape[:2], condition_channels))]
        x = layers.Concatenate()(inputs)
    x = layers.Rescaling(2.0, -1.0)(x)
    for level in range(depth):
        x = layers.LeakyReLU(0.2)(DownsamplingBlock(filters * min(2**level, 8), "he_normal")(x))
    x = down(x, x.shape[-1], stride=1)
    logits = layers.Conv2D(1, 4, padding="same", dtype="float32")(x)
    return keras.Model(inputs, logits, name="patch_gan")


def _normalize(x: Tensor) -> Tensor:
    """Normalize each image by itself, as the paper's batches of one do."""
    return layers.GroupNormalization(groups=-1, epsilon=1e-5)(x)
