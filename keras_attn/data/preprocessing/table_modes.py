"""A table as a GAN can learn it: each cell is one of its column's modes, and perhaps a score.

The modes of a category are its values. Those of a number or a date are its point masses, such as a
balance of 0, and one mode for all other values. Such a value has a normal score, from its rank
among them, so a skewed column, or one with several peaks, is as easy to generate as a Gaussian.
A column with gaps has one more mode for them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from keras_attn._core.types import Config
from keras_attn.data.io.cell_values import as_number, is_number
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.errors import InputError, listed

_MOST_LEVELS = 20  # a column with no more distinct numbers than this has only point masses
_LEAST_MASS = 0.1  # otherwise, a point mass is a value that at least this share of the cells have
_LEAST_REPEATS = 10  # for either, so that a small table's numbers keep their order
_QUANTILES = 1000
_TIES = 7_340_213  # seeds their ranks. A common seed might be the one that made the user's data.


class Column(NamedTuple):
    """Its modes are, in this order: categories or point masses, other numbers, and gaps."""

    name: Any
    features: slice  # of the `TableEncoder`, without any mark of a gap
    is_category: bool
    masses: np.ndarray
    quantiles: np.ndarray  # of the other numbers, if there are any
    has_gaps: bool

    @property
    def exact_modes(self) -> int:
        return self.features.stop - self.features.start if self.is_category else len(self.masses)

    @property
    def size(self) -> int:
        return self.exact_modes + bool(len(self.quantiles)) + self.has_gaps


class TableModes:
    """Encodes rows as a one-hot vector of modes for each column, followed by the normal scores.

    Args:
        encoder: One that was made with `fill_missing=True`.
        numbers: For each column, its point masses and its quantiles, or `None` for a category.
        counts: How many training rows have each mode.
    """

    def __init__(self, encoder: TableEncoder, numbers: list[Any], counts: list[int]) -> None:
        self.encoder, self.numbers, self.counts = encoder, numbers, np.array(counts)
        self.columns = [
            Column(
                name,
                features,
                own is None,
                np.array(own[0] if own else ()),
                np.array(own[1] if own else ()),
                has_gaps,
            )
            for (name, features, has_gaps), own in zip(_spans(encoder), numbers, strict=True)
        ]
        self.sizes = [column.size for column in self.columns]
        self.starts = np.cumsum([0, *self.sizes[:-1]])
        self.scored_modes = [
            int(start + column.exact_modes)
            for start, column in zip(self.starts, self.columns, strict=True)
            if len(column.quantiles)
        ]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, encoder: TableEncoder) -> Self:
        features = encoder.features(frame, "float64")
        numbers = [
            None if encoder.types[name] == "category" else _fit_numbers(features[:, span.start])
            for name, span, _ in _spans(encoder)
        ]
        found = cls(encoder, numbers, [])
        found.counts = found.count(found.encode(frame)[0])
        return found

    @property
    def width(self) -> int:
        return sum(self.sizes) + len(self.scored_modes)

    def count(self, modes: np.ndarray) -> np.ndarray:
        return np.bincount(modes[modes >= 0], minlength=sum(self.sizes))

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's mode, (n, columns), or -1 if it has none, and the normal scores."""
        features, generator = self.encoder.features(frame, "float64"), np.random.default_rng(_TIES)
        modes, scores = [], [np.zeros((len(frame), 0))]
        for start, column in zip(self.starts, self.columns, strict=True):
            own = self.modes_of(column, block := features[:, column.features])
            modes.append(np.where(own < 0, -1, start + own))
            if len(column.quantiles):
                score = _normal_scores(block[:, 0], column.quantiles, generator)
                scores.append(np.where(own == column.exact_modes, score, 0)[:, None])
        return np.stack(modes, axis=1).astype("int32"), np.hstack(scores).astype("float32")

    @staticmethod
    def modes_of(column: Column, block: np.ndarray) -> np.ndarray:
        if column.is_category:
            own = np.where(block.any(axis=1), block.argmax(axis=1), -1)
        elif len(column.quantiles):
            own = pd.Index(column.masses, dtype=float).get_indexer(block[:, 0])
            own = np.where(own < 0, column.exact_modes, own)
        else:
            own = np.abs(block - column.masses).argmin(axis=1)
        return np.where(np.isnan(block[:, 0]), column.size - 1 if column.has_gaps else -1, own)

    def as_samples(self, modes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return rows as the networks take them, (n, width)."""
        one_hot = np.zeros((len(modes), sum(self.sizes) + 1), "float32")
        np.put_along_axis(one_hot, modes, 1, axis=1)  # -1 goes to the spare last place
        return np.hstack([one_hot[:, :-1], scores])

    def modes_in(self, samples: np.ndarray) -> np.ndarray:
        parts = np.split(samples[:, : sum(self.sizes)], self.starts[1:], axis=1)
        return self.starts + np.stack([part.argmax(axis=1) for part in parts], axis=1)

    def decode(self, samples: np.ndarray) -> pd.DataFrame:
        features = np.zeros((len(samples), self.encoder.width))
        scores = iter(samples[:, sum(self.sizes) :].astype("float64").T)
        for column, own in zip(self.columns, (self.modes_in(samples) - self.starts).T, strict=True):
            if column.is_category:
                features[:, column.features] = np.eye(column.size, column.exact_modes)[own]
            else:
                values = np.append(column.masses, [0, 0])[own]
                if count := len(column.quantiles):
                    places = count * ndtr(next(scores)) - 0.5
                    others = np.interp(places, np.arange(count), column.quantiles)
                    values = np.where(own == column.exact_modes, others, values)
                features[:, column.features.start] = values
            if column.has_gaps:
                features[:, column.features.stop] = own == column.size - 1
        return self.encoder.from_features(features)

    def find_mode(self, name: Any, value: Any) -> tuple[int, int]:
        """Return the place of a column, and the mode in which it has exactly this value."""
        names = [str(column.name) for column in self.columns]
        if str(name) not in names:
            raise InputError(f"The model has no column {name!r}, only: {listed(names, 30)}.")
        if np.ndim(value):
            raise InputError(f"A condition is one value of {name!r}. Received: {value!r}")
        place = names.index(str(name))
        column, start = self.columns[place], self.starts[place]
        # Decoding a row for each mode spells the values as the user's table does.
        modes = np.tile(self.starts, (column.size, 1))
        modes[:, place] += np.arange(column.size)
        rows = self.as_samples(modes, np.zeros((column.size, len(self.scored_modes))))
        values = self.decode(rows)[column.name]
        if len(column.quantiles):
            values = values.drop(column.exact_modes)
        for mode, own in values.items():
            if _is_same(own, value):
                return place, start + mode
        known = listed(["a gap" if pd.isna(x) else repr(str(x)) for x in values], 20)
        raise InputError(
            f"Column {name!r} cannot be fixed at {value!r}. A condition must be a category, or a "
            f"number that many rows have. Here there are: {known or 'none'}."
        )

    def get_config(self) -> Config:
        return {"numbers": self.numbers, "counts": self.counts.tolist()}


def _spans(encoder: TableEncoder) -> Iterator[tuple[Any, slice, bool]]:
    """Yield each column's name, where its features are, and whether a mark of gaps follows."""
    records = {record["name"]: record for record in encoder.get_config()["columns"]}
    owners = encoder.feature_columns
    for name in encoder.used_types:
        start, has_gaps = owners.index(name), records[name]["marks_missing"]
        yield name, slice(start, start + owners.count(name) - has_gaps), has_gaps


def _is_same(own: Any, given: Any) -> bool:
    """Compare as values, or as text, which is how a command gives them."""
    if pd.isna(own) or pd.isna(given):
        return pd.isna(own) and (pd.isna(given) or given == "")
    if isinstance(own, float) and isinstance(given, str) and is_number(given):
        return own == as_number(given, ".")
    return bool(own == given) or str(own) == str(given)


def _fit_numbers(values: np.ndarray) -> list[list[float]]:
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= max(2, min(_MOST_LEVELS, len(values) // _LEAST_REPEATS)):
        return [distinct.tolist(), []]
    masses = distinct[counts >= max(_LEAST_MASS * len(values), 2 * _LEAST_REPEATS)]
    others = values[~np.isin(values, masses)]
    count = min(len(others), _QUANTILES)
    levels = (np.arange(count) + 0.5) / max(count, 1)
    quantiles = np.quantile(others, levels, method="inverted_cdf") if count else others
    return [masses.tolist(), quantiles.tolist()]


def _normal_scores(
    values: np.ndarray, quantiles: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Equal values get ranks at random among their own, so that the scores have no point mass."""
    low, high = (np.searchsorted(quantiles, values, side) for side in ("left", "right"))
    between = np.interp(values, quantiles, np.arange(len(quantiles)) + 0.5)
    ranks = np.where(high > low, low + (high - low) * generator.random(len(values)), between)
    return ndtri(np.clip(ranks / len(quantiles), 1e-4, 1 - 1e-4))
