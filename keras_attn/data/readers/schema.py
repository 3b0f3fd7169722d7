"""Deciding how a table is read, once: its header, and the role of each column."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from keras_attn._core.types import Config, FilePath
from keras_attn.data.io.cell_values import class_name
from keras_attn.data.io.images import IMAGE_SUFFIXES, find_peak
from keras_attn.data.preprocessing.column_types import is_id_name, is_wordy
from keras_attn.data.readers.frames import open_table
from keras_attn.data.readers.headers import fold
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError, listed

Roles = Mapping[str, str | int | None]
"""The roles to fill, each with the column that the user named for it, or `None`."""

# The usual names of each role's column. The first is the likeliest.
_NAMES = {
    "text": "text sentence review question message content tweet",
    "pair": "pair",
    "label": "label class category sentiment target intent topic",
    "source": "source src input question prompt mr",
    "target": "target tgt trg output answer response ref",
    "image": "image file filename",
    "caption": "caption comment description text",
    "word": "word words token tokens form",
    "tag": "tag tags label labels ner upos pos",
}
_LANGUAGES = "en de fr es english german french spanish"
_UUID = re.compile(r"[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)


@keras.saving.register_keras_serializable("keras_attn")
@dataclass
class Schema:
    """How a model's training table was read, so that every later table is read in the same way.

    Give a new one to a reader as `schema=`. The first table fills it in, and later ones follow it.
    Assign it to a model's `schema` to save it with the model, as the recipes do.

    A column's role is settled by the reader's argument, else by this record, else by the column's
    name, and only then by its content.

    Args:
        columns: Those of the training table. With no header they are "1", "2" and so on.
        has_header: Whether that table named them.
        delimiter: What separated its cells.
        roles: The name of the column that is the `text`, `label`, `source`, `target` and so on.
        decimal: Its decimal mark, for a later table that does not show its own.
        classes: The classes of the training examples, commonest first.
        na_classes: The columns in which `NA` is a class, and not a missing value.
        is_coarse: Whether labels such as `LOC:city` were cut at the colon.
        image_peak: The value that was white, if the images were of floats or 32-bit integers.
        version: 1 reads as version 0.1.0 did for its models, where 2% is 2 and `N/A` a class.

    Attributes:
        report: Lines that say what has been read.
    """

    columns: list[str] = field(default_factory=list)
    has_header: bool = True
    delimiter: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    classes: list[str] = field(default_factory=list)
    na_classes: list[str] = field(default_factory=list)
    is_coarse: bool | None = None
    image_peak: float | None = None
    version: int = 2

    def __post_init__(self) -> None:
        self.report: list[str] = []
        self._is_training = self._records_anew = False

    def get_config(self) -> Config:
        return asdict(self)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)

    def record_anew(self) -> None:
        """Let the next table replace the record, as when a model is trained further on it.

        Columns that have their old names keep their roles.
        """
        self._records_anew = True

    def open(
        self, path: FilePath, roles: Roles, names: Iterable[str] = (), **options: Any
    ) -> Table:
        """Read a table, and decide whether it has a header.

        Args:
            path: A table in any format that `read_frame` takes.
            roles: The roles that its columns have, each with the user's choice or `None`.
            names: Other columns that the user has named.
            **options: `header`, `encoding` and `decimal`, as for `read_frame`.

        Returns:
            The table.
        """
        saved = self.columns if self.has_header else []
        given = [*(str(x) for x in roles.values() if x is not None), *names, *saved]
        known = [name for role in roles for name in _NAMES[role].split()]
        if "source" in roles:
            known += _LANGUAGES.split()
        options = {"header": None, "encoding": None, "guess": self.has_header, **options}
        fixed = options.pop("columns", None)  # of a format that needs no header
        table = open_table(path, given=given, known=known, **options)
        if fixed:
            table = Table(table.source, [*fixed], table.cells, [], True, table.delimiter)
        percent = 1 if self.version == 1 else 100
        return replace(
            table, rows=table.cells, lines=[], saved_decimal=self.decimal, percent=percent
        )

    def assign(
        self, table: Table, roles: Roles, left_out: Iterable[int] = (), label: int | None = None
    ) -> dict[str, int]:
        """Decide which column has each role. The first table's decisions are kept.

        Args:
            table: From `open`.
            roles: The roles to fill, each with the user's choice or `None`.
            left_out: Columns that have no role.
            label: The index of the column of classes, if it is settled already.

        Returns:
            The index of each role's column.

        Raises:
            InputError: If a column is missing, or two could have one role.
        """
        found = {role: table.find(x) for role, x in roles.items() if x is not None}
        found |= {} if label is None else {"label": label}
        for decide in (self._by_record, _by_name, self._by_content):
            for role in [role for role in roles if role not in found]:
                taken = {*found.values(), *left_out}
                free = [index for index in range(table.width) if index not in taken]
                if not free:
                    raise InputError(
                        f"{table.source}, line {table.cells.index[0]}: expected {len(roles)} "
                        f"columns, for the {' and the '.join(roles)}."
                    )
                if (index := decide(table, role, free, len(roles) > 1)) is not None:
                    found[role] = index
        if len({*found.values()}) < len(found):
            raise InputError(f"{table.source}: the {' and the '.join(roles)} are one column.")
        self._is_training, self._records_anew = self._records_anew or not self.columns, False
        if self._is_training:
            self.columns, self.has_header = table.columns, table.has_header
            self.roles = {role: table.columns[index] for role, index in found.items()}
            self.delimiter, self.decimal = table.delimiter, table.decimal or table.shown_decimal
        return found

    def read(self, path: FilePath, roles: Roles, **options: Any) -> tuple[Table, dict[str, int]]:
        """Do `open` and `assign`, and report the result.

        Args:
            path: As for `open`.
            roles: As for `open`.
            **options: As for `open`.

        Returns:
            The table, and the index of each role's column.
        """
        table = self.open(path, roles, **options)
        found = self.assign(table, roles)
        unused = [name for index, name in enumerate(table.columns) if index not in found.values()]
        self.describe(
            table, {role: [table.columns[i]] for role, i in found.items()} | {"left out": unused}
        )
        return table, found

    def describe(self, table: Table, groups: Mapping[str, Sequence[str]]) -> None:
        """Add a table to the report.

        Args:
            table: The table.
            groups: The names of its columns, by their role or type.
        """
        header = "" if table.has_header else ", with no header"
        rows = "1 row" if len(table.cells) == 1 else f"{len(table.cells):,} rows"
        self.report.append(f"read {table.source}: {rows}{header}")
        self.report += [
            f"  {group}: {listed(names, 12)}" for group, names in groups.items() if names
        ]

    def categories(self, table: Table, column: int, name: str | None = None) -> pd.Categorical:
        """Read classes or categories, in which `NA` means what it meant in training.

        Args:
            table: The table.
            column: The index of the column.
            name: Its name in the training table, if that was another.

        Returns:
            Each row's.
        """
        name, has_record = name or table.columns[column], self.columns and not self._is_training
        if self.version == 1:
            names = map(class_name, table.texts(column))
            return pd.Categorical([None if x.lower() in ("", "na", "nan") else x for x in names])
        found = table.categories(column, name in self.na_classes if has_record else None)
        if self._is_training and "NA" in found.categories:
            self.na_classes.append(name)
        return found

    def labels(self, table: Table, column: int) -> np.ndarray:
        """Read the column of classes, and report the cells that name none.

        Args:
            table: The table.
            column: The index of the column.

        Returns:
            Each row's class, or None.
        """
        found = self.categories(table, column, self.roles.get("label"))
        marks = Counter(cell.strip() for cell in table.strings(column)[found.isna()].tolist())
        if marks:
            shown = (f"{mark or 'empty'} ({count:,})" for mark, count in marks.items())
            self.report.append(f"  with no class: {listed(shown)}")
        # A spreadsheet writes TRUE where pandas writes True.
        spellings = {x.lower(): x for x in self.classes if x.lower() in ("true", "false")}
        names = [spellings.get(name.lower(), name) for name in found.categories]
        return np.array([*names, None], object)[found.codes]

    def count_classes(self, labels: Iterable[Any], what: str = "classes") -> None:
        """Add classes and their counts to the report.

        Args:
            labels: Each example's class, or None.
            what: What to call them.
        """
        counts = Counter(label for label in labels if label is not None).most_common()
        self.classes = self.classes or [str(name) for name, _ in counts]
        shown = listed((f"{name} ({count:,})" for name, count in counts), 12)
        self.report.append(f"  {len(counts):,} {what}: {shown}")

    def recorded(self, table: Table, role: str) -> int | None:
        """Find the column that had a role in training.

        Args:
            table: The table.
            role: Such as `"label"`.

        Returns:
            Its index, or `None` if the table or the record has no such column.
        """
        return self._by_record(table, role, range(table.width), False)

    def peak(self, images: Any) -> float | None:
        """Find the value that is white in images of floats. The training images' is kept.

        Args:
            images: Files, or arrays of pixels.

        Returns:
            The value, or `None` if no image needs one.
        """
        if self.image_peak is None:
            self.image_peak = find_peak(images)
        return self.image_peak

    def _by_record(self, table: Table, role: str, free: Sequence[int], _: bool) -> int | None:
        if (name := self.roles.get(role)) is None:
            return None
        if table.has_header and self.has_header:
            return next((i for i in free if fold(table.columns[i]) == fold(name)), None)
        index = self.columns.index(name)
        is_alike = table.width == len(self.columns) and not table.has_header and index in free
        return index if is_alike else None

    def _by_content(self, table: Table, role: str, free: list[int], is_strict: bool) -> int | None:
        candidates = _candidates(table, role, free)
        names = [table.columns[index] for index in candidates]
        flag = {"source": "columns", "target": "columns", "tag": "column"}.get(role, role)
        advice = f"Name it with `{flag}`."
        if role in ("image", "caption", "word"):
            advice = f"Name its column {role!r} in the header."
        saved = self.roles.get(role) if self.has_header and table.has_header else None
        if (
            not self._records_anew
            and saved is not None
            and len([i for i in free if not _is_id(table, i)]) > 1
            and role != "label"
        ):
            raise InputError(f"{table.source} lacks the model's {role} column {saved!r}. {advice}")
        if not candidates:
            raise InputError(f"{table.source} has no column that could be the {role}.")
        if len(candidates) > 1 and is_strict:
            what = "class" if role == "label" else role
            raise InputError(f"{table.source}: the {what} may be in {listed(names)}. {advice}")
        return candidates[0]


def _by_name(table: Table, role: str, free: list[int], _: bool) -> int | None:
    names = {fold(table.columns[index]): index for index in reversed(free)}
    found = [names[name] for name in _NAMES[role].split() if name in names]
    if role == "tag":  # of several, the last is the usual target
        return max(found, default=None)
    is_clear = len(found) == 1 or (found and fold(table.columns[found[0]]) == role)
    return found[0] if is_clear else None


def _is_id(table: Table, column: int) -> bool:
    cells = table.sample(column)
    is_numbering = all(cell.isdigit() or _UUID.fullmatch(cell) for cell in cells)
    return is_numbering or (table.has_header and is_id_name(table.columns[column]))


def _candidates(table: Table, role: str, free: list[int]) -> list[int]:
    """Return the columns whose content suits a role. More than one means that it is in doubt."""
    if role == "image":
        return [
            i for i in free if any(x.lower().endswith(IMAGE_SUFFIXES) for x in table.sample(i))
        ][:1]
    if role == "tag":
        return free[-1:]
    if role == "label":
        return [i for i in free if 1 < len({*table.texts(i)}) <= len(table.cells) / 2] or free
    others = [index for index in free if not _is_id(table, index)]
    if role in ("source", "target", "word"):  # the first that is no id, if enough are left
        return (others if len(others) > (role != "target") else free)[:1]
    lengths = {index: np.mean([*map(len, table.sample(index))] or 0) for index in others or free}
    longest = sorted(lengths, key=lengths.__getitem__, reverse=True)
    rivals = [i for i in longest[1:] if lengths[i] > 0.8 * lengths[longest[0]]]
    return [longest[0], *(index for index in rivals if is_wordy(table.sample(index)))]
