"""Batches of images or rows: for a GAN or a VAE, and the cluttered scenes of Mnih et al. (2014)."""

from math import ceil
from typing import Any

import keras
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_attn.data.io.image_store import Images
from keras_attn.data.preprocessing.image_tiles import resize
from keras_attn.errors import InputError, check_positive, check_rate


class SampleBatches(keras.utils.PyDataset):
    """`samples`, or `(conditions, samples)`, for `fit`, in batches that all have one shape.

    A condition that is an image of the sample's size is flipped and cropped with it.

    Args:
        samples: An array of (n, ...), or `StoredImages`.
        conditions: An array with one for each sample, or for each of `owners`.
        batch_size: The samples in a batch.
        owners: Where samples have several conditions, the index of each condition's sample.
        least_batches: The minimum number of batches in an epoch. Small data is repeated to reach
            it.
        mirror: Flip half of the images left to right.
        jitter: Stretch each image by up to this fraction and crop it at random.
        task: One of `image_tasks`, which makes each batch's conditions from its images.
        seed: With `epoch`, it fixes the shuffling and the augmentation.

    Attributes:
        epoch: The number of the next epoch, from 0. Set it to resume a run.

    Raises:
        InputError: If there are no samples, the number of conditions is wrong, a setting is out of
            range, or `mirror` or `jitter` is set for samples that are not images.
    """

    def __init__(
        self,
        samples: Images,
        conditions: Images | None = None,
        batch_size: int = 64,
        *,
        owners: np.ndarray | None = None,
        least_batches: int = 1,
        mirror: bool = False,
        jitter: float = 0.0,
        task: Any = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_positive(batch_size=batch_size, least_batches=least_batches)
        check_rate(jitter=jitter)
        self.owners = np.arange(len(samples)) if owners is None else owners
        if not len(samples):
            raise InputError("There are no samples to train on.")
        if conditions is not None and len(conditions) != len(self.owners):
            raise InputError(
                f"There are {len(conditions)} conditions for {len(self.owners)} samples."
            )
        if task is not None and (conditions is not None or samples.ndim != 4):
            raise InputError("A `task` makes its own conditions, and only from images.")
        if (mirror or jitter) and samples.ndim != 4:
            raise InputError(f"Only images can be mirrored or jittered. Received: {samples.shape}")
        self.samples, self.conditions, self.batch_size = samples, conditions, batch_size
        self.mirror, self.jitter, self.task, self.seed = mirror, jitter, task, seed
        self._count = max(least_batches, len(self.owners) // batch_size)
        self.epoch = 0
        self.on_epoch_begin()

    def on_epoch_begin(self) -> None:
        random, needed = np.random.default_rng([self.seed, self.epoch]), len(self) * self.batch_size
        passes = range(ceil(needed / len(self.owners)))
        order = np.concatenate([random.permutation(len(self.owners)) for _ in passes])
        self._rows = order[:needed].reshape(len(self), -1)
        self._seeds = random.integers(2**31, size=len(self))

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        rows, seed = self._rows[index], self._seeds[index]
        samples = self._augment(self.samples[self.owners[rows]], seed)
        if self.task is not None:
            return self.task.degrade(samples, seed), samples
        if self.conditions is None:
            return samples
        conditions = self.conditions[rows]
        lines_up = conditions.ndim == 4 and conditions.shape[:3] == samples.shape[:3]
        return self._augment(conditions, seed) if lines_up else conditions, samples

    def _augment(self, images: np.ndarray, seed: int) -> np.ndarray:
        random = np.random.default_rng(seed)
        if self.mirror:
            flips = random.random((len(images), 1, 1, 1)) < 0.5
            images = np.where(flips, images[:, :, ::-1], images)
        if self.jitter:
            images = np.stack([_crop(image, self.jitter, random) for image in images])
        return images


def _crop(image: np.ndarray, jitter: float, random: np.random.Generator) -> np.ndarray:
    size = np.array(image.shape[1::-1])
    kept = size / (1 + random.uniform(0, jitter, 2))
    corner = random.random(2) * (size - kept)
    return resize(image, image.shape, (*corner, *(corner + kept)))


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
