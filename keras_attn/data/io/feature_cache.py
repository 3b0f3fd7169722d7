"""Features of many images, computed once and kept on disk."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras
import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io.images import as_floats, read_stretched
from keras_attn.errors import InputError

_BATCH = 32


def cached_features(
    images: Sequence[Any],
    backbone: keras.Model,
    folder: FilePath,
    progress: Callable[[range], Iterable[int]] = iter,
) -> tuple[np.ndarray, dict[int, str]]:
    """Run a backbone on each image, unless `folder` has the result for these files and weights.

    Args:
        images: Files, or arrays of pixels.
        backbone: A model that takes images of a fixed size, with values from 0 to 1.
        folder: Where to keep the features. Its files may be deleted at any time.
        progress: Wraps the loop over batches, as `tqdm` does.

    Returns:
        The features of the images that can be read, as a memory-mapped float16 array of (n, ...),
            and a dict from the index of each other image to its error message.
    """
    entry = Path(folder, _fingerprint(images, backbone))
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            (partial := Path(scratch, "entry")).mkdir()
            problems = _extract(images, backbone, partial / "features.npy", progress)
            (partial / "problems.json").write_text(json.dumps([*problems.items()]))
            if not entry.exists():  # another run may have made it meanwhile
                partial.rename(entry)
    problems = dict(json.loads((entry / "problems.json").read_text()))
    return np.load(entry / "features.npy", "r")[: len(images) - len(problems)], problems


def _extract(
    images: Sequence[Any], backbone: keras.Model, file: Path, progress: Callable[..., Iterable[int]]
) -> dict[int, str]:
    shape = (len(images), *backbone.output.shape[1:])
    features, problems, done = np.lib.format.open_memmap(file, "w+", "float16", shape), {}, 0
    for start in progress(range(0, len(images), _BATCH)):
        pixels = []
        for index, image in enumerate(images[start : start + _BATCH], start):
            try:
                pixels.append(read_stretched([image], backbone.input.shape[1:]))
            except InputError as error:
                problems[index] = str(error)
        if pixels:
            made = backbone.predict_on_batch(as_floats(np.concatenate(pixels)))
            features[done : done + len(made)], done = made, done + len(made)
    features.flush()
    return problems


def _fingerprint(images: Sequence[Any], backbone: keras.Model) -> str:
    digest = hashlib.sha256(repr((backbone.input.shape, backbone.output.shape)).encode())
    for part in (*backbone.get_weights(), *images):
        if isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        else:
            file = Path(part).resolve()
            found = file.is_file() and file.stat()
            digest.update(repr((file, found and (found.st_size, found.st_mtime_ns))).encode())
    return digest.hexdigest()[:24]
