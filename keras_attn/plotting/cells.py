"""Drawing the cells of a map's lattice."""

from math import ceil
from typing import Any

import numpy as np

from keras_attn.errors import InputError

EMPTY = (0.93, 0.93, 0.93)
# Okabe and Ito's colours, which stay apart for the colour-blind.
_FEW = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")


def draw_cells(axes: Any, som: Any, numbered: bool = True, **style: Any) -> Any:
    """Draw a polygon for each cell, with row 0 at the top. `style` goes to `PolyCollection`."""
    from matplotlib.collections import PolyCollection

    positions = som.positions
    corners = (positions.reshape(-1, 1, 2) + np.array(som.lattice.outline))[..., ::-1]
    is_coarse = numbered and max(som.shape) <= 30
    outline = "0.75" if "cmap" in style else "white"  # a scale's lightest colour is nearly white
    cells = PolyCollection(corners, edgecolors=outline if is_coarse else "face", lw=0.5, **style)
    axes.add_collection(cells)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    if numbered:
        number_cells(axes, positions)
    return cells


def number_cells(axes: Any, centres: np.ndarray) -> None:
    """Label the rows and columns of cells that lie at (rows, columns, 2) centres."""
    rows, columns = (range(0, n, 1 if n <= 12 else 5 * ceil(n / 50)) for n in centres.shape[:2])
    axes.set_yticks(centres[rows, 0, 0], map(str, rows))
    axes.set_xticks(centres[-1, columns, 1], map(str, columns))
    axes.set(xlabel="column", ylabel="row")
    axes.tick_params(length=0, labelsize=8)


def check_map(som: Any) -> None:
    if not hasattr(som, "positions"):
        raise InputError(
            "Expected a `SOM`, a `DeepSOM`, or the `som_` of a scikit-learn estimator. To draw a "
            "`SOMLayer`, give its `codebook` to `SOM.set_codebook`. "
            f"Received: {type(som).__name__}"
        )


def size_of(som: Any, longest: float = 4.5) -> tuple[float, float]:
    """Return the width and the height, in inches, at which to draw a map."""
    height, width = np.ptp(som.positions, axis=(0, 1)) + 1
    return tuple(np.maximum(longest * np.array([width, height]) / max(width, height), longest / 4))


def class_colours(count: int) -> list[Any]:
    from matplotlib import colormaps
    from matplotlib.colors import to_rgb

    if count <= len(_FEW):
        return [to_rgb(colour) for colour in _FEW[:count]]
    if count <= 20:
        return list(colormaps["tab10" if count <= 10 else "tab20"].colors[:count])  # type: ignore[attr-defined]
    return [colormaps["turbo"](share)[:3] for share in np.linspace(0, 1, count)]


def label_regions(axes: Any, regions: list[tuple[np.ndarray, str]]) -> None:
    """Write each text on the most central of its region's points where it covers no other."""
    axes.figure.draw_without_rendering()  # fixes the layout, on which the texts' extents depend
    taken: list[Any] = []
    for points, text in sorted(regions, key=lambda region: len(region[0])):
        spreads = np.linalg.norm(points[:, None] - points, axis=-1).sum(axis=1)
        label = axes.text(0, 0, text, ha="center", va="center", size=9, weight="bold")
        centre = points[spreads <= spreads.min() + 1e-6].mean(axis=0)
        for down, across in (centre, *points[np.argsort(spreads, kind="stable")], centre):
            label.set_position((across, down))
            if not label.get_window_extent().padded(4).count_overlaps(taken):
                break
        taken.append(label.get_window_extent())
