"""How each type of column becomes numbers, and how numbers become such a column again.

Each encoder is a dataclass of what JSON can hold. Its features are in the user's units, with NaN
for a missing value, and `TableEncoder` scales them.
"""

import unicodedata
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from keras_attn.data.io.cell_values import class_name, is_missing
from keras_attn.data.io.table_files import TEXT
from keras_attn.data.preprocessing import column_types
from keras_attn.data.preprocessing.column_types import MOST_CATEGORIES, TRUTHS, category_names
from keras_attn.data.preprocessing.tfidf import TfIdf
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError, listed

OTHER = "(other)"
_YEAR = 31_556_952  # seconds, on average
_WORDS = 64


@dataclass
class NumberColumn:
    name: Any
    dtype: str
    marks_missing: bool = False
    unit: str = "ns"  # to which times and durations are rounded

    def fit(self, values: pd.Series) -> None:
        """Learn what the training column holds."""
        if values.dtype.kind == "m":
            self.unit = _coarsest_unit(values.dropna(), "ns")

    @property
    def feature_names(self) -> list[str]:
        return [str(self.name)]

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the features, (rows, features)."""
        if values.dtype.kind not in "biufm":
            values = values.astype(object).map(str, "ignore").astype(TEXT)
        cells = values.to_frame().set_axis(range(1, len(values) + 1))
        if values.dtype.kind == "b":
            cells = cells.astype("Float64")
        return Table("The frame", [str(self.name)], cells, []).numbers(0)[:, None]

    def decode(self, features: np.ndarray) -> pd.Series:
        """Return the column, from features that are rounded as its numbers were."""
        values = pd.Series(features[:, 0])
        if self.dtype.startswith("timedelta"):
            return pd.to_timedelta(values, "s").dt.round(self.unit).astype(self.dtype)
        return (
            self.with_dtype(values) if pd.Series(dtype=self.dtype).dtype.kind in "biuf" else values
        )

    def with_dtype(self, values: pd.Series) -> pd.Series:
        """Give values the training column's dtype, or the nearest that can hold a missing one."""
        dtype = self.dtype
        if values.hasnans and dtype.startswith(("int", "uint", "bool")):
            dtype = "boolean" if dtype.startswith("bool") else "Int64"
        return values.astype(dtype)


@dataclass
class BooleanColumn(NumberColumn):
    spellings: list[Any] = field(default_factory=lambda: [False, True])

    def fit(self, values: pd.Series) -> None:
        distinct = values.dropna().drop_duplicates()
        found = dict(zip(self.encode(distinct)[:, 0], map(_plain, distinct), strict=True))
        self.spellings = [found.get(0, False), found.get(1, True)]

    def encode(self, values: pd.Series) -> np.ndarray:
        codes, names = category_names(values)
        if wrong := [x for x in names if x.lower() not in TRUTHS and not is_missing(x)]:
            raise InputError(
                f"Column {self.name!r} holds {wrong[0]!r}, which is neither yes nor no."
            )
        return np.array([*(TRUTHS.get(x.lower(), np.nan) for x in names), np.nan])[codes, None]

    def decode(self, features: np.ndarray) -> pd.Series:
        codes = np.where(np.isnan(features[:, 0]), -1, features[:, 0] > 0.5)
        return self.with_dtype(pd.Series(np.array([*self.spellings, np.nan], object)[codes]))


