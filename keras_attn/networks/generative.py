"""Generators, discriminators and encoders of whole samples. Images have values from 0 to 1."""

from collections.abc import Sequence
from math import prod

import keras
from keras import layers, ops

from keras_attn._core.types import Tensor
from keras_attn.errors import check_positive
from keras_attn.networks.conditions import Condition
from keras_attn.networks.convolutional import check_image_shape, down, pyramid, up
from keras_attn.networks.dense import mlp

_EMBEDDING = 64


def mlp_generator(
    sample_shape: Sequence[int],
    latent_dim: int,
    condition: Condition | None = None,
    *,
    widths: Sequence[int] = (256, 256),
    output_activation: str | None = None,
) -> keras.Model:
    """Make samples of any shape through dense layers of the given `widths`."""
    inputs, x = _latents(latent_dim, condition)
    x = mlp([*widths, prod(sample_shape)], output_activation=output_activation)(x)
    return keras.Model(inputs, layers.Reshape(tuple(sample_shape))(x), name="generator")


def mlp_discriminator(
    sample_shape: Sequence[int],
    condition: Condition | None = None,
    *,
    widths: Sequence[int] = (256, 256),
) -> keras.Model:
    """Score samples of any shape through dense layers of the given `widths`."""
    samples = keras.Input(tuple(sample_shape))
    features = mlp(widths, "leaky_relu", "leaky_relu")(layers.Flatten()(samples))
    return _score(samples, features, condition)


def dcgan_generator(
    image_shape: Sequence[int],
    latent_dim: int,
    condition: Condition | None = None,
    *,
    filters: int = 32,
) -> keras.Model:
    """Grow an image of any size by transposed convolutions (Radford et al. 2016).

    Args:
        image_shape: (height, width, channels).
        latent_dim: Width of a latent.
        condition: What it is told, if anything.
        filters: Of the last hidden layer. They double towards the first, up to eight times.
    """
    *levels, (size, width) = pyramid(check_image_shape(image_shape), filters)
    inputs, x = _latents(latent_dim, condition)
    x = layers.Reshape((*size, width))(layers.Dense(prod(size) * width, use_bias=False)(x))
    for size, width in reversed(levels):
        x = up(layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x)), size, width)
    return keras.Model(inputs, layers.Activation("sigmoid")(x), name="generator")


def dcgan_discriminator(
    image_shape: Sequence[int], condition: Condition | None = None, *, filters: int = 32
) -> keras.Model:
    """Mirror `dcgan_generator`, with no batch normalization, so that any penalty suits it."""
    images = keras.Input(check_image_shape(image_shape))
    features = _image_features(images, filters)
    if condition is not None:
        features = layers.Dense(256, "leaky_relu")(features)
    return _score(images, features, condition)


def gaussian_encoder(
    sample_shape: Sequence[int],
    latent_dim: int,
    condition: Condition | None = None,
    *,
    filters: int = 32,
    widths: Sequence[int] = (256,),
) -> keras.Model:
    """Give a VAE the mean and the log-variance of each sample's code.

    Args:
        sample_shape: (height, width, channels) is an image, which is first read by convolutions.
        latent_dim: Width of a code.
        condition: What it is told, if anything.
        filters: Of the first convolution.
        widths: Of the dense layers.
    """
    check_positive(latent_dim=latent_dim)
    inputs = keras.Input(tuple(sample_shape))
    x = _image_features(inputs, filters) if len(sample_shape) == 3 else layers.Flatten()(inputs)
    if condition is not None:
        given, embedded = condition.embed(_EMBEDDING)
        inputs, x = [inputs, given], layers.Concatenate()([x, embedded])
    x = mlp(widths, "leaky_relu", "leaky_relu")(x)
    return keras.Model(inputs, [layers.Dense(latent_dim)(x) for _ in range(2)], name="encoder")


def _image_features(images: Tensor, filters: int) -> Tensor:
    x = layers.Rescaling(2.0, -1.0)(images)
    for _, width in pyramid(images.shape[1:], filters)[1:]:
        x = down(x, width)
    return layers.Flatten()(x)


def _latents(latent_dim: int, condition: Condition | None) -> tuple[Tensor, Tensor]:
    check_positive(latent_dim=latent_dim)
    latents = keras.Input((latent_dim,))
    if condition is None:
        return latents, latents
    given, embedded = condition.embed(condition.generator_units)
    return [latents, given], layers.Concatenate()([latents, embedded])


def _score(samples: Tensor, features: Tensor, condition: Condition | None) -> keras.Model:
    """Add to the logit how well the features match the condition (Miyato and Koyama 2018)."""
    logits = layers.Dense(1)(features)
    if condition is None:
        return keras.Model(samples, logits, name="discriminator")
    given, embedded = condition.embed(_EMBEDDING)
    match = ops.sum(layers.Dense(_EMBEDDING)(features) * embedded, axis=-1, keepdims=True)
    return keras.Model([samples, given], logits + match * _EMBEDDING**-0.5, name="discriminator")
