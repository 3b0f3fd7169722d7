"""Plots that colour a self-organizing map's cells by a number."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.typed_columns import typed_column
from keras_attn.errors import InputError, check_choice, listed
from keras_attn.plotting.cells import (
    EMPTY,
    cell_numbers,
    check_map,
    column_of,
    draw_cells,
    map_axes,
    size_of,
)
from keras_attn.plotting.style import Figure, figure_of, ink_on, panels

_MOST_PLANES = 24
_STATISTICS = ("mean", "median", "sum", "min", "max")


def u_matrix(
    som: Any,
    *,
    borders: bool = False,
    robust: bool = False,
    cmap: Any = "bone_r",
    title: str = "U-matrix",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw the U-matrix: each prototype's mean distance to its neighbours.

    Dark ridges separate clusters.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        borders: Draw the borders of its segments.
        robust: End the colour scale at the 2nd and 98th percentiles of the cells.
        cmap: A matplotlib colormap, or its name.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map.
    """
    with map_axes(som, ax, title, path, key=1) as axes:
        style = {"robust": robust, "borders": borders, "cmap": cmap}
        _colour(axes, som, som.u_matrix().ravel(), "mean distance to neighbours", **style)
    return figure_of(axes)


def hit_map(
    som: Any,
    x: Any,
    *,
    borders: bool = False,
    robust: bool = False,
    cmap: Any = "Blues",
    title: str = "Hits",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw the hit histogram: for how many rows each cell is the best matching unit (BMU).

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        borders: Draw the borders of its segments.
        robust: End the colour scale at the 98th percentile of the cells.
        cmap: A matplotlib colormap, or its name.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or the rows do not fit it.
    """
    with map_axes(som, ax, title, path, key=1) as axes:
        hits, style = som.hits(x).ravel(), {"robust": robust, "borders": borders, "cmap": cmap}
        cells = _colour(axes, som, hits, "examples", low=0, **style)
        cells.colorbar.ax.locator_params(axis="y", integer=True)
        if ax is None and max(som.shape) * (2 + len(str(hits.max()))) <= 70:
            for (down, across), count in zip(som.positions.reshape(-1, 2), hits, strict=True):
                ink = ink_on(cells.to_rgba(count))
                axes.text(across, down, count or "", ha="center", va="center", c=ink, size=7)
    return figure_of(axes)


def cell_values(
    som: Any,
    x: Any,
    values: Any,
    ax: Any = None,
    *,
    share_of: Any = None,
    statistic: str = "mean",
    borders: bool = False,
    robust: bool = False,
    cmap: Any = "viridis",
    title: str | None = None,
    path: FilePath | None = None,
) -> Figure:
    """Colour each cell by a value of its rows, such as their spend or their share of churn.

    A cell with no value is grey.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        values: The name of a column of `x`, or a value for each row. It need not have been used in
            training. Booleans give the share of yes, and two categories that of the rarer.
        ax: The axes to draw on. By default, those of a new figure.
        share_of: One of the values, whose share of the rows to draw.
        statistic: Of numbers: `"mean"`, `"median"`, `"sum"`, `"min"` or `"max"`.
        borders: Draw the borders of its segments.
        robust: End the colour scale at the 2nd and 98th percentiles of the cells.
        cmap: A matplotlib colormap, or its name.
        title: The title above the map. By default, the column's name.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If there is no such column, or `values` are categories and need `share_of`.
    """
    check_choice("statistic", statistic, _STATISTICS)
    cells = cell_numbers(som, x)
    column = column_of(x, values, len(cells))
    numbers, label = _as_numbers(column, share_of)
    if label and statistic != "mean":
        raise InputError(f"`statistic` is for numbers, and these values give a {label}.")
    found = numbers[numbers.notna()].groupby(cells[numbers.notna()]).agg(statistic)
    found = found.reindex(range(som.map.cells)).to_numpy("float64")
    if np.isnan(found).all():
        raise InputError("No row has both a value and a place on the map.")
    title = str(column.name or "") if title is None else title
    with map_axes(som, ax, title, path, key=1) as axes:
        drawn = _colour(axes, som, found, label or statistic, robust, borders=borders, cmap=cmap)
        if label:
            drawn.colorbar.ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure_of(axes)


def _as_numbers(column: pd.Series, share_of: Any) -> tuple[pd.Series, str | None]:
    """Return the numbers to average and, if their mean is a share, what it is the share of."""
    kind, values = typed_column(column, None if share_of is None else "category")
    if kind in ("number", "boolean"):
        return values, "share of yes" if kind == "boolean" else None
    if kind == "date":
        return values.dt.year + (values.dt.dayofyear - 1) / 365.25, None
    counts = values.value_counts()
    if share_of is None and len(counts) != 2:
        raise InputError(
            f"The values are not numbers. Give `share_of`, one of {listed(counts.index, 8)}; or "
            "draw them with `class_map`."
        )
    name = counts.index[-1] if share_of is None else typed_column(pd.Series([share_of]), kind)[1][0]
    if name not in counts.index:
        raise InputError(f"No row has the value {share_of!r}, only: {listed(counts.index, 8)}")
    return (values == name).astype(float).where(values.notna()), f"share of {name}"


def component_planes(
    som: Any,
    names: Sequence[str] | None = None,
    *,
    columns: Sequence[Any] | None = None,
    borders: bool = False,
    robust: bool = False,
    cmap: Any = "viridis",
    title: str | None = None,
    axes: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw each column's value in the prototypes, in the data's units.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        names: A name for each column. By default they are the map's own, or numbers.
        columns: Those to draw, by name or by number from 0; by default at most 24. A category has a
            plane for each value, such as `"plan=pro"`, and its own name stands for all of them.
        borders: Draw the borders of its segments.
        robust: End each colour scale at the 2nd and 98th percentiles of the cells.
        cmap: A matplotlib colormap, or its name.
        title: The title above the planes.
        axes: The axes to draw on, one for each plane. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, there is not one name for each column, or no such column.
    """
    check_map(som)
    values = som.codebook.reshape(-1, som.codebook.shape[-1]).T
    if names is None or not len(names):
        names = som.columns or [f"column {n + 1}" for n in range(len(values))]
    if len(names := [*names]) != len(values):
        raise InputError(f"Expected {len(values)} names. Received: {len(names)}")
    shown = [*range(len(values))][:_MOST_PLANES]
    if columns is not None:
        shown = _chosen_planes(som, names, [columns] if isinstance(columns, str) else columns)
    elif som.table_encoder is not None:  # of many categories, most are rare and their planes flat
        spread = values.std(axis=1) / som.table_encoder.scaling.scales
        shown = sorted(np.argsort(-spread, kind="stable")[:_MOST_PLANES])
    if title is None and columns is None and axes is None and len(shown) < len(values):
        which = "most varied" if som.table_encoder else "first"
        title = f"The {which} {len(shown)} of {len(values)} columns"
    down = ceil(len(shown) / (4 if len(shown) <= 8 else 5))
    across, (width, height) = ceil(len(shown) / down), size_of(som, 2.0)
    size = across * (width + 0.8), down * (height + 0.5)
    with panels(axes, size, path, len(shown), across) as found:
        for own, index in zip(found, shown, strict=True):
            style = {"robust": robust, "borders": borders, "cmap": cmap, "numbered": False}
            _colour(own, som, values[index], "", **style).colorbar.ax.tick_params(labelsize=7)
            own.set_title(names[index] if len(names[index]) <= 32 else f"{names[index][:31]}…")
        if title:
            found[0].figure.suptitle(title)
    return figure_of(found[0])


def _chosen_planes(som: Any, names: list[str], columns: Sequence[Any]) -> list[int]:
    owners = som.table_encoder.feature_columns if som.table_encoder else names
    shown: list[int] = []
    for column in columns:
        found = [i for i, own in enumerate(zip(names, owners, strict=True)) if column in (i, *own)]
        if not found:
            raise InputError(f"The map has no column {column!r}, only: {listed(names, 30)}")
        shown += found
    if not shown:
        raise InputError("`columns` is empty, so there is nothing to draw.")
    return shown


def _colour(
    axes: Any,
    som: Any,
    values: np.ndarray,
    label: str,
    robust: bool,
    low: float | None = None,
    **style: Any,
) -> Any:
    """Colour the cells, and add a colour bar whose pointed ends stand for values beyond it."""
    from matplotlib import colormaps

    least, most = np.nanpercentile(values, (2, 98) if robust else (0, 100))
    if least == most:
        least, most = np.nanmin(values), np.nanmax(values)
    least = least if low is None else low
    style["cmap"] = colormaps.get_cmap(style["cmap"]).with_extremes(bad=EMPTY)
    cells = draw_cells(axes, som, array=values, clim=(least, most), **style)
    beyond = int(np.nanmin(values) < least) + 2 * int(np.nanmax(values) > most)
    options = {"label": label, "extend": ("neither", "min", "max", "both")[beyond]}
    # An inset is as tall as the map itself, in whatever layout the user's figure has.
    axes.figure.colorbar(cells, cax=axes.inset_axes((1.04, 0, 0.045, 1)), **options)
    return cells
