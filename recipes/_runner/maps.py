"""What the `som` recipe tells about a trained map: its tables, its pictures and its page."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keras_attn_recipes._runner import say
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.tables import as_frame, results_last

import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.preprocessing.column_types import infer_type
from keras_attn.data.readers.examples import Examples
from keras_attn.errors import InputError
from keras_attn.models.som.base import PrototypeModel

PICTURES = (
    "u-matrix",
    "hits",
    "segments",
    "classes",
    "components",
    "words",
    "prototypes",
    "photos",
)
TABLES = ("numbers", "table")


@dataclass(frozen=True)
class Embedded(Examples):
    """Examples whose `values` are the embeddings of their `originals`."""

    originals: Any = None

    @classmethod
    def of(cls, originals: Examples, values: np.ndarray) -> "Embedded":
        return cls(
            **{**vars(originals), "kind": "embeddings", "values": values}, originals=originals
        )

    def take(self, rows: np.ndarray) -> "Embedded":
        return Embedded.of(self.originals.take(rows), self.values[rows])


def contents(data: Examples, kind: str) -> Any:
    """Return the examples' documents or images, whichever is asked for, if they have them."""
    originals = getattr(data, "originals", data)
    return originals.values if originals.kind == kind else None


def shown_columns(data: Examples, schema: ka.data.Schema) -> pd.DataFrame:
    """Return all the user's columns, also those left out of training, by line of the file."""
    table, originals = data.table, getattr(data, "originals", data)
    used = as_frame(originals) if originals.kind in TABLES else pd.DataFrame()
    label, found = schema.recorded(table, "label"), {}
    for index, name in enumerate(table.columns):
        name = name if name and name not in found else f"{name} (column {index + 1})".strip()
        if name in used:
            found[name] = used[name].array
        elif index == label or (name == "label" and not originals.columns):
            found[name] = table.categories(index)
        else:
            cells = table.strings(index)
            found[name] = cells.mask(cells == "").array
            if infer_type(name, table.cells.iloc[:, index], table.sample(index)) == "number":
                with suppress(InputError):  # a column may be left out because it cannot be read
                    found[name] = table.numbers(index)
    if originals.kind == "documents" and not originals.columns:
        found["text"] = originals.values
    lines = table.cells.index.rename("line") if originals.columns else None
    return pd.DataFrame(found, lines, copy=False)


def assignments(model: PrototypeModel, data: Examples, classify: bool = False) -> str:
    """Return the user's rows, in order, as CSV, each with its place on the map, if it has one."""
    placed = model.assign(data.values)
    added: Config = {name: placed[name] for name in ("row", "column")}
    added["distance"] = [f"{distance:.6g}" for distance in placed["distance"]]
    if classify:
        added["class"] = model.classify(data.values)
    if model.segments is not None:
        added["segment"] = placed["segment"]
    if model.anomaly_reference is not None:
        odd = model.anomalies(data.values, count=1)
        added["anomaly"] = [f"{score:.3f}" for score in odd["score"]]
        if data.kind in TABLES:
            added["anomaly_column"] = odd["column_1"]
    is_placed = placed["distance"].notna()
    added = {name: np.where(is_placed, np.asarray(x, object), "") for name, x in added.items()}
    return results_last(data.table, added, "som")


def profile_as_csv(profile: pd.DataFrame) -> str:
    def written(value: Any) -> Any:
        if isinstance(value, list):
            return " ".join(map(str, value))
        return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else value

    rows = (map(written, row) for row in profile.itertuples())
    return as_csv([["segment", *profile.columns], *rows])


def describe_segments(profile: pd.DataFrame) -> None:
    for segment, own in profile.iterrows():
        text = own.get("words") or own["description"]
        say(f"segment {segment}, {own['share']:.1%} of the examples{text and ': '}{text}")


def write_page(
    model: PrototypeModel,
    data: Examples,
    new: Examples | None,
    folder: RunFolder,
    stop_words: list[str] | None,
    profile: pd.DataFrame | None = None,
) -> None:
    def shown(own: Examples, prefix: str = "") -> Config:
        table, images = (
            shown_columns(own, model.schema or ka.data.Schema()),
            contents(own, "images"),
        )
        return {f"{prefix}table": table, f"{prefix}images": images}

    options = shown(data) | ({} if new is None else {"new": new.values, **shown(new, "new_")})
    if profile is None and model.segments is not None:
        profile = profile_of(model, data, options["table"], stop_words)
    title = f"Map of {Path(data.table.source).name}"
    folder.draw(
        "map.html",
        ka.plotting.explorer,
        model,
        data.values,
        profile=profile,
        title=title,
        **options,
    )


def profile_of(
    model: PrototypeModel, data: Examples, table: pd.DataFrame, stop_words: list[str] | None
) -> pd.DataFrame:
    own = None if model.vectorizer else stop_words
    return model.profile(data.values, table, texts=contents(data, "documents"), stop_words=own)


def draw(
    model: PrototypeModel, data: Examples, folder: RunFolder, stop_words: list[str] | None
) -> None:
    plots, x = ka.plotting, data.values
    pictures: Config = {
        "u-matrix": partial(plots.u_matrix, robust=True),
        "hits": partial(plots.hit_map, x=x),
        "segments": plots.segment_map,
    }
    if data.labels is not None:
        pictures["classes"] = partial(plots.class_map, x=x, y=data.labels)
    if data.kind in TABLES:
        pictures["components"] = plots.component_planes
    elif data.kind == "documents":
        pictures["words"] = plots.word_map
    elif data.kind == "images":
        pictures["prototypes"] = plots.prototype_images
    elif (texts := contents(data, "documents")) is not None:
        pictures["words"] = partial(plots.word_map, x=x, texts=texts, stop_words=stop_words)
    if (images := contents(data, "images")) is not None:
        pictures["photos"] = partial(plots.nearest_images, x=x, images=images)
    for name, picture in pictures.items():
        folder.draw(f"{name}.png", picture, model)


def note_odd_columns(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        if column.iloc[:100].nunique() < 2 and column.nunique() < 2:
            say(f"column {name!r} is constant, so it has no say in where a row is placed")
        elif column.dtype.kind == "f" and len(column) > 5 and (np.diff(column) == 1).all():
            say(f"column {name!r} counts the rows: if it is only an id, --drop it")


def note_far_rows(model: PrototypeModel, data: Examples) -> None:
    """Even a row in the wrong units has a nearest cell, so say when it is nowhere near."""
    if not model.standardize or model.vectorizer:
        return
    source = data.table.source
    deviations = model.quantization_error(data.values, per_row=True) / np.sqrt(len(data.columns))
    if len(far := np.flatnonzero(deviations > 5)):
        say(
            f"warning: {source}, line {data.table.cells.index[far[0]]} is over 5 standard "
            f"deviations from every cell, on average over its columns (rows as far: {len(far):,}). "
            "Are the units right?"
        )
    elif model.anomaly_reference is not None and data.kind in TABLES:
        odd = model.anomalies(data.values, count=1).query("score > 0.99")
        if len(odd) >= max(3, len(deviations) / 2):
            say(
                f"warning: {len(odd):,} of the {len(deviations):,} rows of {source} have an "
                f"anomaly score over 0.99, most often for {odd['column_1'].mode()[0]!r}. "
                "Are its units right?"
            )
