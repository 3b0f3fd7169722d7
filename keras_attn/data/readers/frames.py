"""The one way in for tables: from a file to a `Table` of cells, or to a DataFrame of values."""

import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.data.io.cell_values import NO_VALUE, is_na_a_class, is_number
from keras_attn.data.io.table_files import TEXT, read_cells
from keras_attn.data.preprocessing.column_types import STRINGS, is_wordy, written_type
from keras_attn.data.readers import headers
from keras_attn.data.readers.headers import Lines, filled
from keras_attn.data.readers.table import Table, map_columns
from keras_attn.errors import InputError, check_choice

_BLANKS = {"NaN", *NO_VALUE, *map(str.upper, NO_VALUE), *map(str.title, NO_VALUE)}


def read_frame(
    path: FilePath,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table as a pandas DataFrame, without any title above or totals and notes below.

    Args:
        path: CSV or another delimited text, xlsx, xls, ods, JSON Lines, Parquet, npy or npz. It may
            be compressed as for `read_lines`. Name a sheet or an array as in `book.xlsx/Sheet2`.
        header: Whether the first row names the columns. By default, it does unless it looks like
            the rows below. Without one the columns are "1", "2" and so on.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        decimal: `"."` or `","`, for a table that does not show what 1,234 or 1.234 means.

    Returns:
        The table, with numbers, booleans and ISO dates parsed, and NaN for missing values. Digits
            with leading zeros stay text. A first column with no name becomes the index.

    Raises:
        InputError: If the file cannot be read or is empty, a row has the wrong number of cells, or
            the decimal mark cannot be inferred.
    """
    return as_frame(open_table(path, header, encoding, decimal=decimal, keep_empty=True))


def as_frame(table: Table) -> pd.DataFrame:
    columns = map_columns(table, partial(_values, table), range(table.width))
    frame = pd.DataFrame({index: x.array for index, x in enumerate(columns)}, copy=False)
    frame = frame.set_axis(table.columns, axis=1)
    if table.width > 1 and not table.columns[0] and frame.iloc[:, 0].is_unique:
        return frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0]).rename(None))
    return frame


def _values(table: Table, column: int) -> pd.Series:
    """Parse a column as what its cells spell, if all of them do."""
    cells = table.cells.iloc[:, column]
    if cells.dtype != TEXT:
        return cells
    sample = table.sample(column)
    kind = written_type(sample)
    if kind in ("number", "empty"):
        values = table.parse(column)
        if values.hasnans and values.abs().max() > 2**53:  # which floats would round
            with suppress(ValueError):
                return cells.mask(values.isna()).astype("int64[pyarrow]").astype("Int64")
        if values.dtype.kind == "i" or all(map(is_number, cells[np.isinf(values)].str.strip())):
            return values
    blanks = {""} if is_wordy(sample) else _BLANKS - {"NA"} if is_na_a_class(sample) else _BLANKS
    is_blank = cells.isin(blanks)
    cells = (cells.mask(is_blank) if is_blank.any() else cells).astype(STRINGS)
    if kind == "boolean" and cells.dropna().str.lower().isin(["true", "false"]).all():
        truths = cells.str.lower() == "true"
        return truths.astype("boolean").mask(cells.isna()) if cells.hasnans else truths
    if kind == "date" and all(re.match(r"\d{4}-\d\d-\d\d|$", cell) for cell in sample):
        with suppress(ValueError):
            codes, distinct = pd.factorize(cells)
            times = pd.to_datetime(distinct, format="ISO8601").array
            return pd.Series(times.take(codes, allow_fill=True))
    return cells


def read_table(
    path: FilePath,
    header: bool | None = None,
    encoding: str | None = None,
    names: Sequence[str] = (),
    decimal: str | None = None,
) -> Table:
    """Read a table. Empty rows, a title above it, and totals and notes below it are left out.

    Args:
        path: A table in any format that `read_frame` takes.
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
    return open_table(path, header, encoding, names, decimal=decimal)


def open_table(
    path: FilePath,
    header: bool | None,
    encoding: str | None,
    given: Collection[str] = (),
    known: Collection[str] = (),
    *,
    decimal: str | None = None,
    text: str | None = None,
    delimiter: str | None = None,
    guess: bool = True,
    is_bare: bool | None = False,
    keep_empty: bool = False,
) -> Table:
    """Read a table. Arguments are as for `read_table`, `read_cells` and `headers.has_header`.

    Args:
        is_bare: Whether this is a corpus of sentences or words rather than a spreadsheet, so that
            it seldom has a header and never a total. `None` says so of text between tabs.
        keep_empty: Keep a row of empty cells that stands between others.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    names = {headers.fold(name) for name in (*given, *known) if not is_number(name)}
    cells, delimiter = read_cells(path, encoding, names, text, delimiter)
    if cells.empty:
        raise InputError(f"{path} is empty.")
    if delimiter is None:
        columns = [str(name).strip() for name in cells.columns]
        is_named = columns != _numbered(len(columns))
        return Table(str(path), columns, cells, [], is_named, decimal=decimal)
    if not len(used := _rows_in_use(cells)):
        raise InputError(f"{path} is empty.")
    is_bare = delimiter == "\t" if is_bare is None else is_bare
    first_rows = used[: np.clip(5000 // cells.shape[1], 20, 500)]
    if delimiter == "," and decimal != "." and _is_cut_at_decimals(path, _take(cells, first_rows)):
        joined = (cells.iloc[:, 0] + "," + cells.iloc[:, 1]).fillna(cells.iloc[:, 0])
        cells, delimiter = joined.to_frame(), ";"

    top = _as_lines(_take(cells, first_rows))
    head, usual = headers.find_head(path, top, header, is_bare)
    if header is None:
        header = headers.has_header(path, head, given, known, guess and not is_bare)
    first, lines = head[0][1], cells.index
    start = headers.first_pair(path, top, head) if is_bare and not header else head[0][0] + header
    tail = _as_lines(_take(cells, used[-10:]))
    end = tail[-1][0] if is_bare else headers.last_data_line(path, tail, cells.loc[start:], usual)
    units = {line for line, _ in top if line > head[0][0]} - {line for line, _ in head}
    is_kept = np.zeros(len(cells), bool)
    is_kept[used] = True
    if keep_empty:  # in a table of one column, an empty line is an empty cell
        is_kept |= cells.iloc[:, 0].notna().to_numpy() | (usual == 1)
    rows = np.flatnonzero(is_kept & (lines >= start) & (lines <= end) & ~lines.isin(units))
    if not len(rows):
        raise InputError(f"{path} is empty: it has the columns {', '.join(first)}, and no rows.")

    least, most = (min(2, usual), usual) if is_bare else (filled(first), len(first))
    cells = _check_widths(path, _take(cells, rows), least, most, is_bare)
    width = max(cells.shape[1], filled(first) if header and not is_bare else 0)
    columns = first[:width] if header else _numbered(width)
    cells = cells.set_axis(range(cells.shape[1]), axis=1).reindex(columns=range(len(columns)))
    return Table(str(path), columns, cells.astype(TEXT), [], header, delimiter or ",", decimal)


def _numbered(count: int) -> list[str]:
    return [str(number + 1) for number in range(count)]


def _take(cells: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Select rows in order. A run of them is a slice, which copies nothing."""
    is_run = rows[-1] - rows[0] == len(rows) - 1
    return cells.iloc[slice(rows[0], rows[-1] + 1) if is_run else rows]


def _as_lines(cells: pd.DataFrame) -> Lines:
    rows = zip(cells.index, cells.to_numpy(object, na_value=None).tolist(), strict=True)
    return [(line, [cell.strip() for cell in row if cell is not None]) for line, row in rows]


def _is_empty(cells: pd.Series) -> np.ndarray:
    return ((cells == "") | cells.str.isspace()).to_numpy(bool, na_value=True)


def _rows_in_use(cells: pd.DataFrame) -> np.ndarray:
    """Return the indices of the rows that hold anything."""
    is_blank = _is_empty(cells.iloc[:, 0]).copy()
    for index in range(1, cells.shape[1]):
        if not is_blank.any():
            break
        # By a mask, since Arrow copies a whole column to take rows by their indices.
        is_blank[is_blank] = _is_empty(pd.Series(cells.iloc[:, index].array[is_blank]))
    return np.flatnonzero(~is_blank)


def _check_widths(
    path: FilePath, cells: pd.DataFrame, least: int, most: int, is_bare: bool
) -> pd.DataFrame:
    """Refuse a row with too few or too many cells, and drop the empty columns at the end."""
    if least > 1 and (is_short := cells.iloc[:, min(least, cells.shape[1]) - 1].isna()).any():
        line, row = _as_lines(cells[is_short].iloc[:1])[0]
        raise InputError(
            f"{path}, line {line}: expected {least} {'columns' if is_bare else 'cells'}, and found "
            f"{len(row)}. Does it lack a delimiter, or is a quote left open?"
        )
    too_long = _rows_in_use(cells.iloc[:, most:]) if cells.shape[1] > most else slice(0)
    for line, row in _as_lines(cells.iloc[too_long]):
        values = [*filter(None, row)]
        if len(values) != most or not all(map(is_number, values)):
            raise InputError(
                f"{path}, line {line}: it has {filled(row)} columns, and most lines have {most}. A "
                "cell that holds the delimiter needs quotes around it, and doubled ones inside."
            )
        cells.loc[line, cells.columns[:most]] = values  # numbers that a doubled tab has lined up
    width = min(most, cells.shape[1])
    while width > 1 and all(_is_empty(cells.iloc[:n, width - 1]).all() for n in (9, None)):
        width -= 1
    return cells.iloc[:, :width]


def _is_cut_at_decimals(path: FilePath, cells: pd.DataFrame) -> bool:
    """Detect one column of numbers such as 1,5, which a spreadsheet saves without quotes."""
    if cells.shape[1] != 2:
        return False
    name, *rows = (",".join(row) for _, row in _as_lines(cells))
    if "," in name or is_number(name) or not all(re.fullmatch(r"-?\d+(?:,\d+)?", x) for x in rows):
        return False
    advice = 'For two, give `decimal="."`.'
    warnings.warn(f"{path} is read as one column with decimal commas. {advice}", stacklevel=4)
    return True
