"""Aligned pairs of images for image-to-image translation: a condition and its target."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.image_store import Images, store_images
from keras_attn.data.io.images import find_images, open_image, take_half
from keras_attn.data.io.splits import split_folder
from keras_attn.data.readers.schema import Schema
from keras_attn.errors import InputError


@dataclass(frozen=True)
class ImagePairs:
    """Aligned pairs of images, with values from 0 to 1.

    Attributes:
        conditions: The input images, (n, height, width, channels).
        samples: The target images, (n, height, width, channels).
    """

    conditions: Images
    samples: Images


def read_image_pairs(
    *sources: FilePath,
    split: str = "train",
    longest: int = 128,
    shapes: Sequence[Sequence[int]] | None = None,
    reverse: bool = False,
    stream: bool = False,
    on_unreadable: Callable[[str], None] | None = None,
    schema: Schema | None = None,
) -> ImagePairs:
    """Read pairs of images.

    Args:
        *sources: A folder of pictures that each hold a sample on the left and its condition on the
            right; or a folder of conditions and one of samples, matched by name; or `tfds:NAME`
            with two images, the condition's feature first.
        split: Which to read of a set. Of folders named `train`, `val` and `test`, it is `"train"`,
            `"validation"` or `"test"`.
        longest: The most pixels on a side.
        shapes: The conditions' and the samples' (height, width, channels), to suit a model.
        reverse: Swap the conditions and the samples.
        stream: Return `StoredImages`, which need not fit in memory, in place of arrays.
        on_unreadable: If given, a pair with an image that cannot be read is left out, and this is
            called with the cause.
        schema: Records how the images are read, or holds a model's record to read them by.

    Returns:
        The conditions and the samples, each (n, height, width, channels) from 0 to 1.

    Raises:
        InputError: If there are not one or two sources, or an image cannot be read, has no
            counterpart, or is not two images side by side.
    """
    schema, halves = schema or Schema(), (None, None)
    if len(sources) == 2:
        sides = _from_two_folders(*(split_folder(s, split) or Path(s) for s in sources))
    elif len(sources) != 1:
        raise InputError(f"Expected one folder of pairs, or two folders. Received: {len(sources)}")
    elif tfds.is_tfds(sources[0]):
        sides = _from_tfds(tfds.Dataset(str(sources[0]), split))
    else:
        files = find_images(split_folder(sources[0], split) or Path(sources[0]))
        sides, halves = [files, files], (0, 1) if reverse else (1, 0)  # type: ignore[assignment]
        if schema.version == 1:  # a resumed run must get the same pixels, so shrink before cutting
            sides = [map(partial(_shrunk_half, 8 * longest, half), files) for half in (1, 0)]
    first, second = sides[::-1] if reverse else sides
    peak = schema.peak([*first, *second] if isinstance(first, list) else ())
    store = partial(store_images, on_unreadable=on_unreadable, peak=peak)
    samples = store(second, shapes[1] if shapes else None, longest, half=halves[1])
    first = [first[row] for row in samples.origins] if isinstance(first, list) else first
    conditions = store(first, shapes[0] if shapes else samples.shape[1:3], half=halves[0])
    samples = samples.take(conditions.origins)
    schema.report.append(
        f"read {' and '.join(map(str, sources))}: {len(samples):,} pairs of images"
    )
    return ImagePairs(conditions, samples) if stream else ImagePairs(conditions[:], samples[:])


def _shrunk_half(longest: int, half: int, file: Path) -> np.ndarray:
    return np.asarray(take_half(file, open_image(file, longest), half))


def _from_two_folders(*folders: Path) -> list[Iterable[Any]]:
    first, second = ({x.relative_to(f).with_suffix(""): x for x in find_images(f)} for f in folders)
    if name := min(first.keys() ^ second.keys(), default=None):
        file, other = (first[name], folders[1]) if name in first else (second[name], folders[0])
        raise InputError(f"{file} has no image of the same name in {other}.")
    return [[*first.values()], [second[name] for name in first]]


def _from_tfds(dataset: tfds.Dataset) -> list[Iterable[Any]]:
    names = dataset.features("Image")
    if len(names) != 2:
        raise InputError(f"{dataset.source} must have two images, and has {names}.")
    keys = dataset.supervised
    names = [*keys] if {*keys} == {*names} else names
    return [map(itemgetter(name), dataset) for name in names]
