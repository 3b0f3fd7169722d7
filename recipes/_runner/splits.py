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
    fitting = (
        max(64, 2**18 * megabytes // math.prod(values.shape[1:]))
        if values.ndim == 4
        else len(values)
    )
    return sample_rows(len(values), min(fitting, limit or fitting), seed)
