"""Tables, as spreadsheets save them: CSV, TSV and xlsx."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io import cell_values
from keras_attn.data.io.cell_values import as_number, decimal_mark, is_missing, is_number
from keras_attn.data.io.files import WORKBOOKS, suffix_of
from keras_attn.data.io.table_files import Lines, read_delimited, read_sheet
from keras_attn.data.readers import headers
from keras_attn.data.readers.headers import filled, with_row_names
from keras_attn.errors import InputError, check_choice

_QUOTED_LINE = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t]*+)(?:\t|$))*+')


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
    """

    source: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    has_header: bool = True
    delimiter: str = ","
    decimal: str | None = None

    def find(self, column: str | int) -> int:
        """Find a column by its name or its number.

        Args:
            column: A name in any case, or a number from 1. A negative number counts from the end.

        Returns:
            The index of the column, from 0.

        Raises:
            InputError: If there is no such column.
        """
        names, wanted = [_fold(name) for name in self.columns], _fold(str(column))
        if str(column) in self.columns:
            return self.columns.index(str(column))
        if wanted in names:
            return names.index(wanted)
        if re.fullmatch(r"-?[1-9]\d*", wanted) and abs(int(wanted)) <= len(names):
            return int(wanted) - 1 if int(wanted) > 0 else len(names) + int(wanted)
        shown = ", ".join(self.columns[:30]) + (", ..." if len(names) > 30 else "")
        cause = "Its columns are" if self.has_header else "It has no header, so its columns are"
        raise InputError(f"{self.source} has no column {column!r}. {cause}: {shown}")

    def texts(self, column: int) -> list[str]:
        """Read a column as text.

        Args:
            column: The index of the column, from 0.

        Returns:
            The cell of each row, without the white space around it.
        """
        return [row[column].strip() for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        """Check whether a column holds numbers.

        Args:
            column: The index of the column, from 0.

        Returns:
            True if more than half of its cells that are not missing are numbers.
        """
        counts = Counter(cell for cell in self.texts(column) if not is_missing(cell))
        return 2 * sum(count for cell, count in counts.items() if is_number(cell)) > counts.total()

    def numbers(self, column: int) -> np.ndarray:
        """Read a column as numbers.

        Args:
            column: The index of the column, from 0.

        Returns:
            A float64 array of (rows,), with NaN for missing values.

        Raises:
            InputError: If a cell is not a finite number, or its decimal mark cannot be inferred.
        """
        cells, decimal = self.texts(column), None
        values = dict.fromkeys(cells, np.nan)
        for cell in (cell for cell in values if not is_missing(cell)):
            if decimal is None and cell_values.is_ambiguous(cell):
                decimal = self.decimal or self._decimal(column, cell)
            values[cell] = as_number(cell, decimal or ".") if is_number(cell) else np.inf
            if np.isinf(values[cell]):
                raise InputError(
                    f"{self._place(column, cell)}, which is not a finite number. "
                    "Correct the cell, or leave the column out with `drop`."
                )
        return np.array([values[cell] for cell in cells])

    def _decimal(self, column: int, cell: str) -> str:
        """Find the decimal mark for a cell such as 1,234: by its column, its table or its file."""
        for marks in (lambda: _marks(self.texts(column)), lambda: self._shown_marks):
            if len(found := marks()) == 1:
                return min(found)
        # Whole numbers beside 1.234 speak for thousands, and a file's delimiter for one reading.
        has_whole = any(text.lstrip("-").isdigit() for text in self.texts(column))
        if "." in cell and (self.delimiter == "," or not (has_whole or self.delimiter == ";")):
            return "."
        doubt = f"{self._place(column, cell)}, and no cell shows whether that mark is a decimal one"
        advice = 'with `decimal="."` or `decimal=","`'
        if ("." in cell and has_whole) or self.delimiter not in (",", ";"):
            raise InputError(f"{doubt}. Say which the file uses, {advice}.")
        decimal = "," if self.delimiter == ";" and "," in cell else "."
        read = f"{as_number(cell, decimal):g}"
        warnings.warn(f"{doubt}. It is read as {read}; settle it {advice}.", stacklevel=3)
        return decimal

    @cached_property
    def _shown_marks(self) -> set[str]:
        numeric = filter(self.is_numeric, range(len(self.columns)))
        return {mark for column in numeric for mark in _marks(self.texts(column))}

    def _place(self, column: int, cell: str) -> str:
        line = self.lines[self.texts(column).index(cell)]
        return f"{self.source}, line {line}: column {self.columns[column]!r} holds {cell[:40]!r}"


def is_table(path: FilePath) -> bool:
    return suffix_of(path) in (".csv", *WORKBOOKS)


def read_table(
    path: FilePath,
    header: bool | None = None,
    encoding: str | None = None,
    names: Sequence[str] = (),
    decimal: str | None = None,
) -> Table:
    """Read a table. Empty rows, a title above it, and totals and notes below it are left out.

    Args:
        path: An `.xlsx` file, `NAME.xlsx/SHEET`, or text separated by commas, semicolons, tabs or
            bars, as `read_lines` takes it.
        header: Whether the first row names the columns. By default, it does unless it looks like
            the rows below.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        names: Columns that are expected. A first row that has one is a header.
        decimal: `"."` or `","`, for a table that does not show what 1,234 or 1.234 means.

    Returns:
        The table, with its cells as text.

    Raises:
        InputError: If the file cannot be read or is empty, a row has the wrong number of cells, or
            `decimal` is neither mark.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    if (suffix := suffix_of(path)) in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or .csv.")
    is_workbook = suffix in WORKBOOKS
    lines, delimiter = (read_sheet(path), ",") if is_workbook else read_delimited(path, encoding)
    lines = [(number, row) for number, row in lines if "".join(row).strip()]
    if delimiter == "," and decimal != "." and not is_workbook and _is_cut_at_decimals(lines):
        warnings.warn(
            f'{path} is read as one column with decimal commas. For two, give `decimal="."`.',
            stacklevel=2,
        )
        lines, delimiter = [(number, [",".join(row)]) for number, row in lines], ";"
    lines = with_row_names(headers.without_surroundings(path, lines))
    width = len(lines[0][1])
    least = filled(lines[0][1])
    for number, row in lines:
        if len(row) < least or filled(row) > width:
            raise InputError(
                f"{path}, line {number}: expected {width} cells, as on line {lines[0][0]}, "
                f"and found {len(row)}."
            )
    width = max(filled(row) for _, row in lines)
    lines = [(n, row if len(row) == width else (row + [""] * width)[:width]) for n, row in lines]
    if header is not False:
        lines = headers.with_one_header(path, lines)
    rows = [row for _, row in lines]
    if header is None:
        expected = {_fold(name) for name in names if not is_number(name)}
        header = bool(expected & set(map(_fold, rows[0]))) or headers.has_header(path, lines)
    columns = [name.strip() for name in rows[0]] if header else [str(n + 1) for n in range(width)]
    if len(rows) == header:
        raise InputError(f"{path} is empty: it has the columns {', '.join(columns)}, and no rows.")
    numbers = [number for number, _ in lines[header:]]
    return Table(str(path), columns, rows[header:], numbers, header, delimiter, decimal)


def split_at_tabs(path: FilePath, lines: list[str], header: bool) -> Table:
    """Split at tabs. Quotation marks are text, unless all stand as a spreadsheet puts them."""
    is_quoted = all(map(_QUOTED_LINE.fullmatch, lines))
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    rows = [
        next(csv.reader([line], delimiter="\t")) if is_quoted and '"' in line else line.split("\t")
        for line in lines
        if line.strip()
    ]
    rows = [row for _, row in with_row_names([*zip(numbers, rows, strict=True)])]
    names = rows[0] if header else [str(n + 1) for n in range(max(2, *map(len, rows)))]
    return Table(str(path), names, rows[header:], numbers[header:], header)


def _is_cut_at_decimals(lines: Lines) -> bool:
    """Detect one column of numbers such as 1,5, which a spreadsheet saves without quotes."""
    rows = [row for _, row in lines]
    is_named = bool(rows) and len(rows[0]) == 1 and not is_number(rows[0][0])
    is_cut = all(re.fullmatch(r"-?\d+(?:,\d+)?", ",".join(row)) for row in rows[1:])
    return is_named and is_cut and any(len(row) == 2 for row in rows)


def _marks(cells: Iterable[str]) -> set[str]:
    return {*filter(None, map(decimal_mark, {*cells}))}


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
