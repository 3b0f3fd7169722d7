"""Choosing where a table's windows begin: to train on, to be scored on, or to forecast from."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_attn.data.series.encoder import Grid, SeriesEncoder
from keras_attn.data.series.timeline import Track
from keras_attn.data.series.times import check_columns, with_named_columns
from keras_attn.data.series.windows import Windows
from keras_attn.errors import InputError, listed


@dataclass
class Windowing:
    encoder: SeriesEncoder
    context: int
    horizon: int

    @property
    def least_context(self) -> int:
        return (self.context + 1) // 2

    def _windows(self, grid: Grid, origins: np.ndarray) -> Windows:
        return Windows(grid, origins, self.context, self.horizon, self.encoder.known_width)

    def _encode(self, frame: pd.DataFrame, ahead: int = 0) -> Grid:
        return self.encoder._encode(frame, self.context, ahead)

    def within(
        self, frame: pd.DataFrame, history: pd.DataFrame | None = None, advise: bool = False
    ) -> Windows:
        """Return every window that forecasts rows of `frame` alone, and has a value to score.

        With `advise`, the error for too few rows suggests a `history`.
        """
        frame, first_row = with_named_columns(frame), 0
        if history is not None:
            check_columns(frame, self.encoder._needed_columns)
            first_row, frame = len(history), _joined(with_named_columns(history), frame)
        grid, parts, short = self._encode(frame), [np.zeros(0, int)], []
        is_seen = ~np.isnan(grid.values[:, : len(self.encoder.targets)]).all(axis=1)
        seen_before = np.cumsum([0, *is_seen])
        for track, start in zip(grid.tracks, grid.starts, strict=False):
            if not len(own := track.positions[track.rows >= first_row]):
                continue
            # A new series is scaled by its first steps, which must therefore not be forecast.
            is_new = track.name not in self.encoder._scales
            first = max(own[0], self.context if is_new else self.least_context)
            origins = start + np.arange(first, own[-1] + 2 - self.horizon)
            parts.append(origins[seen_before[origins + self.horizon] > seen_before[origins]])
            short += [] if len(parts[-1]) else [track]
        need = (
            f"{self.least_context:,} steps of context and then the {self.horizon:,} of the horizon"
        )
        origins = np.concatenate(parts)
        if not len(origins):
            rows = max(((track.rows >= first_row).sum() for track in short), default=0)
            advice = " Earlier rows can lend the context, as `history`." * (
                advise and not first_row
            )
            raise _too_short(len(short), rows, f"a window needs {need}", advice)
        _warn_of_short(short, f"a window needs {need}", "They are neither trained nor scored on.")
        return self._windows(grid, origins)

    def after(self, frame: pd.DataFrame, future: pd.DataFrame | None) -> Windows:
        """Return the one window of each series that forecasts the steps after its last row."""
        encoder, frame = self.encoder, with_named_columns(frame)
        check_columns(frame, encoder._needed_columns)
        is_past = np.ones(len(frame), bool)
        if future is not None:
            future = self._known_part(future)
            is_past, frame = np.append(is_past, np.zeros(len(future), bool)), _joined(frame, future)
        grid, origins, short, longest = self._encode(frame, self.horizon), [], [], 0
        for track, start in zip(grid.tracks, grid.starts, strict=False):
            positions = track.positions[is_past[track.rows]]
            if future is None and encoder.known:  # then the last rows may hold the future
                targets = grid.values[start + positions, : len(encoder.targets)]
                positions = positions[~np.isnan(targets).all(axis=1)]
            if len(positions):
                origins.append(start + positions[-1] + 1)
                short += [track] * int(positions[-1] + 1 < self.least_context)
                longest = max(longest, len(positions))
        need = f"a forecast needs {self.least_context:,} steps, and is best from {self.context:,}"
        if len(short) == len(origins):
            raise _too_short(len(short), longest, need)
        _warn_of_short(short, need, "They are forecast from what they have.")
        return self._windows(grid, np.array(origins))

    def labels(self, windows: Windows) -> pd.DataFrame:
        """Return the series and the time of each step that the windows forecast."""
        steps, pairs = np.arange(self.horizon), zip(windows.series, windows.positions, strict=True)
        parts = [self.encoder._labels(windows.grid.tracks[n], first + steps) for n, first in pairs]
        return pd.concat(parts, ignore_index=True)

    def to_explain(
        self, frame: pd.DataFrame, future: pd.DataFrame | None, history: pd.DataFrame | None
    ) -> Windows:
        if history is not None:
            if future is not None:
                raise InputError("Give `future` to explain one forecast, or `history` for many.")
            return self.within(frame, history)
        last = self.after(frame, future)
        has_many = future is None and last.positions.max() >= self.context + self.horizon
        return self.within(frame) if has_many else last

    def hold_back(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Divide each series into a past, and the latest horizon that its known columns reach."""
        is_known, past, future = frame[self.encoder.known].notna().all(axis=1).to_numpy(), [], []
        for track in self.encoder.timeline.tracks(frame, self.encoder.step):
            origin = track.positions[is_known[track.rows]].max(initial=0) + 1 - self.horizon
            past.append(track.rows[track.positions < origin])
            future.append(track.rows[track.positions >= origin])
        return frame.iloc[np.concatenate(past)], frame.iloc[np.concatenate(future)]

    def _known_part(self, future: pd.DataFrame) -> pd.DataFrame:
        """Keep only what may be known of the future, so that nothing else of it can leak."""
        timeline, known, future = (
            self.encoder.timeline,
            self.encoder.known,
            with_named_columns(future),
        )
        if not known:
            raise InputError("The model has no known columns, so it has no use for a `future`.")
        if missing := [x for x in (*timeline.time, *timeline.series, *known) if x not in future]:
            raise InputError(
                f"`future` has no column {missing[0]!r}. It needs each step's "
                f"{listed([*timeline.time, *timeline.series, *known])}."
            )
        return future[[*timeline.time, *timeline.series, *known]]

    def check_future(self, windows: Windows) -> None:
        """Refuse a known column that ends before the horizon does, and warn of its gaps."""
        encoder, future = self.encoder, windows[:][0][1]
        firsts = np.cumsum([0, *encoder.column_widths[len(encoder.targets) + len(encoder.past) :]])
        for name, feature in zip(encoder.known, firsts, strict=False):
            is_gap = np.isnan(future[..., feature])
            if len(rows := np.flatnonzero(is_gap[:, -1])):
                track = windows.grid.tracks[windows.series[row := rows[0]]]
                times = encoder._times(
                    track, windows.positions[row] + np.array([0, self.horizon - 1])
                )
                given = (~is_gap[row]).sum()
                raise MissingFuture(
                    f"The known column {name!r} has {given or 'no'} future values"
                    f"{track.name and f' in series {track.name!r}'}, and the forecast needs the "
                    f"{self.horizon:,} from {times.name(0)} to {times.name(1)}. Give them as "
                    "`future`, or as last rows whose targets are empty. The last row given is of "
                    f"{track.times.name(-1)}."
                )
            if is_gap.any():
                warnings.warn(
                    f"The known column {name!r} lacks {is_gap.sum():,} of its {is_gap.size:,} "
                    "future values. They count as gaps.",
                    stacklevel=3,
                )


class TooShort(InputError):
    """No series has enough steps."""


class MissingFuture(InputError):
    """A known column lacks its future values."""


def _joined(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([earlier, later], ignore_index=True)


def _too_short(count: int, rows: int, need: str, advice: str = "") -> TooShort:
    which = "longest series" if count > 1 else "series"
    return TooShort(
        f"The {which} is too short: it has {rows:,} rows, but {need}, with values of a "
        f"target.{advice}"
    )


def _warn_of_short(short: list[Track], need: str, outcome: str) -> None:
    if short:
        names = listed((repr(track.name) for track in short), 5)
        warnings.warn(f"Some series are too short, since {need}: {names}. {outcome}", stacklevel=4)
