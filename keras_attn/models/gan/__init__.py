"""Generative adversarial networks. `training_step.py` has the algorithm."""

from keras_attn.models.gan.gan import GAN as GAN
