"""Image files of any size, mode and rotation."""

import io
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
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
_HEIC = (".heic", ".heif")
_pillows_limit = threading.Lock()


def read_stretched(sources: Iterable[Any], shape: Sequence[int]) -> np.ndarray:
    """Read images as `read_images` does, but stretch each whole one to `shape`, and crop none."""
    mode, size = "L" if shape[2] == 1 else "RGB", (shape[1], shape[0])
    peak = find_peak(sources)
    images = (open_image(source, 4 * max(size), peak).convert(mode) for source in sources)
    return np.stack([np.reshape(x.resize(size, Image.Resampling.BICUBIC), shape) for x in images])


def read_whole(source: Any, channels: int, peak: float | None = None) -> np.ndarray:
    """Read a file or an array at its own size, as (height, width, channels) from 0 to 1."""
    is_file = isinstance(source, str | os.PathLike)
    if not is_file and (source := np.asarray(source)).ndim not in (2, 3):
        raise InputError(
            f"Expected one image, (height, width[, channels]). Received: {source.shape}"
        )
    if channels not in (1, 3):
        raise InputError(f"Images are read with 1 or 3 channels, and the model takes {channels}.")
    image = open_image(source, limits.IMAGE_PIXELS, peak).convert("L" if channels == 1 else "RGB")
    return as_floats(np.atleast_3d(image))


def read_opacity(source: Any) -> np.ndarray:
    """Read the alpha channel of what `read_whole` has read, as (height, width, 1) from 0 to 1."""
    if isinstance(source, str | os.PathLike):
        image = _decoded(source, read_bytes(source), limits.IMAGE_PIXELS)
    else:
        image = Image.fromarray(_as_bytes(np.asarray(source), None))
    return as_floats(np.atleast_3d(image.convert("RGBA").getchannel("A")))


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """Scale uint8 pixels to float32 values from 0 to 1."""
    return np.divide(pixels, 255, dtype="float32")


def find_images(path: Path) -> list[Path]:
    """List the images in or below a folder, or the one that is named."""
    if not path.exists():
        raise InputError(f"{path} does not exist: no such file or folder.")
    files = find_files(path, (*IMAGE_SUFFIXES, *_HEIC)) if path.is_dir() else [path]
    warn_of_heic(path, map(str, files) if path.is_dir() else ())
    if not (files := [x for x in files if x == path or x.suffix.lower() not in _HEIC]):
        raise InputError(f"{path} holds no images.")
    return files


def warn_of_heic(folder: Path, names: Iterable[str]) -> None:
    if found := [name for name in names if name.lower().endswith(_HEIC)]:
        warnings.warn(
            f"Skipping {len(found):,} HEIC photos in {folder}, such as {Path(found[0]).name}. "
            "Convert them to JPEG.",
            stacklevel=3,
        )


def find_peak(sources: Any) -> float | None:
    """Return the value that is white in a set's images of floats or 32-bit integers, if it has any.

    They declare no range, so it is 1 or 255 if the whole set fits in that, and else the greatest.
    """
    peaks = []
    for source in sources if isinstance(sources, Sequence | np.ndarray) else ():
        with suppress(Exception):  # reading the image in earnest will name the cause
            if not isinstance(source, np.ndarray) and str(source).lower().endswith(
                (".tif", ".tiff")
            ):
                image = _decoded(source, read_bytes(source), 1)
                source = np.asarray(image) if image.mode in ("F", "I") else None
            if isinstance(source, np.ndarray) and source.dtype.name not in ("uint8", "uint16"):
                peaks.append(_peak(source))
    return max(peaks, default=None)


def open_image(
    source: FilePath | np.ndarray, longest: int, peak: float | None = None, half: int | None = None
) -> Any:
    """Return a Pillow image, upright, grey or RGB, with at most `longest` pixels on a side.

    `peak` is from `find_peak`. `half` is 0 for the left of two images side by side, or 1.
    """
    if isinstance(source, np.ndarray):
        return _plain(Image.fromarray(_as_bytes(source, peak)), longest)
    data = read_bytes(source)
    try:
        image = _decoded(source, data, longest)
        if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them
            image = Image.fromarray(_as_bytes(np.asarray(image), peak))
        return _plain(image if half is None else take_half(source, image, half), longest)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders have no common error class
        raise InputError(f"{source} cannot be read as an image.") from error


class NotAPair(InputError):
    """A picture is not two images side by side. Unlike a damaged one, it is never skipped."""


def take_half(source: FilePath, image: Any, half: int) -> Any:
    if image.width <= image.height:
        raise NotAPair(
            f"{source} is no wider than it is high, so it is not two images side by side. "
            "For pairs in separate files, give two folders."
        )
    left = image.width - image.width // 2 if half else 0
    return image.crop((left, 0, left + image.width // 2, image.height))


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
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == mode else image.convert(mode)
    image.thumbnail((longest, longest))
    return image


def _peak(pixels: np.ndarray) -> float:
    greatest = float(np.max(pixels, where=np.isfinite(pixels), initial=0))
    if greatest <= 2 and pixels.dtype.kind in "fb":  # a little above 1 is ringing, not a new scale
        return 1.0
    return 255.0 if greatest <= 256 else greatest


def _as_bytes(pixels: np.ndarray, peak: float | None) -> np.ndarray:
    """Scale pixels to 8 bits. 16-bit ones have their whole range, and NaN becomes black."""
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype == np.uint8:
        return pixels
    peak = 65535 if pixels.dtype.name == "uint16" else peak or _peak(pixels)
    return np.nan_to_num(pixels * (255 / peak)).clip(0, 255).round().astype("uint8")
