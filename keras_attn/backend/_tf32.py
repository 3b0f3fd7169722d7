"""Imitating a GPU's TF32 products, which keep 10 of a float32's 23 bits of mantissa."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch

from keras import ops

from keras_attn._core.types import Tensor

DROPPED_BITS = 13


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
