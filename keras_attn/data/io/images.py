"""Image files of any size, mode and rotation."""

import io
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from keras_attn import limits
from keras_attn._core.types import FilePath
from keras_attn.data.io.files import find_files, read_bytes
from keras_attn.errors import InputError

IMAGE_SUFFIXES: tuple[str, ...] = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif")
IMAGE_SUFFIXES += (".tiff", ".webp", ".avif", ".pgm", ".ppm")
_pillows_limit = threading.Lock()


def read_stretched(sources: Iterable[Any], shape: Sequence[int]) -> np.ndarray:
    """Read images as `read_images` does, but stretch each whole one to `shape`, and crop none."""
    mode, size = "L" if shape[2] == 1 else "RGB", (shape[1], shape[0])
    images = (open_image(source, 4 * max(size)).convert(mode) for source in sources)
    return np.stack([np.reshape(x.resize(size, Image.Resampling.BICUBIC), shape) for x in images])


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """Scale uint8 pixels to float32 values from 0 to 1."""
    return np.divide(pixels, 255, dtype="float32")


def find_images(path: Path) -> list[Path]:
    """List the images in or below a folder, or the one that is named."""
    if not path.exists():
        raise InputError(f"{path} does not exist: no such file or folder.")
    if not (files := find_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]):
        raise InputError(f"{path} holds no images.")
    return files


def open_image(source: FilePath | np.ndarray, longest: int) -> Any:
    """Return a Pillow image, upright, grey or RGB, with at most `longest` pixels on a side."""
    if isinstance(source, np.ndarray):
        return _plain(Image.fromarray(_as_bytes(source)), longest)
    data = read_bytes(source)
    try:
        return _plain(_decoded(source, data, longest), longest)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders have no common error class
        raise InputError(f"{source} cannot be read as an image.") from error


def _decoded(source: FilePath, data: bytes, longest: int) -> Any:
    with _pillows_limit:  # ours takes its place, and names the file
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(io.BytesIO(data))
        finally:
            Image.MAX_IMAGE_PIXELS = usual
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise InputError(
            f"{source} has {image.width:,} by {image.height:,} pixels, and the limit is "
            f"{limits.IMAGE_PIXELS:,} in all. Shrink it."
        )
    image.draft(None, (longest, longest))  # a large JPEG is decoded at a half to an eighth
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _plain(image: Any, longest: int) -> Any:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them
        image = Image.fromarray(_as_bytes(np.asarray(image)))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == mode else image.convert(mode)
    image.thumbnail((longest, longest))
    return image


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Scale floats from 0 to 1, and 16 bits, to 8 bits."""
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype == np.uint8:
        return pixels
    if (pixels.dtype.kind == "u" and pixels.itemsize == 2) or pixels.max() > 256:
        pixels = pixels / 257
    elif pixels.dtype.kind in "fb" and pixels.max() <= 2:
        pixels = pixels * 255
    return pixels.clip(0, 255).round().astype("uint8")
