"""Reading `tfds:NAME` through TensorFlow Datasets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_attn import backend
from keras_attn.errors import InputError

PREFIX = "tfds:"


def is_tfds(path: object) -> bool:
    return str(path).startswith(PREFIX)


class Dataset:
    """A TensorFlow Datasets set, downloaded if it is not on disk yet.

    Args:
        source: `tfds:NAME` or `tfds:FOLDER`, optionally with `@SPLIT`, such as
            `tfds:ted_hrlr_translate/pt_to_en@train[:10%]`.
        split: The split to read when `source` names none.
    """

    def __init__(self, source: str, split: str = "train") -> None:
        try:
            backend.hide_gpus_from_tensorflow()
            import tensorflow_datasets as tfds
        except ImportError as error:
            raise InputError(f"{source} needs tensorflow and tensorflow-datasets.") from error
        name, _, named_split = source.removeprefix(PREFIX).partition("@")
        self.source, self.split = source, named_split or split
        tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it asks a cloud bucket unbidden
        try:
            if Path(name, "dataset_info.json").exists():
                self._builder = tfds.builder_from_directory(name)
            else:
                self._builder = tfds.builder(name, try_gcs=False)
            if not self._builder.is_prepared():
                config = tfds.download.DownloadConfig(try_download_gcs=False)
                self._builder.download_and_prepare(download_config=config)
        except Exception as error:  # the loader has no common error class
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{source} could not be loaded: {cause}") from error
        self.info = self._builder.info

    def features(self, *kinds: str) -> list[str]:
        """List the names of the features of some kinds, such as `"Text"` or `"Image"`."""
        found = self.info.features.items()  # whose order may change from run to run
        return sorted(name for name, feature in found if type(feature).__name__ in kinds)

    @property
    def supervised(self) -> list[str]:
        """The input and the target that the set names for itself, if it does."""
        return [key for key in self.info.supervised_keys or () if isinstance(key, str)]

    def choose(self, usual: str, kind: str) -> str | None:
        """Pick a feature of a kind: the supervised one, else the usual name, else the first."""
        names = self.features(kind)
        return next((name for name in (*self.supervised, usual, *names) if name in names), None)

    def spell(self, feature: str, value: Any) -> str:
        """Return a value as text. A class label becomes its name, or "" if it is missing."""
        if names := getattr(self.info.features[feature], "names", None):
            return names[value] if value >= 0 else ""
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        try:
            if "array_record" in str(self.info.file_format).lower():  # which has no `as_dataset`
                return iter(self._builder.as_data_source(split=self.split))
            examples = self._builder.as_dataset(split=self.split, shuffle_files=False)
        except (ValueError, KeyError, AssertionError) as error:
            known = ", ".join(self.info.splits)
            raise InputError(f"{self.source} has no split {self.split!r}, only {known}.") from error
        return iter(examples.as_numpy_iterator())
