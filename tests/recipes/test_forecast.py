"""The `forecast` recipe, from a file to its forecast."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from helpers import close

pytestmark = [pytest.mark.once, pytest.mark.recipe]
TINY = "--horizon 4 --context 8 --units 4 --epochs 1 --steps 2 --batch-size 8"
SALES = ka.data.generate_sales(120)


def test_a_forecast_with_known_columns_and_again_from_the_saved_model(keras_attn):
    frame = SALES.assign(sales=SALES["sales"].mask(SALES.index >= 116))
    frame.assign(date=frame["date"].dt.strftime("%d.%m.%Y")).to_csv(
        "a.csv", sep=";", decimal=",", index=False
    )
    done = keras_attn(f"forecast --data a.csv --target Sales --known promotion {TINY} --out run")
    assert done.status == 0 and "81 to train on, 12 to validate on and 23 to test" in done.stderr
    metrics, forecast = json.loads(done.stdout), pd.read_csv("run/forecast.csv")
    assert metrics["windows"] == 20 and len(metrics["baselines"]) == 3
    assert "ridge" in metrics["beaten_by"] and "the model loses to: ridge" in done.stderr
    assert f"80% interval holds {metrics['coverage']:.0%}" in done.stderr
    assert ("understates" in done.stderr) == (metrics["coverage"] < 0.7)
    assert forecast["date"].tolist() == SALES["date"][116:].astype(str).tolist()
    assert all(Path("run", f"{x}.png").exists() for x in ("forecast", "errors", "weights"))

    SALES[:116].to_csv("past.csv", index=False)
    SALES[116:].to_csv("future.csv", index=False)
    line = "forecast --model run/model.keras --input past.csv"
    again = pd.read_csv(io.StringIO(keras_attn(f"{line} --future future.csv").stdout))
    pd.testing.assert_frame_equal(again, forecast)
    done = keras_attn(line)
    assert done.status == 2 and "no future values" in done.stderr and "--future" in done.stderr


@pytest.mark.slow
def test_no_forecast_lies_below_the_minimum(keras_attn):
    SALES[["date", "sales"]].to_csv("a.csv", index=False)
    minimum, lowest = SALES["sales"].max(), {}
    for name, flag in {"free": "", "bounded": f"--minimum {minimum}"}.items():
        assert keras_attn(f"forecast --data a.csv {flag} {TINY} --out {name}").status == 0
        lowest[name] = pd.read_csv(f"{name}/forecast.csv").filter(like="sales").min(axis=None)
    assert lowest["free"] < minimum and lowest["bounded"] == pytest.approx(minimum)


@pytest.mark.slow
def test_the_test_rows_reach_neither_training_nor_scaling(keras_attn):
    other = SALES.copy()
    other.loc[100:, ["sales", "rain"]] *= 7
    found = []
    for name, frame in {"a": SALES, "b": other}.items():
        frame.to_csv(f"{name}.csv", index=False)
        done = keras_attn(
            f"forecast --data {name}.csv --known promotion --split 80 20 20 {TINY} --out {name}"
        )
        assert "forecast.csv is for the table's last 4 steps" in done.stderr
        found.append(ka.load_model(f"{name}/model.keras"))
    assert found[0].encoder.get_config() == found[1].encoder.get_config()
    for ours, theirs in zip(*(model.get_weights() for model in found), strict=True):
        close(ours, theirs, 0)


@pytest.mark.parametrize(
    "flags, words",
    [
        ("", "Give --horizon"),
        ("--horizon 50", "too short: it has 120 times, and --horizon 50 needs at least 175"),
        ("--horizon 4 --split 100 20 20", "at most the table's 120 times"),
        ("--horizon 4 --split 100 2 18", "at least the 4 rows of --horizon"),
        ("--horizon 4 --target profit", "no column 'profit'"),
        ("--horizon 4 --future a.csv", "no known columns"),
        ("--horizon 4 --no-attention --heads 4", "--heads would do nothing"),
    ],
)
def test_a_mistake_is_named_before_training(keras_attn, flags, words):
    SALES.to_csv("a.csv", index=False)
    done = keras_attn(f"forecast --data a.csv {flags}")
    assert done.status == 2 and words in done.stderr, done.stderr
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_airline_passengers_beat_the_seasonal_naive_forecast(keras_attn, real_data):
    done = keras_attn(f"forecast --data {real_data}/series/airline-passengers.csv --horizon 12")
    metrics = json.loads(done.stdout)
    assert metrics["mae"] < 0.8 * metrics["baselines"]["seasonal_naive"]["mae"]
    forecast = pd.read_csv("runs/forecast/forecast.csv")
    assert forecast["Month"][0] == "1961-01-01" and np.argmax(forecast["Passengers"]) in (6, 7)
