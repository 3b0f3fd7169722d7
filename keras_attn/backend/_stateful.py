"""The steps of `fit` on the backends whose variables can simply be assigned to."""

from typing import Any

from keras_attn._core.types import Nest


class Stepping:
    def train_step(self: Any, data: Nest) -> Nest:
        return self.stateful_step(data, True)

    def test_step(self: Any, data: Nest) -> Nest:
        return self.stateful_step(data, False)
