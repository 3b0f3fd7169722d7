"""The step between a series' times: finding it, counting in it, and its calendar."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from keras_attn.data.series.times import Times
from keras_attn.errors import InputError

_DAY = 86_400_000_000  # microseconds
_EPOCH = np.datetime64("1970-01-01")
_CLOCK_UNITS = {"hour": _DAY // 24, "minute": 60_000_000, "second": 1_000_000, "microsecond": 1}
_ROUNDING = 0.05  # of a step, as in the decimal years 1949.08 and 1949.17
_ADVICE = "Resample the rows to one step, such as with pandas' `resample`."
CYCLES = {"time of day": (1.0, 3), "day of week": (7.0, 3), "time of year": (365.2425, 2)}
"""Each cycle's length in days, and its number of harmonics."""


@dataclass(frozen=True)
class Step:
    """So many of a unit: `number`, `microsecond`, `day`, `business day` or `month`.

    Steps shorter than a day are even in UTC. Longer ones are even on the local clock, so daylight
    saving disturbs neither.
    """

    unit: str
    size: float

    @classmethod
    def from_times(cls, times: Times, is_next: np.ndarray) -> Self:
        """Find the commonest step of sorted times. `is_next` marks neighbours in one series."""
        if not is_next.any():
            raise InputError("No series has two rows, so there is no step between its times.")
        unit = _unit(times, is_next)
        gaps = np.diff(cls(unit, 1).count(times))[is_next]
        sizes, counts = np.unique(gaps, return_counts=True)
        size = sizes[counts.argmax()]
        if (gaps != gaps.round()).any():  # of rounded numbers
            return cls(unit, float(gaps[np.abs(gaps / size - 1) < 0.25].mean()))
        return cls(unit, int(size))

    def __str__(self) -> str:
        unit, size = self.unit, self.size
        if unit == "microsecond":
            unit = next(name for name, length in _CLOCK_UNITS.items() if size % length == 0)
            size //= _CLOCK_UNITS[unit]
        return f"{size:g}" if unit == "number" else f"{size:g} {unit}{'s' * (size != 1)}"

    @property
    def days(self) -> float:
        """Its usual length, which is 0 for numbers."""
        lengths = {"microsecond": 1 / _DAY, "day": 1, "business day": 1.4, "month": 30.436875}
        return self.size * lengths.get(self.unit, 0)

    @property
    def season(self) -> int:
        """The steps in the shortest cycle of the calendar that holds several, or else 1."""
        if not self.days:
            return 1
        counts = (length / self.days for length, _ in CYCLES.values())
        return next((round(count) for count in counts if count > 1.9), 1)

    def cycles(self, steps: int) -> list[str]:
        """Return the cycles that vary from step to step, and come round twice in so many steps."""
        return [
            name
            for name, (length, _) in CYCLES.items()
            if 0 < 1.9 * self.days < length <= steps * self.days / 1.95
        ]

    def count(self, times: Times) -> np.ndarray:
        """Return each time as a number of units."""
        if self.unit in ("number", "microsecond"):
            return times.instants.astype("int64") if times.are_dates else times.instants
        if self.unit == "business day":
            return np.busday_count(_EPOCH, times.local.astype("datetime64[D]"))
        return times.local.astype(f"datetime64[{self.unit[0].upper()}]").astype("int64")

    def between(self, times: Times, is_next: np.ndarray) -> np.ndarray:
        """Return the number of steps from each time to the next, and refuse irregular ones."""
        if times.are_dates == (self.unit == "number"):
            kinds = ("numbers", "dates") if times.are_dates else ("dates", "numbers")
            raise InputError("The model's times were {}, and these are {}.".format(*kinds))
        exact = np.diff(self.count(times)) / self.size
        steps = exact.round()
        is_off = np.abs(exact - steps) > (_ROUNDING if isinstance(self.size, float) else 0)
        is_off |= steps < 1
        if self.unit not in ("number", "microsecond"):
            is_off |= ~_is_aligned(times, self.unit)
        if (is_off := is_off & is_next).any():
            row = int(is_off.argmax())
            raise InputError(
                f"The step between times is irregular: it is {self} elsewhere, but "
                f"{times.name(row)} is followed by {times.name(row + 1)}. {_ADVICE}"
            )
        if is_next.sum() >= 10 and (share := np.mean(steps[is_next] == 1)) < 0.25:
            raise InputError(
                f"The step between times is irregular: only {share:.0%} of the rows come {self} "
                f"after the one before. {_ADVICE}"
            )
        return steps.astype("int64")

    def times(
        self, known: Times, positions: np.ndarray, wanted: np.ndarray, zone: str | None
    ) -> Times:
        """Return the times at some positions of a series, whose rows are at `positions`."""
        rows = (np.searchsorted(positions, wanted, "right") - 1).clip(0)
        last, units = known.take(rows), (wanted - positions[rows]) * self.size
        if self.unit == "number":
            return Times(last.instants + units, last.local + units)
        offsets = last.local - last.instants  # which stay as they were, if no zone says otherwise
        if self.unit == "microsecond":
            instants = last.instants + units.astype("timedelta64[us]")
            if zone is None:
                return Times(instants, instants + offsets)
            local = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None)
            return Times(instants, local.to_numpy("datetime64[us]"))
        days = last.local.astype("datetime64[D]")
        if self.unit == "month":
            dates = pd.DatetimeIndex(known.local)
            day = 31 if dates.is_month_end.all() else dates.day.max()
            months = days.astype("datetime64[M]") + units.astype("timedelta64[M]")
            last_days = months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
            later = np.minimum(months + np.timedelta64(day - 1, "D"), last_days)
        elif self.unit == "day":
            later = days + units.astype("timedelta64[D]")
        else:
            later = np.busday_offset(days, units)
        local = later + (last.local - days)
        if zone is None:
            return Times(local - offsets, local)
        placed = pd.DatetimeIndex(local).tz_localize(
            zone, np.ones(len(local), bool), "shift_forward"
        )
        return Times(placed.tz_convert(None).to_numpy("datetime64[us]"), local)


