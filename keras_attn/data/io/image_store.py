"""Many images at one shape, which need not fit in memory."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, islice
from math import prod
from tempfile import SpooledTemporaryFile
from typing import Any, Self, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from keras_attn._core.types import FilePath
from keras_attn.data.io.images import NotAPair, as_floats, find_peak, open_image
from keras_attn.errors import InputError

IN_MEMORY = 2**26  # bytes; more go to a temporary file
_SURVEYED = 256


class StoredImages:
    """A lazy array of images, (n, height, width, channels) from 0 to 1, that reads rows on demand.

    `images[rows]` returns a float32 array, and `np.asarray(images)` returns them all. Make one with
    `store_images` or `of`, or pass `stream=True` to a reader. `SampleBatches` and the maps take it
    as it is.

    Args:
        spool: The internal store of each image's bytes.
        image_shape: The (height, width, channels) of every image.

    Attributes:
        origins: The index of each image among the sources that it was read from.
    """

    ndim, dtype = 4, np.dtype("float32")

    def __init__(self, spool: "_Spool", image_shape: Sequence[int]) -> None:
        self._spool, self._image_shape = spool, tuple(image_shape)
        self._rows = self.origins = np.arange(len(spool.starts) - 1)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        """Store an array of images without resizing them.

        Args:
            pixels: uint8 images, (n, height, width, channels).

        Returns:
            The stored images.
        """
        return cls(_Spool(image.tobytes() for image in pixels), pixels.shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole array, (n, height, width, channels)."""
        return len(self), *self._image_shape

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return as_floats(self.pixels(rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:].astype(dtype or self.dtype, copy=False)

    def pixels(self, rows: Any) -> np.ndarray:
        """Read some images as bytes.

        Args:
            rows: An index, a slice, an array of indices or a boolean mask.

        Returns:
            uint8 images, (..., height, width, channels).
        """
        places, (*size, channels) = self._rows[rows], self._image_shape
        found = np.empty((places.size, prod(size), channels), "uint8")
        for image, place in zip(found, np.ravel(places), strict=True):
            # A grey image among colour ones is kept grey, and spreads over the channels here.
            image[:] = np.frombuffer(self._spool.read(place), "uint8").reshape(len(image), -1)
        return found.reshape(*places.shape, *self._image_shape)

    def take(self, rows: Any, axis: int = 0) -> Self:
        """Select some images without reading them.

        Args:
            rows: A slice, an array of indices or a boolean mask.
            axis: Must be 0. It is there to match `numpy.ndarray.take`.

        Returns:
            A `StoredImages` of those rows, which shares this one's storage.

        Raises:
            InputError: If `axis` is not 0.
        """
        if axis:
            raise InputError("Stored images can be taken only by row.")
        part = copy(self)
        part._rows, part.origins = self._rows[rows], self.origins[rows]
        return part


Images: TypeAlias = np.ndarray | StoredImages


def read_images(
    sources: Iterable[FilePath | np.ndarray], shape: Sequence[int] | None = None, longest: int = 32
) -> np.ndarray:
    """Read images of any size and mode into one array, upright by their EXIF orientation.

    Args:
        sources: Files, or arrays of pixels.
        shape: The (height, width[, channels]) to crop and scale to. By default the commonest size
            of the first 256, with 1 channel if all are grey and otherwise 3.
        longest: The most pixels on a side, when `shape` is not given.

    Returns:
        uint8 images, (n, height, width, channels).

    Raises:
        InputError: If there are no images, or one cannot be read or is over a size limit.
    """
    return store_images(sources, shape, longest).pixels(slice(None))


def store_images(
    sources: Iterable[FilePath | np.ndarray],
    shape: Sequence[int] | None = None,
    longest: int = 32,
    *,
    on_unreadable: Callable[[str], None] | None = None,
    peak: float | None = None,
    half: int | None = None,
) -> StoredImages:
    """Read images as `read_images` does, one at a time, into a store that can spill to disk.

    Args:
        sources: Files, or arrays of pixels.
        shape: The (height, width[, channels]) to crop and scale to. By default it is chosen as in
            `read_images`.
        longest: The most pixels on a side, when `shape` is not given.
        on_unreadable: If given, an image that cannot be read is left out, and this is called with
            the cause. `origins` then says which are kept.
        peak: The value that is white in images of floats or 32-bit integers. By default 1 or 255
            if all of a list's images fit in that, and else their greatest value.
        half: Of two images side by side in each file, 0 takes the left and 1 the right.

    Returns:
        A lazy array of (n, height, width, channels), from 0 to 1.

    Raises:
        InputError: If there are no images, or one cannot be read or is over a size limit.
    """
    side, peak = max(shape[:2]) if shape else longest, peak or find_peak(sources)
    origins: list[int] = []

    def opened() -> Iterator[Any]:
        for index, source in enumerate(sources):
            try:
                yield open_image(source, 4 * side, peak, half)
                origins.append(index)
            except InputError as error:
                if on_unreadable is None or isinstance(error, NotAPair):
                    raise
                on_unreadable(str(error))

    images = opened()
    if not (first := [*islice(images, 1 if shape else _SURVEYED)]):
        raise InputError("There is no image that can be read.")
    if not shape:
        width, height = Counter(image.size for image in first).most_common(1)[0][0]
        shrink = min(1, longest / max(width, height))
        shape = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    height, width, *channels = shape

    def fitted(image: Any) -> bytes:
        image = image.convert("L") if channels == [1] else image
        return ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS).tobytes()

    spool = _Spool(map(fitted, chain(first, images)))
    deepest = int(np.diff(spool.starts).max()) // (height * width)
    stored = StoredImages(spool, (height, width, *(channels or [deepest])))
    stored.origins = np.array(origins)
    return stored


class _Spool:
    """Records of bytes, in a temporary file that is deleted when nothing refers to it."""

    def __init__(self, records: Iterable[bytes]) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.starts = np.cumsum([0, *map(self._file.write, records)])
        self._lock = threading.Lock()

    def read(self, index: int) -> bytes:
        with self._lock:
            self._file.seek(self.starts[index])
            return self._file.read(self.starts[index + 1] - self.starts[index])
