"""`TabularGAN` beside the `ctgan` package on Adult, both with their defaults.

It needs `pip install ctgan sdmetrics`. The time includes encoding the table, and compiling.
"""

import time
from pathlib import Path

import pandas as pd
import tyro

import keras_attn as ka


def read(file: Path) -> pd.DataFrame:
    frame = pd.read_csv(file, skipinitialspace=True)  # `?` stays, as ctgan's own demo has it
    return frame.assign(target=frame["target"].str.rstrip("."))


def categories(frame: pd.DataFrame) -> list[str]:
    return [name for name, cells in frame.items() if cells.dtype.kind not in "if"]


def ours(frame: pd.DataFrame) -> pd.DataFrame:
    gan = ka.TabularGAN.from_frame(frame, seed=0)
    gan.fit(frame, verbose=0)
    return gan.generate(len(frame), seed=0).fillna("?")


def ctgan(frame: pd.DataFrame) -> pd.DataFrame:
    from ctgan import CTGAN

    model = CTGAN()
    model.set_random_state(0)
    model.fit(frame, categories(frame))
    return model.sample(len(frame))


def quality(real: pd.DataFrame, generated: pd.DataFrame) -> float:
    from sdmetrics.reports.single_table import QualityReport

    kinds = dict.fromkeys(real, "numerical") | dict.fromkeys(categories(real), "categorical")
    metadata = {"columns": {name: {"sdtype": kind} for name, kind in kinds.items()}}
    report = QualityReport()
    report.generate(real, generated, metadata, verbose=False)
    return report.get_score()


def main(data: Path, only: tuple[str, ...] = ("ours", "ctgan")) -> None:
    """Print each model's time, SDMetrics' quality score, and the test AUC of gradient boosting.

    Args:
        data: The folder with adult.data and adult.test, each with a header row.
        only: The models to train.
    """
    training, test = read(data / "adult.data"), read(data / "adult.test")
    print("| Rows | Minutes | Quality | AUC |\n| --- | --- | --- | --- |")
    print(f"| real | | | {ka.metrics.utility_score(training, test, 'target'):.3f} |")
    for name in only:
        began = time.perf_counter()
        rows = {"ours": ours, "ctgan": ctgan}[name](training)
        minutes = (time.perf_counter() - began) / 60
        auc = ka.metrics.utility_score(rows, test, "target")
        print(f"| {name} | {minutes:.1f} | {quality(training, rows):.3f} | {auc:.3f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
