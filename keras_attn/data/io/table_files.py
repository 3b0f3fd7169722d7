"""From a file in any format to a DataFrame of its cells, which pandas reads, and back to CSV.

The frame's index is each row's line in the file. Cells of text formats and of spreadsheets stay
text, since their header and decimal mark are not known yet. A cell that a short row lacks is null.
"""

import csv
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet
from pyarrow import csv as arrow_csv

from keras_attn import limits
from keras_attn._core.types import Config, FilePath
from keras_attn.data.io.cell_values import is_ambiguous, is_missing, is_number
from keras_attn.data.io.files import WORKBOOKS, check_size, locate, read_bytes, suffix_of
from keras_attn.data.io.text import read_utf8, split_lines, with_newlines
from keras_attn.errors import InputError

TEXT = pd.ArrowDtype(pa.string())  # a tenth of the memory of Python's strings
NO_DELIMITER = "\x1f"
_BINARY = (*WORKBOOKS, ".parquet", ".npy", ".npz")
_JSON = (".jsonl", ".ndjson", ".json")


def is_table(path: FilePath) -> bool:
    return suffix_of(path) in (".csv", ".tsv", *_JSON, *_BINARY)


def is_binary(path: FilePath) -> bool:
    return suffix_of(path) in _BINARY


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(?:\[\s*)?\{\s*"', text))


def read_cells(
    path: FilePath,
    encoding: str | None,
    names: Collection[str] = (),
    text: str | None = None,
    delimiter: str | None = None,
) -> tuple[pd.DataFrame, str | None]:
    """Return a file's cells and its delimiter, which is `None` if the format has its own header.

    Args:
        path: The file.
        encoding: Of a text format.
        names: Likely names of columns, in lower case. One alone on the first line heads a column.
        text: The file's contents, if they have been read already.
        delimiter: By default the one that gives the most rows of one width.
    """
    suffix = suffix_of(path)
    if suffix == ".numbers":
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or .csv.")
    data = None
    if suffix not in _BINARY:
        data = read_utf8(path, encoding) if text is None else text.encode()
        if suffix not in _JSON and not is_json(data[:1000].decode(errors="ignore")):
            data, delimiter, is_quoted = _find_dialect(data, names, delimiter)
            return _read_delimited(path, data, delimiter, is_quoted), delimiter
    try:
        cells = _read_sheet(path) if suffix in WORKBOOKS else _read_typed(path, suffix, data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the engines have no common error class
        raise InputError(f"{path} cannot be read as {suffix or 'JSON'}: {error}") from error
    return cells.set_axis(range(1, len(cells) + 1)), "," if suffix in WORKBOOKS else None


def has_quoting(data: bytes, delimiter: str, in_one_line: bool = False) -> bool:
    """Tell whether all quotation marks stand as a spreadsheet puts them. If not, they are text."""
    if b'"' not in data:
        return False
    # Lines that are all whole rows hold no broken cell, unless doubled marks show a quoting writer.
    if delimiter == "\t" and not in_one_line and b'""' not in data:
        tabs = {line.count(b"\t") for line in io.BytesIO(data) if line.strip()}
        in_one_line = len(tabs) == 1 and 0 not in tabs
    mark = re.escape(delimiter)
    start = rf"(?:(?<![^{mark}\n])|(?<={mark} ))"
    inside = rf'(?!{mark}"{mark})(?:[^"\n]++|"")*+' if in_one_line else '(?:[^"]++|"")*+'
    cell = rf'{start}"{inside}" *+(?={mark}|\r?\n|\Z)'
    return bool(re.fullmatch(rf'(?:[^"\r]++|\r\n|{cell}|(?!{start})")*+'.encode(), data))


def _find_dialect(
    data: bytes, names: Collection[str], given: str | None
) -> tuple[bytes, str, bool]:
    """Return the text to parse, its delimiter, and whether it quotes its cells."""
    if stated := re.match(rb'"?sep=([^\r\n"])[^\r\n]*', data, re.IGNORECASE):  # by Excel
        data, given = data[stated.end() :], stated[1].decode(errors="replace")
    sample = data[:2_000_000].decode(errors="ignore")
    marks = [given] if given else [mark for mark in "\t;|," if mark in sample]
    is_quoted = {mark: has_quoting(data, mark) for mark in (*marks, NO_DELIMITER)}
    if b"\r" in data and not any(is_quoted.values()) and data.count(b"\r") > data.count(b"\r\n"):
        return _find_dialect(with_newlines(data.decode()).encode(), names, given)
    first, *others = [*islice(filter(str.strip, sample.split("\n", 500)), 50)] or [""]
    if not given and first.strip('" \r').lower() not in {"text", *names}:
        shares = {mark: _share_alike(sample, mark, is_quoted[mark]) for mark in marks}
        given = max((x for x in marks if shares[x] > 0.5), key=shares.__getitem__, default=None)
        if not given and re.fullmatch(r'"[^"]*"(?: "[^"]*")+\s*', first):
            return data, " ", True  # as R's write.table writes
        if not given and _are_spaced_numbers(others or [first]):
            return data.removeprefix(b"#"), " ", False  # as NumPy writes
    return data, given or NO_DELIMITER, is_quoted[given or NO_DELIMITER]


def _are_spaced_numbers(lines: list[str]) -> bool:
    rows = [line.split() for line in lines]
    return all(len(row) == len(rows[0]) > 1 and all(map(is_number, row)) for row in rows)


def _share_alike(sample: str, delimiter: str, is_quoted: bool) -> float:
    """Return the share of the first rows that a delimiter cuts into the commonest width."""
    csv.field_size_limit(max(len(sample), csv.field_size_limit()))
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, quoting=quoting)
    rows = pairwise([1, *map(len, islice(reader, 200))])
    # One cell below an empty line is a note, and one at the top a title, if the rest is clear.
    widths = [width for above, width in rows if width > 1 or (width and above)]
    table = [*dropwhile((1).__eq__, widths)]
    counts = Counter(width for width in table if width > 1)
    share = max(counts.values(), default=0) / max(1, len(table))
    if len(table) < len(widths):
        return 0.99 * share if share > 0.6 and 2 * len(table) > len(widths) else 0
    return max(share, 0.51) if share >= 0.5 else share


def _read_delimited(path: FilePath, data: bytes, delimiter: str, is_quoted: bool) -> pd.DataFrame:
    step = limits.LINE_CHARACTERS // 2
    if any(data.find(b"\n", i, i + step) < 0 for i in range(0, len(data) - step, step)):
        split_lines(path, data.decode())  # which counts characters, and names a long line
    cells = _read_rectangle(data, delimiter, is_quoted)
    if is_ragged := cells is None:
        cells = _read_ragged(path, data, delimiter, is_quoted)
    assert cells is not None
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    if is_quoted and len(cells) <= data.count(b"\n", 0, -1):  # some cells hold line breaks
        breaks = sum(column.str.count("\n").to_numpy(int) for _, column in cells.items())
        cells.index += np.cumsum(breaks) - breaks
    if delimiter == " ":
        return cells.mask(cells == "")
    return _mark_short_rows(cells, data, delimiter) if is_ragged and len(cells) else cells


def _read_rectangle(data: bytes, delimiter: str, is_quoted: bool) -> pd.DataFrame | None:
    """Read rows of one width with pandas' quickest engine, which takes no others."""
    start, mark = data[:100_000], delimiter.encode()
    if (
        len(data) < 10**6
        or delimiter == " "
        or re.search(rb"\n\r?\n|%b [\d\"]" % re.escape(mark), start)
    ):
        return None
    names = [str(index) for index in range(start.partition(b"\n")[0].count(mark) + 1)]
    form = {"newlines_in_values": is_quoted, "ignore_empty_lines": False}
    try:
        return arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char='"' if is_quoted else False, **form
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        ).to_pandas(types_mapper=pd.ArrowDtype)
    except pa.ArrowInvalid:
        return None


def _read_ragged(path: FilePath, data: bytes, delimiter: str, is_quoted: bool) -> pd.DataFrame:
    # A spare column takes the first cell of a row that is too long, whatever pandas overlooks.
    first_lines = islice(io.BytesIO(data), 20)
    width = 2 + max((line.count(delimiter.encode()) for line in first_lines), default=0)
    options: Config = {"header": None, "index_col": False, "na_filter": False, "dtype": TEXT}
    options |= {"sep": r"\s+" if delimiter == " " else delimiter, "skip_blank_lines": False}
    options |= {
        "skipinitialspace": True,
        "quoting": csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    }
    while True:
        check_size(path, data.count(b"\n") * width * 4)
        try:
            return pd.read_csv(io.BytesIO(data), names=range(width), **options)
        except pd.errors.ParserError as error:
            if not (longer := re.search(r"saw (\d+)", str(error))):
                raise InputError(f"{path} cannot be read as a table: {error}") from error
            width = max(int(longer[1]) + 1, width * 3 // 2)


def _mark_short_rows(cells: pd.DataFrame, data: bytes, delimiter: str) -> pd.DataFrame:
    """Make the cells that a row lacks null. pandas fills them in, so its delimiters are counted."""
    while len(cells.columns) > 1 and not (cells.iloc[:, -1] != "").any():
        del cells[cells.columns[-1]]
    starts = np.append(0, np.flatnonzero(np.frombuffer(data, "uint8") == ord("\n")) + 1)
    offsets = np.append(starts[cells.index - 1], len(data))
    usual = int(np.median((cells.iloc[:200] != "").sum(axis=1)))
    rows = np.flatnonzero((cells.iloc[:, max(0, usual - 1) :] == "").any(axis=1))
    buffers = [None, pa.py_buffer(offsets.astype("int64")), pa.py_buffer(data)]
    lines = pa.Array.from_buffers(pa.large_string(), len(cells), buffers).take(rows)
    widths = np.full(len(cells), len(cells.columns))
    widths[rows] = compute.count_substring(lines, delimiter).to_numpy() + 1
    widths[rows] *= ~compute.utf8_is_space(lines).to_numpy(False) | (widths[rows] > 1)
    for column in cells.columns[widths.min(initial=len(cells.columns)) :]:
        cells[column] = cells[column].mask(widths <= column)
    return cells


def _read_typed(path: FilePath, suffix: str, text: bytes | None) -> pd.DataFrame:
    """Read a format that knows its columns' names and types."""
    if text is not None:
        return _read_json(text)
    data, member = _open(path)
    if suffix == ".parquet":
        about = parquet.read_metadata(data)
        sizes = (about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        check_size(path, max(sum(sizes), 4 * about.num_rows * about.num_columns))
        frame = _keep_integers(parquet.read_table(data).to_pandas(integer_object_nulls=True))
        if any(frame.index.names):
            return frame.reset_index()
        is_counted = frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.nlevels > 1
        return frame if is_counted else frame.rename_axis("").reset_index()
    return _from_arrays(path, np.load(data, allow_pickle=False), member)


def _read_json(text: bytes) -> pd.DataFrame:
    """Read JSON Lines, or any layout of `to_json`. pandas' parser would round long integers."""
    lines = filter(bytes.strip, io.BytesIO(text))
    first, second = next(lines, b""), next(lines, b"")
    if first.rstrip().endswith(b"}") and second.lstrip().startswith(b"{"):
        records = map(json.loads, chain([first, second], lines))
        chunks = iter(lambda: [*islice(records, 20_000)], [])
        return pd.concat(_keep_integers(pd.DataFrame(x, dtype=object)) for x in chunks)
    found = json.loads(text)
    if isinstance(found, dict):
        if found.keys() - {"index"} == {"columns", "data"}:
            return _keep_integers(pd.DataFrame(**found, dtype=object))
        if found.keys() == {"schema", "data"}:
            found = found["data"]
        elif not all(isinstance(x, dict) for x in found.values()):
            found = [found]
        elif all(map(str.isdigit, found)) and not all(map(str.isdigit, chain(*found.values()))):
            found = [*found.values()]  # the rows, by their numbers
    return _keep_integers(pd.DataFrame(found, dtype=object))


def _keep_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """Give columns of objects their types. Integers with gaps do not become floats."""
    has_gaps = (name for name, x in frame.items() if x.dtype == object and x.hasnans)
    whole = [name for name in has_gaps if pd.api.types.infer_dtype(frame[name]) == "integer"]
    return frame.astype(dict.fromkeys(whole, "Int64")).infer_objects()


def _from_arrays(path: FilePath, found: Any, member: str) -> pd.DataFrame:
    arrays = (
        {"": found}
        if isinstance(found, np.ndarray)
        else {x: found[x] for x in ([member] if member else found)}
    )
    if any(x.ndim not in (1, 2) for x in arrays.values()) or len({*map(len, arrays.values())}) != 1:
        shapes = ", ".join(f"{name} {x.shape}".strip() for name, x in arrays.items())
        advice = f" Name one, as in {path}/{next(iter(arrays))}." if len(arrays) > 1 else ""
        raise InputError(f"{path} must hold rows by columns, and holds {shapes}.{advice}")
    parts = []
    for name, array in arrays.items():
        part, prefix = pd.DataFrame(array), name if len(arrays) > 1 else ""
        if not array.dtype.names:
            numbered = [f"{prefix} {number + 1}".strip() for number in part.columns]
            part.columns = [prefix] if prefix and array.ndim == 1 else numbered
        parts.append(part)
    return pd.concat(parts, axis=1)


def _open(path: FilePath) -> tuple[io.BytesIO, str]:
    """Read a binary file, and the name of any sheet or array that follows it in the path."""
    file, name = locate(path)
    if file.suffix.lower() == ".zip":
        file, name = Path(path), ""
    data = io.BytesIO(read_bytes(file))
    if data.getvalue().startswith(b"PK"):
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        data.seek(0)
    return data, name


def _read_sheet(path: FilePath) -> pd.DataFrame:
    data, name = _open(path)
    book = pd.ExcelFile(data, engine="calamine")
    if name and name not in book.sheet_names:
        raise InputError(
            f"{locate(path)[0]} has no sheet {name!r}, only {', '.join(book.sheet_names)}."
        )
    shown = [x.name for x in book.book.sheets_metadata if x.visible == type(x.visible).Visible]
    sheets = pd.read_excel(
        book, [name] if name else shown, header=None, dtype=object, na_filter=False
    )
    sheets = {title: x.loc[:, (x != "").any()] for title, x in sheets.items()}
    tables = [title for title, x in sheets.items() if (x != "").any(axis=1).sum() > 1]
    first = max(tables or sheets, key=lambda title: sheets[title].shape[1] > 1)
    if others := [title for title in tables if title != first]:
        warnings.warn(
            f"Only the sheet {first!r} of {path} is read, not {', '.join(others)}. "
            f"For another, give {path}/{others[0]}",
            stacklevel=2,
        )
    # Beside numbers that are typed as text, a true 1.234 must not pass for a thousand and more.
    is_mixed = any(type(x) is str and is_number(x) for x in sheets[first].to_numpy().flat)

    def as_text(cell: object) -> str:
        text = unicodedata.normalize("NFC", str(cell))
        if is_mixed and isinstance(cell, float) and is_ambiguous(text):
            return f"{text}0"
        return text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text

    return sheets[first].map(as_text).astype(TEXT)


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


def spread(cells: pd.Series, count: int) -> pd.Series:
    """Take about `count` cells from all over a column. Slices, unlike a stride, copy none."""
    if len(cells) <= 2 * count:
        return cells
    starts = np.linspace(0, len(cells) - count // 20, 20).astype(int)
    return pd.concat(cells.iloc[start : start + count // 20] for start in starts)
