"""What `keras-attn som` writes about a trained map."""

from functools import partial
from itertools import chain
from math import isnan
from typing import Any

from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.program import say

import numpy as np

from keras_attn import plotting
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.readers.examples import Examples
from keras_attn.models.maps.topology import Topology

PICTURES = ("u-matrix", "hits", "classes", "components", "words", "prototypes")
OUTPUTS = ("assignments.csv", *(f"{name}.png" for name in PICTURES))


def measure(model: Topology, data: Examples) -> dict[str, float]:
    metrics = {
        "quantization_error": model.quantization_error(data.values),
        "topographic_error": model.topographic_error(data.values),
    }
    if data.labels is not None:
        metrics["purity"] = model.purity(data.values, data.labels)
        if model.labels is not None:
            known = np.array([label is not None for label in data.labels])
            guesses = model.classify(data.values[known]).astype(str)
            metrics["accuracy"] = float(np.mean(guesses == data.labels[known]))
    return metrics


def assignments(model: Topology, data: Examples, classify: bool = False) -> str:
    """Give the user's rows, in order, as CSV, each with its place. A row with no value has none."""
    distances = model.quantization_error(data.values, per_row=True)
    added = dict(zip(("row", "column"), model.predict(data.values).T, strict=True))
    added["distance"] = [f"{distance:.6g}" for distance in distances]
    if classify:
        added["class"] = model.classify(data.values)
    # Where the user has a column of one of these names, theirs keeps it.
    names = [f"som_{name}" if name in data.table.columns else name for name in added]
    places = zip(data.table.rows, distances, *added.values(), strict=True)
    rows = ([*cells, *([""] * len(new) if isnan(gap) else new)] for cells, gap, *new in places)
    return as_csv(chain([[*data.table.columns, *names]], rows))


def note_far_rows(model: Topology, data: Examples) -> None:
    """Even a row in the wrong units has a nearest cell, so say when it is nowhere near."""
    if not model.standardize or model.vectorizer:
        return
    deviations = model.quantization_error(data.values, per_row=True) / np.sqrt(model.width)
    if len(far := np.flatnonzero(deviations > 5)):
        say(
            f"warning: {data.table.source}, line {data.table.lines[far[0]]} is over 5 standard "
            f"deviations a column from every cell ({len(far)} such in all). Are the units right?"
        )


def draw(model: Topology, data: Examples, folder: RunFolder, regions: int) -> None:
    pictures: dict[str, Any] = {
        "u-matrix": plotting.u_matrix,
        "hits": partial(plotting.hit_map, x=data.values),
    }
    if data.labels is not None:
        pictures["classes"] = partial(plotting.class_map, x=data.values, y=data.labels)
    if data.kind == "numbers":
        pictures["components"] = plotting.component_planes
    elif data.kind == "documents":
        pictures["words"] = partial(plotting.word_map, regions=regions)
    else:
        pictures["prototypes"] = plotting.prototype_images
    for name, picture in pictures.items():
        with folder.writing(f"{name}.png") as path:
            picture(model, path=path)
