"""The translated and cluttered tasks of Mnih et al. (2014)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_attn.data.batching.samples import SampleBatches
from keras_attn.data.io.image_store import Images
from keras_attn.errors import InputError


def scatter(
    images: np.ndarray, side: int = 60, pieces: int = 0, *, piece_side: int = 8, seed: Any = None
) -> np.ndarray:
    """Place each image at random on a black canvas, and add pieces of other images as clutter.

    Args:
        images: (n, height, width, channels), from 0 to 1.
        side: The side of the square canvas, in pixels.
        pieces: The number of pieces on each canvas. Each is cut from a random place in another
            image, and goes to a random place.
        piece_side: The side of a piece, in pixels.
        seed: The seed for every random draw.

    Returns:
        The canvases, as float32 of (n, side, side, channels) from 0 to 1.

    Raises:
        InputError: If the images do not have four axes, or do not fit the canvas.
    """
    if images.ndim != 4 or max(images.shape[1:3]) > side:
        raise InputError(
            f"Expected images of (n, height, width, channels) that fit a canvas of {side}. "
            f"Received: {images.shape}"
        )
    random, rows = np.random.default_rng(seed), np.arange(len(images))

    def anywhere(x: np.ndarray, size: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Return a view of every window of a size, and the place of a random one in each row."""
        windows = sliding_window_view(x, size, axis=(1, 2), writeable=x is canvases)
        return windows, tuple(random.integers(count, size=len(x)) for count in windows.shape[1:3])

    canvases = np.zeros((len(images), side, side, images.shape[3]), "float32")
    parts = [np.moveaxis(images, 3, 1)]
    for _ in range(pieces):
        others = (rows + random.integers(1, max(2, len(rows)), len(rows))) % len(rows)
        windows, corners = anywhere(images, np.minimum(piece_side, images.shape[1:3]))
        parts.append(windows[others, *corners])
    for part in parts:
        windows, corners = anywhere(canvases, part.shape[2:])
        windows[rows, *corners] += part
    return np.minimum(canvases, 1, out=canvases)


class SceneBatches(SampleBatches):
    """`(images, labels)` for `fit`, with the images placed anew by `scatter` in each epoch.

    Args:
        images: (n, height, width, channels), from 0 to 1.
        labels: The class of each image as an integer, (n,).
        batch_size: The images in a batch.
        side: The side of the canvas, in pixels. With `None` there is no canvas.
        pieces: The number of pieces of clutter on each canvas.
        shift: With no canvas, move each image by up to so many pixels each way.
        **kwargs: Keyword arguments of `SampleBatches`, such as `seed` and `mirror`.

    Raises:
        InputError: If `shift` is negative, or `SampleBatches` refuses an argument.
    """

    def __init__(
        self,
        images: Images,
        labels: np.ndarray,
        batch_size: int = 256,
        side: int | None = 60,
        pieces: int = 0,
        *,
        shift: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(images, labels, batch_size, **kwargs)
        if shift < 0:
            raise InputError(f"`shift` must not be negative. Received: {shift}")
        self.side, self.pieces, self.shift = side, pieces, shift

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        labels, images = super().__getitem__(index)
        if self.side is None:
            return _shifted(images, self.shift, self._seeds[index]), labels
        return scatter(images, self.side, self.pieces, seed=self._seeds[index]), labels


def _shifted(images: np.ndarray, most: int, seed: int) -> np.ndarray:
    padded = np.pad(images, [(0, 0), (most, most), (most, most), (0, 0)], "edge")
    windows = sliding_window_view(padded, images.shape[1:3], axis=(1, 2))
    corners = np.random.default_rng(seed).integers(2 * most + 1, size=(2, len(images)))
    return np.ascontiguousarray(np.moveaxis(windows[np.arange(len(images)), *corners], 1, 3))
