"""An encoder that needs no training: principal component analysis (PCA) of frozen features."""

from copy import deepcopy

import keras
import numpy as np
from keras import layers, ops

from keras_attn._core.types import Tensor
from keras_attn.data.io.image_store import Images
from keras_attn.errors import InputError, check_positive
from keras_attn.networks.features import frozen_stages
from keras_attn.networks.photos import BACKBONE

_SIZE = 64  # a code holds only the coarse layout, and the encoder runs in every training step
_MOST_IMAGES, _BATCH_SIZE = 1024, 64
_PART_WEIGHTS = (0.5, 1.5, 1.0)  # of the colours, the layout and the content


def pca_encoder(
    images: Images, units: int, backbone: str | keras.Model = BACKBONE, *, mirror: bool = False
) -> keras.Model:
    """Build a `GAN`'s encoder, which gives the whitened principal components of an image.

    An image is described by its colours on a coarse grid, by a grid of the backbone's last stage
    but one, and by the mean of its last stage. The components are fitted to up to 1,024 images.

    Args:
        images: The training images, (n, height, width, channels), from 0 to 1.
        units: The width of a code. Keep it far below `n`, or each image gets a region of latents to
            itself, and the generator is never trained between those regions.
        backbone: A keras-hub preset, which needs the `pretrained` extra. Or a model from those
            images to a feature map, or to a list of them, of which the encoder keeps a frozen copy.
        mirror: Flip half of the images left to right, for a GAN that trains on such.

    Returns:
        A frozen model from images to codes (B, units). Over those images the codes are
            uncorrelated, with mean 0 and variance 1. A direction in which they do not vary gives 0.

    Raises:
        InputError: If there are no images, their values are not from 0 to 1, `units` is not
            positive, or the backbone cannot be loaded or does not suit them.
    """
    check_positive(units=units)
    images = np.asarray(images) if isinstance(images, list | tuple) else images
    if images.ndim != 4 or not len(images):
        raise InputError(f"Expected images (n, height, width, channels). Received: {images.shape}")
    inputs = keras.Input(images.shape[1:])
    # A copy, because Keras cannot load a model in which the discriminator has the same layers.
    stages = frozen_stages(inputs, deepcopy(backbone), _SIZE)
    parts = [_pool(inputs, 8), _pool(stages[-2:][0], 4), _pool(stages[-1], 1)]
    described = _describe(keras.Model(inputs, parts), images, mirror)
    # Each part counts by its weight, whatever its size and its units.
    scales = [
        np.full(part.shape[1], weight / (np.sqrt(part.var(axis=0).sum()) or 1))
        for part, weight in zip(described, _PART_WEIGHTS, strict=True)
    ]
    rows, scale = np.concatenate(described, axis=1), np.concatenate(scales)
    mean = rows.mean(axis=0)
    kernel = scale[:, None] * _whitening((rows - mean) * scale, units)
    components = layers.Dense(units, dtype="float32", trainable=False)
    codes = components(layers.Concatenate(dtype="float32")(parts))
    components.set_weights([kernel, -mean @ kernel])
    return keras.Model(inputs, codes, name="encoder")


def _pool(features: Tensor, side: int) -> Tensor:
    pool = [max(1, size // side) for size in features.shape[1:3]]
    return layers.Flatten()(layers.AveragePooling2D(pool)(features))


def _describe(network: keras.Model, images: Images, mirror: bool) -> list[np.ndarray]:
    chosen = np.linspace(0, len(images) - 1, min(len(images), _MOST_IMAGES)).astype(int)
    found = []
    for start in range(0, len(chosen), _BATCH_SIZE):
        batch = np.array(images[chosen[start : start + _BATCH_SIZE]], "float32")
        if not (batch.min() >= 0 and batch.max() <= 1.001):  # resizing can round to just over 1
            raise InputError(
                f"Expected pixels from 0 to 1. Received: {batch.min():g} to {batch.max():g}"
            )
        if mirror:
            batch[1::2] = batch[1::2, :, ::-1]
        found.append([ops.convert_to_numpy(ops.cast(x, "float32")) for x in network(batch)])
    return [np.concatenate(part, dtype=float) for part in zip(*found, strict=True)]


def _whitening(centred: np.ndarray, units: int) -> np.ndarray:
    """Return the matrix (D, units) that turns the rows into their whitened components."""
    # There are fewer rows than columns, so the Gram matrix is the cheaper one to decompose.
    squares, vectors = np.linalg.eigh(centred @ centred.T)
    kept = np.flatnonzero(squares > 1e-6 * len(centred))[::-1][:units]
    matrix = np.sqrt(len(centred)) * centred.T @ vectors[:, kept] / squares[kept]
    return np.pad(matrix, [(0, 0), (0, units - len(kept))])
