"""Spares a GAN's step the work that Keras' 2D convolutions add on PyTorch.

Keras copies every image to channels first and back, and its kernels are stored in an order that
PyTorch's must copy them out of. On a CPU that copy can take longer than the convolution.
"""

from typing import Any

import torch
from keras.src.backend.torch import nn as keras_nn
from keras.src.backend.torch.core import convert_to_tensor
from torch.nn import functional

from keras_attn._core.types import Tensor
from keras_attn.backend._torch_products import product

_FEW_PIXELS = 128  # in a whole batch's output. With more, PyTorch's faster kernel repays the copy.
_USUAL = {name: getattr(keras_nn, name) for name in ("conv", "conv_transpose")}


def channels_first_view(x: Tensor) -> Tensor:
    return x.movedim(-1, 1) if x.ndim == 4 else x.movedim(-1, 1).contiguous()


def convolve(
    inputs: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """Convolve small images as one product of their patches with the kernel, as it is stored."""
    x, kernel = convert_to_tensor(inputs), convert_to_tensor(kernel)
    steps = _plain_strides(x, strides, data_format, dilation_rate)
    is_small = steps and x.shape[:-1].numel() <= _FEW_PIXELS * steps[0] * steps[1]
    if not (steps and is_small and x.shape[-1] == kernel.shape[2]):
        if steps and kernel.shape[-1] == 1:
            # PyTorch's float16 gradient fails unless the strides show that one filter comes first.
            kernel = kernel.reshape(1, *kernel.shape[:-1]).movedim(0, -1)
        return _USUAL["conv"](x, kernel, strides, padding, data_format, dilation_rate)
    if padding == "same":
        top, left = map(_same_padding, x.shape[1:3], kernel.shape, steps)
        x = functional.pad(x, (0, 0, *left, *top))
    # Unfolding the images themselves would have a gradient that is several times as slow.
    places = torch.arange(x.shape[1] * x.shape[2], device=x.device).view(x.shape[1:3])
    places = places.unfold(0, kernel.shape[0], steps[0]).unfold(1, kernel.shape[1], steps[1])
    patches = x.flatten(1, 2).index_select(1, places.flatten())
    matrix = kernel.flatten(0, 2)
    return product(patches.reshape(len(x), *places.shape[:2], len(matrix)), matrix)


def _same_padding(side: int, size: int, step: int) -> tuple[int, int]:
    total = max(size - 1 - (side - 1) % step, 0)
    return total // 2, total - total // 2


def convolve_transposed(
    inputs: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """Double an image by a 4x4 kernel, without the border that Keras computes and crops."""
    x, kernel = convert_to_tensor(inputs), convert_to_tensor(kernel)
    doubles = _plain_strides(x, strides, data_format, dilation_rate) == (2, 2)
    if not (
        doubles and kernel.shape[:2] == (4, 4) and padding == "same" and output_padding is None
    ):
        options = strides, padding, output_padding, data_format, dilation_rate
        return _USUAL["conv_transpose"](x, kernel, *options)
    if kernel.shape[2] == 1:  # PyTorch's kernel would pad the one channel to a vector's width
        patches = kernel.flatten(0, 2) @ x.flatten(1, 2).mT
        size = 2 * x.shape[1], 2 * x.shape[2]
        return functional.fold(patches, size, 4, padding=1, stride=2).movedim(1, -1)
    kernel = kernel.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return functional.conv_transpose2d(x.movedim(-1, 1), kernel, stride=2, padding=1).movedim(1, -1)


def _plain_strides(
    x: Tensor, strides: Any, data_format: str | None, dilation_rate: Any
) -> tuple[int, ...] | None:
    """Return the strides of an undilated convolution of channels-last images on a CPU."""
    is_last = keras_nn.backend.standardize_data_format(data_format) == "channels_last"
    if x.ndim == 4 and x.is_cpu and is_last and dilation_rate in (1, (1, 1), [1, 1]):
        return keras_nn.standardize_tuple(strides, 2, "strides")
    return None
