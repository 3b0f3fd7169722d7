"""Turning a table of time series into scaled numbers on a regular grid, and forecasts back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import timezone
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import pandas as pd

from keras_attn._core.types import Config
from keras_attn.data.preprocessing.column_types import infer_type
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.series.steps import CYCLES, Step, calendar
from keras_attn.data.series.timeline import Names, Timeline, Track, as_names
from keras_attn.data.series.times import check_columns
from keras_attn.errors import InputError, listed

_USABLE = ("number", "category", "boolean")


class Grid(NamedTuple):
    """Every step of every series, one series after another.

    Attributes:
        values: (steps, features), scaled, with NaN in the gaps.
        starts: Where each series begins, and where the last ends.
        tracks: The rows of each series.
        scaling: The mean and the deviation of each series' targets, (series, 2, targets).
    """

    values: np.ndarray
    starts: np.ndarray
    tracks: list[Track]
    scaling: np.ndarray

    def series_of(self, steps: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, steps, "right") - 1


@keras.saving.register_keras_serializable("keras_attn")
class SeriesEncoder:
    """What a `Forecaster` knows of its table: the columns' roles, the step and the scaling.

    The features are in this order: the targets, the past-only columns, the known columns, the
    columns of the series' names, and the calendar. The last three are known ahead.

    Args:
        timeline: How the times and the series are read, as `get_config` saves it.
        step: The step's unit and size.
        table: The config of the `TableEncoder` of the columns.
        targets: The columns to forecast.
        known: The columns that are known ahead.
        cycles: The calendar's cycles that the model sees.
        scales: The means and the deviations of the targets, by series.

    Attributes:
        targets: The columns to forecast.
        known: The columns that are known ahead.
        past: The columns of which only the past is seen.
        cycles: The calendar's cycles that the model sees.
        step: The step between times. `str` spells it.
    """

    def __init__(
        self,
        timeline: Config,
        step: Config,
        table: Config,
        targets: Sequence[str],
        known: Sequence[str],
        cycles: Sequence[str],
        scales: Mapping[str, Any],
    ) -> None:
        self.timeline, self.step = Timeline(**timeline), Step(**step)
        self.table = TableEncoder.from_config(table)
        self.targets, self.known, self.cycles = [*targets], [*known], [*cycles]
        self._scales = dict(scales)
        others = (*self.targets, *self.known, *self.timeline.series)
        self.past = [name for name in self.table.used_types if name not in others]

    @classmethod
    def _from_frame(
        cls,
        frame: pd.DataFrame,
        timeline: Timeline,
        targets: Names,
        known: Names,
        drop: Names,
        types: Mapping[str, str],
    ) -> Self:
        targets, known, drop = map(as_names, (targets, known, drop))
        roles = [*timeline.time, *timeline.series, *targets, *known, *drop]
        check_columns(frame, [*roles, *types])
        if twice := [name for name in roles if roles.count(name) > 1]:
            raise InputError(
                f"Column {twice[0]!r} has two roles. It can be one of the `time`, `series`, "
                "`targets`, `known` and `drop`."
            )
        ordered = timeline.order(frame)
        step = Step.from_times(ordered.times, ordered.is_next)
        tracks = timeline.tracks(frame, step)
        kinds = {name: types.get(name) or infer_type(name, x) for name, x in frame.items()}
        free = [name for name in frame.columns if name not in roles and kinds[name] in _USABLE]
        if counters := [x for x in free if x not in types and _is_counter(frame[x], ordered.rows)]:
            is_other = bool(targets) or any(kinds[x] == "number" for x in {*free} - {*counters})
            free = [name for name in free if name not in counters or not is_other]
        targets = targets or [name for name in free if kinds[name] == "number"]
        if not targets:
            present = listed(f"{name} ({kind})" for name, kind in kinds.items())
            raise InputError(f"The table has no column of numbers to forecast, only: {present}.")
        for name in (*targets, *known):
            if kinds[name] not in (_USABLE if name in known else ("number", "id")):
                raise InputError(
                    f"Column {name!r} is of the type {kinds[name]}. A target must be a number, and "
                    "a known column a number, a category or a boolean."
                )
        used = [*targets, *(name for name in free if name not in targets), *known]
        kinds = {name: "number" if name in targets else kinds[name] for name in used}
        kinds |= dict.fromkeys(timeline.series if len(tracks) > 1 else (), "category")
        table = TableEncoder.from_frame(frame[[*kinds]], types=kinds)
        cycles = step.cycles(max(track.positions[-1] + 1 for track in tracks))
        found = cls(asdict(timeline), asdict(step), table.get_config(), targets, known, cycles, {})
        values = table.features(frame, "float64")[:, : len(targets)]
        found._scales = {x.name: found._measure(values[x.rows]).tolist() for x in tracks}
        return found

    def _measure(self, values: np.ndarray) -> np.ndarray:
        """Return the targets' means and deviations. Where a series has no value, the table's."""
        scaling, own = self.table.scaling, pd.DataFrame(values)
        usual = np.array([scaling.means, scaling.scales])[:, : len(self.targets)]
        # The table's deviation may be that of far larger series, which would swamp a constant one.
        if_constant = np.minimum(own.mean().abs().replace(0, 1), usual[1])
        found = np.array([own.mean(), own.std(ddof=0).where(own.max() > own.min(), if_constant)])
        return np.where(np.isnan(found), usual, found)

    @property
    def _needed_columns(self) -> list[str]:
        return [*self.timeline.time, *self.timeline.series, *self.table.used_types]

    @property
    def columns(self) -> list[str]:
        """The columns that the model sees, in the order of their features."""
        return [*self.table.used_types]

    @property
    def column_widths(self) -> list[int]:
        """The number of features of each of `columns`."""
        return [*map(self.table.feature_columns.count, self.columns)]

    @property
    def width(self) -> int:
        """The number of features of a step, with the calendar's."""
        return self.table.width + sum(2 * CYCLES[name][1] for name in self.cycles)

    @property
    def known_width(self) -> int:
        """The number of features that are known ahead, which are the last."""
        return self.width - sum(self.column_widths[: len(self.targets) + len(self.past)])

    def _encode(self, frame: pd.DataFrame, context: int, ahead: int = 0) -> Grid:
        """Lay out the rows, with room for some steps after each series.

        A series that training did not see is scaled by its first `context` steps.
        """
        tracks, count = self.timeline.tracks(frame, self.step), len(self.targets)
        features, scaler = self.table.features(frame, "float64"), self.table.scaling.scaler
        starts = np.cumsum([0, *(track.positions[-1] + 1 + ahead for track in tracks)])
        values = np.full((starts[-1], self.width), np.nan, "float32")
        is_name = np.flatnonzero([x in self.timeline.series for x in self.table.feature_columns])
        scalings = []
        for track, start, stop in zip(tracks, starts, starts[1:], strict=False):
            own, block = features[track.rows], values[start:stop]
            scaling = self._scales.get(track.name)
            if scaling is None:
                scaling = self._measure(own[track.positions < context, :count])
            scalings.append(scaling)
            block[track.positions, : self.table.width] = scaler.transform(own)
            block[track.positions, :count] = (own[:, :count] - scaling[0]) / scaling[1]
            block[:, is_name] = block[0, is_name]
            local = self._times(track, np.arange(stop - start))[1]
            block[:, self.table.width :] = calendar(local, self.cycles)
        return Grid(values, starts, tracks, np.array(scalings))

    def _observed(self, frame: pd.DataFrame) -> pd.DataFrame:
        values, parts = self.table.features(frame, "float64")[:, : len(self.targets)], []
        for track in self.timeline.tracks(frame, self.step):
            own = pd.DataFrame(values[track.rows], track.positions, self.targets)
            parts.append(self._labels(track, np.arange(track.positions[-1] + 1)).join(own))
        return pd.concat(parts, ignore_index=True)

    def _times(self, track: Track, positions: np.ndarray) -> Any:
        return self.step.times(track.times, track.positions, positions, self.timeline.time_zone)

    def _labels(self, track: Track, positions: np.ndarray) -> pd.DataFrame:
        """Return the columns that name some steps of a series: the series', and the time."""
        times, time, zone = (
            self._times(track, positions),
            self.timeline.time,
            self.timeline.time_zone,
        )
        if not times.are_dates:
            is_whole = (times.local == times.local.round()).all()
            found = pd.Series(times.local.astype("int64") if is_whole else times.local)
        elif zone or (times.local != times.instants).any():
            found = pd.Series(times.instants).dt.tz_localize("UTC")
            found = found.dt.tz_convert(zone or _fixed_zone(times.local[-1] - times.instants[-1]))
        else:
            found = pd.Series(times.local)
        return pd.DataFrame({**track.key, self.time_name: found if time else found + 1})

    @property
    def time_name(self) -> str:
        """The name of the column of times in a forecast."""
        time = self.timeline.time
        return time[0] if len(time) == 1 else "time" if time else "step"

    def get_config(self) -> Config:
        roles = {"targets": self.targets, "known": self.known, "cycles": self.cycles}
        parts = {"timeline": asdict(self.timeline), "step": asdict(self.step)}
        return {
            **parts,
            "table": self.table.get_config(),
            **roles,
            "scales": [*self._scales.items()],
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)


def _fixed_zone(offset: np.timedelta64) -> Any:
    return timezone(pd.Timedelta(offset).to_pytimedelta())


def _is_counter(values: pd.Series, rows: np.ndarray) -> bool:
    """Tell a column that only numbers the rows, in the order of time or of the file."""
    if values.dtype.kind not in "iu" or len(values) < 3:
        return False
    return any((np.diff(x) == 1).mean() > 0.9 for x in (values.to_numpy(), values.to_numpy()[rows]))
