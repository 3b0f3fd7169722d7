"""Convolutional networks."""

from collections.abc import Sequence

import keras

from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.seeds import integer_seed


def image_encoder(
    image_shape: Sequence[int], units: int, *, jitter: float = 0.0, name: str | None = None
) -> keras.Sequential:
    """Encode images, flat or not, as vectors. Each convolution halves the sides, down to 4 or less.

    Args:
        image_shape: (height, width) or (height, width, channels).
        units: Width of the code.
        jitter: In training, shift, turn and zoom each image by about this share of its size. An
            autoencoder that has to undo that learns shapes, where it would learn pixels.
        name: The network's.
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
