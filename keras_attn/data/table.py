"""Tables, as spreadsheets save them: CSV, TSV and xlsx."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from keras_attn.data.text import read_bytes, read_text
from keras_attn.errors import InputError
from keras_attn.types import FilePath

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "missing", "?", "-", "--", "."}
_DIGITS = r"\d+[.,]?\d*|[.,]\d+|\d{1,3}(?:,\d{3})+(?:\.\d*)?|\d{1,3}(?:\.\d{3})+(?:,\d*)?"
_NUMBER = re.compile(rf"=?[-+\u2212]?(?:(?:{_DIGITS})(?:e[-+]?\d+)?|inf|infinity)%?", re.IGNORECASE)
_GROUP_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"
_QUOTED_LINE = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t]*+)(?:\t|$))*+')

_Lines = list[tuple[int, list[str]]]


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
    """

    source: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    has_header: bool = True
    delimiter: str = ","

    def find(self, column: str | int) -> int:
        """Give the index of a column, from its name in any case or its number from 1."""
        names, wanted = [_fold(name) for name in self.columns], _fold(str(column))
        if str(column) in self.columns:
            return self.columns.index(str(column))
        if wanted in names:
            return names.index(wanted)
        if re.fullmatch(r"-?[1-9]\d*", wanted) and abs(int(wanted)) <= len(names):
            return int(wanted) - 1 if int(wanted) > 0 else len(names) + int(wanted)
        shown = ", ".join(self.columns[:30]) + ", ..." * (len(names) > 30)
        cause = "Its columns are" if self.has_header else "It has no header, so its columns are"
        raise InputError(f"{self.source} has no column {column!r}. {cause}: {shown}")

    def texts(self, column: int) -> list[str]:
        return [row[column].strip() for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        """Tell whether most of a column's values are numbers."""
        values = [cell for cell in self.texts(column) if not is_missing(cell)]
        return 2 * sum(map(is_number, values)) > len(values)

    def numbers(self, column: int) -> np.ndarray:
        """Read a column as float64, with NaN for missing values."""
        cells = self.texts(column)
        with_commas = [cell for cell in cells if "," in cell]
        grouped = re.compile(_GROUPED.format(",", r"\."))
        # "1,234" is a thousand and more, unless semicolons or other cells show decimal commas.
        decimal_comma = bool(with_commas) and (
            not all(map(grouped.fullmatch, with_commas))
            or (self.delimiter == ";" and not any("." in cell for cell in with_commas))
        )
        group, point = (".", ",") if decimal_comma else (",", ".")
        grouped = re.compile(_GROUPED.format(re.escape(group), re.escape(point)))
        values = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            if is_missing(cell):
                continue
            plain = _GROUP_SPACE.sub("", cell).lstrip("=").rstrip("%").replace("\u2212", "-")
            plain = plain.replace(group, "") if grouped.fullmatch(plain) else plain
            try:
                values[index] = float(plain.replace(point, ".") if is_number(cell) else "")
            except ValueError:
                values[index] = np.inf
            if np.isinf(values[index]):
                raise InputError(
                    f"{self.source}, line {self.lines[index]}: column {self.columns[column]!r} "
                    f"holds {cell[:40]!r}, which is not a finite number. "
                    "Mend the cell, or leave the column out with --drop."
                )
        return values


def is_table(path: FilePath) -> bool:
    return bool({".csv", ".xlsx", ".xlsm"} & {suffix.lower() for suffix in Path(path).suffixes})


def read_table(
    path: FilePath,
    header: bool | None = None,
    encoding: str | None = None,
    names: Sequence[str] = (),
) -> Table:
    """Read a table. Empty rows and a title above it are left out.

    Args:
        path: An `.xlsx` file, whose first sheet is read, or text separated by commas, semicolons,
            tabs or bars, as `read_lines` takes it.
        header: Whether the first row names the columns. By default, it does unless it looks like
            the rows below.
        encoding: Needed unless it is UTF-8, UTF-16 or Windows-1252.
        names: Columns that are expected. A first row that has one is a header.
    """
    if Path(path).suffix.lower() in (".xlsx", ".xlsm"):
        lines, delimiter = _read_sheet(path), ","
    else:
        lines, delimiter = _read_delimited(path, encoding)
    lines = [(number, row) for number, row in lines if "".join(row).strip()]
    if not lines:
        raise InputError(f"{path} is empty.")
    usual = Counter(_filled(row) for _, row in lines).most_common(1)[0][0]
    while usual > 1 and _filled(lines[0][1]) == 1 and not is_number(lines[0][1][0].strip()):
        lines.pop(0)  # a title, or Excel's `sep=;`

    width = len(lines[0][1])
    for number, row in lines:
        if len(row) < _filled(lines[0][1]) or _filled(row) > width:
            raise InputError(
                f"{path}, line {number}: expected {width} cells, as on line {lines[0][0]}, "
                f"and found {len(row)}."
            )
    width = max(_filled(row) for _, row in lines)
    rows = [(row + [""] * width)[:width] for _, row in lines]
    if header is None:
        expected = {_fold(name) for name in names if not is_number(name)}
        header = bool(expected & set(map(_fold, rows[0]))) or _is_header(rows[0], rows[1:1000])
    columns = [name.strip() for name in rows[0]] if header else [str(n + 1) for n in range(width)]
    if len(rows) == header:
        raise InputError(f"{path} is empty: it has the columns {', '.join(columns)}, and no rows.")
    return Table(
        str(path), columns, rows[header:], [n for n, _ in lines[header:]], header, delimiter
    )


def split_at_tabs(path: FilePath, lines: list[str], has_header: bool) -> Table:
    """Split at tabs. Quotation marks are text, unless all stand as a spreadsheet puts them."""
    is_quoted = all(map(_QUOTED_LINE.fullmatch, lines))
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    rows = [
        next(csv.reader([line], delimiter="\t")) if is_quoted and '"' in line else line.split("\t")
        for line in lines
        if line.strip()
    ]
    names = rows[0] if has_header else [str(n + 1) for n in range(max(2, *map(len, rows)))]
    return Table(str(path), names, rows[has_header:], numbers[has_header:], has_header)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Write rows so that a spreadsheet runs no text of theirs as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> str:
    text = str(cell)
    is_formula = text.startswith(("=", "+", "-", "@")) and not (is_number(text) or is_missing(text))
    return f"'{text}" if is_formula else text


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with a decimal point or comma and any grouping."""
    return bool(_NUMBER.fullmatch(_GROUP_SPACE.sub("", cell)))


def _read_delimited(path: FilePath, encoding: str | None) -> tuple[_Lines, str]:
    from clevercsv import Detector

    text = read_text(path, encoding)
    sample = "".join(text.strip("\r\n")[:200_000].splitlines(keepends=True)[:50])
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|", ""]) if sample else None
    delimiter = (dialect and dialect.delimiter) or "\0"
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # Tab-separated text is seldom quoted, and a sentence may well start with a quotation mark.
    is_quoted = delimiter != "\t" or bool(dialect and dialect.quotechar == '"')
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        return [(reader.line_num, row) for row in reader], delimiter
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Is a quote left open?"
        ) from error


def _read_sheet(path: FilePath) -> _Lines:
    import openpyxl

    data = io.BytesIO(read_bytes(path))
    try:
        sheet, *others = openpyxl.load_workbook(data, data_only=True).worksheets
    except Exception as error:  # openpyxl has no common error class
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    if unread := [other.title for other in others if other.max_row > 1]:
        warnings.warn(
            f"Only the first sheet of {path}, {sheet.title!r}, is read, not {', '.join(unread)}.",
            stacklevel=2,
        )
    cells = list(sheet.values)
    used = [column for column in zip(*cells, strict=True) if any(c is not None for c in column)]
    rows = [[*map(_spell, row)] for row in zip(*used, strict=True)]
    return list(enumerate(rows, 1))


def _spell(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    cells = [cell.strip() for cell in first]
    numbers = [cell for cell in cells if is_number(cell)]
    columns = [[row[index].strip() for row in rest] for index in range(len(cells))]
    for cell, column in zip(cells, columns, strict=True):
        if not (is_number(cell) or is_missing(cell)) and 2 * sum(map(is_number, column)) > len(
            rest
        ):
            return True
    if numbers:  # names such as years, or the 0, 1, 2 that pandas writes
        whole = [int(number) for number in numbers if number.isdigit()]
        return len(whole) == len(numbers) > 2 and bool((np.diff(whole) == 1).all())
    return not any(
        len(cell.split()) > 3 or re.search(r"^\d|[.?!]$", cell) or cell in column
        for cell, column in zip(cells, columns, strict=True)
    )


def _filled(row: list[str]) -> int:
    """Count the cells up to the last that holds something."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
