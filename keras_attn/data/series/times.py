"""Finding a table's time, in one column or several, and reading it."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.column_encoders import NumberColumn
from keras_attn.data.preprocessing.column_types import as_times, check_distinct_columns, infer_type
from keras_attn.errors import InputError, listed

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_TIME_NAMES = ("date", "timestamp", "time")  # of numbers, such as a spreadsheet's serial dates
_OFFSET = r"(?i)(:\d\d(?:\.\d+)?) ?(?:z|utc|[-+]\d\d(?::?\d\d)?)$"
_QUARTER = r"\d{4}-?[Qq][1-4]"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?"


class Times(NamedTuple):
    """The time of each row.

    Attributes:
        instants: What orders the rows: numbers, or `datetime64[us]` in UTC.
        local: What the clock showed, which differs from `instants` only in a time zone.
    """

    instants: np.ndarray
    local: np.ndarray

    @property
    def are_dates(self) -> bool:
        return self.instants.dtype.kind == "M"

    def take(self, rows: Any) -> "Times":
        return Times(self.instants[rows], self.local[rows])

    def name(self, row: int) -> str:
        """Spell a row's time for a message."""
        if not self.are_dates:
            return f"{self.local[row]:.15g}"
        return str(pd.Timestamp(self.local[row])).removesuffix(" 00:00:00")


def with_named_columns(frame: Any) -> pd.DataFrame:
    """Return the frame with strings as its columns' names, and any telling index as columns."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame. Received: {type(frame).__name__}")
    index = frame.index
    if index.name is None and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        index = index.rename("time")
    levels = {
        name: index.get_level_values(name)
        for name in index.names
        if name is not None and name not in frame.columns
    }
    frame = pd.concat([pd.DataFrame(levels), frame.reset_index(drop=True)], axis=1)
    frame = frame.set_axis(frame.columns.astype(str), axis=1)
    check_distinct_columns(frame)
    return frame


def check_columns(frame: pd.DataFrame, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in frame.columns]:
        raise InputError(f"The table has no column {missing[0]!r}, only: {listed(frame, 30)}.")


def find_time(frame: pd.DataFrame) -> list[str]:
    """Return the columns that hold the time. With none, the rows are taken in their order."""
    dates = [
        name
        for name, values in frame.items()
        if isinstance(values.dtype, pd.PeriodDtype) or infer_type(name, values) == "date"
    ]
    if len(dates) > 1:
        raise InputError(f"The columns {listed(dates)} all hold dates. Name one as the `time`.")
    dates = dates or [name for name, values in frame.items() if _is_terse_date(values)][:1]
    parts = {_part(name): name for name in frame.columns}
    if dates:
        clocks = [name for name in frame.columns if _all_match(frame[name], _CLOCK)]
        clocks += [parts["hour"]] if "hour" in parts else []
        cells = _without_periods(frame[dates[0]].head(200)).astype(str)
        times = pd.to_datetime(cells, errors="coerce", utc=True, format="mixed")
        is_whole_days = (times.dropna().dt.normalize() == times.dropna()).all()
        return dates + clocks[:1] * bool(is_whole_days)
    count = next((n for n, part in enumerate(_PARTS) if part not in parts), len(_PARTS))
    numbers = [parts[x] for x in _TIME_NAMES if x in parts and frame[parts[x]].dtype.kind in "iuf"]
    rising = [x for x in numbers if frame[x].is_monotonic_increasing]  # unlike a duration
    return [parts[part] for part in _PARTS[:count]] or rising[:1]


def _part(name: str) -> str:
    return name.strip().lower().removesuffix("s")


def _is_terse_date(values: pd.Series) -> bool:
    """Tell dates such as 20240131 and 2024Q1, which in other tables are numbers or categories."""
    return len(values) > 0 and (_is_digit_date(values) or _all_match(values, _QUARTER))


def _all_match(values: pd.Series, pattern: str) -> bool:
    cells = values.dropna().head(200).astype(str).str.strip()
    return len(cells) > 0 and bool(cells.str.fullmatch(pattern).all())


def _without_periods(values: pd.Series) -> pd.Series:
    """Turn periods, and quarters that are written as 2024Q1, into their first days."""
    if _all_match(values, _QUARTER):
        cells = values.astype(str).str.strip()
        return cells.str.replace(
            r"-?[Qq]([1-4])", lambda x: f"-{3 * int(x[1]) - 2:02}-01", regex=True
        )
    return values.dt.start_time if isinstance(values.dtype, pd.PeriodDtype) else values


def zone_of(values: pd.Series) -> str | None:
    """Return the name of a column's time zone, if its dtype has one with a name."""
    zone = getattr(values.dtype, "tz", None)
    return (
        "UTC" if str(zone) == "UTC" else getattr(zone, "key", None) or getattr(zone, "zone", None)
    )


