"""Heat maps of attention weights, and of where a neural Turing machine's heads read and wrote."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np

from keras_attn._core.arrays import as_array
from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tokenizer import without_marks
from keras_attn.errors import InputError
from keras_attn.plotting.style import Figure, figure_of, panels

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
    cmap: Any = "Blues",
    ax: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw one example's attention weights, with a row for each query.

    ```python
    weights = [[0.9, 0.1], [0.2, 0.8]]
    ka.plotting.heat_map(weights, ["a", "dog"], ["ein", "hund"], path="alignment.png")
    ```

    Args:
        weights: (Tv,), (Tq, Tv), (heads, Tq, Tv) for a panel a head, or a Transformer's (layers,
            heads, Tq, Tv) for a row of panels a layer.
        queries: A label for each row, such as the target tokens.
        keys: A label for each column, such as the source tokens.
        copied: The `copied` array of a `Hypothesis`, (Tq, Tv). A token that was mostly copied gets
            a dot at its source.
        title: The title above the picture.
        query_label: The label of the vertical axis.
        key_label: The label of the horizontal axis.
        cmap: A matplotlib colormap, or its name.
        ax: The axes to draw on, or one for each head. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `weights` is not one array of such a shape, or the number of labels is wrong.
    """
    if isinstance(weights, Mapping):
        raise InputError(
            f"Expected one example's weights. Received those of the layers {list(weights)}. "
            "Choose a layer and an example, as in `weights[name][0]`."
        )
    tables = np.asarray(as_array(weights), float)
    if tables.ndim not in (1, 2, 3, 4) or not tables.size:
        raise InputError(
            "Expected one example's weights: (Tq, Tv), after any axes of layers and heads. "
            f"Received: {tables.shape}. From a batch, take `weights[0]`."
        )
    layers, per_layer, rows, columns = (1,) * (4 - tables.ndim) + tables.shape
    tables = tables.reshape(heads := layers * per_layer, rows, columns)
    for name, labels, count in (("queries", queries, rows), ("keys", keys, columns)):
        if labels is not None and len(labels) != count:
            raise InputError(f"Expected {count} labels in `{name}`. Received: {len(labels)}")

    across = per_layer if layers > 1 or heads <= 3 else min(4, ceil(heads / 2))
    down = ceil(heads / across)
    width, height = (_CELL * min(max(n, 4), _MOST_LABELS) for n in (columns, rows))
    size = across * width + 2, down * height + 1.6
    with panels(ax, size, path, heads, across, sharey=True) as grid:
        figure = grid[0].figure
        for head, axes in enumerate(grid):
            aspect = "equal" if max(rows, columns) <= _MOST_LABELS else "auto"
            highest = tables.max() or 1
            image = axes.imshow(tables[head], cmap=cmap, vmin=0, vmax=highest, aspect=aspect)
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
            layer = f"layer {head // per_layer + 1}, " if layers > 1 else ""
            axes.set_title(f"{layer}head {head % per_layer + 1}" if heads > 1 else title or "")
        bar = figure.colorbar(image, ax=grid, label="weight", aspect=4 * down * height + 6)
        bar.outline.set_linewidth(0.6)
        if copied is not None and ax is None:
            figure.legend(handles=grid[0].lines, loc="outside upper right", frameon=False)
        elif copied is not None:
            grid[0].legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        if title and heads > 1:
            figure.suptitle(title)
    return figure_of(grid[0])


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


def memory_heads(
    inputs: Any,
    outputs: Any,
    reads: Any,
    writes: Any,
    *,
    cmap: Any = "Blues",
    title: str | None = None,
    axes: Any = None,
    path: FilePath | None = None,
) -> Figure:
    """Draw one sequence over time, above the weights of each head on the rows that were used.

    Args:
        inputs: The input sequence, (T, D), from 0 to 1.
        outputs: The output sequence, (T, D), from 0 to 1. NaN is left blank.
        reads: The read weights of one sequence from `NTMCell.trace`, (T, heads, rows).
        writes: Its write weights, (T, heads, rows).
        cmap: The colormap of the weights, or its name.
        title: The title above the picture.
        axes: The axes to draw on, two and one for each head. By default, those of a new figure.
        path: Where to save the figure.

    Returns:
        The figure.

    Raises:
        InputError: If `reads` or `writes` does not have three axes.
    """
    if np.ndim(reads) != 3 or np.ndim(writes) != 3:
        raise InputError(
            f"Expected one sequence's weights, (T, heads, rows). Received: {np.shape(reads)}"
        )
    heads = {
        f"{name} head {number if np.shape(weights)[1] > 1 else ''}".strip(): head
        for name, weights in (("write", writes), ("read", reads))
        for number, head in enumerate(np.swapaxes(weights, 0, 1), 1)
    }
    rows = _used_rows(np.max([*heads.values()], axis=(0, 1)))
    tables = {"input": np.asarray(inputs), "output": np.asarray(outputs)}
    tables |= {f"{name}\nmemory row": head[:, rows] for name, head in heads.items()}
    heights = [1 if name in ("input", "output") else 2.4 for name in tables]
    tick = 10 * (1 + len(rows) // 80) if len(rows) > 20 else 4
    size = 7, 0.7 * sum(heights) + 0.6
    with panels(axes, size, path, len(tables), sharex=True, height_ratios=heights) as grid:
        figure = grid[0].figure
        for index, (own, (name, values)) in enumerate(zip(grid, tables.items(), strict=True)):
            colours = "Greys" if index < 2 else cmap
            image = own.imshow(values.T, colours, vmin=0, vmax=1, aspect="auto", origin="lower")
            (places,) = np.nonzero((rows % tick == 0) & (index > 1))
            own.set_yticks(places, rows[places])
            own.set_ylabel(name)
        grid[-1].set_xlabel("step")
        figure.align_ylabels(grid)
        figure.colorbar(image, ax=grid[2:], label="weight", aspect=30, pad=0.02)
        if title:
            grid[0].set_title(title)
    return figure_of(grid[0])


def _used_rows(peaks: np.ndarray) -> np.ndarray:
    """Return the shortest circular run of memory rows that has all those with much weight."""
    (used,) = np.nonzero(peaks >= 0.1 * peaks.max())
    gaps = np.diff(used, append=used[0] + len(peaks))
    first = used[(gaps.argmax() + 1) % len(used)]
    return (first - 1 + np.arange(min(len(peaks), len(peaks) - gaps.max() + 3))) % len(peaks)
