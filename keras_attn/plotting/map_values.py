"""Plots of a trained self-organizing map."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.samples import as_colours
from keras_attn.plotting.style import Figure, canvas

_MOST_PLANES = 24
_MOST_COLOURS = 20


@contextmanager
def _map_axes(title: str, width: float, height: float, path: FilePath | None) -> Iterator[Any]:
    with canvas(width, height + 0.4, path) as figure:
        axes = figure.subplots()
        axes.set_title(title)
        yield axes


def u_matrix(som: Any, *, path: FilePath | None = None) -> Figure:
    """Draw the U-matrix: each prototype's mean distance to its neighbours.

    Dark ridges separate clusters.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map.
    """
    check_map(som)
    width, height = size_of(som)
    with _map_axes("U-matrix", width + 1, height, path) as axes:
        cells = draw_cells(axes, som, array=som.u_matrix().ravel(), cmap="bone_r")
        axes.figure.colorbar(cells, label="mean distance to neighbours", aspect=6 * height + 4)
    return axes.figure


def hit_map(som: Any, x: Any, *, path: FilePath | None = None) -> Figure:
    """Draw the hit histogram: for how many rows each cell is the best matching unit (BMU).

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or the rows do not fit it.
    """
    check_map(som)
    hits = som.hits(x).ravel()
    width, height = size_of(som)
    with _map_axes("Hits", width + 1, height, path) as axes:
        cells = draw_cells(axes, som, array=hits, cmap="Blues", clim=(0, hits.max()))
        bar = axes.figure.colorbar(cells, label="examples", aspect=6 * height + 4)
        bar.ax.locator_params(axis="y", integer=True)
        if max(som.shape) * (2 + len(str(hits.max()))) <= 70:
            for (down, across), count in zip(som.positions.reshape(-1, 2), hits, strict=True):
                colour = "white" if count > 0.55 * hits.max() else "black"
                axes.text(across, down, count or "", ha="center", va="center", c=colour, size=7)
    return axes.figure


def component_planes(
    som: Any, names: Sequence[str] | None = None, *, path: FilePath | None = None
) -> Figure:
    """Draw each column's value over the map, in the data's units. At most 24 columns are drawn.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        names: A name for each column. By default they are the map's own, or numbers.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or there is not one name for each column.
    """
    check_map(som)
    values = som.codebook.reshape(-1, som.codebook.shape[-1]).T
    if names is None or not len(names):
        names = som.columns or [f"column {n + 1}" for n in range(len(values))]
    if len(names) != len(values):
        raise InputError(f"Expected {len(values)} names. Received: {len(names)}")
    count, shown = min(len(values), _MOST_PLANES), np.arange(len(values))
    if som.table_encoder is not None:  # of many categories, most are rare and their planes flat
        spread = values.std(axis=1) / som.table_encoder.scaling.scales
        shown = np.sort(np.argsort(-spread, kind="stable")[:count])
    down = ceil(count / (4 if count <= 8 else 5))
    across = ceil(count / down)
    width, height = size_of(som, 2.0)
    with canvas(across * (width + 0.8), down * (height + 0.5), path) as figure:
        panels = list(figure.subplots(down, across, squeeze=False).flat)
        for axes, index in zip(panels[:count], shown, strict=False):
            name, plane = [*names][index], values[index]
            cells = draw_cells(axes, som, numbered=False, array=plane, cmap="viridis")
            figure.colorbar(cells).ax.tick_params(labelsize=7)
            axes.set_title(name if len(name) <= 32 else f"{name[:31]}…")
        for axes in panels[count:]:
            axes.remove()
        if count < len(values):
            which = "most varied" if som.table_encoder else "first"
            figure.suptitle(f"The {which} {count} of {len(values)} columns")
    return figure


def class_map(som: Any, x: Any, y: Any, *, path: FilePath | None = None) -> Figure:
    """Colour each cell by the majority class of its rows. Past 20 classes, write the names in.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        y: The class of each row, (n,).
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or the rows do not fit it.
    """
    from matplotlib.patches import Patch

    check_map(som)
    labels = som.label_map(x, y).ravel().tolist()
    present = {*labels} - {None}
    classes = sorted(present, key=lambda c: (len(str(c)) if str(c).isdigit() else 0, str(c)))
    if len(classes) > _MOST_COLOURS:
        return _name_map(som, labels, path)
    colours = dict(zip(classes, class_colours(len(classes)), strict=True)) | {None: EMPTY}
    shown = [*classes, None] if None in labels else classes
    width, height = size_of(som)
    with _map_axes("Commonest class", width + 1.6, height, path) as axes:
        draw_cells(axes, som, facecolors=[colours[label] for label in labels])
        axes.legend(
            [Patch(color=colours[label]) for label in shown],
            ["no rows" if label is None else f" {label}".strip().lstrip("_") for label in shown],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
    return axes.figure


def _name_map(som: Any, labels: list[Any], path: FilePath | None) -> Figure:
    width, height = size_of(som, min(16, max(6, 0.8 * max(som.shape))))
    with _map_axes("Commonest class", width, height, path) as axes:
        colours = [EMPTY if label is None else (0.8, 0.89, 0.96) for label in labels]
        draw_cells(axes, som, facecolors=colours)
        for (down, across), label in zip(som.positions.reshape(-1, 2), labels, strict=True):
            if label is not None:
                name = textwrap.fill(str(label), 12, max_lines=3, placeholder="…")
                size = min(7, 9 * max(width, height) / max(som.shape))
                axes.text(across, down, name, ha="center", va="center", size=size)
    return axes.figure


def word_map(som: Any, regions: int = 10, *, path: FilePath | None = None) -> Figure:
    """Cluster a map of documents into regions, and label each with its top words.

    Args:
        som: A trained map of documents.
        regions: The number of regions. It is capped at the number of cells.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map of documents.
    """
    check_map(som)
    groups = som.cluster(min(regions, int(np.prod(som.shape)))).ravel()
    words, points = som.top_words(3, groups), som.positions.reshape(-1, 2)
    tints = 0.45 + 0.55 * np.array(class_colours(len(words)))
    width, height = size_of(som, 6.0)
    with _map_axes("Regions and their words", width, height, path) as axes:
        draw_cells(axes, som, facecolors=tints[groups])
        label_regions(axes, [(points[groups == g], "\n".join(top)) for g, top in words.items()])
    return axes.figure


def prototype_images(
    som: Any, image_shape: Sequence[int] | None = None, *, path: FilePath | None = None
) -> Figure:
    """Draw each prototype as an image, at its place on the lattice.

    Args:
        som: A map of images whose values run from 0 to 1, or from 0 to 255.
        image_shape: (height, width) or (height, width, channels), if the rows were given flat.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or its prototypes are not images of that shape.
    """
    check_map(som)
    shape, codebook = tuple(image_shape or som.row_shape), som.codebook
    if len(shape) < 2 or np.prod(shape) != codebook.shape[-1]:
        raise InputError(f"Give an `image_shape` of {codebook.shape[-1]} values. Received: {shape}")
    tiles = as_colours(codebook.reshape(-1, *shape))
    # Rows of hexagons are closer together than 1, and images are not hexagons.
    points = som.positions.reshape(-1, 2)
    row_gap = np.diff(np.unique(points[:, 0].round(6))).min(initial=1)
    exact = (points - points.min(axis=0)) / [row_gap, 1] * np.add(shape[:2], 1)
    corners = (exact + 0.25).astype(int)  # halves all go one way, so that the gaps are even
    sheet = np.ones((*(corners.max(axis=0) + shape[:2]), 3))
    for (top, left), tile in zip(corners, tiles, strict=True):
        sheet[top : top + shape[0], left : left + shape[1]] = tile
    height, width = np.multiply(sheet.shape[:2], 6 / max(sheet.shape))
    with _map_axes("Prototypes", width, height, path) as axes:
        axes.imshow(sheet)
        axes.spines[:].set_visible(False)
        number_cells(axes, (corners + np.subtract(shape[:2], 1) / 2).reshape(*som.shape, 2))
    return axes.figure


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
