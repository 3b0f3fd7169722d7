"""Reading the raw cells of a CSV file or a workbook, and writing CSV."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

from keras_attn._core.types import FilePath
from keras_attn.data.io.cell_values import is_ambiguous, is_missing, is_number
from keras_attn.data.io.files import check_size, locate, read_bytes
from keras_attn.data.io.text import read_text, split_lines
from keras_attn.errors import InputError

Lines: TypeAlias = list[tuple[int, list[str]]]
"""The number of each row's line, and its cells."""
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_delimited(path: FilePath, encoding: str | None) -> tuple[Lines, str]:
    """Return the rows, and the delimiter between their cells."""
    from clevercsv import Detector

    text = read_text(path, encoding)
    sample = "\n".join([*filter(str.strip, split_lines(path, text))][:50])[:200_000]
    stated = re.match(r'"?sep=([^\r\n"])', text, re.IGNORECASE)  # by Excel
    delimiters = [stated[1]] if stated else [",", ";", "\t", "|", ""]
    dialect = Detector().detect(sample, delimiters=delimiters) if sample else None
    delimiter = stated[1] if stated else (dialect and dialect.delimiter) or "\0"
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # Tab-separated text is seldom quoted, and a sentence may well start with a quotation mark.
    is_quoted = delimiter != "\t" or bool(dialect and dialect.quotechar == '"')
    reader = csv.reader(
        (line[0] for line in _LINE.finditer(text)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
        strict=True,
    )
    try:
        lines = [(reader.line_num, row) for row in reader][bool(stated) :]
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Is a quote left open? One inside a cell "
            "must be doubled, and cells must lie between commas, semicolons or tabs."
        ) from error
    words = [row[0].split() for _, row in lines[1:50] if row]
    if delimiter == "\0" and words and all(len(x) > 2 and all(map(is_number, x)) for x in words):
        return [(n, row[0].removeprefix("#").split()) for n, row in lines if row], " "  # as NumPy's
    return lines, delimiter


def read_sheet(path: FilePath) -> Lines:
    """Read the first sheet that holds a table, or the one in `BOOK.xlsx/SHEET`."""
    import openpyxl

    file, name = locate(path)
    if file.suffix.lower() == ".zip":
        file, name = Path(path), ""
    data = io.BytesIO(read_bytes(file))
    try:
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        sheets = {s.title: _cells(s) for s in book.worksheets if name or s.sheet_state == "visible"}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no common error class
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    if name:
        if name not in sheets:
            raise InputError(f"{file} has no sheet {name!r}, only {', '.join(sheets)}.")
        return sheets[name]
    tables = [title for title, lines in sheets.items() if len(lines) > 1]
    first = max(tables or sheets, key=lambda title: _has_columns(sheets[title]), default="")
    others = [title for title in tables if title != first]
    if others:
        warnings.warn(
            f"Only the sheet {first!r} of {path} is read, not {', '.join(others)}. "
            f"For another, give {path}/{others[0]}",
            stacklevel=2,
        )
    return sheets.get(first, [])


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return rows as CSV, escaping text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: object) -> str:
    text = str(cell).replace("\r\n", "\n").replace("\r", "\n")  # the writer quotes only its own
    if not text.lstrip().startswith(("=", "+", "-", "@")) or is_missing(text):
        return text
    return text if is_number(text) and not text.startswith("=") else f"'{text}"


def _has_columns(lines: Lines) -> bool:
    return bool(lines) and len(lines[0][1]) > 1


def _cells(sheet: Any) -> Lines:
    sheet.reset_dimensions()  # some writers state them wrongly
    rows = ({i: x for i, x in enumerate(row) if x not in (None, "")} for row in sheet.values)
    filled = [(number, row) for number, row in enumerate(rows, 1) if row]
    used = sorted({column for _, row in filled for column in row})
    # Beside numbers that are typed as text, a true 1.234 must not pass for a thousand and more.
    is_mixed = any(type(x) is str and is_number(x) for _, row in filled for x in row.values())
    return [(n, [_as_text(row.get(column, ""), is_mixed) for column in used]) for n, row in filled]


def _as_text(cell: object, is_mixed: bool) -> str:
    text = unicodedata.normalize("NFC", str(cell))
    if is_mixed and isinstance(cell, float) and is_ambiguous(text):
        return f"{text}0"
    return text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text
