"""Metrics for classifiers: scores by class, the confusion matrix, and errors in regression."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from keras_attn.errors import InputError


def class_scores(found: Sequence[Any], right: Sequence[Any]) -> pd.DataFrame:
    """Score predicted classes, one class at a time.

    ```python
    scores = ka.metrics.class_scores(["ham", "ham", "ham"], ["ham", "ham", "spam"])
    assert scores.loc["spam", "recall"] == 0 and scores.loc["macro average", "f1"] == 0.4
    ```

    Args:
        found: Each example's predicted class, or a list of its classes.
        right: Its true class or classes.

    Returns:
        `precision`, `recall`, `f1` and `support`, with a row for each class that is found or right,
            and then the rows `micro average` and `macro average`. A score of nothing is 0.

    Raises:
        InputError: If the two differ in length, or are empty.
    """
    _check_lengths(found, right)
    predicted, true = (
        [{*x} if isinstance(x, list | tuple | set) else {x} for x in side]
        for side in (found, right)
    )
    both = [x & y for x, y in zip(predicted, true, strict=True)]
    counts = [Counter(chain(*sets)) for sets in (both, predicted, true)]
    names = sorted(counts[1] | counts[2], key=str)
    return scores_from_counts(names, *([own[name] for name in names] for own in counts))


def confusion_matrix(found: Sequence[Any], right: Sequence[Any]) -> pd.DataFrame:
    """Count how often each class was taken for each other.

    Args:
        found: Each example's predicted class.
        right: Its true class.

    Returns:
        A row for each true class, and a column for each predicted one.

    Raises:
        InputError: If the two differ in length, or are empty.
    """
    _check_lengths(found, right)
    names, counts = sorted({*found, *right}, key=str), Counter(zip(right, found, strict=True))
    rows = [[counts[true, predicted] for predicted in names] for true in names]
    return pd.DataFrame(rows, pd.Index(names, name="right"), pd.Index(names, name="found"))


def regression_scores(found: Sequence[float], right: Sequence[float]) -> dict[str, float]:
    """Score predicted numbers.

    Args:
        found: Each example's predicted number.
        right: Its true number.

    Returns:
        `mae` and `rmse` in the numbers' units, `r2`, Pearson's `correlation`, and `baseline_mae`,
            which is the error of always answering the median. If either side is constant, the
            ratios that would be undefined are 0.

    Raises:
        InputError: If the two differ in length, or are empty.
    """
    _check_lengths(found, right)
    x, y = np.asarray(found, float), np.asarray(right, float)
    squared = np.mean((x - y) ** 2)
    scores = {
        "mae": np.mean(np.abs(x - y)),
        "rmse": np.sqrt(squared),
        "r2": 1 - squared / y.var() if y.var() else 0,
        "correlation": np.corrcoef(x, y)[0, 1] if x.var() and y.var() else 0,
        "baseline_mae": np.mean(np.abs(y - np.median(y))),
    }
    return {name: float(value) for name, value in scores.items()}


def _check_lengths(found: Sequence[Any], right: Sequence[Any]) -> None:
    if len(found) != len(right) or not len(right):
        raise InputError(f"Expected one prediction for each of {len(right)} labels: {len(found)}")


def scores_from_counts(
    names: Sequence[Any], hits: Sequence[int], predictions: Sequence[int], support: Sequence[int]
) -> pd.DataFrame:
    """Make the table of scores from each class's true positives, predictions and true examples."""
    right, found, true = (
        np.array([*counts, sum(counts)]) for counts in (hits, predictions, support)
    )
    columns = {
        "precision": right / np.maximum(found, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(found + true, 1),
    }
    table = {name: [*x, x[:-1].sum() / max(1, len(names))] for name, x in columns.items()}
    index = [*names, "micro average", "macro average"]
    return pd.DataFrame({**table, "support": [*true, true[-1]]}, index)
