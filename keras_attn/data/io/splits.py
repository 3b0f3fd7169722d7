"""The training, validation and test parts of a folder."""

from pathlib import Path

from keras_attn._core.types import FilePath
from keras_attn.data.io.idx import find_idx
from keras_attn.errors import check_choice

_NAMES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


def split_folder(folder: FilePath, split: str) -> Path | None:
    """Find the folder of a split, if there is one."""
    check_choice("split", split, tuple(_NAMES))
    inside = (Path(folder, x) for name in _NAMES[split] for x in (name, name.title()))
    return next((path for path in inside if path.is_dir()), None)


def find_split(source: FilePath | None, split: str) -> Path | None:
    """Find a split of MNIST's layout, or of a folder that has `train` and another split inside."""
    if source is None:
        return None
    if split != "validation" and (file := find_idx(source, split)):
        return file
    folders = {name: split_folder(source, name) for name in _NAMES}
    # Alone, `train` may well be a class.
    is_split = folders["train"] and (folders["validation"] or folders["test"])
    return folders.get(split) if is_split else None
