"""Choosing the columns of a table that a map or a generative model learns from."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_attn.data.io.cell_values import is_number
from keras_attn.data.io.table_files import TEXT
from keras_attn.data.preprocessing.column_types import KINDS, infer_type, is_day_first
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table, map_columns
from keras_attn.errors import InputError, check_choice, listed


class Chosen(NamedTuple):
    used: dict[str, int]  # each column's index, by the name that the model has for it
    types: dict[str, str]
    notes: list[str]

    def numbers(self, table: Table) -> np.ndarray:
        values = np.empty((len(self.used), len(table.cells)))
        for row, column in zip(
            values, map_columns(table, table.numbers, self.used.values()), strict=True
        ):
            row[:] = column
        return values.T

    def frame(self, table: Table, schema: Schema) -> pd.DataFrame:
        def read(name: str) -> Any:
            kind, index = self.types[name], self.used[name]
            if kind == "number":
                return table.numbers(index)
            if kind == "category":
                return schema.categories(table, index, name)
            cells = table.cells.iloc[:, index]
            return (cells.mask(cells == "") if cells.dtype == TEXT else cells).array

        return pd.DataFrame(
            dict(zip(self.used, map_columns(table, read, self.used), strict=True)), copy=False
        )


def choose_columns(
    table: Table,
    free: list[int],
    needed: Sequence[str] | None,
    types: Mapping[str, str] | None,
    schema: Schema,
    width: int | None,
) -> Chosen:
    """Find the columns that a trained model needs, or else all that can be used.

    Args:
        table: The table.
        free: The columns that are neither dropped nor the label.
        needed: The model's columns, if it is trained.
        types: The types that must not be guessed, or `None` to use numbers alone.
        schema: The record of the model's training table.
        width: How many columns that table had, for a model that has no such record.
    """
    if needed:
        kinds = {name: (types or {}).get(name, "number") for name in needed}
        used = dict(zip(needed, _match(table, kinds, free, schema, width), strict=True))
        aside = [name for name, index in used.items() if index not in free]
        if aside:
            warnings.warn(f"The model needs {listed(aside)}, so it is not left out.", stacklevel=4)
        return Chosen(used, kinds, [])
    given = {table.find(name): kind for name, kind in (types or {}).items()}
    for index, kind in given.items():
        check_choice("types", kind, KINDS)
        if index not in free:
            raise InputError(
                f"Column {table.columns[index]!r} is left out, so `types` cannot name it."
            )
    found = Chosen({}, {}, [])
    for index in free:
        name, kind = table.columns[index], given.get(index) or _type(table, index, types is None)
        if not name or kind in _UNUSED:
            cause = _UNUSED[kind] if name else "has no name"
            found.notes.append(f"leaving out column {name or index + 1!r}: it {cause}")
        elif name in found.used:
            raise InputError(f"{table.source} has two columns named {name!r}. Rename one.")
        else:
            found.used[name], found.types[name] = index, kind
    if not found.used:
        what = "of numbers " if types is None else ""
        raise InputError(
            f"{table.source} has no column {what}to train on, only: {listed(table.columns, 30)}. "
            "For documents, name their column with `text`."
        )
    return found


_UNUSED = {
    "id": "is an id, or its values seldom repeat and are not plain numbers",
    "empty": "is empty",
    "words": "does not hold plain numbers",
}


def _type(table: Table, column: int, only_numbers: bool) -> str:
    if only_numbers:
        if table.is_numeric(column):
            return "number"
        return "words" if any(table.sample(column)) else "empty"
    name, cells = table.columns[column], table.cells.iloc[:, column]
    kind = infer_type(name, cells, table.sample(column))
    is_in_doubt = kind == "date" and not all(x[:4].isdigit() for x in table.sample(column) if x)
    if is_in_doubt and (day_first := is_day_first(name, cells, None)) is not None:
        return "date-dmy" if day_first else "date-mdy"  # now, since a part of the rows may not tell
    return kind


def _match(
    table: Table, kinds: dict[str, str], free: list[int], schema: Schema, width: int | None
) -> list[int]:
    """Find a model's columns by name, or in a table with no header by their order."""
    names, is_numeric = [*kinds], {*kinds.values()} == {"number"}
    places = {name: index for index, name in enumerate(schema.columns or table.columns)}
    is_numbered = not schema.has_header and all(map(is_number, table.columns))
    is_alike = is_numbered or not table.has_header
    is_alike &= table.width == (width or len(schema.columns))
    if is_alike and {places.get(name) for name in names} <= {*free}:
        return [places[name] for name in names]
    has_names = {*names} <= {*table.columns} or not all(map(is_number, names))
    if not (table.has_header and has_names):
        suitable = [index for index in free if table.is_numeric(index) or not is_numeric]
        if len(suitable) == len(names):
            return suitable
        if not table.has_header:
            what = "columns of numbers" if is_numeric else "columns"
            raise InputError(
                f"{table.source} has no header and {len(suitable)} {what}, but the model needs "
                f"{len(names)}: {listed(names, 30)}. Leave out any others with `drop`."
            )
    try:
        return [table.find(name) for name in names]
    except InputError as error:
        raise InputError(f"{error}. The model was trained on: {listed(names, 30)}") from error
