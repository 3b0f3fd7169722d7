"""Plots of generated images."""

import textwrap
from collections.abc import Sequence
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_attn import latents
from keras_attn._core.types import FilePath, Shape
from keras_attn.errors import InputError, check_positive
from keras_attn.metrics.samples import nearest_rows
from keras_attn.plotting.style import Figure, figure_of, panels

_LINE_INCHES = 0.16


def image_grid(
    images: Any,
    columns: int | None = None,
    *,
    row_labels: Sequence[Any] | None = None,
    column_labels: Sequence[Any] | None = None,
    title: str | None = None,
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw images in a grid, row by row.

    Args:
        images: (n, height, width) or (n, height, width, channels), with values from 0 to 1, from -1
            to 1, or from 0 to 255.
        columns: The number of images in a row. By default the grid is about square.
        row_labels: Written left of the rows.
        column_labels: Written above the columns.
        title: The title above the grid.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `images` is empty or has another shape, or `columns` is not a positive
            integer.
    """
    check_positive(columns=columns)
    tiles = as_colours(images)
    columns = min(columns or ceil(sqrt(len(tiles))), len(tiles))
    (sheet, pitch), size = _sheet(tiles, columns), np.array(tiles.shape[1:3])
    inches = min(max(0.6, size.max() / 90) / size.max(), 9 / max(sheet.shape))
    lines = max(1, int(size[0] * inches / _LINE_INCHES))
    left_texts, top_texts = _wrapped(row_labels, 44, lines), _wrapped(column_labels, 10, 4)
    longest = max((len(line) for text in left_texts for line in text.splitlines()), default=0)
    width = sheet.shape[1] * inches + 0.5 + longest * _LINE_INCHES / 2
    with panels(ax, (width, sheet.shape[0] * inches + 0.6), path) as (axes,):
        axes.imshow(sheet)
        axes.spines[:].set_visible(False)
        axes.xaxis.tick_top()
        axes.tick_params(length=0)
        for side, (axis, texts) in enumerate([(axes.yaxis, left_texts), (axes.xaxis, top_texts)]):
            axis.set_ticks(np.arange(len(texts)) * pitch[side] + (size[side] - 1) / 2, texts)
        axes.set_title(title or "")
    return figure_of(axes)


def _sheet(tiles: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one picture of all the tiles, and the pixels from each tile to the next."""
    rows, size = ceil(len(tiles) / columns), np.array(tiles.shape[1:3])
    pitch = size + max(1, size.max() // 24)
    sheet = np.ones((*((rows - 1, columns - 1) * pitch + size), 3))
    for index, tile in enumerate(tiles):
        top, left = divmod(index, columns) * pitch
        sheet[top : top + size[0], left : left + size[1]] = tile
    return sheet, pitch


def nearest_neighbors(
    samples: Any,
    real: Any,
    features: Any = None,
    count: int = 4,
    *,
    title: str | None = None,
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw each sample above its nearest training images, to show whether it is a copy.

    Args:
        samples: A few generated images.
        real: The training images, of the same shape.
        features: A Keras model or a function of a batch, in whose outputs nearness is measured. By
            default it is measured in pixels, where a copy that is moved a little looks far.
        count: How many neighbours each sample gets.
        title: The title above the picture.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the two kinds of image differ in shape, or there are fewer than `count`.
    """
    nearest = nearest_rows(real, samples, features, count)
    tiles = np.concatenate([samples, np.asarray(real)[nearest.T.ravel()]])
    labels = ["generated", "nearest real", *[""] * (count - 1)]
    return image_grid(tiles, len(samples), row_labels=labels, title=title, ax=ax, path=path)


def _wrapped(labels: Sequence[Any] | None, width: int, lines: int) -> list[str]:
    given = () if labels is None else labels
    return [textwrap.fill(str(x), width, max_lines=lines, placeholder=" ...") for x in given]


def latent_interpolation(
    model: Any,
    start: Any,
    end: Any,
    steps: int = 9,
    *,
    spherical: bool = True,
    conditions: Any = None,
    title: str | None = None,
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw the images along paths through the latent space, with a row for each path.

    Args:
        model: A trained GAN or VAE of images, conditional or not.
        start: The first latent of each path, (n, D) or (D,).
        end: The last latent of each path, in the same shape.
        steps: The number of images in a row, with both ends.
        spherical: Use spherical rather than linear interpolation.
        conditions: For a conditional model, one condition for each path.
        title: The title above the picture.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the shapes differ, or a conditional model is given no `conditions`.
    """
    start, end = np.atleast_2d(start), np.atleast_2d(end)
    paths = latents.interpolate(start, end, steps, spherical=spherical)
    repeated = None if conditions is None else np.repeat(conditions, steps, axis=0)
    images = _generate(model, repeated, np.concatenate(paths), "conditions")
    fractions = [f"{fraction:.2f}" for fraction in np.linspace(0, 1, steps)]
    title = f"{'Spherical' if spherical else 'Linear'} interpolation" if title is None else title
    return image_grid(images, steps, column_labels=fractions, title=title, ax=ax, path=path)


def latent_animation(
    model: Any,
    keyframes: Any,
    path: FilePath,
    steps: int = 16,
    *,
    conditions: Any = None,
    frames_per_second: int = 12,
) -> None:
    """Write an animation in which each tile goes round a loop of latents, by spherical steps.

    Args:
        model: A trained GAN or VAE of images, conditional or not.
        keyframes: The latents that each tile passes through, (tiles, count, D), or (count, D).
        path: A `.gif`, `.webp` or `.png` file.
        steps: The frames from one latent to the next.
        conditions: For a conditional model, one condition for each tile.
        frames_per_second: The speed.

    Raises:
        InputError: If there are not two latents for each tile, a conditional model is given no
            `conditions`, or the file is of another kind.
    """
    check_positive(steps=steps, frames_per_second=frames_per_second)
    if Path(path).suffix.lower() not in (".gif", ".webp", ".png"):
        raise InputError(f"An animation must be a .gif, .webp or .png file. Received: {path}")
    points = np.asarray(keyframes)[None] if np.ndim(keyframes) == 2 else np.asarray(keyframes)
    if points.ndim != 3 or points.shape[1] < 2:
        raise InputError(f"Expected keyframes of (tiles, 2 or more, D). Received: {points.shape}")
    paths = latents.interpolate(points, np.roll(points, -1, 1), steps + 1, spherical=True)[
        :, :, :-1
    ]
    length = points.shape[1] * steps
    repeated = None if conditions is None else np.repeat(conditions, length, axis=0)
    images = as_colours(
        _generate(model, repeated, paths.reshape(-1, points.shape[2]), "conditions")
    )
    across = ceil(sqrt(len(points)))
    sheets = (_sheet(images[frame::length], across)[0] for frame in range(length))
    zoom = ceil(64 / max(images.shape[1:3]))
    first, *others = (
        Image.fromarray((255 * x).round().astype("uint8").repeat(zoom, 0).repeat(zoom, 1))
        for x in sheets
    )
    first.save(
        path, save_all=True, append_images=others, duration=1000 // frames_per_second, loop=0
    )


def latent_arithmetic(
    model: Any,
    start: Any,
    minus: Any,
    plus: Any,
    names: Sequence[str] = ("A", "B", "C"),
    *,
    condition: Any = None,
    title: str | None = None,
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw three groups of latents, each with its mean, and `start - minus + plus` below.

    Args:
        model: A trained GAN or VAE of images, conditional or not.
        start: The latent (D,) or the group of latents (n, D) to start from.
        minus: The latent or group to subtract.
        plus: The latent or group to add.
        names: The labels of the three groups.
        condition: For a conditional model, the one condition of all the images.
        title: The title above the picture.
        ax: The axes to draw on. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the groups differ in width, or a conditional model is given no `condition`.
    """
    result = latents.arithmetic(start, minus, plus)
    groups = [np.atleast_2d(group) for group in (start, minus, plus)]
    shown = min(3, *map(len, groups))
    rows = [np.vstack([group[:shown], group.mean(axis=0)]) for group in groups]
    moved = rows[0] + (result - rows[0][-1])
    points = np.vstack([*rows, moved])
    conditions = None if condition is None else [condition] * len(points)
    return image_grid(
        _generate(model, conditions, points, "condition"),
        shown + 1,
        row_labels=[names[0], f"\N{MINUS SIGN} {names[1]}", f"+ {names[2]}", "="],
        column_labels=[""] * shown + ["mean"],
        title=title,
        ax=ax,
        path=path,
    )


def _generate(model: Any, conditions: Any, points: np.ndarray, argument: str) -> np.ndarray:
    if conditions is not None:
        return model.generate(conditions, latents=points)
    if hasattr(model, "condition_shape"):
        raise InputError(f"A {type(model).__name__} needs `{argument}=` to draw.")
    return model.generate(latents=points)


def check_images(shape: Shape) -> None:
    if len(shape) not in (3, 4) or tuple(shape[3:]) not in ((), (1,), (3,), (4,)) or not shape[0]:
        raise InputError(
            "Expected images of (n, height, width), with 1, 3 or 4 channels if any. "
            f"Received: {tuple(shape)}"
        )


def as_colours(images: Any) -> np.ndarray:
    """Return images as (n, height, width, 1 or 3), from 0 to 1."""
    images = np.asarray(images, "float32")
    check_images(images.shape)
    if images.max() > 2:
        images = images / 255
    elif images.min() < -0.5:
        images = (images + 1) / 2
    return np.clip(images.reshape(*images.shape[:3], -1)[..., :3], 0, 1)
