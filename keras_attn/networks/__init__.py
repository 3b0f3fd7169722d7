"""Builders of plain Keras networks."""

from keras_attn.networks.convolutional import image_encoder
from keras_attn.networks.dense import mlp

__all__ = ["image_encoder", "mlp"]
