"""Images with sentences that describe them, in each of the ways that people store them."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.files import find_files, suffix_of
from keras_attn.data.io.image_store import Images, store_images
from keras_attn.data.io.images import IMAGE_SUFFIXES, find_images
from keras_attn.data.io.text import read_lines, read_text
from keras_attn.data.readers.schema import Schema
from keras_attn.errors import InputError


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
    on_unreadable: Callable[[str], None] | None = None,
    schema: Schema | None = None,
) -> Captioned:
    """Read captioned images.

    Args:
        source: A table, COCO's JSON, a folder or `tfds:NAME`, as for `find_captioned`.
        split: Which split to read of Flickr8k's layout or of `tfds:NAME`.
        longest: The most pixels on a side, when `shape` is not given.
        shape: The (height, width, channels), to suit a model.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        stream: Return `StoredImages`, which need not fit in memory, in place of an array.
        on_unreadable: If given, an image that is missing or cannot be read is left out with its
            captions, and this is called with the cause.
        schema: Records how a table is read, or holds a model's record to read it by.

    Returns:
        The images, (n, height, width, channels) from 0 to 1, with their captions.

    Raises:
        InputError: If the source has no captions, or it or an image cannot be read.
    """
    schema, may_skip = schema or Schema(), on_unreadable is not None
    found = find_captioned(source, split, encoding=encoding, missing_ok=may_skip, schema=schema)
    images = [image for image, _ in found]
    stored = store_images(
        images, shape, longest, on_unreadable=on_unreadable, peak=schema.peak(images)
    )
    texts = [found[row][1] for row in stored.origins]
    return Captioned(
        stored if stream else stored[:],
        [caption for own in texts for caption in own],
        np.repeat(np.arange(len(texts)), [*map(len, texts)]),
    )


_Described = Iterable[tuple[Any, Sequence[str]]]
_Rows = Iterable[tuple[str, str, str]]  # an image's name, a caption, and where that is written
_TOKENS = ("*.token.txt", "*.token")  # Flickr8k's and Flickr30k's


def find_captioned(
    source: FilePath,
    split: str = "train",
    *,
    images: FilePath | None = None,
    encoding: str | None = None,
    missing_ok: bool = False,
    schema: Schema | None = None,
) -> list[tuple[Any, list[str]]]:
    """Find images and their captions, without opening the image files.

    Args:
        source: A table of an image's file and a caption; COCO's JSON; a folder in Flickr8k's layout
            or with a `captions.txt` table; a folder that holds, for each image, a `.txt` file of
            the same name with a caption on each line; or `tfds:NAME`.
        split: Which to read of Flickr8k's layout or of `tfds:NAME`.
        images: The folder in or below which the images lie. By default the one that has the
            captions, or the one above it if that is named `annotations`.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        missing_ok: List an image file that does not exist, rather than raise an error.
        schema: Records how a table is read, or holds a model's record to read it by.

    Returns:
        A pair for each image that has captions. It holds the image's path, or its pixels for
            `tfds:NAME`, and the list of its captions.

    Raises:
        InputError: If the source cannot be read or has no captions, or an image is missing or its
            name is ambiguous.
    """
    path, schema = Path(source), schema or Schema()
    listing = _listing(path) if path.is_dir() else path
    if tfds.is_tfds(source):
        found = _from_tfds(tfds.Dataset(str(source), split))
    elif listing is None:
        found = _from_folder(path, encoding)
    else:
        if any(map(listing.match, _TOKENS)):
            rows = _from_flickr(listing, split, encoding)
        elif suffix_of(listing) == ".json":
            rows = _from_coco(listing, encoding)
        else:
            rows = _from_table(listing, encoding, schema)
        folder = path if path.is_dir() else path.parent
        folder = folder.resolve().parent if folder.resolve().name == "annotations" else folder
        found = _locate(rows, Path(images or folder), missing_ok)
    described = [(image, [x.strip() for x in texts if x.strip()]) for image, texts in found]
    if not (described := [(image, texts) for image, texts in described if texts]):
        raise InputError(f"{source} holds no captions.")
    count = sum(len(texts) for _, texts in described)
    schema.report.append(f"found {count:,} captions of {len(described):,} images in {source}")
    return described


def has_split(source: FilePath, split: str) -> bool:
    """Return whether a folder in Flickr8k's layout lists the photos of a split."""
    listing = _listing(Path(source)) if Path(source).is_dir() else None
    return bool(listing and _flickr_listing(listing, split))


