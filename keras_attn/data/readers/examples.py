"""Reading any supported source as examples of one kind: numbers, documents or images."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io import images, tfds
from keras_attn.data.io.files import list_files, suffix_of
from keras_attn.data.io.idx import find_idx, read_idx
from keras_attn.data.io.image_store import StoredImages, store_images
from keras_attn.data.io.splits import find_split
from keras_attn.data.io.text import read_lines, read_text
from keras_attn.data.preprocessing.column_types import is_wordy
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.data.readers.table_columns import choose_columns
from keras_attn.errors import InputError

_DOCUMENT_SUFFIXES = (".txt", ".md", ".rst")


@dataclass(frozen=True)
class Examples:
    """Examples of one kind, with their labels and the table that identifies them.

    Attributes:
        kind: `"numbers"`, `"table"`, `"documents"` or `"images"`.
        values: Numbers (n, columns) with NaN for missing values; a DataFrame; strings (n,); or
            images (n, H, W, C) from 0 to 1.
        table: A row for each example: the user's own, or else its file or number.
        labels: (n,) classes as strings, with None for a missing one, if there are classes.
        columns: The columns of `table` that `values` came from.
        notes: Messages for the user about what was assumed or left out.
        types: The type of each column of a DataFrame, for `TableEncoder`.
    """

    kind: str
    values: Any
    table: Table
    labels: np.ndarray | None = None
    columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)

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
        table, labels = self.table.take(rows), None if self.labels is None else self.labels[rows]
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
        types: If given, even empty, a table's columns of every type are read, as a DataFrame
            unless all are numbers. It holds the types that must not be guessed, as for
            `TableEncoder`.
        schema: Records how a table is read, or holds a model's record to read it by.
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
    types: Mapping[str, str] | None = None
    schema: Schema | None = None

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
        if self.schema is None:
            return replace(self, schema=Schema())(source, split)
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
            self.schema.report.append(f"read {source}: {len(lines):,} lines")
        else:
            names = [*self.drop, *(self.columns or ()), *(self.types or ())]
            roles = {role: x for role in ("label", "text") if (x := getattr(self, role))}
            options = {"header": self.header, "encoding": self.encoding, "decimal": self.decimal}
            found = self.from_table(self.schema.open(source, roles, names, **options))
        if self.kind not in (None, found.kind):
            raise InputError(f"{source} holds {found.kind}, but the model is for {self.kind}.")
        if found.kind == "images" or path.is_dir():
            size = (
                f" of {'x'.join(map(str, found.values.shape[1:]))}"
                if found.kind == "images"
                else ""
            )
            self.schema.report.append(f"read {source}: {len(found.values):,} {found.kind}{size}")
        if found.labels is not None:
            self.schema.count_classes(found.labels)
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
        schema, dropped = self.schema or Schema(), [*map(table.find, self.drop)]
        label = schema.recorded(table, "label") if self.label is None else table.find(self.label)
        aside = {label, *dropped}
        free = [index for index in range(table.width) if index not in aside]
        has_text = self.text or self._holds_documents(table, free)
        if has_text:
            used = [schema.assign(table, {"text": self.text}, dropped, label)["text"]]
            found = self._documents(table, used[0], free)
        else:
            needed = self.columns if self.kind in ("numbers", "table") else None
            chosen = choose_columns(table, free, needed, self.types, schema, self.table_width)
            schema.assign(table, {}, dropped, label)
            is_mixed = self.kind == "table" or {*chosen.types.values()} != {"number"}
            values = chosen.frame(table, schema) if is_mixed else chosen.numbers(table)
            kind, used = "table" if is_mixed else "numbers", [*chosen.used.values()]
            found = Examples(kind, values, table, None, [*chosen.used], chosen.notes, chosen.types)
        if not (table.has_header or suffix_of(table.source) in (".npy", ".npz")):
            found.notes.insert(0, f"{table.source} has no header, or else give `header=True`")
        groups: dict[str, list[str]] = defaultdict(list)
        for name in found.columns:
            groups[found.types.get(name, "text")].append(name)
        for index in sorted({*range(table.width)} - {*used}):
            groups["label" if index == label else "left out"].append(table.columns[index] or "''")
        schema.describe(table, groups)
        if label is not None and any(labels := schema.labels(table, label)):
            return replace(found, labels=labels)
        if self.label is not None:
            raise InputError(f"{table.source} has no classes: its column of labels is empty.")
        return found

    def _documents(self, table: Table, column: int, free: list[int]) -> Examples:
        name, notes = table.columns[column], []
        if self.text is None and self.kind is None and any(map(table.is_numeric, free)):
            notes.append(f"to use the other columns in place of {name!r}, `drop` it")
        values = np.array(table.texts(column), object)
        return Examples("documents", values, table, None, [name], notes)

    def _holds_documents(self, table: Table, free: list[int]) -> bool:
        """Tell whether a column has long texts. Beside numbers, they must be very long."""
        if self.kind is not None or self.types:
            return self.kind == "documents"
        has_numbers = any(table.is_numeric(index) and table.columns[index] for index in free)
        samples = map(table.sample, free)
        varied = (
            x for x in samples if self.types is None or 2 * len({*x}) > len(x) or is_wordy(x, 8)
        )
        return any(is_wordy(cells, 20 if has_numbers else 3) for cells in varied)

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
        names = documents
        if has_images:
            stored = self._fit([folder / name for name in pictures])
            names = [pictures[row] for row in stored.origins]
        # macOS decomposes the accents in a folder's name.
        classes = [unicodedata.normalize("NFC", name.rpartition("/")[0]) for name in names]
        labels = classes if len({*classes}) > 1 or (self.kind and any(classes)) else None
        if has_images:
            found = self._from_images(str(folder), stored, labels, names)
        else:
            texts = np.array([read_text(folder / name, self.encoding) for name in names], object)
            found = Examples("documents", texts, *_listing(str(folder), names, labels))
        images.warn_of_heic(folder, files)
        if others := sorted({*files} - {*(pictures if has_images else documents)}):
            count = len(others)
            found.notes.append(f"leaving out files of other kinds, such as {others[0]}: {count}")
        return found

    def _fit(self, pixels: Any) -> StoredImages:
        fits = isinstance(pixels, np.ndarray) and self.image_shape in (None, pixels.shape[1:])
        if fits and not (self.longest and max(pixels.shape[1:3]) > self.longest):
            return StoredImages.of(pixels)
        options = {"on_unreadable": self.on_unreadable, "peak": self._peak(pixels)}
        return store_images(pixels, self.image_shape, self.longest or 32, **options)  # type: ignore[arg-type]

    def _peak(self, pixels: Any) -> float | None:
        return self.schema.peak(pixels) if self.schema else None

    def _from_images(
        self, source: str, pixels: Any, labels: Any, names: Sequence[str] | None = None
    ) -> Examples:
        stored = pixels if isinstance(pixels, StoredImages) else self._fit(pixels)
        values = stored if self.stream else stored[:]
        return Examples("images", values, *_listing(source, names or range(len(values)), labels))

    def _from_tfds(self, dataset: tfds.Dataset) -> Examples:
        features = dataset.info.features
        label = self.label or dataset.choose("label", "ClassLabel")
        if label is not None and label not in features:
            raise InputError(f"{dataset.source} has no feature {label!r}, only {[*features]}.")

        def cells(name: str, examples: Any) -> list[list[str]]:
            return [[dataset.spell(name, v) for v in np.ravel(x[name])] for x in examples]

        if image := dataset.choose("image", "Image"):
            chosen = f"image: {image}" + (f"; label: {label}" if label else "")
            (self.schema or Schema()).report.append(f"{dataset.source} has the {chosen}")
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


def _table(source: str, columns: list[str], rows: list[list[str]]) -> Table:
    if not rows:
        raise InputError(f"{source} is empty.")
    return Table(source, columns, rows, [])


def _listing(source: str, names: Sequence[Any], labels: Any) -> tuple[Table, np.ndarray | None]:
    """Make a table of examples that have none: the file or the index of each, and its class."""
    columns = {"index" if isinstance(names, range) else "file": names}
    if labels is not None:
        columns["label"] = labels
    rows = [[*map(str, row)] for row in zip(*columns.values(), strict=True)]
    table = _table(source, [*columns], rows)
    return table, None if labels is None else np.array([x or None for x in table.texts(1)], object)
