"""Plots that label a self-organizing map's cells: with classes, names, segments or words."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tfidf import TfIdf, distinctive_words
from keras_attn.errors import InputError, check_positive
from keras_attn.plotting.cells import (
    EMPTY,
    cell_numbers,
    check_map,
    column_of,
    draw_borders,
    draw_cells,
    label_regions,
    map_axes,
    segments_of,
)
from keras_attn.plotting.style import DISTINCT_COLOURS, Figure, class_colours, figure_of, ink_on

_MOST_CLASSES = 20
_TINT = (0.8, 0.89, 0.96)


def class_map(
    som: Any,
    x: Any,
    y: Any,
    *,
    pies: bool = False,
    borders: bool = False,
    cmap: Any = None,
    title: str | None = None,
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Colour each cell by the majority class of its rows. Past 20 classes, write the names in.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        y: The class of each row, (n,), or the name of a column of `x`.
        pies: Draw a pie of all the classes in each cell, whose area grows with its rows.
        borders: Draw the borders of its segments.
        cmap: A matplotlib colormap, or its name. The default colours suit colour-blind readers.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, the rows do not fit it, or pies would have more than 20
            classes.
    """
    from matplotlib.patches import Patch

    check_map(som)
    y = column_of(x, y, len(x)) if isinstance(y, str) else y
    if pies:
        cells = cell_numbers(som, x)
        counts = pd.crosstab(cells, column_of(x, y, len(cells)).astype(object)).drop(
            -1, errors="ignore"
        )
        labels, present = [], {*counts.columns}
    else:
        labels = som.label_map(x, y).ravel().tolist()
        present = {*labels} - {None}
    classes = sorted(present, key=lambda c: (len(str(c)) if str(c).isdigit() else 0, str(c)))
    title = ("Classes" if pies else "Commonest class") if title is None else title
    if len(classes) > _MOST_CLASSES:
        if pies:
            raise InputError(f"Pies show at most {_MOST_CLASSES} classes, not {len(classes)}.")
        names = [[] if label is None else _wrapped(label) for label in labels]
        return _write_in_cells(som, names, borders, title, ax, path)
    colours = dict(zip(classes, class_colours(len(classes), cmap), strict=True)) | {None: EMPTY}
    # More colours than these cannot be told apart, so the cells then have letters too.
    letters = dict(zip(classes, "ABCDEFGHIJKLMNOPQRST", strict=False))
    letters = letters if len(classes) > DISTINCT_COLOURS and not pies else {}
    keys = {c: f"{letters.get(c, '')}  {c}".strip().lstrip("_") for c in classes}
    keys |= {None: "no rows of any class"} if None in labels else {}
    with map_axes(som, ax, title, path, key=1.6) as axes:
        fills = [colours[label] for label in labels] or [EMPTY]
        draw_cells(axes, som, borders=borders, facecolors=fills)
        if pies:
            _draw_pies(axes, som, counts[classes], [colours[name] for name in classes])
        for (down, across), label in zip(som.positions.reshape(-1, 2), labels, strict=False):
            if label in letters:
                style = {"c": ink_on(colours[label]), "size": min(8, 160 / max(som.shape))}
                axes.text(across, down, letters[label], ha="center", va="center", **style)
        patches = [Patch(color=colours[label]) for label in keys]
        axes.legend(patches, keys.values(), loc="center left", bbox_to_anchor=(1, 0.5))
    return figure_of(axes)


def _draw_pies(axes: Any, som: Any, counts: pd.DataFrame, colours: list[Any]) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Wedge

    centres, most = som.positions.reshape(-1, 2)[:, ::-1], counts.sum(axis=1).max()
    wedges = []
    for cell, own in zip(counts.index, counts.to_numpy(), strict=True):
        radius = 0.47 * max(0.35, (own.sum() / most) ** 0.5)  # a smaller one could not be read
        ends = 360 * np.cumsum([0, *own]) / own.sum() - 90
        for index in np.flatnonzero(own):
            wedges.append(Wedge(centres[cell], radius, *ends[index : index + 2], fc=colours[index]))
    axes.add_collection(PatchCollection(wedges, match_original=True))


def _wrapped(label: Any) -> list[str]:
    return textwrap.wrap(str(label), 12, max_lines=3, placeholder="…")


