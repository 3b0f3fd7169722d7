"""What the modules of several backends share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
from keras import ops, tree

from keras_attn._core.types import Nest, Tensor

_ALLOWED = ContextVar("fused_kernels", default=True)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Switch off the vendor's fused kernels, which have no second derivative and need a GPU."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def cudnn_is_allowed() -> bool:
    return _ALLOWED.get()


def barrier(nest: Nest) -> Nest:
    return nest


def taking_arrays(function: Callable[..., Nest]) -> Callable[..., Nest]:
    """Let a function take NumPy's arrays on the backends that want tensors."""
    return lambda *inputs: function(*tree.map_structure(ops.convert_to_tensor, inputs))


# The steps of `fit` on the backends whose variables can simply be assigned to.


def train_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, True)


def test_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, False)


def hide_gpus_from_tensorflow() -> None:
    """TensorFlow would take nearly all of a card's memory at its first operation."""
    if keras.backend.backend() == "tensorflow":
        return
    import tensorflow as tf

    with suppress(RuntimeError):  # the program has already started TensorFlow on its own terms
        tf.config.set_visible_devices([], "GPU")


DROPPED_BITS = 13  # TF32 keeps 10 of a float32's 23 bits of mantissa


@contextmanager
def rounded_products(
    module: Any, names: tuple[str, ...], rounded: Callable[[Tensor], Tensor]
) -> Iterator[None]:
    """Make a module's functions round their float32 operands, unless they are given a precision."""

    def operand(x: Any) -> Any:
        if not (ops.is_tensor(x) and ops.dtype(x) == "float32"):
            return x
        return x + ops.stop_gradient(rounded(ops.stop_gradient(x)) - x)

    def coarse(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(product)
        def run(*args: Any, **kwargs: Any) -> Tensor:
            return product(*(args if kwargs.get("precision") else map(operand, args)), **kwargs)

        return run

    with ExitStack() as stack:
        for name in names:
            stack.enter_context(patch.object(module, name, coarse(getattr(module, name))))
        yield


def keep_compilations(folder: Path) -> None:
    """Do nothing, since only JAX can."""


def prepare_onnx() -> None:
    """Do nothing, since only TensorFlow's converter needs it."""
