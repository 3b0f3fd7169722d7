"""Reading any supported source as examples of one kind: numbers, documents or images."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io import images, tfds
from keras_attn.data.io.cell_values import is_number
from keras_attn.data.io.files import list_files, suffix_of
from keras_attn.data.io.idx import find_idx, read_idx
from keras_attn.data.io.image_store import StoredImages, store_images
from keras_attn.data.io.splits import find_split
from keras_attn.data.io.text import read_lines, read_text
from keras_attn.data.readers.table import Table, read_table
from keras_attn.errors import InputError

_DOCUMENT_SUFFIXES = (".txt", ".md", ".rst")


@dataclass(frozen=True)
class Examples:
    """Examples of one kind, with their labels and the table that identifies them.

    Attributes:
        kind: `"numbers"`, `"documents"` or `"images"`.
        values: Numbers (n, columns) with NaN for missing values; strings (n,); or images
            (n, H, W, C) from 0 to 1.
        table: A row for each example: the user's own, or else its file or number.
        labels: (n,) classes as strings, with None for a missing one, if there are classes.
        columns: The columns of `table` that `values` came from.
        notes: Messages for the user about what was assumed or left out.
    """

    kind: str
    values: Any
    table: Table
    labels: np.ndarray | None = None
    columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def class_names(self) -> list[str]:
        """The classes that occur, with numbers in their numeric order."""
        names = set() if self.labels is None else {*self.labels} - {None}
        return sorted(names, key=lambda name: (name.isdigit() and len(name), name))

    def take(self, rows: np.ndarray) -> "Examples":
        """Select some of the examples.

        Args:
            rows: Their indices, (m,).

        Returns:
            Those examples, with their labels and their rows of the table.
        """
        cells, lines = [self.table.rows[r] for r in rows], [self.table.lines[r] for r in rows]
        table = replace(self.table, rows=cells, lines=lines)
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, values=self.values.take(rows, axis=0), table=table, labels=labels)


@dataclass(frozen=True)
class Reader:
    """Reads a table, a folder of documents or images, MNIST's layout, or `tfds:NAME`.

    In a folder, the names of the folders inside are the classes. Where they are `train`, and `val`
    or `test`, they are the splits.

    Attributes:
        label: A table's class column, by name or by number from 1.
        drop: Columns to leave out.
        text: A table's column of documents. By default, one of long texts if there is one.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        kind: The kind of examples that a trained model needs, as in `Examples.kind`.
        columns: The columns of numbers that the model needs, in order.
        table_width: How many columns the training table had. A table with no header must have as
            many, or else exactly the numeric columns that are needed.
        image_shape: The (height, width, channels) that the model needs.
        longest: Otherwise, the most pixels on a side. By default 32, but MNIST's layout is kept.
        on_unreadable: If given, a folder's image that cannot be read is left out, and this is
            called with the cause.
        decimal: `"."` or `","`, for a table that does not show what 1,234 or 1.234 means.
        stream: Return images as `StoredImages`, which need not fit in memory.
    """

    label: str | None = None
    drop: Sequence[str] = ()
    text: str | None = None
    header: bool | None = None
    encoding: str | None = None
    kind: str | None = None
    columns: Sequence[str] | None = None
    table_width: int | None = None
    image_shape: Sequence[int] | None = None
    longest: int | None = None
    on_unreadable: Callable[[str], None] | None = None
    decimal: str | None = None
    stream: bool = False

    def __call__(self, source: FilePath, split: str = "train") -> Examples:
        """Read the examples of a source.

        Args:
            source: A file, a folder or `tfds:NAME`.
            split: Which split to read of a source that has several.

        Returns:
            The examples.

        Raises:
            InputError: If the source cannot be read, or does not hold what is asked for.
        """
        path = Path(source)
        if tfds.is_tfds(source):
            found = self._from_tfds(tfds.Dataset(str(source), split))
        elif idx := (path if "idx3-ubyte" in path.name else find_idx(path, split)):
            found = self._from_images(str(source), *read_idx(idx))
        elif path.is_dir():
            found = self._from_folder(inside := find_split(path, split) or path)
            if inside != path:
                found.notes.append(f"reading the split {inside}")
        elif path.suffix.lower() in images.IMAGE_SUFFIXES:
            found = self._from_images(str(source), [path], None, [path.name])
        elif self.kind == "documents" and (source == "-" or suffix_of(path) in _DOCUMENT_SUFFIXES):
            lines = [[line] for line in read_lines(source, self.encoding) if line.strip()]
            found = Reader(text="text").from_table(_table(str(source), ["text"], lines))
        else:
            names = [name for name in (self.label, self.text, *self.drop) if name]
            names += self.columns or []
            table = read_table(source, self.header, self.encoding, names, self.decimal)
            found = self.from_table(table)
        if self.kind not in (None, found.kind):
            raise InputError(f"{source} holds {found.kind}, but the model is for {self.kind}.")
        return found

    def from_table(self, table: Table) -> Examples:
        """Take the examples from a table that has been read already.

        Args:
            table: The result of `read_table`.

        Returns:
            Documents if the table has a column of texts to read, and otherwise numbers.

        Raises:
            InputError: If a column that is needed is missing, the labels are all empty, there is no
                column of numbers, two such columns share a name, or a cell is not a number.
        """
        label = None if self.label is None else table.find(self.label)
        labels = None if label is None else _classes(table.texts(label))
        if labels is not None and not any(labels):
            raise InputError(f"{table.source} has no classes: its column of labels is empty.")
        aside = {label, *map(table.find, self.drop)}
        free = [index for index in range(len(table.columns)) if index not in aside]
        no_header = f"{table.source} has no header, or else give `header=True`"
        notes = [] if table.has_header else [no_header]
        if self.columns and self.kind == "numbers":
            names = list(self.columns)
            chosen = _match_columns(table, names, free, self.table_width)
        else:
            chosen = [i for i in free if table.is_numeric(i) and table.columns[i]]
            text = self._text_column(table, free, chosen)
            if text is not None:
                notes.append(f"reading column {table.columns[text]!r} as documents")
                if chosen and self.text is None:
                    notes.append(f"to use the {len(chosen)} columns of numbers instead, `drop` it")
                texts = np.array(table.texts(text), object)
                return Examples("documents", texts, table, labels, [table.columns[text]], notes)
            if not chosen:
                raise InputError(
                    f"{table.source} has no column of numbers to train on, only: "
                    f"{', '.join(table.columns)}. For documents, name their column with `text`."
                )
            names = [table.columns[index] for index in chosen]
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"{table.source} has two columns named {twice[0]!r}. Rename one.")
            for index in sorted({*free} - {*chosen}):
                cause = "does not hold plain numbers" if any(table.texts(index)) else "is empty"
                cause = cause if table.columns[index] else "has no name"
                name = table.columns[index] or index + 1
                notes.append(f"leaving out column {name!r}: it {cause}")
        values = np.stack([table.numbers(index) for index in chosen], axis=1)
        return Examples("numbers", values, table, labels, names, notes)

    def _text_column(self, table: Table, free: list[int], numeric: list[int]) -> int | None:
        if self.text is not None:
            return table.find(self.text)
        words = {i: np.mean([len(cell.split()) for cell in table.texts(i)]) for i in free}
        longest = max(words, key=lambda index: words[index], default=None)
        needed = 0 if self.kind == "documents" else 20 if numeric else 3
        return longest if longest is not None and words[longest] >= needed else None

    def _from_folder(self, folder: Path) -> Examples:
        files = list_files(folder)
        pictures, documents = (
            [name for name in files if name.lower().endswith(suffixes)]
            for suffixes in (images.IMAGE_SUFFIXES, _DOCUMENT_SUFFIXES)
        )
        if not (pictures or documents):
            raise InputError(
                f"{folder} holds no images and no .txt documents. For a table, name it. "
                "Convert HEIC photos to JPEG."
            )
        has_images = pictures and (self.kind == "images" or 2 * len(pictures) > len(documents))
        names = [] if has_images else documents
        stored = self._fit(self._open(folder, pictures, names)) if has_images else None
        # macOS decomposes the accents in a folder's name.
        classes = [unicodedata.normalize("NFC", name.rpartition("/")[0]) for name in names]
        labels = classes if len({*classes}) > 1 or (self.kind and any(classes)) else None
        if has_images:
            found = self._from_images(str(folder), stored, labels, names)
        else:
            texts = np.array([read_text(folder / name, self.encoding) for name in names], object)
            found = Examples("documents", texts, *_listing(str(folder), names, labels))
        if others := sorted({*files} - {*(pictures if has_images else documents)}):
            count = len(others)
            found.notes.append(f"leaving out files of other kinds, such as {others[0]}: {count}")
        if any(name.lower().endswith((".heic", ".heif")) for name in others):
            found.notes.append("HEIC photos are not read: convert them to JPEG")
        return found

    def _open(self, folder: Path, names: list[str], kept: list[str]) -> Iterator[Any]:
        """Yield each image that can be read, and add its name to `kept`."""
        side = max((self.image_shape or [self.longest or 32])[:2])
        for name in names:
            try:
                yield np.asarray(images.open_image(folder / name, 4 * side))
                kept.append(name)
            except InputError as error:
                if self.on_unreadable is None:
                    raise
                self.on_unreadable(str(error))
        if not kept:
            raise InputError(f"No image in {folder} can be read.")

    def _fit(self, pixels: Any) -> StoredImages:
        fits = isinstance(pixels, np.ndarray) and self.image_shape in (None, pixels.shape[1:])
        if fits and not (self.longest and max(pixels.shape[1:3]) > self.longest):
            return StoredImages.of(pixels)
        return store_images(pixels, self.image_shape, self.longest or 32)

    def _from_images(
        self, source: str, pixels: Any, labels: Any, names: Sequence[str] | None = None
    ) -> Examples:
        stored = pixels if isinstance(pixels, StoredImages) else self._fit(pixels)
        values = stored if self.stream else stored[:]
        return Examples("images", values, *_listing(source, names or range(len(values)), labels))

    def _from_tfds(self, dataset: tfds.Dataset) -> Examples:
        features = dataset.info.features
        label = self.label or next(iter(dataset.features("ClassLabel")), None)
        if label is not None and label not in features:
            raise InputError(f"{dataset.source} has no feature {label!r}, only {[*features]}.")

        def cells(name: str, examples: Any) -> list[list[str]]:
            return [[dataset.spell(name, v) for v in np.ravel(x[name])] for x in examples]

        if image := next(iter(dataset.features("Image")), None):
            labels = None if label is None else [cell for (cell,) in cells(label, dataset)]
            return self._from_images(dataset.source, (x[image] for x in dataset), labels)
        examples = list(dataset)
        columns: dict[str, Sequence[str]] = {}
        for name in dataset.features("Tensor", "Scalar", "Text", "ClassLabel"):
            parts = list(zip(*cells(name, examples), strict=False))
            for number, column in enumerate(parts, 1):
                columns[name if len(parts) == 1 else f"{name} {number}"] = column
        rows = [[*row] for row in zip(*columns.values(), strict=True)]
        return replace(self, label=label).from_table(_table(dataset.source, [*columns], rows))


def read_small_digits() -> Examples:
    """Load the handwritten digits that come with scikit-learn (Alpaydin and Kaynak).

    Returns:
        Labelled examples whose values are (1797, 8, 8, 1), from 0 to 1.
    """
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    values = (pixels / 16).astype("float32").reshape(-1, 8, 8, 1)
    return Examples("images", values, *_listing("the small digits", range(len(values)), digits))


def _match_columns(table: Table, names: list[str], free: list[int], width: int | None) -> list[int]:
    """Find a trained model's columns: by name, or in order where one side has no names."""
    numeric = [index for index in free if table.is_numeric(index)]
    if table.has_header:
        has_names = names[0] in table.columns or not all(map(is_number, names))
        if has_names or len(numeric) != len(names):
            try:
                return [table.find(name) for name in names]
            except InputError as error:
                needed = textwrap.shorten(", ".join(names), 300, placeholder=" ...")
                raise InputError(f"{error}. The model was trained on: {needed}") from error
    elif len(table.columns) == width and {*names} <= {table.columns[index] for index in free}:
        return [table.find(name) for name in names]
    if len(numeric) != len(names):
        raise InputError(
            f"{table.source} has no header and {len(numeric)} columns of numbers, but the model "
            f"needs {len(names)}: {', '.join(names)}. Leave out any others with `drop`."
        )
    return numeric


def _table(source: str, columns: list[str], rows: list[list[str]]) -> Table:
    if not rows:
        raise InputError(f"{source} is empty.")
    return Table(source, columns, rows, list(range(1, len(rows) + 1)))


def _listing(source: str, names: Sequence[Any], labels: Any) -> tuple[Table, np.ndarray | None]:
    """Make a table of examples that have none: the file or the index of each, and its class."""
    columns = {"index" if isinstance(names, range) else "file": names}
    if labels is not None:
        columns["label"] = labels
    rows = [[*map(str, row)] for row in zip(*columns.values(), strict=True)]
    table = _table(source, [*columns], rows)
    return table, None if labels is None else _classes(table.texts(1))


def _classes(cells: list[str]) -> np.ndarray:
    # "None" and "-" may well be classes.
    # pandas writes the class 1 as 1.0, once a label is missing.
    names = (re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(cell.split())) for cell in cells)
    return np.array([None if name.lower() in ("", "na", "nan") else name for name in names], object)
