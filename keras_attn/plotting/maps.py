"""Plots of a trained self-organizing map."""

import textwrap
from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.cells import (
    EMPTY,
    check_map,
    class_colours,
    draw_cells,
    label_regions,
    number_cells,
    size_of,
)
from keras_attn.plotting.samples import as_colours
from keras_attn.plotting.style import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLANES = 24
_MOST_COLOURS = 20


def u_matrix(som: Any, *, path: FilePath | None = None) -> "Figure":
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
    with canvas(width + 1, height + 0.4, path) as figure:
        axes = figure.subplots()
        cells = draw_cells(axes, som, array=som.u_matrix().ravel(), cmap="bone_r")
        figure.colorbar(cells, label="mean distance to neighbours", aspect=6 * height + 4)
        axes.set_title("U-matrix")
    return figure


def hit_map(som: Any, x: Any, *, path: FilePath | None = None) -> "Figure":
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
    with canvas(width + 1, height + 0.4, path) as figure:
        axes = figure.subplots()
        cells = draw_cells(axes, som, array=hits, cmap="Blues", clim=(0, hits.max()))
        bar = figure.colorbar(cells, label="examples", aspect=6 * height + 4)
        bar.ax.locator_params(axis="y", integer=True)
        if max(som.shape) * (2 + len(str(hits.max()))) <= 70:
            for (down, across), count in zip(som.positions.reshape(-1, 2), hits, strict=True):
                colour = "white" if count > 0.55 * hits.max() else "black"
                axes.text(across, down, count or "", ha="center", va="center", c=colour, size=7)
        axes.set_title("Hits")
    return figure


def component_planes(
    som: Any, names: Sequence[str] | None = None, *, path: FilePath | None = None
) -> "Figure":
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
    count = min(len(values), _MOST_PLANES)
    down = ceil(count / (4 if count <= 8 else 5))
    across = ceil(count / down)
    width, height = size_of(som, 2.0)
    with canvas(across * (width + 0.8), down * (height + 0.5), path) as figure:
        panels = list(figure.subplots(down, across, squeeze=False).flat)
        for axes, name, plane in zip(panels[:count], names, values, strict=False):
            cells = draw_cells(axes, som, numbered=False, array=plane, cmap="viridis")
            figure.colorbar(cells).ax.tick_params(labelsize=7)
            axes.set_title(name if len(name) <= 32 else f"{name[:31]}…")
        for axes in panels[count:]:
            axes.remove()
        if count < len(values):
            figure.suptitle(f"The first {count} of {len(values)} columns")
    return figure


def class_map(som: Any, x: Any, y: Any, *, path: FilePath | None = None) -> "Figure":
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
    with canvas(width + 1.6, height + 0.4, path) as figure:
        axes = figure.subplots()
        draw_cells(axes, som, facecolors=[colours[label] for label in labels])
        axes.legend(
            [Patch(color=colours[label]) for label in shown],
            ["no rows" if label is None else f" {label}".strip().lstrip("_") for label in shown],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
        axes.set_title("Commonest class")
    return figure


def _name_map(som: Any, labels: list[Any], path: FilePath | None) -> "Figure":
    width, height = size_of(som, min(16, max(6, 0.8 * max(som.shape))))
    with canvas(width, height + 0.4, path) as figure:
        axes = figure.subplots()
        colours = [EMPTY if label is None else (0.8, 0.89, 0.96) for label in labels]
        draw_cells(axes, som, facecolors=colours)
        for (down, across), label in zip(som.positions.reshape(-1, 2), labels, strict=True):
            if label is not None:
                name = textwrap.fill(str(label), 12, max_lines=3, placeholder="…")
                size = min(7, 9 * max(width, height) / max(som.shape))
                axes.text(across, down, name, ha="center", va="center", size=size)
        axes.set_title("Commonest class")
    return figure


def word_map(som: Any, regions: int = 10, *, path: FilePath | None = None) -> "Figure":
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
    with canvas(width, height + 0.4, path) as figure:
        axes = figure.subplots()
        draw_cells(axes, som, facecolors=tints[groups])
        axes.set_title("Regions and their words")
        label_regions(axes, [(points[groups == g], "\n".join(top)) for g, top in words.items()])
    return figure


def prototype_images(
    som: Any, image_shape: Sequence[int] | None = None, *, path: FilePath | None = None
) -> "Figure":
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
    with canvas(width, height + 0.4, path) as figure:
        axes = figure.subplots()
        axes.imshow(sheet)
        axes.spines[:].set_visible(False)
        number_cells(axes, (corners + np.subtract(shape[:2], 1) / 2).reshape(*som.shape, 2))
        axes.set_title("Prototypes")
    return figure
