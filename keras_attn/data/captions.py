"""Images with sentences that describe them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn.data import tfds
from keras_attn.data.images import IMAGE_SUFFIXES, as_floats, find_files, find_images, read_images
from keras_attn.data.table import read_table
from keras_attn.data.text import read_lines
from keras_attn.errors import InputError
from keras_attn.types import FilePath

_Described = Iterable[tuple[Any, Sequence[str]]]


@dataclass(frozen=True)
class Captioned:
    """Images and their captions.

    Attributes:
        images: (n, height, width, channels), from 0 to 1.
        captions: Those of all the images, in one list.
        owners: The index of each caption's image.
    """

    images: np.ndarray
    captions: list[str]
    owners: np.ndarray

    def split(self, count: int, seed: int = 0) -> tuple["Captioned", "Captioned"]:
        """Give all but `count` images drawn at random, and those, each with all its captions."""
        is_drawn = np.random.default_rng(seed).permutation(len(self.images)) < count
        return self._take(~is_drawn), self._take(is_drawn)

    def _take(self, is_kept: np.ndarray) -> "Captioned":
        rows = np.flatnonzero(is_kept[self.owners])
        owners = (np.cumsum(is_kept) - 1)[self.owners[rows]]
        return Captioned(self.images[is_kept], [self.captions[row] for row in rows], owners)


def read_captioned(
    source: FilePath,
    split: str = "train",
    *,
    longest: int = 64,
    shape: Sequence[int] | None = None,
    encoding: str | None = None,
) -> Captioned:
    """Read captioned images.

    Args:
        source: A folder that holds, for each image, a `.txt` file of the same name with a caption
            on each line; or a table of an image's file and a caption, with the images in or below
            its folder; or `tfds:NAME` with an image and a text.
        split: Which to read of a set.
        longest: The most pixels on a side.
        shape: The (height, width, channels), to suit a model.
        encoding: As for `read_lines`.
    """
    if tfds.is_tfds(source):
        found = _from_tfds(tfds.Dataset(str(source), split))
    else:
        found = (_from_folder if Path(source).is_dir() else _from_table)(Path(source), encoding)
    described = [(image, [x.strip() for x in texts if x.strip()]) for image, texts in found]
    described = [(image, texts) for image, texts in described if texts]
    if not described:
        raise InputError(f"{source} holds no captions.")
    images, texts = zip(*described, strict=True)
    return Captioned(
        as_floats(read_images(images, shape, longest)),
        [caption for own in texts for caption in own],
        np.repeat(np.arange(len(texts)), [*map(len, texts)]),
    )


def _from_folder(folder: Path, encoding: str | None) -> _Described:
    texts = _by_ending(find_files(folder, (".txt",)), keep_suffix=False)
    for image in find_images(folder):
        # The longest ending decides, so that `text/cat/1.txt` describes `images/cat/1.jpg`.
        endings = _endings(image.with_suffix(""))
        files = next((texts[ending] for ending in endings if ending in texts), [])
        if len(files) != 1:
            raise InputError(
                f"{image} needs one {image.stem}.txt of captions, and {folder} holds {len(files)}. "
                "If the captions are in a table, name that."
            )
        yield image, read_lines(files[0], encoding)


def _from_table(path: Path, encoding: str | None) -> _Described:
    table = read_table(path, encoding=encoding, names=("image", "caption"))
    columns = [table.texts(index) for index in range(len(table.columns))]
    names = next((c for c in columns if c[-1].lower().endswith(IMAGE_SUFFIXES)), None)
    if names is None or len(columns) < 2:
        raise InputError(f"{path} needs a column of image files, and one of captions.")
    others = (column for column in columns if column is not names)
    captions = max(others, key=lambda column: sum(len(cell.split()) for cell in column))
    known = _by_ending(find_files(path.parent, IMAGE_SUFFIXES), keep_suffix=True)
    described: dict[Path, list[str]] = {}
    for name, caption, line in zip(names, captions, table.lines, strict=True):
        beside = path.parent / name
        files = [beside] if beside.is_file() else known.get(Path(name).parts, [])
        if len(files) != 1:
            raise InputError(
                f"{path}, line {line}: {path.parent} holds {len(files)} images named {name!r}."
            )
        described.setdefault(files[0], []).append(caption)
    return described.items()


def _from_tfds(dataset: tfds.Dataset) -> _Described:
    features, images = dataset.info.features, dataset.features("Image")
    texts = sorted(dataset.features("Text", "Sequence"), key=lambda name: "caption" not in name)
    if not (images and texts):
        raise InputError(f"{dataset.source} must have an image and a text. It has {[*features]}.")
    for example in dataset:
        own = example[texts[0]]
        own = own.get("text", ()) if isinstance(own, dict) else own
        yield example[images[0]], [dataset.spell(texts[0], text) for text in np.ravel(own)]


def _endings(path: Path) -> list[tuple[str, ...]]:
    return [path.parts[start:] for start in range(len(path.parts))]


def _by_ending(files: list[Path], keep_suffix: bool) -> dict[tuple[str, ...], list[Path]]:
    found: dict[tuple[str, ...], list[Path]] = {}
    for file in files:
        for ending in _endings(file if keep_suffix else file.with_suffix("")):
            found.setdefault(ending, []).append(file)
    return found
