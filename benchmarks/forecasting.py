"""`keras-attn forecast` beside itself without attention, and NeuralForecast's TFT and PatchTST.

    python benchmarks/forecasting.py --data DATA/series

It needs `pip install neuralforecast`, and an idle machine. Each peer trains for as long as our
whole run took, with its default sizes, our context and our 64 sequences in a batch. PatchTST takes
no known columns. TFT is so slow to predict that it is scored on a sample of the test windows.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tyro


class Task(NamedTuple):
    file: str
    horizon: int
    split: tuple[int, int, int]
    targets: str
    known: str
    cycles: tuple[int, ...]  # the hours of those that our model sees
    stride: int  # between TFT's test windows. It divides the test, and no day.


_LOADS, _WEATHER = "HUFL HULL MUFL MULL LUFL LULL OT", "DEWP TEMP PRES cbwd Iws Is Ir"
TASKS = {
    "ETTh1": Task("ETTh1.csv", 96, (8640, 2880, 2880), _LOADS, "", (24, 168), 29),
    "Beijing": Task(
        "pollution.csv", 24, (26304, 8760, 8760), "pm2.5", _WEATHER, (24, 168, 8766), 7
    ),
}


def ours(data: Path, task: Task, flags: str, out: Path) -> dict[str, float]:
    line = f"forecast --horizon {task.horizon} --target {task.targets} {flags}"
    line += " --split {} {} {}".format(*task.split) + (task.known and f" --known {task.known}")
    command = [sys.executable, "-m", "keras_attn_recipes", *line.split()]
    began = time.perf_counter()
    done = subprocess.run(
        [*command, "--data", data / task.file, "--out", out], check=True, stdout=subprocess.PIPE
    )
    return json.loads(done.stdout) | {"seconds": time.perf_counter() - began}


def long_table(data: Path, task: Task) -> tuple[pd.DataFrame, list[str]]:
    """Return the standardized series as NeuralForecast takes them, and the known columns' names."""
    frame = pd.read_csv(data / task.file)[: sum(task.split)]
    angles = np.arange(len(frame))[:, None] * 2 * np.pi / task.cycles
    known = pd.get_dummies(frame[task.known.split()]) if task.known else frame[[]]
    known = pd.DataFrame(np.c_[known.astype(float), np.sin(angles), np.cos(angles)])
    targets, known = (
        (x - x[: task.split[0]].mean()) / x[: task.split[0]].std(ddof=0)
        for x in (frame[task.targets.split()], known.add_prefix("known"))
    )
    parts = [
        known.assign(
            unique_id=name, ds=known.index, y=y.ffill().fillna(0), available_mask=1.0 * y.notna()
        )
        for name, y in targets.items()
    ]
    return pd.concat(parts, ignore_index=True), [*known]


def peer(name: str, data: Path, task: Task, seconds: float) -> dict[str, float]:
    from neuralforecast import NeuralForecast, models
    from neuralforecast.losses.pytorch import MQLoss

    table, known = long_table(data, task)
    settings: dict[str, Any] = {"loss": MQLoss(level=[80]), "max_steps": 10**6}
    settings |= {"windows_batch_size": 64, "inference_windows_batch_size": 64}
    settings |= {"max_time": {"seconds": seconds}, "limit_val_batches": 0, "logger": False}
    settings |= {"enable_progress_bar": False, "enable_model_summary": False}
    settings |= {"futr_exog_list": known} if name == "TFT" else {}
    model = getattr(models, name)(task.horizon, 4 * task.horizon, **settings)
    found = NeuralForecast([model], freq=1).cross_validation(
        table if name == "TFT" else table.drop(columns=known),
        n_windows=None,
        step_size=task.stride if name == "TFT" else 1,
        val_size=task.split[1],
        test_size=task.split[2],
    )
    found = found.merge(table.loc[table["available_mask"] == 1, ["unique_id", "ds"]])
    errors = found[f"{name}-median"] - found["y"]
    coverage = found["y"].between(found[f"{name}-lo-80"], found[f"{name}-hi-80"]).mean()
    return {
        "mse": (errors**2).mean(),
        "mae": errors.abs().mean(),
        "coverage": coverage,
        "seconds": seconds,
    }


def main(
    data: Path,
    tasks: tuple[str, ...] = tuple(TASKS),
    models: tuple[str, ...] = ("ours", "no attention", "TFT", "PatchTST"),
    seconds: float | None = None,
) -> None:
    """Print each model's test errors, in standard deviations of the training rows.

    Args:
        data: The folder with ETTh1.csv and pollution.csv.
        tasks: Some series, if not both.
        models: Some models, if not all.
        seconds: For how long the peers train, if our model is not run first.
    """
    print("| Series | Model | Seconds | MSE | MAE | Coverage |\n" + "| --- " * 6 + "|")
    for name in tasks:
        task, budget = TASKS[name], seconds
        for model in models:
            if model in ("TFT", "PatchTST"):
                found = peer(model, data, task, budget or sys.exit("Give --seconds, or run ours."))
            else:
                with TemporaryDirectory() as folder:
                    found = ours(data, task, "--no-attention" * (model != "ours"), Path(folder))
                budget = found["seconds"] if model == "ours" else budget
            figures = " | ".join(f"{found[x]:.3f}" for x in ("mse", "mae", "coverage"))
            print(f"| {name} | {model} | {found['seconds']:.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
