"""How well generated rows stand in for a table: by column, by pair, by nearness and by use.

Both tables are DataFrames. The columns of the generated one are compared, and read as the real
one's types. A similarity goes from 0 to 1, where 1 means equal distributions.
"""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.typed_columns import Paired, paired_columns
from keras_attn.errors import InputError, listed

_BINS = 10
_MOST_CATEGORIES = 200  # gradient boosting takes 255


def column_similarities(real: pd.DataFrame, generated: pd.DataFrame) -> pd.DataFrame:
    """Compare each column's distribution.

    For a number or a date, the similarity is 1 minus the Kolmogorov-Smirnov statistic, with gaps
    sorted last. For any other column it is 1 minus the total variation distance, with a gap as one
    more category.

    Args:
        real: The real rows.
        generated: The generated rows.

    Returns:
        A row for each column: its `type` and `similarity`, the share of `gaps` in each table, and
            for a number or a boolean, its `mean` and `deviation` in each.

    Raises:
        InputError: If a table is empty, or the real one lacks a column.
    """
    found = {}
    for name, pair in paired_columns(real, generated).items():
        row: dict[str, Any] = {"type": pair.kind, "similarity": _similarity(pair)}
        measures = {"gaps": lambda x: x.isna().mean()}
        if pair.kind in ("number", "boolean"):
            measures |= {"mean": pd.Series.mean, "deviation": pd.Series.std}
        for what, measure in measures.items():
            row |= {
                f"real {what}": measure(pair.real),
                f"generated {what}": measure(pair.generated),
            }
        found[name] = row
    return pd.DataFrame.from_dict(found, "index").rename_axis("column")


def pair_similarities(real: pd.DataFrame, generated: pd.DataFrame) -> pd.DataFrame:
    """Compare the joint distribution of each pair of columns, with numbers in the real deciles.

    Args:
        real: The real rows.
        generated: The generated rows.

    Returns:
        A row for each pair, indexed by its two names. The `similarity` is 1 minus the total
            variation distance, which sampling alone keeps below 1. `real association` and
            `generated association` are Cramér's V, from 0 for independent columns to 1.

    Raises:
        InputError: If a table is empty, or the real one lacks a column.
    """
    codes = {name: _codes(pair) for name, pair in paired_columns(real, generated).items()}
    rows = []
    for (first, a), (second, b) in combinations(codes.items(), 2):
        shape = a.max() + 1, b.max() + 1
        cells = np.split(np.ravel_multi_index((a, b), shape), [len(real)])
        p, q = (np.bincount(x, minlength=np.prod(shape)).reshape(shape) / len(x) for x in cells)
        rows.append((first, second, 1 - np.abs(p - q).sum() / 2, _cramers_v(p), _cramers_v(q)))
    names = ["first", "second", "similarity", "real association", "generated association"]
    return pd.DataFrame(rows, columns=names).set_index(names[:2])


