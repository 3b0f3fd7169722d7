"""MNIST's layout: images and labels in IDX files."""

from pathlib import Path

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io.files import read_bytes
from keras_attn.errors import InputError


def find_idx(folder: FilePath, split: str = "train") -> Path | None:
    """Find the images of a split, `"train"` or `"test"`, if a folder has MNIST's layout."""
    start = "train" if split == "train" else "t10k"
    matches = Path(folder).glob(f"{start}-images*idx3-ubyte*")
    return min((file for file in matches if file.is_file()), default=None)


def read_idx(path: FilePath) -> tuple[np.ndarray, np.ndarray | None]:
    """Read an IDX file of images, as MNIST's are, with the labels if their file is beside it.

    Args:
        path: The file of images, which may be gzipped.

    Returns:
        The images as uint8 of (n, height, width, 1), and the labels (n,) or `None`.

    Raises:
        InputError: If a file cannot be read or is not a whole IDX file, or the counts differ.
    """
    images = _read_idx(path, 3)[..., None]
    labels_name = Path(path).name.replace("images", "labels").replace("idx3", "idx1")
    beside = Path(path).with_name(labels_name)
    labels = _read_idx(beside, 1) if beside != Path(path) and beside.is_file() else None
    if labels is not None and len(labels) != len(images):
        raise InputError(f"{path} has {len(images)} images but {beside} has {len(labels)} labels.")
    return images, labels


def _read_idx(path: FilePath, rank: int) -> np.ndarray:
    data, start = read_bytes(path), 4 + 4 * rank
    shape = [int.from_bytes(data[place : place + 4]) for place in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) != start + np.prod(shape, dtype=float):
        raise InputError(f"{path} is not a whole IDX file of bytes with {rank} axes.")
    return np.frombuffer(data, "uint8", offset=start).reshape(shape)
