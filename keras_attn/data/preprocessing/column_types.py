"""Telling what a column holds, and reading its dates and its categories."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_attn.data.io.cell_values import are_numbers, class_name, is_missing
from keras_attn.data.io.table_files import spread
from keras_attn.data.readers.table import REMEDY
from keras_attn.errors import InputError

KINDS = ("number", "category", "boolean", "date", "date-dmy", "date-mdy", "text", "id")
STRINGS = pd.StringDtype("pyarrow", na_value=np.nan)
TRUTHS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
MOST_CATEGORIES = 100

_ID_NAME = re.compile(r"(?i:(?:.*[ _.-])?(?:[ug]?u?id|index|key)|unnamed: \d+|)|.*[a-z](?:ID|Id)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = r"(\d\d?)[./-](\d\d?)[./-]\d\d(?:\d\d)?"
_DATE = re.compile(
    rf"(?:\d{{4}}-\d\d|\d{{4}}[./-]\d\d?[./-]\d\d?|{_DAY_AND_MONTH}|(?:\d\d?[ -])?{_MONTH}[ -]"
    rf"(?:\d\d?,? )?\d\d(?:\d\d)?)(?:,?[ T]\d\d?:\d\d[\d:.]* ?(?:[ap]m|z|utc|[-+][\d:]+)?)?",
    re.IGNORECASE,
)


def is_id_name(name: object) -> bool:
    return bool(_ID_NAME.fullmatch(str(name).strip()))


def is_wordy(cells: Sequence[str], words: int = 3) -> bool:
    """Tell whether cells are sentences. Three characters make a word where no space marks one."""
    spaceless = sum(len(re.findall("[\u0e00-\u0eff\u3040-\u9fff]", cell)) for cell in cells)
    return sum(len(x.split()) for x in cells) + spaceless / 3 >= words * max(
        1, sum(map(bool, cells))
    )


def written_type(sample: Sequence[str]) -> str:
    """Tell what cells spell: `"number"`, `"boolean"`, `"date"`, `"string"`, or else `"empty"`."""
    cells = [cell for cell in sample if not is_missing(cell)]
    if not cells:
        return "empty"
    if are_numbers(cells):  # but a code such as the postcode 01234 is none
        return "string" if any(re.fullmatch(r"0\d+", cell) for cell in cells) else "number"
    if {cell.lower() for cell in cells} <= TRUTHS.keys():
        return "boolean"
    return "date" if 2 * sum(bool(_DATE.fullmatch(x)) for x in cells) > len(cells) else "string"


def infer_type(name: object, values: pd.Series, sample: Sequence[str] | None = None) -> str:
    """Tell a column's type by its dtype, then its name, then its content. See `TableEncoder`."""
    if values.dtype.kind in "bMm" or isinstance(values.dtype, pd.CategoricalDtype):
        return {"b": "boolean", "M": "date", "m": "number"}.get(values.dtype.kind, "category")
    if sample is None:
        sample = [str(x).strip() for x in spread(values.dropna(), 200)]
    sample = [*filter(None, sample)]
    kind = "number" if values.dtype.kind in "iuf" and sample else written_type(sample)
    is_whole = kind == "number" and is_id_name(name) and all(map(_is_whole, sample))
    if not (kind == "string" or is_whole):
        return kind
    values = spread(values, 10_000).dropna().astype(str)
    values = values[values != ""]
    distinct = values.nunique()
    if is_id_name(name):  # one that repeats, such as a shop's, is a category
        return "id" if distinct > min(MOST_CATEGORIES, len(values) / 2) else "category"
    if 2 * distinct > len(values) and is_wordy(sample, 4):
        return "text"
    return "id" if distinct > max(10, 0.9 * len(values)) else "category"


def _is_whole(cell: str) -> bool:
    return class_name(cell).lstrip("-").isdigit()


def category_names(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's code, which is -1 for a missing value, and the name of each code."""
    codes, distinct = pd.factorize(values.map(str, "ignore") if values.dtype == object else values)
    return codes, [class_name(str(value)) for value in distinct]


def is_day_first(name: object, values: pd.Series, otherwise: bool | None) -> bool | None:
    """Settle dates such as 03/04/2024 by the rest of their column, or else as `otherwise` says."""
    if values.dtype.kind == "M":
        return otherwise
    parts = values.drop_duplicates().dropna().astype(str).str.extract(rf"^\s*{_DAY_AND_MONTH}\b")
    first, second = parts.dropna().astype(int).to_numpy().T
    if (first > 12).any() and (second > 12).any():
        raise InputError(f"Column {name!r} has dates with the day first, and with the month first.")
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if otherwise is None and (first != second).any():
        raise InputError(
            f"Column {name!r} holds dates such as {values.dropna().iloc[0]!r}, and none shows "
            "whether the day or the month is first. Give it the kind date-dmy or date-mdy "
            "with `types`."
        )
    return otherwise


def as_times(name: object, values: pd.Series, day_first: bool | None) -> pd.Series:
    """Read a column of dates, as times in UTC. One without a time zone is taken to be in it."""
    if values.dtype.kind == "M":
        return pd.to_datetime(values, utc=True)
    codes, names = category_names(values)
    cells = pd.Series([None if is_missing(x) else x for x in names] + [None], dtype=object)
    times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if (is_other := times.isna() & cells.notna()).any():
        day_first = bool(is_day_first(name, cells[is_other], day_first))
        options = {"format": "mixed", "dayfirst": day_first, "utc": True, "errors": "coerce"}
        times = times.dt.as_unit("us").fillna(
            pd.to_datetime(cells[is_other], **options).dt.as_unit("us")
        )
    if len(bad := cells[times.isna() & cells.notna()]):
        cell, advice = bad.iloc[0][:40], REMEDY
        if re.fullmatch(r"\d{12,13}", cell):
            advice = 'pandas writes dates as milliseconds unless `to_json` has date_format="iso".'
        raise InputError(f"Column {name!r} holds {cell!r}, which is not a date. {advice}")
    return times.iloc[codes].set_axis(values.index)


def check_distinct_columns(frame: pd.DataFrame) -> None:
    if len(twice := frame.columns[frame.columns.astype(str).duplicated()]):
        raise InputError(f"The table has two columns named {twice[0]!r}. Rename one.")