@dataclass
class CategoryColumn(NumberColumn):
    """One-hot. Beyond the commonest values the rest share a feature, as do unseen ones then."""

    values: list[Any] = field(default_factory=list)
    has_other: bool = False
    is_ordered: bool = False

    def fit(self, values: pd.Series) -> None:
        counts = (
            values.map(_plain, "ignore").value_counts()
            if values.dtype == object
            else values.value_counts()
        )
        common = counts.sort_index(key=lambda x: x.astype(str)).sort_values(
            ascending=False, kind="stable"
        )
        # `encode` takes 1 and "1", or "a" and "a ", for one category.
        common = common[~pd.Index([class_name(str(x)) for x in common.index]).duplicated()]
        self.has_other = len(common) > MOST_CATEGORIES
        kept = common.index[: MOST_CATEGORIES - 1] if self.has_other else common.index
        if isinstance(values.dtype, pd.CategoricalDtype):
            kept, self.is_ordered = kept.sort_values(), bool(values.dtype.ordered)
        self.values = [*map(_plain, kept)]
        spellings: dict[str, str] = {}
        for name in map(str, self.values):
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (other := spellings.setdefault(plain, name)) != name:
                warnings.warn(
                    f"Column {self.name!r} has both {other!r} and {name!r}, which count as two "
                    "categories. If they mean the same, spell them alike.",
                    stacklevel=4,
                )
                break

    @property
    def categories(self) -> list[Any]:
        return [*self.values, OTHER] if self.has_other else self.values

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.categories]

    def encode(self, values: pd.Series) -> np.ndarray:
        known, width = category_names(pd.Series(self.values, dtype=object))[1], len(self.categories)
        places, (codes, names) = {name: i for i, name in enumerate(known)}, category_names(values)
        if not self.has_other and (unseen := [name for name in names if name not in places]):
            count = np.array([*(x not in places for x in names), False])[codes].sum()
            near = get_close_matches(unseen[0], known, 1, 0.8)
            hint = f" If {unseen[0]!r} means {near[0]!r}, spell it so." if near else ""
            warnings.warn(
                f"Column {self.name!r} has values that training did not see, and that count as "
                f"none of its categories, in {count:,} of {len(codes):,} rows: "
                f"{listed(map(repr, unseen), 5)}.{hint}",
                stacklevel=4,
            )
        rows = np.vstack([np.eye(width + 1, width), np.full(width, np.nan)]).astype("float32")
        return rows[np.array([*(places.get(x, len(known)) for x in names), -1])[codes]]

    def decode(self, features: np.ndarray) -> pd.Series:
        is_unknown = np.isnan(features).any(axis=1) | (np.abs(features).max(axis=1) < 1e-3)
        codes = np.where(is_unknown, -1, features.argmax(axis=1))
        if self.dtype == "category":
            return pd.Series(pd.Categorical.from_codes(codes, self.categories, self.is_ordered))
        values = pd.Series(np.array([*self.categories, np.nan], object)[codes])
        return values if (values == OTHER).any() else self.with_dtype(values)


@dataclass
class DateColumn(NumberColumn):
    """The time as one number: the year, with a fraction."""

    day_first: bool | None = None
    format: str | None = None
    has_local_days: bool = False  # whether it holds midnights of its own time zone

    def fit(self, values: pd.Series) -> None:
        self.day_first = column_types.is_day_first(self.name, values, self.day_first)
        times = column_types.as_times(self.name, values, self.day_first).dropna()
        self.unit = _coarsest_unit(times, "ms")
        if getattr(values.dtype, "tz", None):
            self.has_local_days = _coarsest_unit(values.dropna().dt.tz_localize(None), "") == "D"
        if values.dtype.kind != "M" and len(times):
            first = str(values[times.index[:1]].iloc[0]).strip()
            with warnings.catch_warnings(action="ignore"):
                is_year_first = first[:4].isdigit()
                self.format = pd.tseries.api.guess_datetime_format(
                    first, bool(self.day_first) and not is_year_first
                )

    def encode(self, values: pd.Series) -> np.ndarray:
        times = column_types.as_times(self.name, values, self.day_first).dt.tz_localize(None)
        seconds = (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(
            1, "s"
        )
        return 1970 + seconds[:, None] / _YEAR

    def decode(self, features: np.ndarray) -> pd.Series:
        steps = ((features[:, 0] - 1970) * _YEAR * 1000).round().astype("datetime64[ms]")
        times = pd.Series(steps).dt.round(self.unit)
        if self.dtype.startswith(("datetime", "timestamp")):
            times = (times.dt.tz_localize("UTC") if "," in self.dtype else times).astype(self.dtype)
            if self.has_local_days:
                return times.dt.round("D", np.ones(len(times), bool), "shift_forward")
            return times
        usual = "%Y-%m-%d" if self.unit == "D" else "%Y-%m-%d %H:%M:%S"
        written = times.dt.tz_localize("UTC").dt.strftime(self.format or usual)
        return written.astype(self.dtype) if self.dtype in ("str", "string", "object") else written


@dataclass
class TextColumn(NumberColumn):
    """TF-IDF of the commonest words. It cannot be decoded."""

    words: list[str] = field(default_factory=list)
    idf: list[float] = field(default_factory=list)

    def fit(self, values: pd.Series) -> None:
        with suppress(InputError):  # with no telling word it has no feature
            found = TfIdf.from_texts(map(str, values.dropna()), _WORDS)
            self.words, self.idf = found.words, found.idf

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}: {word}" for word in self.words]

    def encode(self, values: pd.Series) -> np.ndarray:
        if not self.words:
            return np.zeros((len(values), 0))
        weights = TfIdf(self.words, self.idf)(map(str, values)).toarray()
        return np.where(values.isna().to_numpy()[:, None], np.nan, weights)


ENCODERS: dict[str, type[NumberColumn]] = {
    "number": NumberColumn,
    "boolean": BooleanColumn,
    "category": CategoryColumn,
    "date": DateColumn,
    "text": TextColumn,
}


def _coarsest_unit(times: pd.Series, otherwise: str) -> str:
    return next(
        (x for x in ("D", "h", "min", "s") if (times.dt.floor(x) == times).all()), otherwise
    )


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)
