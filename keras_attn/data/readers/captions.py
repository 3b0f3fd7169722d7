"""Images with sentences that describe them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io.image_store import Images, store_images
from keras_attn.data.readers.caption_files import find_captioned


@dataclass(frozen=True)
class Captioned:
    """Images and their captions.

    Attributes:
        images: (n, height, width, channels), from 0 to 1.
        captions: Those of all the images, in one list.
        owners: The index of each caption's image, (captions,).
    """

    images: Images
    captions: list[str]
    owners: np.ndarray

    def split(self, count: int, seed: int = 0) -> tuple["Captioned", "Captioned"]:
        """Hold out images at random, each with all its captions.

        Args:
            count: The number of images to hold out.
            seed: The seed for the choice.

        Returns:
            The remaining images, and the held-out ones.
        """
        is_drawn = np.random.default_rng(seed).permutation(len(self.images)) < count
        return self.take(np.flatnonzero(~is_drawn)), self.take(np.flatnonzero(is_drawn))

    def take(self, indices: np.ndarray) -> "Captioned":
        """Keep some of the images.

        Args:
            indices: Those of the images to keep.

        Returns:
            Those images in their own order, each with all its captions.
        """
        is_kept = np.isin(np.arange(len(self.images)), indices)
        rows = np.flatnonzero(is_kept[self.owners])
        owners = (np.cumsum(is_kept) - 1)[self.owners[rows]]
        images = self.images.take(np.flatnonzero(is_kept), axis=0)
        return Captioned(images, [self.captions[row] for row in rows], owners)


def read_captioned(
    source: FilePath,
    split: str = "train",
    *,
    longest: int = 64,
    shape: Sequence[int] | None = None,
    encoding: str | None = None,
    stream: bool = False,
) -> Captioned:
    """Read captioned images.

    Args:
        source: A table, COCO's JSON, a folder or `tfds:NAME`, as for `find_captioned`.
        split: Which split to read of Flickr8k's layout or of `tfds:NAME`.
        longest: The most pixels on a side, when `shape` is not given.
        shape: The (height, width, channels), to suit a model.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        stream: Return `StoredImages`, which need not fit in memory, in place of an array.

    Returns:
        The images, (n, height, width, channels) from 0 to 1, with their captions.

    Raises:
        InputError: If the source has no captions, or it or an image cannot be read.
    """
    images, texts = zip(*find_captioned(source, split, encoding=encoding), strict=True)
    stored = store_images(images, shape, longest)
    return Captioned(
        stored if stream else stored[:],
        [caption for own in texts for caption in own],
        np.repeat(np.arange(len(texts)), [*map(len, texts)]),
    )
