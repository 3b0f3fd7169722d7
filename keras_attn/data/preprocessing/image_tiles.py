"""Running a network of one image size on images of any size."""

from collections.abc import Callable, Sequence
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
from PIL import Image

_TILES_AT_ONCE = 16


def resize(
    image: np.ndarray, size: Sequence[int], box: Sequence[float] | None = None
) -> np.ndarray:
    """Resize (height, width, channels) of floats bicubically, or only a box of it."""
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0).astype("float32"))
    resized = (plane.resize((size[1], size[0]), Image.Resampling.BICUBIC, box) for plane in planes)  # type: ignore[arg-type]
    return np.dstack([np.asarray(plane) for plane in resized])


class Tiler(NamedTuple):
    """A function of a batch of images, and the (height, width, channels) that it takes."""

    generate: Callable[[np.ndarray], np.ndarray]
    shape: Sequence[int]

    def shrunk(self, image: np.ndarray) -> np.ndarray:
        """Scale an image until it just covers a tile, as the training images were scaled."""
        size = np.array(image.shape[:2])
        return resize(image, np.round(size * max(self._tile(image) / size)).astype(int))

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Generate for tiles that overlap by half or more, and fade each into the next."""
        tile, size = self._tile(image), np.array(image.shape[:2])
        image = np.pad(image, [*((0, x) for x in np.maximum(tile - size, 0)), (0, 0)], "symmetric")
        starts = [
            np.linspace(0, side - own, ceil(2 * (side - own) / own) + 1).round().astype(int)
            for side, own in zip(image.shape, tile, strict=False)
        ]
        places = [np.s_[y : y + tile[0], x : x + tile[1]] for y, x in product(*starts)]
        fade = np.outer(*(np.hanning(side + 2)[1:-1] for side in tile))[..., None].astype("float32")
        weights, sums = np.zeros((*image.shape[:2], 1), "float32"), None
        for first in range(0, len(places), _TILES_AT_ONCE):
            batch = places[first : first + _TILES_AT_ONCE]
            results = self.generate(np.stack([image[place] for place in batch]))
            if sums is None:
                sums = np.zeros((*image.shape[:2], results.shape[-1]), "float32")
            for place, result in zip(batch, results, strict=True):
                sums[place] += fade * resize(result, tile.tolist())
                weights[place] += fade
        return (sums / weights)[: size[0], : size[1]]

    def _tile(self, image: np.ndarray) -> np.ndarray:
        """A network that leaves a side open takes the image whole."""
        return np.array([self.shape[axis] or image.shape[axis] for axis in (0, 1)])
