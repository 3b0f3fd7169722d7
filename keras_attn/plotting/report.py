"""A web page that reports how well a classifier does, and where it fails."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.plotting.html import blue, cell, table, write_page

_MOST_CLASSES = 60  # in a confusion matrix that can still be read


def report_page(
    metrics: Mapping[str, float],
    scores: pd.DataFrame | None = None,
    confusion: pd.DataFrame | None = None,
    errors: Iterable[tuple[Any, Any, float, str]] = (),
    *,
    path: FilePath | None = None,
) -> str:
    """Write a self-contained HTML page of a classifier's scores and its worst errors.

    Args:
        metrics: Overall figures by name.
        scores: From `ka.metrics.class_scores`.
        confusion: From `ka.metrics.confusion_matrix`. The 60 commonest classes are shown.
        errors: The prediction, the truth, the size of the error and the text of each.
        path: Where to save the page.

    Returns:
        The HTML.
    """
    figures = ([cell(name.replace("_", " ")), cell(f"{x:.3f}")] for name, x in metrics.items())
    parts = [table(["metric", "value"], figures, "numbers")]
    if scores is not None:
        rows = (
            [cell(name), *(cell(f"{x:.3f}") for x in shares), cell(f"{support:,}")]
            for name, *shares, support in scores.itertuples()
        )
        parts += ["<h2>By class</h2>", table(["class", *scores.columns], rows, "numbers")]
    if confusion is not None:
        parts += [
            "<h2>Confusion matrix</h2>",
            "<p>A row is a true class, and a column a predicted one. The shade is the share of "
            "the row.</p>",
            _confusion_table(confusion),
        ]
    lines = [
        [cell(found), cell(right), cell(f"{size:.3g}"), f'<td dir="auto">{escape(_short(text))}']
        for found, right, size, text in errors
    ]
    if lines:
        parts += [
            "<h2>Worst errors</h2>",
            "<p>The error is how far the probability, or the number, lies from the truth. A wrong "
            "label in the data often shows here.</p>",
            table(["found", "right", "error", "text"], lines),
        ]
    return write_page("Classification report", parts, path)


def _confusion_table(confusion: pd.DataFrame) -> str:
    totals = confusion.sum(axis=1)
    is_shown = confusion.index.isin(totals.nlargest(_MOST_CLASSES).index)
    rows = []
    for name, *counts in confusion.loc[is_shown, is_shown].itertuples():
        shades = (f'style="background:{blue(x / max(1, totals[name]))}"' for x in counts)
        rows.append([cell(name), *map(cell, counts, shades)])
    return table(["", *confusion.columns[is_shown]], rows, "numbers")


def _short(text: str) -> str:
    return text if len(text) <= 400 else f"{text[:400]} \u2026"