def cell_names(
    som: Any,
    x: Any,
    names: Any,
    *,
    most: int | None = None,
    borders: bool = False,
    title: str = "",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Write the name of every row in its cell, nearest to the prototype first.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        names: A name for each row, or the name of a column of `x`.
        most: Write at most so many in a cell, and then how many more it has.
        borders: Draw the borders of its segments.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or there is not one name for each row.
    """
    check_positive(most=most)
    cells = cell_numbers(som, x)
    column = column_of(x, names, len(cells)).fillna("").map(str)
    order = np.argsort(som.quantization_error(x, per_row=True), kind="stable")
    by_cell = column[order].groupby(cells[order]).agg(list)
    lines = []
    for own in (by_cell.get(cell, []) for cell in range(som.map.cells)):
        shown = [name if len(name) <= 22 else f"{name[:21]}…" for name in own[:most]]
        lines.append(shown + [f"and {len(own) - len(shown):,} more"] * (len(shown) < len(own)))
    return _write_in_cells(som, lines, borders, title, ax, path)


def _write_in_cells(
    som: Any, lines: list[list[str]], borders: bool, title: str, ax: Any, path: FilePath | None
) -> Figure:
    # What each cell's text needs, in multiples of the font's size.
    needs = [max(0.62 * max(map(len, own), default=1), 1.45 * len(own)) for own in lines]
    inches = np.quantile(needs, 0.95) * 7 / 72 * max(som.shape)
    with map_axes(som, ax, title, path, longest=min(16, max(6, inches))) as axes:
        draw_cells(axes, som, borders=borders, facecolors=[_TINT if x else EMPTY for x in lines])
        figure_of(axes).draw_without_rendering()  # fixes the size of a cell
        points = axes.bbox.width / abs(np.ptp(axes.get_xlim())) * 72 / axes.figure.dpi
        for (down, across), own, need in zip(
            som.positions.reshape(-1, 2), lines, needs, strict=True
        ):
            if own:
                size = min(7, points / need)
                axes.text(across, down, "\n".join(own), ha="center", va="center", size=size)
    return figure_of(axes)


def segment_map(
    som: Any,
    names: Iterable[str] | None = None,
    *,
    cmap: Any = None,
    title: str = "Segments",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw the segments, each with its border and its number.

    Args:
        som: A `SOM` or `DeepSOM`, after `segment`.
        names: A name for each segment, in place of its number.
        cmap: A matplotlib colormap, or its name. The default colours suit colour-blind readers.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` has no segments, or there is not one name for each.
    """
    count = (groups := segments_of(som)).max() + 1
    if len(labels := [*map(str, range(count) if names is None else names)]) != count:
        raise InputError(f"Expected a name for each of {count} segments. Received: {len(labels)}")
    with map_axes(som, ax, title, path) as axes:
        _draw_regions(axes, som, groups, dict(enumerate(labels)), cmap)
    return figure_of(axes)


def word_map(
    som: Any,
    regions: int | None = None,
    *,
    x: Any = None,
    texts: Iterable[str] | None = None,
    stop_words: Iterable[str] | None = None,
    cmap: Any = None,
    title: str = "Regions and their words",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Label each region of a map of documents with the three words that set it apart.

    Args:
        som: A trained map of documents, or of their embeddings.
        regions: How many to cluster the cells into, at most the number of cells. By default they
            are the map's segments, or else 10.
        x: The rows, as the map takes them. A map with no `vectorizer` needs them.
        texts: The text of each row, if `x` is not texts.
        stop_words: For a map with no `vectorizer`, words to leave out, as for `TfIdf`.
        cmap: A matplotlib colormap, or its name. The default colours suit colour-blind readers.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map of documents, and no texts are given.
    """
    check_map(som)
    if regions is None and som.segments is not None:
        groups = segments_of(som)
    else:
        groups = som.cluster(min(10 if regions is None else regions, som.map.cells)).ravel()
    if stop_words is not None and som.vectorizer is not None:
        raise InputError("This map has its own words. Give `stop_words` to `TfIdf.from_texts`.")
    if x is None:
        if texts is not None or som.embedder is not None:
            raise InputError("Give the rows as `x`, so that each text can be placed in its region.")
        words = som.top_words(3, groups)
    else:
        cells = cell_numbers(som, x)
        documents = column_of(x, [*(x if texts is None else texts)], len(cells)).tolist()
        vectorizer = som.vectorizer or TfIdf.from_texts(documents, stop_words=stop_words)
        words = distinctive_words(vectorizer, documents, np.where(cells < 0, -1, groups[cells]), 3)
    with map_axes(som, ax, title, path, longest=6.0) as axes:
        _draw_regions(axes, som, groups, {g: "\n".join(top) for g, top in words.items()}, cmap)
    return figure_of(axes)


def _draw_regions(
    axes: Any, som: Any, groups: np.ndarray, labels: dict[int, str], cmap: Any
) -> None:
    tints, points = (
        0.45 + 0.55 * class_colours(groups.max() + 1, cmap),
        som.positions.reshape(-1, 2),
    )
    draw_cells(axes, som, facecolors=tints[groups])
    draw_borders(axes, som, groups, 0.9)
    label_regions(axes, [(points[groups == group], text) for group, text in labels.items()])
