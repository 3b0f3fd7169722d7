"""Forecast the steps after a table's last values:  python run.py past.csv > forecast.csv

The future of any known columns is in the table's last rows, whose targets are empty.
"""

import sys

import engine
import numpy as np
import pandas as pd
import tables
from description import DESCRIPTION as MODEL

TARGETS, CONTEXT, HORIZON = MODEL["targets"], MODEL["context"], MODEL["horizon"]
UNIT, SIZE = MODEL["step"]["unit"], MODEL["step"]["size"]


def times_of(frame: pd.DataFrame) -> pd.Index:
    columns, zone = frame[MODEL["time"]].astype(str), MODEL["time_zone"]
    if UNIT == "number":
        return pd.Index(pd.to_numeric(columns.iloc[:, 0]) if MODEL["time"] else frame.index + 1)
    if columns.shape[1] > 1 and columns.iloc[:, 0].str.fullmatch(r"\d{4}").all():
        parts = columns.astype(int).rename(columns=lambda x: x.lower().removesuffix("s"))
        times = pd.to_datetime(parts.assign(day=parts.get("day", 1)))
    else:
        cells = columns.agg(" ".join, axis=1).str.replace(r" (\d\d?)$", r" \1:00", regex=True)
        times = tables.as_times(cells, MODEL["day_first"])
        has_offset = cells.str.contains(r":\d\d ?(?:Z|[-+]\d\d:?\d\d)$").all()
        times = times.dt.tz_convert(zone or "UTC") if has_offset else times.dt.tz_localize(None)
    times = pd.DatetimeIndex(times)
    return times.tz_localize(zone, ambiguous="infer") if zone and not times.tz else times


def steps_around(last: pd.Timestamp | float) -> pd.Index:
    """Return the times of the context, which ends at `last`, and of the horizon."""
    counts = SIZE * np.arange(1 - CONTEXT, 1 + HORIZON)
    if isinstance(last, pd.Timestamp) and UNIT != "microsecond":
        step = {"day": pd.DateOffset(days=1), "business day": pd.offsets.BDay()}.get(UNIT)
        step = step or (pd.offsets.MonthEnd() if last.is_month_end else pd.DateOffset(months=1))
        return pd.DatetimeIndex([last + count * step for count in counts.tolist()])
    return pd.Index(last + (counts if UNIT == "number" else pd.to_timedelta(counts, "us")))


def forecast_one(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    values = pd.DataFrame(tables.features(frame), times_of(frame)).sort_index()
    times = steps_around(values.iloc[:, : len(TARGETS)].dropna(how="all").index[-1])
    near = {"method": "nearest", "tolerance": SIZE / 20} if UNIT == "number" else {}
    values = values.reindex(times, **near).to_numpy()
    mean, deviation = np.array(MODEL["scales"][name])
    window = (values - tables.MEANS) / tables.SCALES
    window[:, : len(TARGETS)] = (values[:, : len(TARGETS)] - mean) / deviation
    for column in tables.TABLE["columns"]:  # those that name the series come last, and never change
        if column["name"] in MODEL["series"]:
            window[:, column["first_feature"] :] = window[CONTEXT - 1, column["first_feature"] :]
        if column["name"] in MODEL["known"] and np.isnan(window[-1, column["first_feature"]]):
            raise ValueError(f"{column['name']!r} needs its values up to {times[-1]}.")
    for length, harmonics in MODEL["cycles"]:
        days = (times.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        angles = 2 * np.pi * np.outer(days / length % 1, np.arange(1, harmonics + 1))
        window = np.c_[window, np.c_[np.sin(angles), np.cos(angles)] / harmonics**0.5]
    past, future = np.split(window[None].astype("float32"), [CONTEXT], axis=1)
    found = engine.run(past, future[..., window.shape[1] - MODEL["known_width"] :])[0]
    found = mean[:, None] + deviation[:, None] * found
    columns = {
        target + (f"_q{100 * level:g}" if level != 0.5 else ""): found[:, index, place]
        for index, target in enumerate(TARGETS)
        for place, level in sorted(enumerate(MODEL["quantiles"]), key=lambda x: x[1] != 0.5)
    }
    labels = {**frame[MODEL["series"]].iloc[0], MODEL["time_name"]: times[CONTEXT:]}
    return pd.DataFrame(labels).join(pd.DataFrame(columns).clip(MODEL["minimum"]))


def forecast(frame: pd.DataFrame) -> pd.DataFrame:
    """Forecast each series, all of which the model must have been trained on."""
    names = frame[MODEL["series"]].astype(str).agg(", ".join, axis=1) if MODEL["series"] else ""
    groups = frame.groupby(pd.Series(names, frame.index))
    found = [forecast_one(name, own.reset_index(drop=True)) for name, own in groups]
    return pd.concat(found, ignore_index=True)


if __name__ == "__main__":
    table = tables.read((sys.argv[1:] or sys.exit(__doc__))[0])
    forecast(table).to_csv(sys.stdout, index=False, float_format="%.7g")
