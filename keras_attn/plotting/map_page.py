"""A web page on which to explore a map. This file gathers its data, and `map_page.js` draws it."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from keras_attn._core.types import Config, FilePath
from keras_attn.data.preprocessing.typed_columns import table_of, typed_columns
from keras_attn.errors import InputError, check_positive
from keras_attn.plotting.cells import border_lines, cell_numbers, check_map, corners_of, segments_of
from keras_attn.plotting.samples import as_colours
from keras_attn.plotting.style import DISTINCT_COLOURS, class_colours

_MOST_BYTES = 4_500_000  # of rows; plotly.js takes as much again
_MOST_VALUES = 400_000  # of all the ways to colour the cells
_MOST_SHARES = 8  # values of a category that can each colour the map
_THUMBNAIL, _THUMBNAIL_BYTES = 72, 2600


class Page(str):
    """HTML that a notebook shows in a frame, apart from the notebook's own styles and scripts."""

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:56rem;border:0"'
        return f'<iframe {frame} title="Map explorer" srcdoc="{escape(self)}"></iframe>'

    def __repr__(self) -> str:
        return f"<a web page of {len(self):,} characters>"


def explorer(
    som: Any,
    x: Any,
    path: FilePath | None = None,
    *,
    table: Any = None,
    images: Any = None,
    new: Any = None,
    new_table: Any = None,
    new_images: Any = None,
    profile: pd.DataFrame | None = None,
    max_rows: int = 50_000,
    title: str = "Map explorer",
) -> str:
    """Write a page on which to colour the map by any column, and to see who is in each cell.

    It is one file, which needs no network and no server. The colours and the counts come from all
    the rows. If these are too many to hold, the page lists a random sample with a row from every
    cell, and says so.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        path: Where to save the page.
        table: The columns to show, with a row for each of `x`. By default, `x` itself.
        images: An image to show for each row. By default, `x` if it is images.
        new: Further rows like `x`, to mark where they landed. They do not count in the colours.
        new_table: As `table`, for the new rows.
        new_images: As `images`, for the new rows.
        profile: The result of `som.profile`, whose descriptions are shown. By default it is made.
        max_rows: The most rows to list, of `x` and again of `new`. Long rows lower it, so that the
            page stays near 10 MB at most.
        title: The page's title.

    Returns:
        The HTML, which a notebook shows as the page.

    Raises:
        InputError: If `som` is not a map, the rows do not fit it, or a table has another length.
    """
    from matplotlib import colormaps
    from plotly.offline import get_plotlyjs

    check_map(som)
    check_positive(max_rows=max_rows)
    if new is None and not (new_table is None and new_images is None):
        raise InputError("`new_table` and `new_images` describe the rows of `new`. Give those too.")
    budget = _MOST_BYTES if new is None else _MOST_BYTES // 2
    cells = cell_numbers(som, x)
    frame = table_of(x, table, som.columns, len(cells))
    sets = [_row_set(som, cells, frame, _images_of(x, images), max_rows, budget)]
    if new is not None:
        landed = cell_numbers(som, new)
        shown = table_of(new, new_table, som.columns, len(landed))
        sets.append(_row_set(som, landed, shown, _images_of(new, new_images), max_rows, budget))

    layers = [
        _numeric_layer("U-matrix", som.u_matrix().ravel(), "mean distance to neighbours", "bone_r"),
        _numeric_layer("Hits", np.array(sets[0]["hits"]), "rows", "Blues"),
    ]
    data: Config = {"shape": som.shape, "corners": corners_of(som).round(3).tolist(), "sets": sets}
    if som.segments is not None:
        groups = segments_of(som)
        profile = som.profile(x, frame) if profile is None else profile
        texts = profile.reindex(columns=["words", "description"], fill_value="")
        notes = ["; ".join(filter(None, own)) for own in texts.itertuples(index=False)]
        names = [f"segment {number}" for number in range(len(notes))]
        layers.insert(0, _category_layer("Segment", groups, names) | {"notes": notes})
        data |= {
            "segments": groups.tolist(),
            "borders": border_lines(som, groups).round(3).tolist(),
        }
    of_columns = [*_column_layers(typed_columns(frame, som.table_encoder), cells, som.map.cells)]
    # The shares of single values give way first.
    kept = sorted(of_columns, key=lambda x: "is_share" in x)[
        : max(20, _MOST_VALUES // som.map.cells)
    ]
    data["layers"] = [*layers, *(layer for layer in of_columns if any(layer is x for x in kept))]
    data["omitted"] = len(of_columns) - len(kept)
    steps = np.linspace(0, 1, 32)
    data["scales"] = {x: _as_hex(colormaps[x](steps)) for x in ("bone_r", "Blues", "viridis")}

    own = files("keras_attn.plotting")
    page = Template(own.joinpath("map_page.html").read_text("utf-8")).substitute(
        title=escape(title),
        # With no `<`, no cell can end the script that holds it.
        data=json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
        script=own.joinpath("map_page.js").read_text("utf-8"),
    )
    if path is not None:
        Path(path).write_text(page, encoding="utf-8", errors="backslashreplace")
    return Page(page)


def _images_of(x: Any, images: Any) -> Any:
    return x if images is None and len(getattr(x, "shape", ())) in (3, 4) else images


def _row_set(
    som: Any, cells: np.ndarray, frame: pd.DataFrame, images: Any, max_rows: int, budget: int
) -> Config:
    """Return the rows to list, with each column as its distinct texts and a code for each row."""
    if images is not None and len(images) != len(cells):
        raise InputError(f"Expected an image for each of {len(cells):,} rows: {len(images):,}")
    if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.columns.empty:
        frame = frame.reset_index(allow_duplicates=True)
    order = np.random.default_rng(0).permutation(len(cells))
    firsts = np.unique(cells[order], return_index=True)[1]
    order = np.concatenate([order[firsts], np.delete(order, firsts)])[:max_rows]
    columns = [_as_texts(values) for _, values in frame.iloc[order].items()]
    # A text costs its length once, and each row costs the digits of its code.
    sizes = np.full(len(order), 5 + _THUMBNAIL_BYTES * (images is not None))
    for codes, texts in columns:
        sizes += 1 + len(str(len(texts)))
        lengths = [len(text.encode(errors="replace")) + 3 for text in texts]
        sizes[np.unique(codes, return_index=True)[1]] += lengths
    count = max(1, int(np.searchsorted(sizes.cumsum(), budget)))
    by_row = np.argsort(order[:count])
    rows = order[by_row]
    return {
        "total": len(cells),
        "hits": np.bincount(cells[cells >= 0], minlength=som.map.cells).tolist(),
        "cells": cells[rows].tolist(),
        "names": [*map(str, frame.columns)],
        "codes": [codes[by_row].tolist() for codes, _ in columns],
        "texts": [texts[: codes[by_row].max() + 1] for codes, texts in columns],
        "images": None if images is None else [_thumbnail(images[row]) for row in rows],
    }


def _as_texts(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's code and each code's text, in the order in which they first occur."""
    written = values.astype(str) if values.dtype.kind in "fM" else values.astype(object).map(str)
    written = written.str.removesuffix(".0") if values.dtype.kind == "f" else written
    codes, texts = pd.factorize(written.where(values.notna().to_numpy(), "").to_numpy(object))
    return codes, texts.tolist()


def _thumbnail(pixels: Any) -> str:
    from PIL import Image

    colours = (255 * as_colours([pixels])[0]).round().astype("uint8")
    image = Image.fromarray(colours.repeat(3 // colours.shape[2], axis=2))
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(file := io.BytesIO(), "JPEG", quality=75, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def _column_layers(
    columns: dict[str, tuple[str, pd.Series]], cells: np.ndarray, count: int
) -> Iterator[Config]:
    """Yield the ways to colour the cells by the user's columns."""
    for name, (kind, values) in columns.items():
        if kind in ("text", "id") or not values[cells >= 0].notna().any():
            continue
        if kind == "category":
            yield from _category_layers(name, values, cells, count)
            continue
        if kind == "date":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        means = values.groupby(cells).mean().reindex(range(count)).to_numpy("float64")
        form = {"boolean": "share", "date": "date"}.get(kind, "number")
        yield _numeric_layer(name, means, "share of yes" if form == "share" else "mean", form=form)


def _category_layers(
    name: str, values: pd.Series, cells: np.ndarray, count: int
) -> Iterator[Config]:
    common = values.value_counts().index[:DISTINCT_COLOURS]
    has_other = values.nunique() > len(common)
    common = common[:-1] if has_other else common
    codes, is_known = common.get_indexer(values), values.notna().to_numpy() & (cells >= 0)
    counts = np.zeros((count, len(common) + has_other))
    np.add.at(counts, (cells[is_known], codes[is_known]), 1)  # the code of the others is -1
    totals = counts.sum(axis=1)
    commonest = np.where(totals > 0, counts.argmax(axis=1), -1)
    yield _category_layer(name, commonest, [*common, *["(other)"] * has_other])
    for value, own in zip(common[:_MOST_SHARES], counts.T, strict=False):
        shares = own / np.where(totals > 0, totals, np.nan)
        layer = _numeric_layer(f"{name} = {value}", shares, "share of rows", form="share")
        yield layer | {"is_share": True}


def _numeric_layer(
    name: str, values: np.ndarray, meaning: str, scale: str = "viridis", form: str = "number"
) -> Config:
    digits = 10 if form == "date" else 6
    return {
        "name": name,
        "meaning": meaning,
        "values": [None if np.isnan(x) else float(f"{x:.{digits}g}") for x in values],
        "scale": scale,
        "form": form,
    }


def _category_layer(name: str, codes: np.ndarray, labels: list[Any]) -> Config:
    return {
        "name": name,
        "values": [None if code < 0 else code for code in codes.tolist()],
        "labels": [*map(str, labels)],
        "colours": _as_hex(0.25 + 0.75 * class_colours(len(labels))),
    }


def _as_hex(colours: np.ndarray) -> list[str]:
    from matplotlib.colors import to_hex

    return [*map(to_hex, colours)]
