"""A table's cells, and the numbers and categories that they stand for."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from keras_attn.data.io import cell_values
from keras_attn.data.io.cell_values import NO_VALUE, as_number, is_missing, is_number
from keras_attn.data.io.table_files import TEXT, spread
from keras_attn.data.readers.headers import fold
from keras_attn.errors import InputError, listed

REMEDY = "Correct the cell. In training you can also `drop` the column, or set its kind in `types`."


@dataclass(frozen=True)
class Table:
    """The cells of a table, as text.

    Attributes:
        source: The file, for messages.
        columns: The names in the header. With no header they are "1", "2" and so on.
        rows: The cells.
        lines: Where each row is in the file, counted from 1.
        has_header: Whether the file named its columns.
        delimiter: What separated the cells.
        decimal: The decimal mark, if it was given.
        saved_decimal: That of a model's training table, for a table that shows none.
        percent: What divides a number with a per cent sign.
        cells: The same cells as a DataFrame, by line. It is what a large table keeps in memory.
    """

    source: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    has_header: bool = True
    delimiter: str = ","
    decimal: str | None = None
    saved_decimal: str | None = None
    percent: int = 100

    def __post_init__(self) -> None:
        rows, lines = (vars(self).pop(name) for name in ("rows", "lines"))
        if not isinstance(rows, pd.DataFrame):
            index = lines or range(1, len(rows) + 1)
            rows = pd.DataFrame(rows, index, range(len(self.columns)), TEXT)
        vars(self).update(cells=rows, _samples={}, _statistics={})

    def __getattr__(self, name: str) -> Any:
        """Make `rows` and `lines` on demand, since lists take many times the memory."""
        if name == "rows":
            vars(self)[name] = [*map(list, zip(*map(self.strings, range(self.width)), strict=True))]
        elif name == "lines":
            vars(self)[name] = self.cells.index.tolist()
        return object.__getattribute__(self, name)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns)

    def take(self, rows: Any) -> Self:
        """Select some rows.

        Args:
            rows: Their indices, from 0.

        Returns:
            A table of those rows.
        """
        return replace(self, rows=self.cells.iloc[rows], lines=[])

    def find(self, column: str | int) -> int:
        """Find a column by its name or its number.

        Args:
            column: A name in any case, or a number from 1. A negative number counts from the end.

        Returns:
            The index of the column, from 0.

        Raises:
            InputError: If there is no such column.
        """
        wanted = fold(column)
        if (found := self._indices.get(str(column), self._indices.get(wanted))) is not None:
            return found
        if re.fullmatch(r"-?[1-9]\d*", wanted) and abs(int(wanted)) <= self.width:
            return int(wanted) - 1 if int(wanted) > 0 else self.width + int(wanted)
        cause = "Its columns are" if self.has_header else "It has no header, so its columns are"
        raise InputError(
            f"{self.source} has no column {column!r}. {cause}: {listed(self.columns, 30)}"
        )

    @cached_property
    def _indices(self) -> dict[str, int]:
        last_first = [*enumerate(self.columns)][::-1]
        return {fold(name): i for i, name in last_first} | {name: i for i, name in last_first}

    def strings(self, column: int) -> pd.Series:
        """Read a column as it was written.

        Args:
            column: The index of the column, from 0.

        Returns:
            The cell of each row, with "" for an empty one.
        """
        cells = self.cells.iloc[:, column]
        if cells.dtype.kind == "M":
            cells = cells.astype(str).mask(cells.isna())  # which writes no time if none has one
        if cells.dtype != TEXT:
            cells = cells.astype(object).map(str, na_action="ignore").astype(TEXT)
        return cells.fillna("") if cells.hasnans else cells

    def texts(self, column: int) -> list[str]:
        """Read a column as text.

        Args:
            column: The index of the column, from 0.

        Returns:
            The cell of each row, without the white space around it.
        """
        return [cell.strip() for cell in self.strings(column).tolist()]

    def sample(self, column: int) -> list[str]:
        """Read some cells from all over a column, by which to tell what it holds.

        Args:
            column: The index of the column, from 0.

        Returns:
            A few hundred cells, of which some have a value if any has.
        """
        if column not in self._samples:
            cells = self.cells.iloc[:, column]
            some = spread(cells, 200).dropna()
            if all(is_missing(str(cell).strip()) for cell in some):
                some = cells.dropna().drop_duplicates().iloc[:500]
            self._samples[column] = [str(cell).strip() for cell in some.tolist()]
        return self._samples[column]

    def is_numeric(self, column: int) -> bool:
        """Check whether a column holds numbers.

        Args:
            column: The index of the column, from 0.

        Returns:
            True if more than half of its cells that are not missing are numbers.
        """
        return self._column_statistics(column)[0]

    def numbers(self, column: int) -> np.ndarray:
        """Read a column as numbers.

        Args:
            column: The index of the column, from 0.

        Returns:
            A float64 array of (rows,), with NaN for missing values.

        Raises:
            InputError: If a cell is not a finite number, or its decimal mark cannot be inferred.
        """
        values = self.parse(column).to_numpy("float64", na_value=np.nan)
        if (is_bad := np.isinf(values)).any():
            raise InputError(
                f"{self._place(column, is_bad.argmax())}, which is not a finite number. {REMEDY}"
            )
        return values

    def parse(self, column: int) -> pd.Series:
        """Read a column as numbers, whatever is wrong with some cells.

        Args:
            column: The index of the column, from 0.

        Returns:
            Integers if all cells are, and else floats, with infinity for what is not a number.

        Raises:
            InputError: If the decimal mark cannot be inferred.
        """
        if (cells := self.cells.iloc[:, column]).dtype.kind in "iuf":
            return cells
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds()
        with suppress(pa.ArrowInvalid):
            return self._cast(column)
        codes, distinct = pd.factorize(self.strings(column))
        values, decimal = np.full(len(distinct), np.nan), self.decimal
        for code, cell in enumerate(map(str.strip, distinct.tolist())):
            if decimal is None and cell_values.is_ambiguous(cell):
                decimal = self._decimal(column, distinct.tolist(), (codes == code).argmax())
            if not is_missing(cell):
                is_read = is_number(cell)
                values[code] = as_number(cell, decimal or ".", self.percent) if is_read else np.inf
        return pd.Series(values[codes], cells.index)

    def _cast(self, column: int) -> pd.Series:
        """Parse a column that needs no judgement with Arrow, which is a hundred times as fast."""
        cells, sample, marks = (
            self.strings(column),
            self.sample(column),
            self._column_statistics(column)[1],
        )
        if all(re.fullmatch(r"-?[0-9]{1,19}", cell) for cell in sample):
            return pd.Series(pa.array(cells).cast("int64").to_numpy(), cells.index, copy=False)
        has_decimal_points = marks == {"."} and self.decimal != ","
        if not has_decimal_points and cells.str.contains(".", regex=False).any():
            raise pa.ArrowInvalid("A point may stand between thousands.")
        if marks == {","} and self.decimal != ".":
            cells = cells.str.replace(",", ".")
        texts, blanks = pa.chunked_array(pa.array(cells)), [*filter(is_missing, {*sample})]
        values, start = np.empty(len(texts)), 0
        for chunk in texts.chunks:  # one at a time, so that no whole column is copied
            for blank in blanks:
                chunk = compute.if_else(compute.equal(chunk, blank), None, chunk)
            values[start : start + len(chunk)] = chunk.cast("float64")
            start += len(chunk)
        return pd.Series(values, cells.index, copy=False)

    def categories(self, column: int, has_na: bool | None = None) -> pd.Categorical:
        """Read a column as classes or categories.

        Args:
            column: The index of the column, from 0.
            has_na: Whether `NA` is one of them. By default it is among codes such as `EU`.

        Returns:
            Each row's. It is missing where the cell is empty, or like `N/A` or `null`.
        """
        codes, distinct = pd.factorize(self.strings(column))
        names = [*map(cell_values.class_name, distinct.tolist())]
        has_na = cell_values.is_na_a_class(names) if has_na is None else has_na
        kept = [None if x.lower() in NO_VALUE and not (has_na and x == "NA") else x for x in names]
        found = pd.Categorical(kept)  # in which two spellings of a name become one
        return pd.Categorical.from_codes(found.codes[codes], found.categories, validate=False)

    def _decimal(self, column: int, cells: list[str], row: int) -> str:
        """Find the mark for a cell such as 1,234: by its column, table, model or delimiter."""
        marks = {*filter(None, map(cell_values.decimal_mark, map(str.strip, cells)))}
        if found := (min(marks) if len(marks) == 1 else self.shown_decimal or self.saved_decimal):
            return found
        # Whole numbers beside 1.234 speak for thousands, and a file's delimiter for one reading.
        cell = self.strings(column).iloc[row]
        has_whole = any(x.lstrip("-").isdigit() for x in cells)
        if "." in cell and (self.delimiter == "," or not (has_whole or self.delimiter == ";")):
            return "."
        doubt = f"{self._place(column, row)}, and no cell shows whether that mark is a decimal one"
        advice = 'with `decimal="."` or `decimal=","`'
        if ("." in cell and has_whole) or self.delimiter not in (",", ";"):
            raise InputError(f"{doubt}. Say which the file uses, {advice}.")
        decimal = "," if self.delimiter == ";" and "," in cell else "."
        read = f"{as_number(cell.strip(), decimal):g}"
        warnings.warn(f"{doubt}. It is read as {read}; settle it {advice}.", stacklevel=4)
        return decimal

    @cached_property
    def shown_decimal(self) -> str | None:
        """The decimal mark of the table's numbers, if they show exactly one."""
        marks = {
            x
            for i in range(self.width)
            if self.is_numeric(i)
            for x in self._column_statistics(i)[1]
        }
        return min(marks) if len(marks) == 1 else None

    def _column_statistics(self, column: int) -> tuple[bool, set[str]]:
        """Return whether a column is numeric, and the decimal marks that it shows."""
        if column not in self._statistics:
            cells = self.sample(column)
            marks = {*filter(None, map(cell_values.decimal_mark, {*cells}))}
            self._statistics[column] = cell_values.are_numbers(cells), marks
        return self._statistics[column]

    def _place(self, column: int, row: int) -> str:
        line, cell = self.cells.index[row], self.strings(column).iloc[row].strip()
        return f"{self.source}, line {line}: column {self.columns[column]!r} holds {cell[:40]!r}"


def map_columns(table: Table, read: Callable[[Any], Any], columns: Iterable[Any]) -> Iterator[Any]:
    """Read columns, those of a long table in threads, since Arrow releases the GIL."""
    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        yield from (pool.map if len(table.cells) > 50_000 else map)(read, columns)
