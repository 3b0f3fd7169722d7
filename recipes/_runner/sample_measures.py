"""Comparing generated samples with real ones, for a recipe's metrics."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import keras_attn as ka
from keras_attn._core.types import Config, Shape
from keras_attn.errors import InputError
from keras_attn.metrics.samples import extract


def is_photo(shape: Shape) -> bool:
    return len(shape) == 3 and shape[2] == 3 and min(shape[:2]) >= 64


@contextmanager
def taking_samples(shape: Shape) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"--features cannot take samples of {shape}.") from error


def compare_sets(
    real: np.ndarray, fake: np.ndarray, others: Any, features: Any, symmetric: bool = False
) -> Config:
    """Return the distances of generated samples, and as a floor those of `others` that are real."""
    with taking_samples(real.shape[1:]):
        x, y, z = (None if one is None else extract(one, features) for one in (real, fake, others))
    floor = {} if z is None else compare(x, z, symmetric=symmetric)
    metrics = compare(x, y, symmetric=symmetric) | {
        f"real_{name}": value for name, value in floor.items()
    }
    return metrics | {"sample_count": len(fake)}


def compare(
    real: Any, fake: Any, features: Any = None, symmetric: bool = False
) -> dict[str, float]:
    """Return the distances between two sets, if they are large enough to have any."""
    if min(len(real), len(fake)) < 4:
        return {}
    real, fake = extract(real, features), extract(fake, features)
    return {
        "frechet_distance": ka.metrics.frechet_distance(real, fake),
        "kernel_distance": ka.metrics.kernel_distance(real, fake),
        **ka.metrics.precision_recall(real, fake, symmetric=symmetric)._asdict(),
    }
