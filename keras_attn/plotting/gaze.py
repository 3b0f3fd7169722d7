"""Plots of visual attention: where a model looked in an image."""

import textwrap
from collections.abc import Sequence
from math import ceil
from os import PathLike
from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.types import FilePath
from keras_attn.data.io.images import open_image
from keras_attn.errors import InputError
from keras_attn.plotting.samples import as_colours
from keras_attn.plotting.style import Figure, figure_of, panels

_MARK = "#ff9f1c"
_SIDE = 0.9  # of a glimpse, in inches
_LETTERS = 13  # in a line of a label


def glimpse_paths(
    model: Any,
    images: Any,
    labels: Sequence[Any] | None = None,
    *,
    title: str | None = None,
    axes: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw a row for each image: the path of the glimpses, then each glimpse and its prediction.

    Args:
        model: A `RecurrentAttentionModel`.
        images: (n, height, width, channels), as the model takes them. For sequences of frames, the
            last frame is shown under the path.
        labels: A label for each image, written left of its row.
        title: The title above the picture.
        axes: The axes to draw on, (n, glimpses + 1). By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the images do not have 1, 3 or 4 channels.
    """
    from matplotlib.patches import Rectangle

    episode, given = model.look(images), np.asarray(images)
    frames = given.swapaxes(0, 1) if given.ndim == 5 else [given] * model.glimpses
    images = as_colours(frames[-1])
    points = ((episode.locations + 1) / 2 * (np.array(images.shape[1:3]) - 1))[..., ::-1]
    sensor, names = model.glimpse_network.sensor, model.classes or range(model.num_classes)
    steps = zip(frames, episode.locations.swapaxes(0, 1), strict=True)
    seen = [_retina(sensor(ops.convert_to_tensor(as_colours(frame)), at)) for frame, at in steps]
    is_brief = max(len(str(name)) for name in names) <= _LETTERS - len(" (100%)")
    captions = [_wrapped(name) + (" " if is_brief else "\n") for name in names]
    titles = [""] * len(images) if labels is None else [*map(_wrapped, labels)]
    # Laid out by hand, in inches: matplotlib's engines ignore the width of a label under a picture.
    pitch = max(_SIDE, *(_inches(f"{caption}(100%)") for caption in captions)) + 0.1
    left = 0.15 + max(map(_inches, titles))
    below = 0.12 + 0.15 * (1 + max(caption.count("\n") for caption in captions))
    above, across = 0.6 if title else 0.3, model.glimpses + 1
    width, height = left + across * pitch, above + len(images) * (_SIDE + below)
    spacing = {
        "left": left / width,
        "right": 1 - (pitch - _SIDE) / width,
        "top": 1 - above / height,
        "bottom": below / height,
        "wspace": pitch / _SIDE - 1,
        "hspace": below / _SIDE,
    }
    count = len(images) * across
    with panels(axes, (width, height), path, count, across, gridspec_kw=spacing) as grid:
        for row in range(len(images)):
            whole, *views = grid[row * across : (row + 1) * across]
            _show(whole, images[row], "path" if row == 0 else "")
            whole.plot(*points[row].T, ".-", color=_MARK, linewidth=0.8, markersize=3)
            whole.plot(*points[row, 0], "o", color=_MARK, markerfacecolor="black", markersize=4)
            corner, side = points[row, -1] - model.size / 2, model.size
            whole.add_patch(Rectangle(corner, side, side, fill=False, color=_MARK, linewidth=0.8))
            whole.set_ylabel(titles[row], rotation=0, ha="right", va="center")
            for step, view in enumerate(views):
                _show(view, seen[step][row], f"glimpse {step + 1}" if row == 0 else "")
                guess = np.exp(episode.log_probabilities[row, step])
                view.set_xlabel(f"{captions[guess.argmax()]}({guess.max():.0%})", labelpad=2)
        if title:
            whole.figure.suptitle(title)
    return figure_of(whole)


def word_attention(
    image: Any,
    tokens: Sequence[str],
    weights: Any,
    *,
    offset: Any = (0, 0),
    title: str | None = None,
    axes: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw an image, and for each token highlight and outline the region that it attended to.

    Args:
        image: A file, or (height, width[, channels]).
        tokens: The tokens of the caption.
        weights: (tokens, rows, columns), over a grid that spans the image.
        offset: Moves the grid by (rows, columns). `networks.grid_offset` measures a backbone's.
        title: The title above the picture.
        axes: The axes to draw on, one more than the tokens. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If the image cannot be read, or `weights` is not one grid for each token.
    """
    from scipy.ndimage import map_coordinates

    image = open_image(image, 320) if isinstance(image, str | PathLike) else image
    (photo,), weights = as_colours([image]), np.asarray(weights, "float32")
    if weights.ndim != 3 or len(weights) != len(tokens):
        raise InputError(
            f"Expected weights of ({len(tokens)}, rows, columns). Received: {weights.shape}"
        )
    pixels = np.moveaxis(np.indices(photo.shape[:2]), 0, -1) + 0.5
    places = np.moveaxis(pixels / photo.shape[:2] * weights.shape[1:] - 0.5 - offset, -1, 0)
    rows, proportion = ceil((len(tokens) + 1) / 6), photo.shape[0] / photo.shape[1]
    columns, height = ceil((len(tokens) + 1) / rows), np.clip(proportion, 0.5, 2)
    size = 1.35 * columns, rows * (1.3 * height + 0.3)
    with panels(axes, size, path, len(tokens) + 1, columns) as (first, *others):
        _show(first, photo, "")
        for own, token, grid in zip(others, tokens, weights, strict=True):
            light = map_coordinates(grid / max(grid.max(), 1e-9), places, mode="nearest")
            _show(own, photo * (0.25 + 0.75 * light.clip(0, 1)[..., None]), token.strip("￭"))
            if min(light.shape) > 1:  # an outline, for light does not show on what is dark
                own.contour(light, [0.5], colors=_MARK, linewidths=0.6)
        for own in (first, *others):
            own.set_aspect(height / proportion)
        if title:
            first.figure.suptitle(title)
    return figure_of(first)


def _retina(patches: Any) -> np.ndarray:
    """Lay each patch, at its true size, over the middle of the next wider one."""
    patches = ops.convert_to_numpy(ops.cast(patches, "float32"))
    side = patches.shape[2] * 2 ** patches.shape[1]  # doubled, so that an odd size has a middle
    view = np.zeros((len(patches), side, side, patches.shape[-1]))
    for scale in reversed(range(patches.shape[1])):
        wide = patches[:, scale].repeat(2 ** (scale + 1), 1).repeat(2 ** (scale + 1), 2)
        middle = slice((side - wide.shape[1]) // 2, (side + wide.shape[1]) // 2)
        view[:, middle, middle] = wide
    return view


def _show(axes: Any, image: np.ndarray, title: str) -> None:
    axes.imshow(np.broadcast_to(image.clip(0, 1), (*image.shape[:2], 3)))
    axes.set(xticks=[], yticks=[], title=title, autoscale_on=False)
    axes.spines[:].set_visible(False)


def _wrapped(name: Any) -> str:
    """Break a name into at most three lines. One that is longer still loses its middle."""
    lines = textwrap.wrap(str(name).replace("_", " "), _LETTERS)
    return "\n".join(lines if len(lines) <= 3 else [lines[0], "…", lines[-1]])


def _inches(label: str) -> float:
    """Measure the widest line of a label."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=9)
    lines = label.splitlines() or [""]
    return max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines) / 72