def read_times(
    frame: pd.DataFrame,
    columns: Sequence[str],
    day_first: bool | None,
    zone: str | None,
    series: np.ndarray,
) -> Times:
    """Read each row's time.

    Args:
        frame: The rows.
        columns: From `find_time`.
        day_first: What 03/04/2024 means, where the column does not show it.
        zone: The time zone of the clock.
        series: The number of each row's series, in which a repeated hour is told by its order.
    """
    check_columns(frame, columns)
    if not columns:
        steps = pd.Series(series).groupby(series).cumcount().to_numpy(float)
        return Times(steps, steps)
    if (is_blank := frame[[*columns]].isna().any(axis=1)).any():
        raise InputError(
            f"{is_blank.sum():,} of the rows have no time in {listed(columns)}, such as row "
            f"{is_blank.argmax() + 1:,}. Fill them in, or leave them out, as for a row of totals."
        )
    first = frame[columns[0]]
    if len(columns) == 1 and first.dtype.kind in "iuf" and not _is_digit_date(first):
        return Times(first.to_numpy(float), first.to_numpy(float))
    local, instants = _read_clock(frame, columns, day_first)
    if zone is None:
        return Times(_as_array(local if instants is None else instants), _as_array(local))
    try:
        if instants is None:
            # The hour that autumn repeats is first in summer time.
            keep = "first" if local.iloc[0] <= local.iloc[-1] else "last"
            is_summer = ~pd.DataFrame({"series": series, "time": local}).duplicated(keep=keep)
            instants = local.dt.tz_localize(zone, is_summer.to_numpy(), nonexistent="NaT")
        local = instants.dt.tz_convert(zone).dt.tz_localize(None).fillna(local)
    except (ZoneInfoNotFoundError, KeyError) as error:
        raise InputError(
            f"`time_zone` must be a name such as Europe/Paris. Received: {zone!r}"
        ) from error
    if instants.hasnans:
        raise InputError(
            f"The time {local[instants.isna()].iloc[0]} does not exist in {zone}, whose clocks "
            "went forward then. If these times ignore daylight saving, give no `time_zone`."
        )
    return Times(_as_array(instants), _as_array(local))


def _is_digit_date(values: pd.Series) -> bool:
    """Tell dates such as 20240131, which would be irregular steps as numbers."""
    is_long = values.dtype.kind in "iu" and values.between(18000101, 22001231).all()
    return (
        is_long and not pd.to_datetime(values.astype(str), format="%Y%m%d", errors="coerce").hasnans
    )


def _read_clock(
    frame: pd.DataFrame, columns: Sequence[str], day_first: bool | None
) -> tuple[pd.Series, pd.Series | None]:
    """Return the local times, and the instants if the cells say their zone or offset."""
    name, values = columns[0], frame[columns[0]]
    if len(columns) > 1 and values.dtype.kind in "iuf" and not _is_digit_date(values):
        return _join_parts(frame, columns), None
    if len(columns) > 2:
        raise InputError(
            "`time` takes a date, a date and a time of day, or a year, a month and so on. "
            f"Received: {listed(columns)}"
        )
    values = _without_periods(values)
    instants = as_times(name, values, day_first)
    if instants.hasnans:
        raise InputError(f"Row {instants.isna().argmax() + 1:,} has no time in {name!r}.")
    if values.dtype.kind == "M":
        local, has_offset = values.dt.tz_localize(None), values.dt.tz is not None
    else:
        cells = values.astype(str).str.strip()
        bare = cells.str.replace(_OFFSET, r"\1", regex=True)
        has_offset = bool((bare != cells).any())
        local = (as_times(name, bare, day_first) if has_offset else instants).dt.tz_localize(None)
    if len(columns) == 2:
        clock = _time_of_day(frame[columns[1]])
        local, instants = local + clock, instants + clock
    return local, instants if has_offset else None


def _time_of_day(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "iufm":
        return values if values.dtype.kind == "m" else pd.to_timedelta(values, "h")
    codes, cells = pd.factorize(values.astype(str))
    times = pd.to_datetime(cells, format="mixed", errors="coerce")
    if times.hasnans:
        cell = cells[times.isna()][0]
        raise InputError(f"Column {values.name!r} holds {cell!r}, which is not a time of day.")
    return pd.Series((times - times.normalize())[codes], values.index)


def _join_parts(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Join a year, a month and so on. Columns with other names are taken in that order."""
    named = [*map(_part, columns)]
    parts = named if sorted(named) == sorted(_PARTS[: len(named)]) else _PARTS[: len(named)]
    if {"week", "quarter"} & {*named} or len(named) > len(_PARTS):
        raise InputError(f"`time` cannot join {listed(columns)}. Give each row a date.")
    numbers = {
        part: NumberColumn(name, "float64").encode(frame[name])[:, 0]
        for part, name in zip(parts, columns, strict=True)
    }
    times = pd.to_datetime(pd.DataFrame({"day": 1, **numbers}), errors="coerce")
    if times.hasnans:
        row = times.isna().argmax()
        cells = listed(f"{name} {frame[name].iloc[row]}" for name in columns)
        raise InputError(f"Row {row + 1:,} has {cells}, which is not a {', '.join(parts)}.")
    return times


def _as_array(times: pd.Series) -> np.ndarray:
    naive = times if times.dt.tz is None else times.dt.tz_convert(None)
    return naive.to_numpy("datetime64[us]")
