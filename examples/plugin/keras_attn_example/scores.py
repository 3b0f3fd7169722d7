"""A score: how well each query matches each key."""

from typing import Any

from keras import ops

import keras_attn as ka
from keras_attn._core.types import Config, Shape, Tensor


@ka.register("score", "negative_distance")
class NegativeDistance(ka.scores.Score):
    """-scale * |q - W k|^2, so that the nearest key scores highest."""

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        self.kernel = self.add_kernel("kernel", (key_shape[-1], query_shape[-1]))

    def project_keys(self, key: Tensor) -> Tensor:
        return ops.matmul(key, self.kernel)  # a decoder does this once for a sentence

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        return -self.scale * ops.sum(ops.square(query[:, :, None] - key[:, None]), axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "scale": self.scale}
