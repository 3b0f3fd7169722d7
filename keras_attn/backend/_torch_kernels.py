"""Puts faster functions in the place of Keras' own, while a GAN or a VAE takes a step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from keras.src.backend.torch import nn as keras_nn
from keras.src.backend.torch import numpy as keras_numpy
from keras.src.backend.torch.core import convert_to_tensor

from keras_attn._core.types import Tensor
from keras_attn.backend._torch_convolutions import (
    channels_first_view,
    convolve,
    convolve_transposed,
)
from keras_attn.backend._torch_products import product, suits_onednn

_usual_matmul = keras_numpy.matmul


@contextmanager
def direct_kernels(with_products: bool = True) -> Iterator[None]:
    own = {
        (keras_nn, "conv"): convolve,
        (keras_nn, "conv_transpose"): convolve_transposed,
        (keras_nn, "_transpose_spatial_inputs"): channels_first_view,
        (keras_nn, "batch_normalization"): _normalize,
        (keras_numpy, "matmul"): _matmul if with_products else _usual_matmul,
    }
    # What is in place already is left to the thread that put it there, which will undo it.
    before = {place: getattr(*place) for place in own if getattr(*place) is not own[place]}
    for place in before:
        setattr(*place, own[place])
    try:
        yield
    finally:
        for place, usual in before.items():
            setattr(*place, usual)


def _matmul(x1: Tensor, x2: Tensor) -> Tensor:
    x1, x2 = convert_to_tensor(x1), convert_to_tensor(x2)
    return product(x1, x2) if suits_onednn(x1, x2) else _usual_matmul(x1, x2)


def _normalize(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    offset: Tensor = None,
    scale: Tensor = None,
    epsilon: float = 1e-3,
) -> Tensor:
    """Apply batch normalization in one pass over the images, where Keras makes three."""
    x, factor = convert_to_tensor(x), torch.rsqrt(convert_to_tensor(variance) + epsilon)
    if scale is not None:
        factor = factor * convert_to_tensor(scale)
    shift = -convert_to_tensor(mean) * factor
    if offset is not None:
        shift = shift + convert_to_tensor(offset)
    return torch.addcmul(shift, x.movedim(axis, -1), factor).movedim(-1, axis).to(x.dtype)
