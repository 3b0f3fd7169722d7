"""A lattice's cells, in their true shape."""

from math import ceil
from typing import Any

import numpy as np

EMPTY = (0.93, 0.93, 0.93)


def draw_cells(axes: Any, som: Any, numbered: bool = True, **style: Any) -> Any:
    """Draw a polygon for each cell, with row 0 at the top. `style` goes to `PolyCollection`."""
    from matplotlib.collections import PolyCollection

    positions = som.positions
    corners = (positions.reshape(-1, 1, 2) + np.array(som.lattice.outline))[..., ::-1]
    is_coarse = numbered and max(som.shape) <= 30
    cells = PolyCollection(corners, edgecolors="white" if is_coarse else "face", lw=0.5, **style)
    axes.add_collection(cells)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if numbered:
        rows, columns = (range(0, n, 1 if n <= 12 else 5 * ceil(n / 50)) for n in som.shape)
        axes.set_yticks(positions[rows, 0, 0], map(str, rows))
        axes.set_xticks(positions[-1, columns, 1], map(str, columns))
        axes.set(xlabel="column", ylabel="row")
        axes.tick_params(length=0, labelsize=8)
    return cells


def size_of(som: Any, longest: float = 4.5) -> tuple[float, float]:
    """Give the width and the height, in inches, at which to draw a map."""
    height, width = np.ptp(som.positions, axis=(0, 1)) + 1
    return tuple(np.maximum(longest * np.array([width, height]) / max(width, height), longest / 4))


def class_colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= 20:
        return list(colormaps["tab10" if count <= 10 else "tab20"].colors[:count])  # type: ignore[attr-defined]
    return [colormaps["turbo"](share)[:3] for share in np.linspace(0, 1, count)]
