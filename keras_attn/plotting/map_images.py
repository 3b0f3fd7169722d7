"""Plots that show an image in each cell of a self-organizing map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.cells import EMPTY, cell_numbers, check_map, number_cells
from keras_attn.plotting.samples import as_colours
from keras_attn.plotting.style import Figure, figure_of, panels

_MOST_PIXELS = 2400  # along a side of the whole picture


def prototype_images(
    som: Any,
    image_shape: Sequence[int] | None = None,
    *,
    title: str = "Prototypes",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw each prototype as an image, at its place on the lattice.

    Args:
        som: A map of images whose values run from 0 to 1, or from 0 to 255.
        image_shape: (height, width) or (height, width, channels), if the rows were given flat.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or its prototypes are not images of that shape.
    """
    check_map(som)
    shape, codebook = tuple(image_shape or som.row_shape), som.codebook
    if len(shape) < 2 or np.prod(shape) != codebook.shape[-1]:
        raise InputError(f"Give an `image_shape` of {codebook.shape[-1]} values. Received: {shape}")
    return _draw_tiles(som, as_colours(codebook.reshape(-1, *shape)), title, ax, path)


def nearest_images(
    som: Any,
    x: Any,
    images: Any = None,
    *,
    title: str = "Each cell's nearest image",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw, of the images in each cell, the nearest to its prototype. A cell with none is grey.

    Args:
        som: A trained `SOM` or `DeepSOM`.
        x: The rows, as the map takes them.
        images: An image for each row, (n, height, width[, channels]), if `x` is not images.
        title: The title above the map.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `som` is not a map, or there is not one image for each row.
    """
    cells, images = cell_numbers(som, x), x if images is None else images
    if len(images) != len(cells):
        raise InputError(f"Expected an image for each of {len(cells):,} rows: {len(images):,}")
    order = np.argsort(som.quantization_error(x, per_row=True), kind="stable")
    order = order[cells[order] >= 0]
    used, first = np.unique(cells[order], return_index=True)
    nearest = as_colours([images[row] for row in order[first]])
    stride = 1 + max(np.multiply(nearest.shape[1:3], som.shape)) // _MOST_PIXELS
    nearest = nearest[:, ::stride, ::stride]
    tiles = np.full((som.map.cells, *nearest.shape[1:3], 3), EMPTY)
    tiles[used] = nearest
    return _draw_tiles(som, tiles, title, ax, path, inches=8)


def _draw_tiles(
    som: Any, tiles: np.ndarray, title: str, ax: Any, path: FilePath | None, inches: float = 6
) -> Figure:
    # Rows of hexagons are closer together than 1, and images are not hexagons.
    points, size = som.positions.reshape(-1, 2), np.array(tiles.shape[1:3])
    row_gap = np.diff(np.unique(points[:, 0].round(6))).min(initial=1)
    exact = (points - points.min(axis=0)) / [row_gap, 1] * (size + 1 + size.max() // 48)
    corners = (exact + 0.25).astype(int)  # halves all go one way, so that the gaps are even
    sheet = np.ones((*(corners.max(axis=0) + size), 3), "float32")
    for (top, left), tile in zip(corners, tiles, strict=True):
        sheet[top : top + size[0], left : left + size[1]] = tile
    height, width = np.multiply(sheet.shape[:2], inches / max(sheet.shape))
    with panels(ax, (width, height + 0.6), path) as (axes,):
        axes.imshow(sheet)
        axes.set_title(title)
        axes.spines[:].set_visible(False)
        number_cells(axes, (corners + (size - 1) / 2).reshape(*som.shape, 2))
    return figure_of(axes)
