"""Image-to-image tasks that make their training pairs from photos alone."""

from typing import Any

import keras
import numpy as np
from PIL import Image, ImageDraw

from keras_attn._core.plugin import Plain
from keras_attn.data.io.images import read_opacity, read_whole
from keras_attn.data.preprocessing.image_tiles import Tiler, resize
from keras_attn.errors import InputError, check_positive

__all__ = ["Colorize", "ImageTask", "Inpaint", "Upscale"]

_LUMA = np.array([[0.299], [0.587], [0.114]], "float32")  # of ITU-R BT.601, as in Pillow


class ImageTask(Plain):
    """Base class of tasks. Give one to `SampleBatches` as `task`, and to `CGAN` as `image_task`."""

    def degrade(self, images: np.ndarray, seed: int = 0) -> np.ndarray:
        """Make the conditions from which a model learns to restore images.

        Args:
            images: (n, height, width, channels), from 0 to 1.
            seed: For anything that is drawn at random.

        Returns:
            Conditions of the same height and width.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `degrade(images, seed)`.")

    def translate(self, source: Any, tiler: Tiler, peak: float | None = None) -> np.ndarray:
        """Do the work of `CGAN.translate_image`.

        Args:
            source: An image file, or an array.
            tiler: Applies the model to an image of any size.
            peak: The value that is white in an image of floats.

        Returns:
            (height, width, channels), from 0 to 1.
        """
        image = read_whole(source, tiler.shape[2], peak)
        return resize(tiler.apply(tiler.shrunk(image)), image.shape).clip(0, 1)


@keras.saving.register_keras_serializable("keras_attn")
class Colorize(ImageTask):
    """From grey to colour. A result keeps every detail of the photo's brightness."""

    def degrade(self, images: np.ndarray, seed: int = 0) -> np.ndarray:
        if images.shape[-1] != 3:
            raise InputError("The photos are all grey, so there are no colours to learn from.")
        return images @ _LUMA

    def translate(self, source: Any, tiler: Tiler, peak: float | None = None) -> np.ndarray:
        grey = read_whole(source, 1, peak)
        colored = tiler.apply(tiler.shrunk(grey))
        return (grey + resize(colored - colored @ _LUMA, grey.shape)).clip(0, 1)


@keras.saving.register_keras_serializable("keras_attn")
class Inpaint(ImageTask):
    """Fills in holes, and changes no other pixel.

    It trains on random rectangles and brush strokes. A condition has its holes in grey, and one
    more channel that is 1 inside them.
    """

    def degrade(self, images: np.ndarray, seed: int = 0) -> np.ndarray:
        random = np.random.default_rng(seed)
        holes = np.stack([_draw_holes(images.shape[1:3], random) for _ in images])
        return _with_holes(images, holes)

    def translate(self, source: Any, tiler: Tiler, peak: float | None = None) -> np.ndarray:
        image, opacity = read_whole(source, tiler.shape[2] - 1, peak), read_opacity(source)
        if not (holes := opacity < 1).any():
            name = "The image" if isinstance(source, np.ndarray) else source
            raise InputError(f"{name} has no transparent pixels. Erase the part to fill in.")
        # Any pixel into which a hole has bled on shrinking is a hole too.
        shrunk = _with_holes(tiler.shrunk(image), np.abs(tiler.shrunk(holes)) > 0.01)
        return np.where(holes, resize(tiler.apply(shrunk), image.shape).clip(0, 1), image)


@keras.saving.register_keras_serializable("keras_attn")
class Upscale(ImageTask):
    """Enlarges an image, and adds the detail that interpolation leaves out.

    Args:
        scale: How many times longer each side becomes.

    Raises:
        InputError: If `scale` is not an integer from 2 up.
    """

    def __init__(self, scale: int = 2) -> None:
        check_positive(scale=scale)
        if scale < 2:
            raise InputError(f"`scale` must be 2 or more. Received: {scale}")
        self.scale = scale

    def degrade(self, images: np.ndarray, seed: int = 0) -> np.ndarray:
        small = [max(1, side // self.scale) for side in images.shape[1:3]]
        return np.stack([resize(resize(x, small), x.shape) for x in images]).clip(0, 1)

    def translate(self, source: Any, tiler: Tiler, peak: float | None = None) -> np.ndarray:
        image = read_whole(source, tiler.shape[2], peak)
        enlarged = resize(image, [self.scale * side for side in image.shape[:2]])
        return tiler.apply(enlarged.clip(0, 1)).clip(0, 1)


def _with_holes(images: np.ndarray, holes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.where(holes, 0.5, images), holes], axis=-1, dtype="float32")


def _draw_holes(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Mark a rectangle and up to two strokes, (height, width, 1)."""
    size = np.array(shape[::-1])
    pen = ImageDraw.Draw(canvas := Image.new("1", (shape[1], shape[0])))
    sides = size * random.uniform(0.1, 0.4, 2)
    corner = (size - sides) * random.random(2)
    pen.rectangle([*corner, *(corner + sides)], fill=1)
    for _ in range(random.integers(3)):
        path = size * (random.random(2) + random.normal(0, 0.15, (4, 2)).cumsum(axis=0))
        width = 1 + int(min(shape) * random.uniform(0.02, 0.1))
        pen.line([*map(tuple, path)], fill=1, width=width, joint="curve")
    return np.asarray(canvas)[..., None]
