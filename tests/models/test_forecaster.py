"""The forecaster: its formulas against NumPy, what it may see, and what it learns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import keras_attn as ka
from helpers import close, normal, numpy
from keras_attn.models.forecasting import linear

SALES = ka.data.generate_sales(160).drop([50, 51, 130])
SALES.loc[[70, 140, 141], "sales"] = np.nan
EARLY, LATE = SALES[:110], SALES[110:]


def tiny(frame=EARLY, is_random=True, **options):
    options = {"targets": "sales", "known": "promotion", "context": 10, "units": 4, **options}
    model = ka.Forecaster.from_frame(frame, 4, **options)
    for weight in model.window.network.trainable_weights if is_random else ():
        weight.assign(0.5 * normal(*weight.shape))  # so that every input has an effect
    return model


def whole(model, frame=LATE, history=EARLY):
    x, y = model.batches(frame, 999, history=history, shuffle=False)[0]
    return x, y, numpy(model(x))


def test_the_loss_is_the_pinball_loss_of_the_values_that_exist():
    model = tiny(quantiles=(0.05, 0.2, 0.9))
    x, y, found = whole(model)
    assert (np.diff(found) > 0).all() and np.isnan(y).any()
    errors, levels = (y[..., None] - found)[~np.isnan(y)], np.array([0.05, 0.2, 0.5, 0.9])
    pinball = np.where(errors > 0, levels * errors, (levels - 1) * errors).mean(axis=0)
    others = 2 * pinball[[0, 1, 3]].mean()
    model.compile(metrics=["mae"])
    close(model.evaluate(x, y, 999, verbose=0), [others + 2 * pinball[2], 2 * pinball[2]])
    model.compile(loss="mse")
    found = model.evaluate(x, y, 999, verbose=0, return_dict=True)
    close(found["loss"], others + np.mean(errors[:, 2] ** 2))


def test_the_linear_path_normalizes_each_window_and_fills_gaps_forward():
    model = tiny(is_random=False)
    (past, _), _, found = whole(model)
    own = pd.DataFrame(past[..., 0])
    mean = own.mean(axis=1).to_numpy()[:, None]
    centred = np.nan_to_num(own.ffill(axis=1).to_numpy() - mean)
    close(found[..., 0, 1], mean + centred @ model.window.linear.kernel.numpy() / 10)


@pytest.mark.once
def test_the_baselines_and_the_metrics(monkeypatch):
    monkeypatch.setattr(linear, "_PENALTIES", [3.0])
    frame = ka.data.generate_sales(160)[["sales", "promotion"]]
    model = tiny(frame[:110], season=7)
    result, found = model.backtest(frame[110:], frame[:110]), whole(model, frame[110:], frame[:110])
    values = ((frame - frame[:110].mean()) / frame[:110].std(ddof=0)).to_numpy(float)
    padded = np.vstack([np.full((5, 2), np.nan), values])
    windows = np.lib.stride_tricks.sliding_window_view(padded, 14, axis=0)
    past, y = windows[:, 0, :10], windows[:, 0, 10:]
    mean = np.nanmean(past, axis=1, keepdims=True)
    x = np.hstack([np.nan_to_num(past - mean), windows[:, 1, 10:], np.ones_like(mean)])
    ridge = Ridge(3.0, fit_intercept=False).fit(x[:102], (y - mean)[:102]).predict(x) + mean
    forecasts = {"last_value": past[:, -1:], "seasonal_naive": past[:, 3:7], "ridge": ridge}
    errors = {name: (own - y)[105:] for name, own in forecasts.items()}
    errors["model"] = found[2][..., 0, 1] - y[105:]
    figures = {"model": result.metrics, **result.metrics["baselines"]}
    for name, own in errors.items():
        close([figures[name]["mse"], figures[name]["mae"]], [np.mean(own**2), np.mean(abs(own))])
        close(result.by_horizon[name].to_numpy(), np.abs(own).mean(axis=0))
        close(result.by_target[name]["sales"], np.mean(abs(own)) * frame["sales"][:110].std(ddof=0))
    low, _, high = np.moveaxis(found[2][:, :, 0], -1, 0)
    close(result.metrics["coverage"], np.mean((low <= y[105:]) & (y[105:] <= high)))
    assert result.metrics["windows"] == 47 and "ridge" in result.metrics["beaten_by"]


def test_nothing_after_the_origin_changes_a_forecast_but_the_known_columns():
    model = tiny()
    usual = model.forecast(EARLY, LATE)
    assert [*usual] == ["date", "sales", "sales_q10", "sales_q90"]
    assert usual["date"].tolist() == LATE["date"][:4].tolist()
    changed = LATE.assign(sales=0, searches=9e9, rain="heavy")
    pd.testing.assert_frame_equal(model.forecast(EARLY, changed), usual)
    pd.testing.assert_frame_equal(
        model.forecast(pd.concat([EARLY, LATE.assign(sales=None)])), usual
    )
    assert not model.forecast(EARLY, LATE.assign(promotion=~LATE["promotion"])).equals(usual)
    assert not model.forecast(EARLY.assign(searches=0), LATE).equals(usual)
    # The same holds for the windows of a backtest, which do hold the later rows.
    first = whole(model)[2][0]
    close(whole(model, changed.assign(rain=5.0))[2][0], first, 0)
    scale, mean = EARLY["sales"].std(ddof=0), EARLY["sales"].mean()
    close(mean + scale * first[:, 0, 1], usual["sales"].to_numpy(), 1e-4)


@pytest.mark.once
def test_a_known_column_needs_its_future():
    model = tiny()
    for future, words in [
        (None, "'promotion' has no future values, and the forecast needs the 4 from 2022-04-25"),
        (LATE[:2], "'promotion' has 2 future values"),
        (LATE[["date"]], "`future` has no column 'promotion'"),
    ]:
        with pytest.raises(ka.InputError, match=words):
            model.forecast(EARLY, future)


@pytest.mark.once
def test_each_series_has_its_own_scale_and_its_own_end(tmp_path):
    large = EARLY[:80].assign(sales=1e6 * EARLY["sales"], shop=7)
    frame = pd.concat([EARLY.assign(shop=3), large, EARLY[:3].assign(shop=9)])
    with pytest.warns(UserWarning, match="series are too short.*: '9'"):
        model = tiny(frame, series="shop", known=None, minimum=190)
        found = model.forecast(frame)
    shops = found.groupby("shop")
    assert shops["date"].min().dt.day_of_year.to_dict() == {3: 115, 7: 85, 9: 6}
    assert found["sales_q10"].min() == 190 and shops["sales_q90"].min()[7] > 1e7
    model.save(tmp_path / "model.keras")
    new = EARLY.assign(shop=5)
    with pytest.warns(UserWarning, match="training did not see"):
        expected, loaded = model.forecast(new), ka.load_model(tmp_path / "model.keras")
        pd.testing.assert_frame_equal(loaded.forecast(new), expected)


@pytest.mark.once
@pytest.mark.parametrize(
    "options",
    [{"score": name} for name in ka.available("score")]
    + [{"alignment": name} for name in ka.available("alignment")]
    + [{"attention": False}, {"quantiles": ()}, {"dtype": "mixed_bfloat16"}],
    ids=str,
)
def test_every_score_and_alignment_trains(options):
    model = tiny(**options, targets=["sales", "rain"])
    model.compile()
    logs = model.fit(model.batches(EARLY, 4, steps=2), verbose=0).history
    assert np.isfinite(logs["loss"]).all() and np.isfinite(whole(model)[2]).all()
    if model.has_attention:
        close([part.sum() for part in model.explain(EARLY)], np.ones(4), 1e-3)


@pytest.mark.once
def test_gaps_in_time_get_no_attention():
    model = tiny()
    steps = model.explain(SALES[:55], SALES[55:]).steps
    assert steps.index[steps == 0].tolist() == [6, 7]


@pytest.mark.once
def test_calibration_gives_the_interval_its_share_and_drops_a_useless_correction():
    frame = ka.data.generate_sales(600)
    model = tiny(frame[:300], quantiles=(0.05, 0.25, 0.8))
    model.calibrate(frame[300:], frame[:300])
    spans = model.backtest(frame[300:], frame[:300]), model.backtest(frame[:300])
    close(np.mean([span.metrics["coverage"] for span in spans]), 0.75, 0.005)
    assert model.trust < 0.3
    model.compile()
    model.fit(model.batches(frame, steps=1), verbose=0)
    assert model.trust == 1


@pytest.mark.once
@pytest.mark.slow
def test_explain_finds_the_column_and_the_lag():
    frame = pd.DataFrame(normal(2000, 10), columns=[f"x{n}" for n in range(10)])
    frame["y"] = frame["x6"].shift(9) + 0.1 * normal(2000)
    model = ka.Forecaster.from_frame(frame[:1700], 2, targets="y")
    model.compile()
    model.fit(model.batches(frame[:1700]), epochs=8, verbose=0)
    assert model.backtest(frame[1700:]).metrics["mse"] < 0.2
    found = model.explain(frame[1700:])
    assert (found.columns.idxmax(), found.lags.idxmax()) == ("x6", 9)
    assert {*found.steps.nlargest(2).index} == {8, 9}


@pytest.mark.once
def test_misuse_is_refused():
    model = tiny()
    model.compile()
    with pytest.raises(ka.InputError, match=r"Give `model.batches\(frame\)`"):
        model.fit(EARLY)
    with pytest.raises(ka.InputError, match="windows overlap"):
        model.fit(model.batches(EARLY), validation_split=0.2)
    with pytest.raises(ka.InputError, match="between 0 and 1"):
        tiny(quantiles=(10, 90))


@pytest.mark.once
def test_a_constant_series_does_not_take_the_scale_of_a_large_one():
    levels = {"large": 1e6 * SALES["sales"], "none": 0.0, "few": 3.0}
    frame = pd.concat(SALES[["date"]].assign(shop=name, sales=x) for name, x in levels.items())
    found = tiny(frame, False, known=None, series="shop", minimum=0).forecast(frame)
    found = found.set_index("shop")
    assert found.loc["none", "sales_q90"].max() < 0.1 and not found.loc["none", "sales_q10"].any()
    close(found.loc["few", ["sales_q10", "sales_q90"]].to_numpy(), np.full((4, 2), 3), 0.1)


@pytest.mark.once
def test_a_gap_in_the_known_future_and_too_few_rows_to_calibrate_on_are_named():
    with pytest.warns(UserWarning, match="'promotion' lacks 1 of its 4 future values"):
        tiny().forecast(EARLY, LATE[:4].drop(LATE.index[1]))
    with pytest.raises(ka.InputError, match=r"it has 6 rows.*as `history`"):
        tiny().calibrate(LATE[:6])
