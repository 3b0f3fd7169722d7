"""An outsider's score and recipe."""

import sys

from keras import ops

import keras_attn as ka


@ka.register("score", "negative_distance")
class NegativeDistance(ka.scores.Score):
    def __init__(self, scale=1.0, **kwargs):
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, query, key):
        return -self.scale * ops.sum(ops.square(query[:, :, None] - key[:, None]), axis=-1)


def greet():
    print("hello", *sys.argv[1:])
