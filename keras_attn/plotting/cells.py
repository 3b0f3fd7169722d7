"""Drawing a map's lattice: its cells, its ticks, the borders of its segments and their labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError, listed
from keras_attn.plotting.style import panels

EMPTY = (0.93, 0.93, 0.93)


def check_map(som: Any) -> None:
    if not hasattr(som, "positions"):
        raise InputError(
            "Expected a `SOM`, a `DeepSOM`, or the `som_` of a scikit-learn estimator. To draw a "
            "`SOMLayer`, give its `codebook` to `SOM.set_codebook`. "
            f"Received: {type(som).__name__}"
        )


def size_of(som: Any, longest: float = 4.5) -> tuple[float, float]:
    """Return the width and the height, in inches, at which to draw a map."""
    check_map(som)
    height, width = np.ptp(som.positions, axis=(0, 1)) + 1
    return tuple(np.maximum(longest * np.array([width, height]) / max(width, height), longest / 4))


@contextmanager
def map_axes(
    som: Any, ax: Any, title: str, path: FilePath | None, longest: float = 4.5, key: float = 0.0
) -> Iterator[Any]:
    """Yield the axes of one map, with `key` inches beside it for a colour bar or a legend."""
    width, height = size_of(som, longest)
    with panels(ax, (width + key, height + 0.6), path) as (axes,):
        axes.set_title(title)
        yield axes


def cell_numbers(som: Any, x: Any) -> np.ndarray:
    """Return each row's BMU, counted row by row of the map, or -1 if it has none."""
    check_map(som)
    rows, columns = som.predict(x).T
    return np.where(rows < 0, -1, rows * som.shape[1] + columns)


def column_of(x: Any, values: Any, count: int) -> pd.Series:
    """Return the column of `x` that `values` names, or else the values themselves, by position."""
    if np.ndim(values) == 0:
        if values not in (names := getattr(x, "columns", ())):
            raise InputError(f"The rows have no column {values!r}, only: {listed(names) or 'none'}")
        values = x[values]
    if np.shape(values) != (count,):
        raise InputError(f"Expected a value for each of {count:,} rows: {np.shape(values)}")
    return pd.Series(values).reset_index(drop=True)


def segments_of(som: Any) -> np.ndarray:
    check_map(som)
    if som.segments is None:
        raise InputError("The map has no segments to draw. Call `segment()` first.")
    return np.array([*som.segments])


def corners_of(som: Any) -> np.ndarray:
    """Return the outline of each cell, (cells, corners, 2), as (across, down)."""
    return (som.positions.reshape(-1, 1, 2) + np.array(som.lattice.outline))[..., ::-1]


def border_lines(som: Any, groups: np.ndarray) -> np.ndarray:
    """Return the sides that two cells of different groups share, (sides, 2 ends, 2)."""
    corners = corners_of(som)
    sides = np.stack([corners, np.roll(corners, -1, axis=1)], axis=2).reshape(-1, 2, 2)
    middles = sides.mean(axis=1).round(4) + 0.0  # which turns -0 into 0
    _, first, same = np.unique(middles, axis=0, return_index=True, return_inverse=True)
    owners = groups.repeat(corners.shape[1])
    return sides[owners != owners[first][same.ravel()]]


def draw_cells(
    axes: Any, som: Any, numbered: bool = True, borders: bool = False, **style: Any
) -> Any:
    """Draw a polygon for each cell, with row 0 at the top. `style` goes to `PolyCollection`."""
    from matplotlib.collections import PolyCollection

    corners, is_coarse = corners_of(som), numbered and max(som.shape) <= 30
    outline = "0.75" if "cmap" in style else "white"  # a scale's lightest colour is nearly white
    cells = PolyCollection([*corners], edgecolors=outline if is_coarse else "face", lw=0.5, **style)
    axes.add_collection(cells)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if borders:
        draw_borders(axes, som, segments_of(som), 1.4 if numbered else 0.8)
    if numbered:
        number_cells(axes, som.positions)
    return cells


def draw_borders(axes: Any, som: Any, groups: np.ndarray, width: float = 1.4) -> None:
    """Draw a black line on a white one, so that it shows on any colour."""
    from matplotlib.collections import LineCollection

    lines = border_lines(som, groups)
    for colour, own in (("white", 2 * width), ("black", width)):
        axes.add_collection(LineCollection([*lines], colors=colour, lw=own, capstyle="round"))


def number_cells(axes: Any, centres: np.ndarray) -> None:
    """Label the rows and columns of cells that lie at (rows, columns, 2) centres.

    Where every other row is shifted, the ticks above are for even rows and those below for odd.
    """
    rows, columns = (range(0, n, 1 if n <= 12 else 5 * ceil(n / 50)) for n in centres.shape[:2])
    even, odd = (centres[row % len(centres), columns, 1] for row in (0, 1))
    names, label = [*map(str, columns)], "column"
    axes.set_yticks(centres[rows, 0, 0], map(str, rows))
    axes.set_xticks(odd, names)
    if even[0] != odd[0]:
        top, label = axes.secondary_xaxis("top"), "column, in odd rows"
        top.set_xticks(even, names)
        top.set_xlabel("column, in even rows")
        top.spines[:].set_visible(False)
        top.tick_params(length=0, labelsize=8)
    axes.set(xlabel=label, ylabel="row")
    axes.tick_params(length=0, labelsize=8)


def label_regions(axes: Any, regions: list[tuple[np.ndarray, str]], size: float = 9) -> None:
    """Write each text on the most central of its region's points where it covers no other."""
    from matplotlib.patheffects import withStroke

    axes.figure.figure.draw_without_rendering()  # fixes the layout, on which extents depend
    style = {"weight": "bold", "path_effects": [withStroke(linewidth=2, foreground="white")]}
    taken: list[Any] = []
    for points, text in sorted(regions, key=lambda region: len(region[0])):
        spreads = np.linalg.norm(points[:, None] - points, axis=-1).sum(axis=1)
        label = axes.text(0, 0, text, ha="center", va="center", size=size, **style)
        centre = points[spreads <= spreads.min() + 1e-6].mean(axis=0)
        for down, across in (centre, *points[np.argsort(spreads, kind="stable")], centre):
            label.set_position((across, down))
            if not label.get_window_extent().padded(4).count_overlaps(taken):
                break
        taken.append(label.get_window_extent())
