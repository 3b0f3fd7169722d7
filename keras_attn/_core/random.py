"""Random numbers that work inside a compiled loop and survive saving."""

import random
from functools import partial
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Tensor
from keras_attn.backend.distributed import part

_LIMIT = 2**31 - 1


def integer_seed(seed: int | None = None) -> int:
    """Return `seed`, or else a new one that follows `keras.utils.set_random_seed`."""
    return random.randrange(_LIMIT // 2) if seed is None else seed


class _TensorSeed(keras.random.SeedGenerator):
    """Hands `keras.random` a seed tensor, which it takes directly only on JAX."""

    def __init__(self, seed: Tensor) -> None:
        self._seed = ops.cast(seed, backend.SEED_DTYPE)

    def next(self, ordered: bool = True) -> Tensor:
        return self._seed


def _as_seed(seed: Any) -> Any:
    """Turn an integer, a `SeedGenerator` or a (2,) tensor into what `keras.random` takes."""
    if seed is None or isinstance(seed, int | keras.random.SeedGenerator):
        return seed
    return _TensorSeed(seed)


def split_seed(seed: Any, count: Any) -> Tensor:
    """Draw `count` independent seed tensors, (count, 2), such as one for each step of a loop."""
    return keras.random.randint((count, 2), 0, _LIMIT, seed=_as_seed(seed))


def draw_uniform(like: Tensor, seed: Any) -> Tensor:
    """Draw a number strictly between 0 and 1 for each entry of a tensor."""
    uniform = partial(keras.random.uniform, minval=1e-20, maxval=1 - 1e-7, dtype="float32")
    if isinstance(seed, keras.random.SeedGenerator):
        return part().draw(uniform, ops.shape(like), seed)
    return uniform(ops.shape(like), seed=_as_seed(seed))


def draw_between(low: float, high: float, shape: Any, seed: Any, batch_axis: int = 0) -> Tensor:
    """Draw uniform noise for a batch's rows, the same however many devices share them."""
    uniform = partial(keras.random.uniform, minval=low, maxval=high, dtype="float32")
    return part().draw(uniform, shape, seed, batch_axis)


def draw_normal(shape: Any, seed: keras.random.SeedGenerator) -> Tensor:
    """Draw standard normal noise for a batch's rows, the same however many devices share them."""
    return part().draw(partial(keras.random.normal, dtype="float32"), shape, seed)


def draw_index(log_weights: Tensor, seed: Any) -> Tensor:
    """Draw an index along the last axis, in proportion to exp(log_weights)."""
    return ops.argmax(log_weights - ops.log(-ops.log(draw_uniform(log_weights, seed))), axis=-1)