def _unit(times: Times, is_next: np.ndarray) -> str:
    if not times.are_dates:
        return "number"
    # One stray row must not change the unit: it is then named as the irregular one.
    if _is_aligned(times, "day")[is_next].mean() < 0.5:
        return "microsecond"
    gaps = np.diff(times.local.astype("datetime64[D]")).astype("int64")[is_next]
    if np.median(gaps) >= 28 and _is_aligned(times, "month")[is_next].mean() > 0.5:
        return "month"
    has_no_weekend = np.is_busday(times.local.astype("datetime64[D]")).all()
    return "business day" if has_no_weekend and np.median(gaps) == 1 and gaps.max() > 2 else "day"


def _is_aligned(times: Times, unit: str) -> np.ndarray:
    """Tell whether each time and the next lie at one place in their days, or months."""
    days = times.local.astype("datetime64[D]")
    is_aligned = np.diff(times.local - days) == np.timedelta64(0, "s")
    if unit == "business day":
        return is_aligned & np.is_busday(days[1:]) & np.is_busday(days[:-1])
    if unit == "month":
        dates = pd.DatetimeIndex(days)
        change, is_end = np.diff(dates.day), dates.is_month_end
        is_aligned &= (change == 0) | (is_end[1:] & (change < 0)) | (is_end[:-1] & (change > 0))
        is_aligned |= is_end[1:] & is_end[:-1]
    return is_aligned


def calendar(local: np.ndarray, cycles: list[str]) -> np.ndarray:
    """Return the sines and cosines of the times' phases in each cycle, (n, features)."""
    features = [np.zeros((len(local), 0))]
    for length, harmonics in map(CYCLES.__getitem__, cycles):
        phases = local.astype("int64") / _DAY / length % 1
        angles = 2 * np.pi * phases[:, None] * np.arange(1, harmonics + 1)
        # Like any other column, a cycle has a variance of 1 in all.
        features += [np.sin(angles) / harmonics**0.5, np.cos(angles) / harmonics**0.5]
    return np.hstack(features)
