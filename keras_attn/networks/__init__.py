"""Builders of plain Keras networks."""

from keras_attn.networks.conditions import Classes, Condition, Image, Sentence, Vector
from keras_attn.networks.convolutional import image_encoder
from keras_attn.networks.dense import mlp
from keras_attn.networks.features import (
    grid_offset,
    photo_features,
    pretrained_features,
    pretrained_grid,
    trained_classifier,
)
from keras_attn.networks.generative import (
    dcgan_discriminator,
    dcgan_generator,
    gaussian_encoder,
    mlp_discriminator,
    mlp_generator,
)
from keras_attn.networks.image_to_image import patch_gan, unet
from keras_attn.networks.photos import fastgan_generator, matcher, projected_discriminator
from keras_attn.networks.principal_components import pca_encoder

__all__ = [
    "Classes",
    "Condition",
    "Image",
    "Sentence",
    "Vector",
    "dcgan_discriminator",
    "dcgan_generator",
    "fastgan_generator",
    "gaussian_encoder",
    "grid_offset",
    "image_encoder",
    "matcher",
    "mlp",
    "mlp_discriminator",
    "mlp_generator",
    "patch_gan",
    "pca_encoder",
    "photo_features",
    "pretrained_features",
    "pretrained_grid",
    "projected_discriminator",
    "trained_classifier",
    "unet",
]
