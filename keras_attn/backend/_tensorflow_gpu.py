"""What TensorFlow does differently on a GPU, and how a CPU imitates it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import keras
import tensorflow as tf

from keras_attn._core.types import Tensor
from keras_attn.backend._shared import DROPPED_BITS, rounded_products

_is_imitating_gpu = False


def has_gpu() -> bool:
    return _is_imitating_gpu or bool(tf.config.get_visible_devices("GPU"))


def has_tf32() -> bool:
    if _is_imitating_gpu:
        return True
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    is_ampere_or_later = any((gpu.get("compute_capability") or (0, 0)) >= (8, 0) for gpu in details)
    return is_ampere_or_later and tf.config.experimental.tensor_float_32_execution_enabled()


def xla_is_allowed(layer: keras.Layer | None = None) -> bool:
    """Ask Keras, which refuses XLA on Apple's Metal, under op determinism and for some layers."""
    probe = keras.Model(name="xla_probe")
    probe._jit_compile = False  # or Keras would first work out what "auto" means for it
    probe.supports_jit = layer is None or all(x.supports_jit for x in layer._flatten_layers())
    with warnings.catch_warnings(action="ignore"):
        probe.jit_compile = True
    return probe.jit_compile


def is_inside_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


@contextmanager
def gpu_conditions() -> Iterator[None]:
    def automatic_xla(model: keras.Model) -> bool:
        return not model._distribute_strategy and xla_is_allowed(model)

    global _is_imitating_gpu
    before, _is_imitating_gpu = _is_imitating_gpu, True
    try:
        with (
            patch.object(keras.Model, "_resolve_auto_jit_compile", automatic_xla),
            tf.variable_creator_scope(_int32_elsewhere),
            rounded_products(tf, ("matmul", "einsum", "tensordot"), _rounded),
        ):
            yield
    finally:
        _is_imitating_gpu = before


def _int32_elsewhere(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Put an int32 variable on a second CPU, as a GPU leaves it on the host, or else refuse it."""
    if options.get("dtype") != tf.int32:
        return create(**options)
    if len(devices := tf.config.list_logical_devices("CPU")) < 2:
        raise AssertionError(
            f"The variable {options.get('name')!r} is int32. TensorFlow keeps those on the host, "
            "where XLA on a GPU cannot reach them. Give it `dtype='int'`."
        )
    with tf.device(devices[1].name):
        return create(**options)


def _rounded(x: Tensor) -> Tensor:
    bits = tf.bitcast(x, tf.int32) + (1 << DROPPED_BITS - 1)
    return tf.bitcast(tf.bitwise.bitwise_and(bits, -(1 << DROPPED_BITS)), tf.float32)


@contextmanager
def comparable_noise() -> Iterator[None]:
    """Draw the same random numbers with XLA as without, for comparing two runs.

    XLA has its own generators, also where both are asked for Philox. These hash the seed and each
    number's index with integer operations, which every compiler computes alike.
    """
    with (
        patch.object(tf.random, "stateless_uniform", _uniform),
        patch.object(tf.random, "stateless_normal", _normal),
        patch.object(tf.nn.experimental, "stateless_dropout", _dropout),
    ):
        yield


def _fractions(shape: Any, seed: Tensor) -> Tensor:
    """Return float32 numbers strictly between 0 and 1."""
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
