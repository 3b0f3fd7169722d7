"""The networks of pix2pix (Isola et al. 2017). Images have values from 0 to 1."""

from collections.abc import Sequence

import keras
from keras import layers, ops

from keras_attn._core.types import Tensor
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.vision.resampling import DownsamplingBlock, UpsamplingBlock
from keras_attn.networks.convolutional import check_image_shape, down, pyramid, trim


def unet(
    image_shape: Sequence[int],
    channels: int = 3,
    *,
    filters: int = 32,
    full_resolution: bool = False,
    residual: bool = False,
) -> keras.Model:
    """Build a U-Net for images of any size, with a skip connection across each level.

    Unlike the paper's, it has no unconstrained transposed convolutions, which leave checkerboard
    artifacts.

    Args:
        image_shape: The input's (height, width, channels).
        channels: The channels of the output.
        filters: The channels of the first layer. They double with each level, up to four times this
            number.
        full_resolution: End with a level at the image's own size, which sees the input. Without it
            the colours are made at half that size, and edges get coloured fringes.
        residual: Learn a change to the input's first channels, for a task that keeps most of it.

    Returns:
        A model from images to (B, height, width, channels), from 0 to 1.

    Raises:
        InputError: If `image_shape` is not three positive integers, or a size is not positive.
    """
    check_positive(channels=channels)
    if residual and 1 < image_shape[-1] < channels:
        raise InputError(f"`residual` needs an input of 1 channel, or of at least {channels}.")
    images = keras.Input(check_image_shape(image_shape))
    (size, _), *levels = pyramid(image_shape, filters, smallest=4)
    x = centred = layers.Rescaling(2.0, -1.0)(images)
    skips = []
    for depth, (_, width) in enumerate(levels):
        x = down(x, min(width, 4 * filters), _normalize if 0 < depth < len(levels) - 1 else None)
        skips.append(x)
    for skip in reversed(skips[:-1]):
        x = trim(UpsamplingBlock(skip.shape[3])(x), skip.shape[1:3])
        x = layers.Concatenate()([layers.ReLU()(_normalize(x)), skip])
    # The last kernel is 0, so that training starts from plain grey, or from the input.
    if full_resolution:
        width = max(4, filters // 2)
        x = _normalize(trim(UpsamplingBlock(width)(x), size))
        x = layers.LeakyReLU(0.2)(x + layers.Conv2D(width, 3, padding="same")(centred))
        x = layers.Conv2D(channels, 3, padding="same", kernel_initializer="zeros")(x)
    else:
        x = trim(UpsamplingBlock(channels, "zeros")(x), size)
    if residual:
        kept = ops.clip(images[..., :channels], 0.01, 0.99)
        x += ops.log(kept / (1 - kept))
    return keras.Model(images, layers.Activation("sigmoid")(x), name="unet")


def patch_gan(
    image_shape: Sequence[int],
    condition_channels: int | None = 3,
    *,
    filters: int = 32,
    depth: int = 3,
) -> keras.Model:
    """Build a PatchGAN discriminator, which scores each patch of an image with its condition.

    Unlike the paper's, it has no normalization. That would hide an image's contrast from it, and
    flat areas such as walls would be generated grainy.

    Args:
        image_shape: The sample's (height, width, channels).
        condition_channels: The channels of the image that it is conditioned on, or `None` for an
            unconditional discriminator.
        filters: The channels of the first layer.
        depth: How many times the sides are halved. At 3, a patch is 70 pixels wide.

    Returns:
        A model from samples, or `[samples, conditions]`, to logits (B, rows, columns, 1).

    Raises:
        InputError: If `image_shape` is not three positive integers, or a size is not positive.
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
    """Apply instance normalization, which equals the paper's batch norm with batches of one."""
    return layers.GroupNormalization(groups=-1, epsilon=1e-5)(x)
