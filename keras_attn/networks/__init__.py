"""Builders of plain Keras networks."""

from keras_attn.networks.dense import mlp

__all__ = ["mlp"]
