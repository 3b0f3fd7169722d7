"""Convolutions that double or halve an image and leave no checkerboard (Odena et al. 2016)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Shape, Tensor

_PAIRS = np.eye(4, 3) + np.eye(4, 3, -1)
_BOX = np.kron(_PAIRS, _PAIRS).astype("float32")  # spreads each of 3x3 taps over 2x2 of 4x4


class _Resampling(keras.Layer):
    """A 3x3 kernel and a 2x2 box, folded into one strided kernel as by Karras et al. (2019)."""

    def __init__(self, filters: int, initializer: str = "glorot_uniform", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.initializer = filters, initializer

    def build(self, images_shape: Shape) -> None:
        self.kernel = self.add_weight((3, 3, images_shape[-1], self.filters), self.initializer)
        self.bias = self.add_weight((self.filters,), "zeros")

    def _folded(self) -> Tensor:
        # A product, because the gradient of slices costs TensorFlow more than the convolution.
        box = ops.convert_to_tensor(_BOX, self.compute_dtype)
        folded = ops.matmul(box, ops.reshape(self.kernel, (9, -1)))
        return ops.reshape(folded, (4, 4, -1, self.filters))

    def get_config(self) -> Config:
        return {**super().get_config(), "filters": self.filters, "initializer": self.initializer}


@keras.saving.register_keras_serializable("keras_attn")
@stored_as("Doubling")
class UpsamplingBlock(_Resampling):
    """Repeats each pixel 2x2 times and convolves, at the cost of a transposed convolution."""

    def call(self, images: Tensor) -> Tensor:
        kernel = ops.swapaxes(self._folded(), 2, 3)
        return ops.conv_transpose(images, kernel, 2, "same") + self.bias


@keras.saving.register_keras_serializable("keras_attn")
@stored_as("Halving")
class DownsamplingBlock(_Resampling):
    """Convolves and averages each 2x2 pixels, at the cost of a strided convolution."""

    def call(self, images: Tensor) -> Tensor:
        return ops.conv(images, self._folded() / 4, 2, "same") + self.bias
