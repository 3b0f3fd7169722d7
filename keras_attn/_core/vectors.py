"""Operations on vectors that several families of models need."""

from keras import ops

from keras_attn._core.types import Tensor


def unit_length(x: Tensor, axis: int | None = -1) -> Tensor:
    """Divide by the norm. Unlike with `ops.normalize`, zeros have a finite gradient."""
    return x * ops.rsqrt(ops.maximum(ops.sum(x * x, axis=axis, keepdims=True), 1e-12))
