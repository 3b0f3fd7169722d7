"""The type aliases that a plugin needs for its annotations."""

from keras_attn._core.types import Config, Nest, Shape, Tensor

__all__ = ["Config", "Nest", "Shape", "Tensor"]
