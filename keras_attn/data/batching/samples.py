"""Batches for a GAN or a VAE."""

from math import ceil
from typing import Any

import keras
import numpy as np

from keras_attn.data.io.image_store import Images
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
        if (mirror or jitter) and samples.ndim != 4:
            raise InputError(f"Only images can be mirrored or jittered. Received: {samples.shape}")
        self.samples, self.conditions, self.batch_size = samples, conditions, batch_size
        self.mirror, self.jitter, self.seed = mirror, jitter, seed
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
    from PIL import Image

    size = np.array(image.shape[1::-1])
    kept = size / (1 + random.uniform(0, jitter, 2))
    corner = random.random(2) * (size - kept)
    box = (*corner, *(corner + kept))
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0).astype("float32"))
    return np.dstack([np.asarray(p.resize(p.size, Image.Resampling.BICUBIC, box)) for p in planes])
