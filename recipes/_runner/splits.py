"""Choosing the examples to train on, and those to hold out for validation."""

import math
import random
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Split: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The indices of the examples to train on, and of those that are held out."""


def split_rows(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    """Hold out the rows of `held_count` distinct keys, and keep at most `limit` of the others.

    Rows with one key stay on one side, so that no duplicate leaks into the validation set.
    """
    held_keys = set(random.Random(seed).sample(sorted(set(keys)), held_count))
    is_held = np.array([key in held_keys for key in keys])
    rest = np.flatnonzero(~is_held)
    return rest[sample_rows(len(rest), limit, seed)], np.flatnonzero(is_held)


def sample_rows(count: int, limit: int | None, seed: int) -> np.ndarray:
    """Draw at most `limit` of `count` indices, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def rows_in_memory(
    values: Any, seed: int, limit: int | None = None, megabytes: int = 64
) -> np.ndarray:
    """Draw at most `limit` rows, and fewer of images that would take more than `megabytes`."""
    fitting = len(values)
    if values.ndim == 4:
        fitting = max(64, 2**18 * megabytes // math.prod(values.shape[1:]))
    return sample_rows(len(values), min(fitting, limit or fitting), seed)


# How five recipes drew their splits in run folders of format 1. Only resuming one needs these.


def _translate(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    rest, held = split_rows(keys, held_count, None, seed)
    if limit and limit < len(rest):
        rest = np.array(random.Random(seed).sample(list(rest), limit))
    return rest, held


def _glimpse(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    order = np.random.default_rng(seed).permutation(len(keys))
    return order[held_count:][:limit], order[:held_count]


def _caption(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    rest, held = _glimpse(keys, held_count and min(1000, max(1, len(keys) // 10)), limit, seed)
    return np.sort(rest), np.sort(held)


def _som(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    generator, is_held = np.random.default_rng(seed), np.zeros(len(keys), bool)
    if held_count:
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        is_held = generator.permutation(len(numbers))[[numbers[key] for key in keys]] < held_count
    rest = np.flatnonzero(~is_held)
    if limit and limit < len(rest):
        rest = np.sort(generator.choice(rest, limit, replace=False))
    return rest, np.flatnonzero(is_held)


def _text_to_image(keys: Sequence[Any], held_count: int, limit: int | None, seed: int) -> Split:
    rest, held = _som(keys, held_count, None, seed)
    return rest[_som(list(rest), limit, None, seed)[1]] if limit else rest, held


FIRST_SPLITS = {
    "translate": _translate,
    "glimpse": _glimpse,
    "caption": _caption,
    "som": _som,
    "text-to-image": _text_to_image,
}
