"""Heat maps of attention weights."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tokenizer import without_marks
from keras_attn.errors import InputError
from keras_attn.plotting.style import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL = 0.24  # inches
_MOST_LABELS = 60


def heat_map(
    weights: Any,
    queries: Sequence[object] | None = None,
    keys: Sequence[object] | None = None,
    *,
    copied: Any = None,
    title: str | None = None,
    query_label: str = "query",
    key_label: str = "key",
    path: FilePath | None = None,
) -> "Figure":
    """Draw one example's attention weights, with a row for each query.

    ```python
    weights = [[0.9, 0.1], [0.2, 0.8]]
    ka.plotting.heat_map(weights, ["a", "dog"], ["ein", "hund"], path="alignment.png")
    ```

    Args:
        weights: (Tv,), (Tq, Tv), or (heads, Tq, Tv) for a panel a head.
        queries: A label for each row, such as the target tokens.
        keys: A label for each column, such as the source tokens.
        copied: The `copied` array of a `Hypothesis`, (Tq, Tv). A token that was mostly copied gets
            a dot at its source.
        title: The title above the picture.
        query_label: The label of the vertical axis.
        key_label: The label of the horizontal axis.
        path: Where to save the picture.

    Returns:
        The figure.

    Raises:
        InputError: If `weights` is empty or has another rank, or the number of labels is wrong.
    """
    panels = np.asarray(weights, dtype=float)
    if panels.ndim not in (1, 2, 3) or not panels.size:
        raise InputError(
            "Expected one example's weights: (Tv,), (Tq, Tv) or (heads, Tq, Tv). "
            f"Received: {panels.shape}. From a batch, take `weights[0]`."
        )
    panels = panels.reshape((1,) * (3 - panels.ndim) + panels.shape)
    heads, rows, columns = panels.shape
    for name, labels, count in (("queries", queries, rows), ("keys", keys, columns)):
        if labels is not None and len(labels) != count:
            raise InputError(f"Expected {count} labels in `{name}`. Received: {len(labels)}")

    across = heads if heads <= 3 else min(4, ceil(heads / 2))
    down = ceil(heads / across)
    width, height = (_CELL * min(max(n, 4), _MOST_LABELS) for n in (columns, rows))
    with canvas(across * width + 2, down * height + 1.6, path) as figure:
        grid = figure.subplots(down, across, squeeze=False, sharey=True)
        for head, axes in enumerate(grid.flat):
            if head >= heads:
                axes.remove()
                continue
            aspect = "equal" if max(rows, columns) <= _MOST_LABELS else "auto"
            highest = panels.max() or 1
            image = axes.imshow(panels[head], cmap="Blues", vmin=0, vmax=highest, aspect=aspect)
            if copied is not None:
                (marked,) = np.nonzero(np.sum(copied, axis=1) > 0.5)
                places = np.argmax(copied, axis=1)[marked]
                axes.plot(places, marked, "o", color="#ff9f1c", markersize=5, label="copied")
            _label(axes.xaxis, keys, columns)
            _label(axes.yaxis, queries, rows)
            if keys is not None and any(len(str(key)) > 2 for key in keys[:-1]):
                axes.tick_params(axis="x", labelrotation=90)
            axes.set_xlabel(key_label if head + across >= heads else "")
            axes.set_ylabel("" if head % across else query_label)
            axes.set_title(f"head {head + 1}" if heads > 1 else title or "")
        bar = figure.colorbar(image, ax=figure.axes, label="weight", aspect=4 * down * height + 6)
        bar.outline.set_linewidth(0.6)
        if copied is not None:
            figure.legend(handles=grid[0, 0].lines, loc="outside upper right", frameon=False)
        if title and heads > 1:
            figure.suptitle(title)
    return figure


def _label(axis: Any, labels: Sequence[object] | None, count: int) -> None:
    if labels is None:
        places = range(0, count, 1 if count <= 20 else 5 * ceil(count / 100))
        axis.set_ticks(places if count > 1 else [])
    else:
        places = range(0, count, ceil(count / _MOST_LABELS))
        axis.set_ticks(places, [_readable(str(labels[place])) for place in places])
    axis.set_tick_params(length=0)


def _readable(token: str) -> str:
    """Leave out the tokenizer's marks of spacing, and show a space."""
    return without_marks(token) or "\u2423"
