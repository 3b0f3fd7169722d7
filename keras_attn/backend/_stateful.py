"""The steps of `fit` on the backends whose variables can simply be assigned to."""

import keras

from keras_attn._core.types import Nest


def train_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, True)


def test_step(self: keras.Model, data: Nest) -> Nest:
    return self.stateful_step(data, False)
