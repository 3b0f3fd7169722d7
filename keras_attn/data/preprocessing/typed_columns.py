"""Reading every column of a user's table as what it is, in order to describe or to draw it."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_attn.data.io.cell_values import NO_VALUE, is_na_a_class
from keras_attn.data.preprocessing.column_encoders import BooleanColumn, NumberColumn
from keras_attn.data.preprocessing.column_types import (
    as_times,
    category_names,
    check_distinct_columns,
    infer_type,
)
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.errors import InputError, listed

_MOST_COLUMNS = 200  # of an array whose columns have no names; a wider one holds pixels or the like


class Paired(NamedTuple):
    kind: str
    real: pd.Series
    generated: pd.Series


def table_of(x: Any, table: Any, names: list[str] | None, count: int) -> pd.DataFrame:
    """Return what to show of a model's `count` rows: `table` if it is given, or else `x` itself."""
    if table is None and not isinstance(x, pd.DataFrame):
        if isinstance(x, pd.Series) or isinstance(next(iter(x)), str):
            return pd.DataFrame({"text": x})
        if np.ndim(x) == 2 and not hasattr(x, "toarray") and np.shape(x)[1] <= _MOST_COLUMNS:
            names = names or [f"column {n + 1}" for n in range(np.shape(x)[1])]
            return pd.DataFrame(np.ma.filled(np.ma.asarray(x, float), np.nan), columns=names)
        return pd.DataFrame(index=range(count))
    frame = pd.DataFrame(x if table is None else table)
    if len(frame) != count:
        raise InputError(
            f"`table` must have a row for each of the {count:,}. It has {len(frame):,}."
        )
    check_distinct_columns(frame)
    return frame


def typed_columns(
    frame: pd.DataFrame, encoder: TableEncoder | None = None
) -> dict[str, tuple[str, pd.Series]]:
    """Return each column's type and values, by name. A model's `encoder` decides those it knows."""
    known = {str(name): kind for name, kind in encoder.used_types.items()} if encoder else {}
    dates = (
        {str(x["name"]): x.get("day_first") for x in encoder.get_config()["columns"]}
        if encoder
        else {}
    )
    return {
        str(name): typed_column(values, known.get(str(name)), dates.get(str(name)))
        for name, values in frame.reset_index(drop=True).items()
    }


def paired_columns(real: pd.DataFrame, generated: pd.DataFrame) -> dict[str, Paired]:
    """Read the generated table's columns, and the real ones of those names, as the same types."""
    if not all(isinstance(x, pd.DataFrame) and len(x) for x in (real, generated)):
        raise InputError("Expected two pandas DataFrames, each with some rows.")
    known, found = {str(name): x for name, x in real.reset_index(drop=True).items()}, {}
    for name, values in generated.reset_index(drop=True).items():
        if str(name) not in known:
            raise InputError(f"The real table has no column {name!r}, only: {listed(known, 30)}.")
        kind, own = typed_column(known[str(name)])
        if kind in ("id", "text"):
            continue
        other_kind, other = typed_column(values, kind)
        if other_kind != kind:
            raise InputError(f"Column {name!r} is a {kind} in one table, and not in the other.")
        found[str(name)] = Paired(kind, own, other)
    if not found:
        raise InputError("The tables have no numbers, dates or categories to compare.")
    return found


def typed_column(
    values: pd.Series, kind: str | None = None, day_first: bool | None = None
) -> tuple[str, pd.Series]:
    """Return a column's type, and its values: floats, times, a categorical, or as they were.

    A boolean is 0 or 1. A column that was left out of training may hold any cell, so one that does
    not read as its type counts as an id, and is only shown.
    """
    name = str(values.name)
    kind = kind or infer_type(name, values)
    with suppress(InputError):
        if kind in ("number", "boolean"):
            column = (NumberColumn if kind == "number" else BooleanColumn)(name, str(values.dtype))
            return kind, pd.Series(column.encode(values)[:, 0])
        if kind == "date":
            return kind, as_times(name, values, day_first).dt.tz_localize(None)
    if kind == "category":
        codes, names = category_names(values)
        gaps = NO_VALUE - {"na"} if is_na_a_class(names) else NO_VALUE
        tidy = pd.Categorical([*(None if x.lower() in gaps else x for x in names), None])
        return kind, pd.Series(tidy[codes])
    return "text" if kind == "text" else "id", values
