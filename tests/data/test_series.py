"""Series as people have them: their times, their steps, their gaps and their splits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from helpers import close

pytestmark = pytest.mark.once
Y = np.sin(np.arange(60.0))


def model_of(frame, horizon=3, **options):
    return ka.Forecaster.from_frame(
        frame, horizon, units=2, num_heads=1, **{"context": 6, **options}
    )


def table(times, name="when"):
    return pd.DataFrame({name: times, "y": np.resize(Y, len(times))})


def next_times(frame, **options):
    return model_of(frame, **options).forecast(frame).iloc[:, 0].tolist()


@pytest.mark.parametrize(
    "freq, step, season",
    [
        ("15min", "15 minutes", 96),
        ("h", "1 hour", 24),
        ("D", "1 day", 7),
        ("B", "1 business day", 5),
        ("W-FRI", "7 days", 52),
        ("MS", "1 month", 12),
        ("ME", "1 month", 12),
        ("QE", "3 months", 4),
        ("YS", "12 months", 1),
    ],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_the_step_is_found_among_gaps_and_in_any_order(freq, step, season, as_text):
    times = pd.date_range("1990-01-01", periods=43, freq=freq)
    frame = table(times[:40].astype(str) if as_text else times[:40])
    frame = frame.drop([5, 6, 20]).sample(frac=1, random_state=0)
    model = model_of(frame)
    assert (str(model.encoder.step), model.season) == (step, season)
    assert model.forecast(frame)["when"].tolist() == times[40:].tolist()
    observed = model.observed(frame)
    assert observed["when"].tolist() == times[:40].tolist()
    assert np.flatnonzero(observed["y"].isna()).tolist() == [5, 6, 20]


def test_every_form_of_time():
    times = pd.date_range("2020-01-30", periods=63, freq="h")
    known, later = times[:60], times[60:].tolist()
    parts = {"Year": known.year, "Month": known.month, "Day": known.day, "Hour": known.hour}
    day, clock = known.strftime("%d/%m/%Y"), known.strftime("%H:%M")
    assert next_times(pd.DataFrame({**parts, "y": Y})) == later
    assert next_times(pd.DataFrame({"date": day, "at": clock, "y": Y})) == later
    assert next_times(pd.DataFrame({"date": day, "hour": known.hour, "y": Y})) == later
    assert next_times(pd.Series(Y, known)) == later
    months = pd.period_range("2001-01", periods=63, freq="M")
    assert next_times(pd.Series(Y, months[:60])) == months[60:].to_timestamp().tolist()
    digits = pd.date_range("2020-01-01", periods=60).strftime("%Y%m%d").astype(int)
    assert next_times(table(digits))[0] == pd.Timestamp("2020-03-01")
    quarters = pd.period_range("2005Q1", periods=60, freq="Q").astype(str)
    assert next_times(table(quarters))[1] == pd.Timestamp("2020-04-01")
    assert next_times(table(1900 + np.arange(60), "year")) == [1960, 1961, 1962]
    assert next_times(table(44_000 + np.arange(60), "Date")) == [44_060, 44_061, 44_062]
    assert next_times(pd.DataFrame({"y": Y})) == [61, 62, 63]
    close(next_times(table((1949 + np.arange(60) / 12).round(3)), time="when")[0], 1954, 1e-5)


@pytest.mark.parametrize("freq", ["h", "D"])
@pytest.mark.parametrize("change", ["2023-03-26", "2023-10-29"])
@pytest.mark.parametrize("after", [-1, 10])
def test_daylight_saving(freq, change, after):
    """The clocks change within the past, or within the forecast."""
    start = pd.Timestamp(change) - (59 - after) * pd.Timedelta(1, freq)
    times = pd.date_range(start, periods=66, freq=freq, tz="Europe/Paris")
    known, later = times[:60], times[60:].tolist()
    assert next_times(table(known), horizon=6) == later
    naive, zone = table(known.tz_localize(None)), {"horizon": 6, "time_zone": "Europe/Paris"}
    assert next_times(naive, **zone) == next_times(naive[::-1], **zone) == later
    if after > 0:  # offsets alone cannot say when the next change comes
        assert next_times(table(known.astype(str)), horizon=6) == later


def test_the_calendar_follows_the_local_clock():
    times = pd.date_range("2023-03-23", periods=120, freq="h", tz="Europe/Paris")
    frame = table(times.astype(str))
    batches = model_of(frame, 1, context=2).batches(frame, 200, shuffle=False)
    close(batches[0][0][1][:, 0, 0] * 3**0.5, np.sin(times.hour[1:] * np.pi / 12), 1e-4)


HOURS = pd.date_range("2023-10-28", periods=60, freq="h")
MONTHS = pd.date_range("2000-01", periods=60, freq="MS")


@pytest.mark.parametrize(
    "times, words",
    [
        (HOURS.insert(9, HOURS[9]), "2023-10-28 09:00:00 is in more than one row.*`series`"),
        (HOURS.insert(26, HOURS[26]), "clocks went back then, give the `time_zone`"),
        (HOURS.insert(9, "2023-10-28 08:20"), "irregular: it is 1 hour .* by 2023-10-28 08:20"),
        (MONTHS.insert(2, "2000-02-11"), "irregular: it is 1 month .* by 2000-02-11"),
        (np.cumsum(np.random.default_rng(0).integers(1, 9, 99)), "irregular"),
        (HOURS.insert(60, "2203-10-28"), "mistyped"),
        (HOURS.insert(3, None), "no time in when, such as row 4"),
        (HOURS[:5], "too short: it has 5 rows"),
    ],
)
def test_bad_times_get_one_message(times, words):
    with pytest.raises(ka.InputError, match=words):
        model_of(table(times), time="when")


def test_a_later_table_must_keep_the_step():
    model = model_of(table(HOURS))
    with pytest.raises(ka.InputError, match="only 0% of the rows come 1 hour after"):
        model.forecast(table(pd.date_range("2024", periods=30)))
    with pytest.raises(ka.InputError, match="too short: it has 2 rows"):
        model.forecast(table(HOURS[:2]))


def test_columns_get_their_roles():
    frame = table(HOURS).assign(No=range(60), z=Y**2, wind=[*"NS"] * 30, price=-Y)
    frame["note"] = [f"what was seen in hour {n}" for n in range(60)]
    encoder = model_of(frame, known="price").encoder
    assert (encoder.targets, encoder.past, encoder.known) == (["y", "z"], ["wind"], ["price"])
    assert encoder.columns == ["y", "z", "wind", "price"] and encoder.cycles == ["time of day"]
    for options, words in [
        ({"targets": "wind"}, "must be a number"),
        ({"targets": "y", "known": "y"}, "two roles"),
        ({"known": "rain"}, "no column 'rain'"),
    ]:
        with pytest.raises(ka.InputError, match=words):
            model_of(frame, **options)


def test_windows_hold_the_scaled_rows_and_never_cross_series():
    parts = {"a": table(HOURS[:12]), "b": table(HOURS[4:16]).assign(y=1000 + 50 * Y[:12])}
    frame = pd.concat(parts, names=["shop", None]).reset_index(0).sample(frac=1, random_state=0)
    (past, _), later = model_of(frame, series="shop").batches(frame, shuffle=False)[0]
    scaled = np.r_[[np.nan] * 3, (Y[:12] - Y[:12].mean()) / Y[:12].std()]
    windows = np.tile(np.lib.stride_tricks.sliding_window_view(scaled, 9), (2, 1))
    np.testing.assert_allclose(np.hstack([past[..., 0], later[..., 0]]), windows, atol=1e-5)


def test_splits_go_by_time_and_history_is_only_context():
    frame = pd.concat([table(HOURS).assign(shop=x) for x in "ab"]).sample(frac=1, random_state=0)
    parts = ka.data.split_by_time(frame, (30, 10, 15), series="shop")
    assert [sorted({*x["when"]}) for x in parts] == [
        [*HOURS[:30]],
        [*HOURS[30:40]],
        [*HOURS[40:55]],
    ]
    model = model_of(parts[0], series="shop")
    later = model.batches(parts[1], history=parts[0], shuffle=False)[0][1]
    close(later[:8, 0, 0], (Y[30:38] - Y[:30].mean()) / Y[:30].std())
    assert len(later) == 2 * 8
    with pytest.raises(ka.InputError, match="at most the table's 60 times"):
        ka.data.split_by_time(frame, (50, 20), series="shop")


def test_memory_does_not_grow_with_the_context():
    frame, peaks = table(pd.date_range("2000", periods=20_000, freq="h")), []
    for context in (8, 400):
        model = model_of(frame[:500], context=context)
        tracemalloc.start()
        model.batches(frame)[0]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_short_epochs_go_on_through_one_shuffle():
    frame = table(HOURS[:29])
    batches, seen = model_of(frame).batches(frame, 4, steps=3), []
    for _ in range(2):
        seen += [x for index in range(3) for x in batches[index][1][:, 0, 0]]
        batches.on_epoch_end()
    assert len({*seen}) == 24
