"""What the `gan` recipe tells about generated rows: beside the real ones, and in their place."""

from typing import Any

from keras_attn_recipes._runner import say
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.sample_measures import compare
from keras_attn_recipes._runner.samples import as_cell

import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import InputError

OUTPUTS = ("columns.csv", "columns.png", "pairs.csv", "pairs.png")
_MOST_ROWS, _MOST_SEARCHED = 50_000, 5000


def report(
    model: ka.TabularGAN,
    real: pd.DataFrame,
    training: pd.DataFrame | None,
    target: str | None,
    folder: RunFolder,
    seed: int,
) -> dict[str, float]:
    """Write the tables and the pictures, and return the metrics.

    `training` is given if the `real` rows were held out from it.
    """
    real = _some(real, _MOST_ROWS, seed)
    count = len(real if training is None else training)
    generated = model.generate(min(_MOST_ROWS, max(1000, count)), seed=seed)
    columns, pairs, fidelity = _fidelity(model, real, generated, seed)
    folder.write_text("columns.csv", frame_as_csv(columns.round(4).reset_index()))
    folder.draw("columns.png", ka.plotting.column_distributions, real, generated)
    if len(pairs):
        folder.write_text("pairs.csv", frame_as_csv(pairs.round(4).reset_index()))
        folder.draw("pairs.png", ka.plotting.pair_associations, real, generated)
    say(f"the column that is least like the real one is {columns['similarity'].idxmin()!r}")
    metrics = {"sample_count": len(generated), **fidelity}
    if training is None:
        say("with no held-out rows, copying and usefulness are not measured")
        return metrics
    *_, floor = _fidelity(model, real, _some(training, len(generated), seed), seed)
    metrics |= {f"real_{name}": value for name, value in floor.items()}
    for prefix, rows in (("", generated), ("real_", real[generated.columns])):
        distances = ka.metrics.closest_row_distances(_some(rows, _MOST_SEARCHED, seed), training)
        metrics[f"{prefix}closest_row_distance"] = float(np.median(distances))
        metrics[f"{prefix}copies"] = float(np.mean(distances == 0))
    if metrics["closest_row_distance"] < 0.7 * metrics["real_closest_row_distance"]:
        say("warning: the generated rows lie nearer to the training rows than new real rows do")
    training = _some(training, _MOST_ROWS, seed)[generated.columns]
    return metrics | _utility(generated, training, real, target, columns["type"])


def _fidelity(
    model: ka.TabularGAN, real: pd.DataFrame, other: pd.DataFrame, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, Config]:
    """Return the similarity of each column and of each pair, and the metrics of the whole."""
    assert model.table_encoder
    other, count = other[[*model.table_encoder.used_types]], min(len(real), _MOST_SEARCHED)
    columns = ka.metrics.column_similarities(real, other)
    pairs = ka.metrics.pair_similarities(real, other)
    metrics = {"column_similarity": columns["similarity"].mean()}
    if len(pairs):
        metrics["pair_similarity"] = pairs["similarity"].mean()
    real_rows = model.table_encoder.encode(_some(real, count, seed))
    other_rows = model.table_encoder.encode(_some(other, count, seed))
    return columns, pairs, metrics | compare(real_rows, other_rows)


def _utility(
    generated: pd.DataFrame,
    training: pd.DataFrame,
    test: pd.DataFrame,
    target: str | None,
    types: pd.Series,
) -> Config:
    if target is None:
        target = str(types.index[-1])
        say(f"a model is trained on generated rows to predict {target!r}; --label names another")
    name = "r2" if types.get(target) in ("number", "date") else "auc"
    try:
        scores = [ka.metrics.utility_score(rows, test, target) for rows in (generated, training)]
    except InputError as error:
        say(f"usefulness is not measured. {error}")
        return {}
    return {name: scores[0], f"real_{name}": scores[1]}


def _some(frame: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    return frame.sample(count, random_state=seed) if len(frame) > count else frame


def frame_as_csv(frame: pd.DataFrame) -> str:
    columns: list[list[Any]] = [[name, *map(as_cell, x.array)] for name, x in frame.items()]
    return as_csv(zip(*columns, strict=True))
