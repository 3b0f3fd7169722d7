"""How five recipes drew their splits in run folders of format 1. Only resuming one needs this."""

import random
from collections.abc import Sequence
from typing import Any

from keras_attn_recipes._runner.splits import Split, split_rows

import numpy as np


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
