"""Plots of where a neural Turing machine's heads read and wrote."""

from typing import TYPE_CHECKING, Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.errors import InputError
from keras_attn.plotting.style import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def memory_heads(
    inputs: Any, outputs: Any, reads: Any, writes: Any, *, path: FilePath | None = None
) -> "Figure":
    """Draw one sequence over time, above the weights of each head on the rows that were used.

    Args:
        inputs: The input sequence, (T, D), from 0 to 1.
        outputs: The output sequence, (T, D), from 0 to 1. NaN is left blank.
        reads: The read weights of one sequence from `NTMCell.trace`, (T, heads, rows).
        writes: Its write weights, (T, heads, rows).
        path: Where to save the picture.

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
    panels = {"input": np.asarray(inputs), "output": np.asarray(outputs)}
    panels |= {f"{name}\nmemory row": head[:, rows] for name, head in heads.items()}
    heights = [1 if name in ("input", "output") else 2.4 for name in panels]
    tick = 10 * (1 + len(rows) // 80) if len(rows) > 20 else 4
    with canvas(7, 0.7 * sum(heights) + 0.6, path) as figure:
        grid = figure.subplots(len(panels), sharex=True, height_ratios=heights)
        for index, (axes, (name, values)) in enumerate(zip(grid, panels.items(), strict=True)):
            colours = "Greys" if index < 2 else "Blues"
            image = axes.imshow(values.T, colours, vmin=0, vmax=1, aspect="auto", origin="lower")
            (places,) = np.nonzero((rows % tick == 0) & (index > 1))
            axes.set_yticks(places, rows[places])
            axes.set_ylabel(name)
        grid[-1].set_xlabel("step")
        figure.align_ylabels()
        figure.colorbar(image, ax=grid[2:], label="weight", aspect=30, pad=0.02)
    return figure


def _used_rows(peaks: np.ndarray) -> np.ndarray:
    """Return the shortest circular run of memory rows that has all those with much weight."""
    (used,) = np.nonzero(peaks >= 0.1 * peaks.max())
    gaps = np.diff(used, append=used[0] + len(peaks))
    first = used[(gaps.argmax() + 1) % len(used)]
    return (first - 1 + np.arange(min(len(peaks), len(peaks) - gaps.max() + 3))) % len(peaks)
