"""A position: what attention knows of the distance between a query and a key."""

from keras import ops

import keras_attn as ka
from keras_attn._core.types import Shape, Tensor


@ka.register("position", "log_distance")
class LogDistance(ka.positions.Position):
    """Adds -slope * log(1 + |distance|) to the scores, with a learned slope for each head."""

    def build(self, heads_shape: Shape) -> None:
        self.slopes = self.add_weight((heads_shape[1], 1, 1), "ones", name="slopes")

    def score_bias(self, distances: Tensor) -> Tensor:
        return -self.slopes * ops.log1p(ops.cast(ops.abs(distances), "float32"))[:, None]
