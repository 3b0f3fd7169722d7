"""Images: single files, folders of them, and MNIST's layout."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn.data.text import is_stray, read_bytes
from keras_attn.errors import InputError
from keras_attn.types import FilePath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")


def read_images(
    sources: Iterable[FilePath | np.ndarray], shape: Sequence[int] | None = None, longest: int = 32
) -> np.ndarray:
    """Read images of any size and mode, upright, as uint8 of (n, height, width, channels).

    Args:
        sources: Files, or arrays of pixels.
        shape: The (height, width[, channels]) to crop and scale to. By default the commonest
            size, with 1 channel if all are grey and otherwise 3.
        longest: The most pixels on a side, when `shape` is not given.
    """
    from PIL import Image, ImageOps

    side = max(shape[:2]) if shape else longest
    images = [open_image(source, 4 * side) for source in sources]
    if shape is None:
        width, height = Counter(image.size for image in images).most_common(1)[0][0]
        shrink = min(1, longest / max(width, height))
        shape = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    shape = (*shape, 1 if all(image.mode == "L" for image in images) else 3)[:3]
    mode, size = "L" if shape[2] == 1 else "RGB", (shape[1], shape[0])
    fitted = [ImageOps.fit(image.convert(mode), size, Image.Resampling.LANCZOS) for image in images]
    return np.stack([np.asarray(image).reshape(shape) for image in fitted])


def read_stretched(sources: Iterable[Any], shape: Sequence[int]) -> np.ndarray:
    """Read images as `read_images` does, but stretch each whole one to `shape`, and crop none."""
    from PIL import Image

    mode, size = "L" if shape[2] == 1 else "RGB", (shape[1], shape[0])
    images = (open_image(source, 4 * max(size)).convert(mode) for source in sources)
    return np.stack([np.reshape(x.resize(size, Image.Resampling.BICUBIC), shape) for x in images])


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """Give bytes as values from 0 to 1."""
    return np.divide(pixels, 255, dtype="float32")


def find_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """List the files of some kinds in or below a folder, without hidden ones and notes."""
    files = (file for file in folder.rglob("*") if file.suffix.lower() in suffixes)
    return sorted(
        f for f in files if f.is_file() and not is_stray(f.relative_to(folder).as_posix())
    )


def find_images(path: Path) -> list[Path]:
    """List the images in or below a folder, or the one that is named."""
    if not path.exists():
        raise InputError(f"{path} does not exist: no such file or folder.")
    if not (files := find_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]):
        raise InputError(f"{path} holds no images.")
    return files


def open_image(source: FilePath | np.ndarray, longest: int) -> Any:
    """Give a Pillow image, upright, grey or RGB, with at most `longest` pixels on a side."""
    from PIL import Image, ImageOps

    if isinstance(source, np.ndarray):
        if source.dtype.kind == "f":
            source = (source * (255 if source.max() <= 2 else 1)).clip(0, 255).round().astype("u1")
        image = Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
    else:
        data = read_bytes(source)
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"{source} cannot be read as an image.") from error
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(mode)
    image.thumbnail((longest, longest))
    return image


def find_idx(folder: FilePath, split: str = "train") -> Path | None:
    """Find the images of a split, `"train"` or `"test"`, if a folder has MNIST's layout."""
    start = "train" if split == "train" else "t10k"
    return min(
        (f for f in Path(folder).glob(f"{start}-images*idx3-ubyte*") if f.is_file()), default=None
    )


def read_idx(path: FilePath) -> tuple[np.ndarray, np.ndarray | None]:
    """Read an IDX file of images as (n, height, width, 1), and the labels if they lie beside it."""
    images = _read_idx(path, 3)[..., None]
    beside = Path(path).with_name(
        Path(path).name.replace("images", "labels").replace("idx3", "idx1")
    )
    labels = _read_idx(beside, 1) if beside.is_file() else None
    if labels is not None and len(labels) != len(images):
        raise InputError(f"{path} has {len(images)} images but {beside} has {len(labels)} labels.")
    return images, labels


def _read_idx(path: FilePath, rank: int) -> np.ndarray:
    data, start = read_bytes(path), 4 + 4 * rank
    shape = [int.from_bytes(data[place : place + 4]) for place in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) != start + np.prod(shape, dtype=float):
        raise InputError(f"{path} is not a whole IDX file of bytes with {rank} axes.")
    return np.frombuffer(data, "uint8", offset=start).reshape(shape)