def closest_row_distances(rows: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    """Compute each row's distance to the closest training row (DCR).

    Generated rows that lie closer than real held-out rows do are partly copies. That they do not
    is no guarantee of privacy.

    Args:
        rows: Generated or held-out rows. Their columns are compared.
        training: The rows that the model learned from.

    Returns:
        (n,) Euclidean distances, with each column scaled as by `TableEncoder`. A copy has 0.

    Raises:
        InputError: If a table is empty, or the training rows lack a column.
    """
    from sklearn.metrics import pairwise_distances_argmin

    pairs = paired_columns(training, rows)
    types = {name: pair.kind for name, pair in pairs.items()}
    known, given = (
        pd.DataFrame({name: getattr(pair, side) for name, pair in pairs.items()})
        for side in ("real", "generated")
    )
    encoder = TableEncoder.from_frame(known, types=types, fill_missing=True)
    with warnings.catch_warnings(action="ignore"):  # a new category is simply far from all
        x, members = encoder.encode(given), encoder.encode(known)
    return np.linalg.norm(x - members[pairwise_distances_argmin(x, members)], axis=1)


def utility_score(training: pd.DataFrame, test: pd.DataFrame, target: Any) -> float:
    """Train gradient boosting to predict one column from the others, and score it on real rows.

    Compare the score from generated rows with that from the real training rows.

    Args:
        training: Generated or real rows. All their columns are used.
        test: Real rows that neither the generator nor this model has seen.
        target: The column to predict. Rows that lack it are left out.

    Returns:
        For a number or a date, R². Otherwise the area under the ROC curve (AUC), averaged over the
            test rows' classes. A class that training lacks has the AUC of chance.

    Raises:
        InputError: If there is no such column or no other, or it has one value in the test rows.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.metrics import roc_auc_score

    pairs = paired_columns(test, training)
    if str(target) not in pairs or len(pairs) < 2:
        raise InputError(f"Expected the column {target!r} and others. Found: {listed(pairs, 30)}")
    kind, right, y = pairs.pop(str(target))
    if right.nunique() < 2 or not y.notna().any():
        raise InputError(f"Column {target!r} has too few values to be predicted.")
    features = pd.DataFrame({name: _as_feature(pair) for name, pair in pairs.items()})
    x_test = features[: len(test)][right.notna().to_numpy()]
    x = features[len(test) :][y.notna().to_numpy()]
    right, y = right.dropna(), y.dropna()
    if kind in ("number", "date"):
        regressor = HistGradientBoostingRegressor(random_state=0).fit(x, _numbers(y))
        return float(regressor.score(x_test, _numbers(right)))
    # Its early stopping would refuse a class that has only one row.
    classifier = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    chances = classifier.fit(x, y.astype(str)).predict_proba(x_test)
    by_class, right = dict(zip(classifier.classes_, chances.T, strict=False)), right.astype(str)
    none = np.zeros(len(right))
    return float(
        np.mean([roc_auc_score(right == c, by_class.get(c, none)) for c in right.unique()])
    )


def _numbers(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp(0)).dt.total_seconds()
    return values.to_numpy("float64", na_value=np.nan)


def _both(pair: Paired) -> pd.Series:
    if pair.kind == "category":
        return pd.concat(
            [pair.real.astype(object), pair.generated.astype(object)], ignore_index=True
        )
    return pd.Series(np.concatenate([_numbers(pair.real), _numbers(pair.generated)]))


def _as_feature(pair: Paired) -> pd.Series:
    values = _both(pair)
    if pair.kind != "category":
        return values
    common = values.value_counts().index[:_MOST_CATEGORIES]
    return values.where(values.isin(common)).astype("category")


def _codes(pair: Paired) -> np.ndarray:
    """Number the categories or the bins of the real and then the generated rows, and the gaps."""
    values, count = _both(pair), len(pair.real)
    if pair.kind == "category" or values.nunique() <= _BINS or not pair.real.notna().any():
        return pd.factorize(values, use_na_sentinel=False)[0]
    edges = np.unique(np.nanquantile(values[:count], np.arange(1, _BINS) / _BINS))
    return np.where(values.isna(), len(edges) + 1, np.searchsorted(edges, values))


def _similarity(pair: Paired) -> float:
    is_ordered = pair.kind in ("number", "date")
    codes = pd.factorize(_both(pair), sort=is_ordered, use_na_sentinel=False)[0]
    parts = np.split(codes, [len(pair.real)])
    p, q = (np.bincount(part, minlength=codes.max() + 1) / len(part) for part in parts)
    return 1 - float(np.abs(np.cumsum(p - q)).max() if is_ordered else np.abs(p - q).sum() / 2)


def _cramers_v(joint: np.ndarray) -> float:
    joint = joint[joint.any(axis=1)][:, joint.any(axis=0)]
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    phi_squared = (np.square(joint - expected) / expected).sum()
    return float(np.sqrt(phi_squared / max(1, min(joint.shape) - 1)))
