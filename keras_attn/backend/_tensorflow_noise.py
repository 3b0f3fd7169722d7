"""Random numbers that are the same with XLA as without, for comparing two runs.

XLA has its own generators, also where both are asked for Philox. These hash the seed and each
number's index with integer operations, which every compiler computes alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import tensorflow as tf

from keras_attn._core.types import Tensor


@contextmanager
def comparable_noise() -> Iterator[None]:
    with (
        patch.object(tf.random, "stateless_uniform", _uniform),
        patch.object(tf.random, "stateless_normal", _normal),
        patch.object(tf.nn.experimental, "stateless_dropout", _dropout),
    ):
        yield


def _fractions(shape: Any, seed: Tensor) -> Tensor:
    """Give float32 numbers strictly between 0 and 1."""
    shape, seed = tf.convert_to_tensor(shape, "int32"), tf.cast(seed, "int64")
    key = _hash(_hash(seed[0]) + seed[1])
    bits = _hash(key + _hash(tf.cast(tf.range(tf.reduce_prod(shape)), "int64")))
    return tf.reshape((tf.cast(bits // 2**9, "float32") + 0.5) / 2**23, shape)


def _hash(x: Tensor) -> Tensor:
    """Mix the low 32 bits, by turns of a shift and an odd multiplier."""
    for _ in range(3):
        x = tf.bitwise.bitwise_and(x, 2**32 - 1)
        x = tf.bitwise.bitwise_xor(x, x // 2**16) * 73_244_475
    return tf.bitwise.bitwise_and(x, 2**32 - 1)


def _uniform(
    shape: Any, seed: Tensor, minval: Any = 0, maxval: Any = 1, dtype: Any = "float32"
) -> Tensor:
    low, high = tf.cast(minval, "float64"), tf.cast(maxval, "float64")
    values = low + (high - low) * tf.cast(_fractions(shape, seed), "float64")
    return tf.cast(tf.floor(values) if tf.as_dtype(dtype).is_integer else values, dtype)


def _normal(
    shape: Any, seed: Tensor, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = "float32"
) -> Tensor:
    return mean + stddev * tf.cast(tf.math.ndtri(_fractions(shape, seed)), dtype)


def _dropout(x: Tensor, rate: float, seed: Tensor, noise_shape: Any = None) -> Tensor:
    is_kept = _fractions(tf.shape(x) if noise_shape is None else noise_shape, seed) >= rate
    return tf.ensure_shape(x * tf.cast(is_kept, x.dtype) / (1 - rate), x.shape)
