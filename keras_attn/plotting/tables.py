"""Generated rows beside real ones."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.typed_columns import Paired, paired_columns
from keras_attn.errors import InputError
from keras_attn.metrics.tables import pair_similarities
from keras_attn.plotting.style import Figure, class_colours, figure_of, panels

_MOST_COLUMNS, _MOST_CATEGORIES, _BINS = 40, 8, 30
_SIDES = ("real", "generated")


def column_distributions(
    real: pd.DataFrame,
    generated: pd.DataFrame,
    path: FilePath | None = None,
    *,
    columns: Sequence[Any] | None = None,
    axes: Any = None,
    cmap: Any = None,
) -> Figure:
    """Draw each column's real and generated distribution, in a panel of its own.

    Args:
        real: The real rows.
        generated: The generated rows.
        path: Where to save the picture.
        columns: Those to draw. By default the first 40 of the generated table.
        axes: One for each column, to draw into.
        cmap: Gives the two colours.

    Returns:
        The figure.

    Raises:
        InputError: If a table is empty, or lacks a column.
    """
    pairs = paired_columns(real, _chosen(generated, columns))
    across, colours = min(4, len(pairs)), class_colours(2, cmap)
    size = 3 * across, 0.3 + 2 * ceil(len(pairs) / across)
    with panels(axes, size, path, len(pairs), across) as found:
        for panel, (name, pair) in zip(found, pairs.items(), strict=True):
            (_bars if pair.kind in ("category", "boolean") else _histograms)(panel, pair, colours)
            panel.set_title(_short(name, 32))
            panel.spines[["top", "right"]].set_visible(False)
        if axes is None:
            handles = found[0].get_legend_handles_labels()
            figure_of(found[0]).legend(*handles, loc="outside upper center", ncols=2)
        else:
            found[0].legend()
    return figure_of(found[0])


def pair_associations(
    real: pd.DataFrame,
    generated: pd.DataFrame,
    path: FilePath | None = None,
    *,
    columns: Sequence[Any] | None = None,
    axes: Any = None,
    cmap: Any = "Blues",
) -> Figure:
    """Draw how strongly each pair of columns is associated, in the real and the generated rows.

    Args:
        real: The real rows.
        generated: The generated rows.
        path: Where to save the picture.
        columns: Those to draw. By default the first 40 of the generated table.
        axes: Two, to draw into.
        cmap: The colour map of Cramér's V.

    Returns:
        The figure.

    Raises:
        InputError: If a table is empty or lacks a column, or there are not two columns.
    """
    scores = pair_similarities(real, _chosen(generated, columns))
    if scores.empty:
        raise InputError("There must be two columns to make a pair.")
    names = [*dict.fromkeys(name for pair in scores.index for name in pair)]
    side = 1.8 + 0.2 * len(names)
    with panels(axes, (2 * side + 0.8, side + 0.6), path, 2, 2) as found:
        for panel, which in zip(found, _SIDES, strict=True):
            table = scores[f"{which} association"].unstack(0).reindex(names[1:], columns=names[:-1])
            image = panel.imshow(table, cmap=cmap, vmin=0, vmax=1)
            labels, places = [_short(name, 20) for name in names], range(len(names) - 1)
            panel.set_xticks(places, labels[:-1], rotation=45, ha="right", rotation_mode="anchor")
            panel.set_yticks(places, labels[1:])
            panel.set_title(f"{which.capitalize()} rows")
            panel.spines[:].set_visible(False)
        found[1].figure.colorbar(image, ax=found, label="Cramér's V", shrink=0.8)
    return figure_of(found[0])


def _chosen(frame: pd.DataFrame, columns: Sequence[Any] | None) -> pd.DataFrame:
    if columns is None:
        return pd.DataFrame(frame).iloc[:, :_MOST_COLUMNS]
    if missing := [name for name in columns if name not in frame]:
        raise InputError(f"The generated table has no column {missing[0]!r}.")
    return frame[[*columns]]


def _short(text: Any, width: int) -> str:
    text = str(text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _bars(panel: Any, pair: Paired, colours: np.ndarray) -> None:
    spelling = {0: "no", 1: "yes"} if pair.kind == "boolean" else {}
    sides = (x.astype(object).map(lambda x: spelling.get(x, x)).fillna("(gap)") for x in pair[1:])
    shares = pd.concat([x.value_counts(normalize=True) for x in sides], axis=1, keys=_SIDES).fillna(
        0
    )
    if len(shares) > _MOST_CATEGORIES:
        rest = shares.iloc[_MOST_CATEGORIES - 1 :]
        shares = shares.iloc[: _MOST_CATEGORIES - 1].copy()
        shares.loc[f"({len(rest)} others)"] = rest.sum()
    places = np.arange(len(shares))
    for offset, which, colour in zip((-0.2, 0.2), _SIDES, colours, strict=True):
        panel.barh(places + offset, shares[which], 0.4, color=colour, label=which)
    panel.set_yticks(places, [_short(name, 16) for name in shares.index], size="small")
    panel.invert_yaxis()
    panel.xaxis.set_major_formatter("{x:.0%}")


def _histograms(panel: Any, pair: Paired, colours: np.ndarray) -> None:
    from matplotlib import dates, ticker

    sides = [x.dropna().to_numpy() for x in pair[1:]]
    if pair.kind == "date":
        sides = [*map(dates.date2num, sides)]
        panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        panel.locator_params("x", nbins=4)
    values = np.concatenate(sides)
    edges = np.histogram_bin_edges(values, min(_BINS, 5 + len(sides[0]) // 20))
    if len(values) and (values % 1 == 0).all():  # or some bins would hold more integers than others
        step = ceil(edges[1] - edges[0])
        edges = np.arange(values.min(), values.max() + step + 0.5, step) - 0.5
    shares = [np.histogram(x, edges)[0] / len(own) for x, own in zip(sides, pair[1:], strict=True)]
    panel.stairs(shares[0], edges, fill=True, color=colours[0], alpha=0.8, label=_SIDES[0])
    panel.stairs(shares[1], edges, color=colours[1], linewidth=1.4, label=_SIDES[1])
    if shares[0].max() > 0.7:  # a point mass would hide all the other values
        panel.set_yscale("log")
    panel.yaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:g}%"))