def _listing(folder: Path) -> Path | None:
    patterns = (*_TOKENS, *(f"*/{name}" for name in _TOKENS), "captions.txt", "captions.csv")
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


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


def _from_table(path: Path, encoding: str | None, schema: Schema) -> _Rows:
    table, found = schema.read(path, {"image": None, "caption": None}, encoding=encoding)
    places = (f"{path}, line {line}" for line in table.lines)
    return zip(table.texts(found["image"]), table.texts(found["caption"]), places, strict=True)


def _from_flickr(path: Path, split: str, encoding: str | None) -> _Rows:
    listing = _flickr_listing(path, split)
    wanted = {name.strip() for name in read_lines(listing, encoding)} if listing else None
    for number, line in enumerate(read_lines(path, encoding), 1):
        if found := re.fullmatch(r"(.+?)#\d+\s(.*)", line):
            if wanted is None or found[1] in wanted:
                yield found[1], found[2], f"{path}, line {number}"
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected NAME.jpg#0, a tab and a caption.")


def _flickr_listing(path: Path, split: str) -> Path | None:
    name = "dev" if split == "validation" else split
    return min(path.parent.glob(f"*.{name}Images.txt"), default=None)


def _from_coco(path: Path, encoding: str | None) -> _Rows:
    text = read_text(path, encoding)
    try:
        content = json.loads(text)
        names = {image["id"]: image["file_name"] for image in content["images"]}
        notes = content["annotations"]
        return [(str(names[x["image_id"]]), str(x["caption"] or ""), str(path)) for x in notes]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from error
    except (KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not COCO's JSON, which has `images` with an `id` and a `file_name`, and "
            f"`annotations` with an `image_id` and a `caption`. It fails at: {error}"
        ) from error


def _locate(rows: _Rows, folder: Path, missing_ok: bool) -> _Described:
    known = _by_ending(find_files(folder, IMAGE_SUFFIXES), keep_suffix=True)
    described: dict[Path, list[str]] = {}
    for name, caption, place in rows:
        beside = folder / (name := name.replace("\\", "/"))
        files = [beside] if os.path.isfile(beside) else known.get(_endings(Path(name))[0], [])
        if len(files) > 1 or not (files or missing_ok):
            raise InputError(f"{place}: {folder} holds {len(files)} images named {name!r}.")
        described.setdefault(files[0] if files else beside, []).append(caption)
    return described.items()


def _from_tfds(dataset: tfds.Dataset) -> _Described:
    features, image = dataset.info.features, dataset.choose("image", "Image")
    texts = sorted(dataset.features("Text", "Sequence"), key=lambda name: "caption" not in name)
    if not (image and texts):
        raise InputError(f"{dataset.source} must have an image and a text. It has {[*features]}.")
    for example in dataset:
        own = example[texts[0]]
        own = own.get("text", ()) if isinstance(own, dict) else own
        yield example[image], [dataset.spell(texts[0], text) for text in np.ravel(own)]


def _endings(path: Path) -> list[tuple[str, ...]]:
    # macOS decomposes the accents in a file's name.
    parts = tuple(unicodedata.normalize("NFC", part) for part in path.parts) or ("",)
    return [parts[start:] for start in range(len(parts))]


def _by_ending(files: list[Path], keep_suffix: bool) -> dict[tuple[str, ...], list[Path]]:
    found: dict[tuple[str, ...], list[Path]] = {}
    for file in files:
        for ending in _endings(file if keep_suffix else file.with_suffix("")):
            found.setdefault(ending, []).append(file)
    return found
