"""An image encoder, and the building blocks of convolutional networks."""

from collections.abc import Callable, Sequence

import keras

from keras_attn._core.random import integer_seed
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError, check_positive, check_rate


def image_encoder(
    image_shape: Sequence[int], units: int, *, jitter: float = 0.0, name: str | None = None
) -> keras.Sequential:
    """Build a CNN that encodes images as vectors.

    Each convolution halves the sides, until they are 4 or less. The images may be given flattened.

    Args:
        image_shape: (height, width) or (height, width, channels).
        units: Width of the output.
        jitter: In training, shift, rotate and zoom each image by about this fraction of its size.
            An autoencoder that has to undo that learns shapes rather than pixels.
        name: The name of the model.

    Returns:
        An unbuilt model from images to (B, units).

    Raises:
        InputError: If `image_shape` or `units` is not valid, or `jitter` is outside [0, 1).
    """
    if len(image_shape) not in (2, 3):
        raise InputError(f"Expected (height, width[, channels]). Received: {image_shape}")
    check_positive(units=units)
    check_rate(jitter=jitter)
    layers = [keras.layers.Reshape((*image_shape, 1)[:3])]
    if jitter:
        layers += [
            keras.layers.RandomTranslation(jitter, jitter, "nearest", seed=integer_seed()),
            keras.layers.RandomRotation(0.6 * jitter, "nearest", seed=integer_seed()),
            keras.layers.RandomZoom(1.5 * jitter, fill_mode="nearest", seed=integer_seed()),
        ]
    side, filters = max(image_shape[:2]), 16
    while side > 4:
        layers.append(keras.layers.Conv2D(filters, 3, 2, "same", activation="relu"))
        side, filters = -(-side // 2), min(2 * filters, 256)
    layers += [keras.layers.Flatten(), keras.layers.Dense(256, "relu"), keras.layers.Dense(units)]
    return keras.Sequential(layers, name=name)


def check_image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if len(shape) != 3 or not all(hasattr(side, "__index__") and side > 0 for side in shape):
        raise InputError(f"Expected (height, width, channels). Received: {shape}")
    return tuple(shape)


def pyramid(
    image_shape: Sequence[int], filters: int, smallest: int = 7
) -> list[tuple[tuple[int, int], int]]:
    """List the size and the channels of an image, then of each halving down to `smallest`."""
    check_positive(filters=filters)
    height, width, channels = image_shape
    levels = [((height, width), channels)]
    while max(height, width) > smallest or len(levels) == 1:
        height, width = -(-height // 2), -(-width // 2)
        levels.append(((height, width), filters * min(2 ** (len(levels) - 1), 8)))
    return levels


def down(
    x: Tensor, filters: int, normalize: Callable[[Tensor], Tensor] | None = None, stride: int = 2
) -> Tensor:
    """Apply a convolution and a leaky ReLU. A stride of 2 halves the sides, rounding up."""
    x = keras.layers.Conv2D(filters, 4, stride, "same", use_bias=normalize is None)(x)
    return keras.layers.LeakyReLU(0.2)(normalize(x) if normalize else x)


def up(x: Tensor, size: Sequence[int], filters: int) -> Tensor:
    """Double the sides by a transposed convolution, minus a pixel where `size` is odd."""
    return trim(keras.layers.Conv2DTranspose(filters, 4, 2, "same")(x), size)


def trim(x: Tensor, size: Sequence[int]) -> Tensor:
    """Crop a doubled image by a pixel where `size` is odd."""
    extra = [(0, side % 2) for side in size]
    return keras.layers.Cropping2D(extra)(x) if any(side % 2 for side in size) else x
