"""Attention layers, and the pure functions that they share."""

from keras_attn.layers.attention.base import Attention as Attention
