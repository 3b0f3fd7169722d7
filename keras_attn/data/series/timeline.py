"""Putting a table's rows in order, series by series, and dividing them by time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.column_types import category_names, is_day_first
from keras_attn.data.series import times as reading
from keras_attn.data.series.steps import Step
from keras_attn.data.series.times import Times
from keras_attn.errors import InputError, check_choice, listed

Names = str | int | Sequence[str | int] | None
_MOST_STEPS_A_ROW, _FEW_STEPS = 20, 100_000


class Ordered(NamedTuple):
    """A table's rows, sorted by series and then by time."""

    rows: np.ndarray
    times: Times
    is_next: np.ndarray  # whether each row and the one after it are of one series
    names: list[str]  # of the series


class Track(NamedTuple):
    """One series of a table."""

    name: str
    key: dict[str, Any]  # its values in the columns that tell the series apart
    rows: np.ndarray
    times: Times
    positions: np.ndarray  # of its rows, in steps from the first


def as_names(given: Names) -> list[str]:
    return [] if given is None else [*map(str, [given] if np.ndim(given) == 0 else given)]  # type: ignore[arg-type]


@dataclass
class Timeline:
    """Which columns of a table hold its time and tell its series apart, and how they are read."""

    time: list[str]
    series: list[str]
    day_first: bool | None = None
    time_zone: str | None = None

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        time: Names,
        series: Names,
        time_zone: str | None,
        types: Mapping[str, str],
    ) -> Self:
        series = as_names(series)
        reading.check_columns(frame, [*as_names(time), *series])
        time = as_names(time) or reading.find_time(frame.drop(columns=series))
        if not time:
            found = cls([], series)
        else:
            kind, first = types.get(time[0], "date"), frame[time[0]]
            check_choice("types", kind, ("date", "date-dmy", "date-mdy"))
            day_first = {"date-dmy": True, "date-mdy": False}.get(kind)
            if first.dtype.kind not in "iuf":
                day_first = is_day_first(time[0], first, day_first)
            found = cls(time, series, day_first, time_zone or reading.zone_of(first))
        if time_zone and not found.order(frame).times.are_dates:
            raise InputError("`time_zone` needs dates, and this table's time is not in dates.")
        return found

    def order(self, frame: pd.DataFrame) -> Ordered:
        """Sort the rows, and refuse a time that a series has twice."""
        if not len(frame):
            raise InputError("The table has no rows.")
        numbers, names = self._number_series(frame)
        times = reading.read_times(frame, self.time, self.day_first, self.time_zone, numbers)
        rows = np.lexsort((times.instants, numbers))
        times, is_next = times.take(rows), np.diff(numbers[rows]) == 0
        is_repeat = is_next & (times.instants[1:] == times.instants[:-1])
        if is_repeat.any():
            row = int(is_repeat.argmax())
            whose = f" of series {names[numbers[rows[row]]]!r}" if self.series else ""
            advice = self._mend_repeats(times, is_repeat)
            raise InputError(
                f"The time {times.name(row)}{whose} is in more than one row, and "
                f"{is_repeat.sum():,} of the rows repeat a time. {advice}"
            )
        return Ordered(rows, times, is_next, names)

    def _mend_repeats(self, times: Times, is_repeat: np.ndarray) -> str:
        if times.are_dates and not self.time_zone:
            repeated = pd.DatetimeIndex(times.local[1:][is_repeat])
            if (repeated.hour.isin([1, 2, 3]) & repeated.month.isin([3, 4, 10, 11])).all():
                return "If the clocks went back then, give the `time_zone`, such as Europe/Paris."
        return (
            "Merge those rows, or name the columns that tell several series apart as `series`. If "
            "they are in two tables, the later must begin where the earlier ends."
        )

    def _number_series(self, frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
        reading.check_columns(frame, self.series)
        keys = pd.Series("", frame.index, object)
        for index, column in enumerate(self.series):
            codes, names = category_names(frame[column])
            if (codes < 0).any():
                raise InputError(f"Row {codes.argmin() + 1:,} has no series in {column!r}.")
            keys += np.array([", " * bool(index) + name for name in names], object)[codes]
        numbers, distinct = pd.factorize(keys, sort=True)
        return numbers, [*distinct]

    def tracks(self, frame: pd.DataFrame, step: Step) -> list[Track]:
        """Place the rows of each series on its grid of steps."""
        rows, times, is_next, names = self.order(frame)
        steps = step.between(times, is_next) * is_next
        if steps.sum() > max(_FEW_STEPS, _MOST_STEPS_A_ROW * len(rows)):
            row = int(steps.argmax())
            raise InputError(
                f"{times.name(row)} is followed by {times.name(row + 1)}, which is "
                f"{steps[row]:,} steps of {step} later. Is one of them mistyped?"
            )
        positions = np.cumsum([0, *steps])
        parts = [slice(*ends) for ends in pairwise([0, *np.flatnonzero(~is_next) + 1, len(rows)])]
        keys = frame[self.series].iloc[[rows[part.start] for part in parts]].T.to_dict().values()
        return [
            Track(name, key, rows[part], times.take(part), positions[part] - positions[part.start])
            for name, key, part in zip(names, keys, parts, strict=True)
        ]

    def rank(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the place of each row's time among the table's distinct times."""
        rows, times, *_ = self.order(frame)
        return np.unique(times.instants, return_inverse=True)[1][np.argsort(rows)]

    def split(self, frame: pd.DataFrame, sizes: Sequence[float]) -> list[np.ndarray]:
        """Return the rows of consecutive spans of time, in order."""
        ranks = self.rank(frame)
        count = ranks.max() + 1
        are_shares = all(size < 1 for size in sizes)
        total = 1 + 1e-9 if are_shares else count
        if (
            min(sizes) < 0
            or sum(sizes) > total
            or not (are_shares or all(x % 1 == 0 for x in sizes))
        ):
            raise InputError(
                f"The parts must be whole numbers that add up to at most the table's "
                f"{count:,} times, or shares of at most 1 in all. Received: {listed(sizes)}"
            )
        ends = (np.cumsum([0, *sizes]) * (count if are_shares else 1)).round()
        order = np.argsort(ranks, kind="stable")
        cuts = np.searchsorted(ranks[order], ends)
        return [order[start:stop] for start, stop in pairwise(cuts)]


def split_by_time(
    frame: pd.DataFrame,
    sizes: Sequence[float] = (0.7, 0.1, 0.2),
    time: Names = None,
    series: Names = None,
    *,
    time_zone: str | None = None,
    types: Mapping[Any, str] | None = None,
) -> list[pd.DataFrame]:
    """Divide a table into consecutive spans of time, such as for training, validation and a test.

    Args:
        frame: The rows, in any order.
        sizes: How many distinct times each part has, or its share of them. Later ones are left out.
        time: As for `Forecaster.from_frame`.
        series: As for `Forecaster.from_frame`. Every series is cut at the same times.
        time_zone: As for `Forecaster.from_frame`.
        types: As for `Forecaster.from_frame`.

    Returns:
        The parts, each sorted by time.

    Raises:
        InputError: If the times cannot be read or are repeated, or the sizes do not fit.
    """
    named, types = reading.with_named_columns(frame), {str(k): v for k, v in (types or {}).items()}
    timeline = Timeline.from_frame(named, time, series, time_zone, types)
    return [frame.iloc[rows] for rows in timeline.split(named, sizes)]
