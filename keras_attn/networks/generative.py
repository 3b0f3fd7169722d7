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

EMBEDDING = 64


def mlp_generator(
    sample_shape: Sequence[int],
    latent_dim: int,
    condition: Condition | None = None,
    *,
    widths: Sequence[int] = (256, 256),
    output_activation: str | None = None,
) -> keras.Model:
    """Build a fully connected generator, for samples of any shape.

    Args:
        sample_shape: The shape of one sample.
        latent_dim: Width of a latent vector.
        condition: What the network is conditioned on, if anything. It becomes a second input.
        widths: The width of each hidden dense layer.
        output_activation: The activation of the output, such as `"sigmoid"` for images.

    Returns:
        A model from latents (B, latent_dim), or `[latents, conditions]`, to a batch of samples.

    Raises:
        InputError: If `latent_dim` is not a positive integer.
    """
    inputs, x = latent_inputs(latent_dim, condition)
    x = mlp([*widths, prod(sample_shape)], output_activation=output_activation)(x)
    return keras.Model(inputs, layers.Reshape(tuple(sample_shape))(x), name="generator")


def mlp_discriminator(
    sample_shape: Sequence[int],
    condition: Condition | None = None,
    *,
    widths: Sequence[int] = (256, 256),
) -> keras.Model:
    """Build a fully connected discriminator, for samples of any shape.

    With a condition it is a projection discriminator (Miyato and Koyama 2018).

    Args:
        sample_shape: The shape of one sample.
        condition: What the network is conditioned on, if anything. It becomes a second input.
        widths: The width of each hidden dense layer.

    Returns:
        A model from samples, or `[samples, conditions]`, to logits (B, 1).
    """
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
    """Build a DCGAN generator, for images of any size (Radford et al. 2016).

    Args:
        image_shape: (height, width, channels).
        latent_dim: Width of a latent vector.
        condition: What the network is conditioned on, if anything. It becomes a second input.
        filters: The channels of the last hidden layer. They double with each layer towards the
            first, up to eight times this number.

    Returns:
        A model from latents (B, latent_dim), or `[latents, conditions]`, to images
            (B, height, width, channels) from 0 to 1.

    Raises:
        InputError: If `image_shape` is not three positive integers, or a size is not positive.
    """
    *levels, (size, width) = pyramid(check_image_shape(image_shape), filters)
    inputs, x = latent_inputs(latent_dim, condition)
    x = layers.Reshape((*size, width))(layers.Dense(prod(size) * width, use_bias=False)(x))
    for size, width in reversed(levels):
        x = up(layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x)), size, width)
    return keras.Model(inputs, layers.Activation("sigmoid")(x), name="generator")


def dcgan_discriminator(
    image_shape: Sequence[int], condition: Condition | None = None, *, filters: int = 32
) -> keras.Model:
    """Build a DCGAN discriminator that mirrors `dcgan_generator`.

    It has no batch normalization, so that any gradient penalty suits it. With a condition it is a
    projection discriminator (Miyato and Koyama 2018).

    Args:
        image_shape: The image's (height, width, channels).
        condition: What the network is conditioned on, if anything. It becomes a second input.
        filters: The channels of the first convolution. They double with each layer, up to eight
            times this number.

    Returns:
        A model from images, or `[images, conditions]`, to logits (B, 1).

    Raises:
        InputError: If `image_shape` is not three positive integers, or `filters` is not positive.
    """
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
    """Build a VAE's encoder, which outputs a diagonal Gaussian posterior for each sample.

    Args:
        sample_shape: The shape of one sample. A shape of (height, width, channels) is an image,
            which first goes through convolutions.
        latent_dim: Width of a latent vector.
        condition: What the network is conditioned on, if anything. It becomes a second input.
        filters: The channels of the first convolution.
        widths: The width of each hidden dense layer.

    Returns:
        A model from samples, or `[samples, conditions]`, to the mean and the log-variance, each
            (B, latent_dim).

    Raises:
        InputError: If `latent_dim`, or for an image `filters`, is not a positive integer.
    """
    check_positive(latent_dim=latent_dim)
    inputs = keras.Input(tuple(sample_shape))
    x = _image_features(inputs, filters) if len(sample_shape) == 3 else layers.Flatten()(inputs)
    if condition is not None:
        given, embedded = condition.embed(EMBEDDING)
        inputs, x = [inputs, given], layers.Concatenate()([x, embedded])
    x = mlp(widths, "leaky_relu", "leaky_relu")(x)
    return keras.Model(inputs, [layers.Dense(latent_dim)(x) for _ in range(2)], name="encoder")


def _image_features(images: Tensor, filters: int) -> Tensor:
    x = layers.Rescaling(2.0, -1.0)(images)
    for _, width in pyramid(images.shape[1:], filters)[1:]:
        x = down(x, width)
    return layers.Flatten()(x)


def latent_inputs(latent_dim: int, condition: Condition | None) -> tuple[Tensor, Tensor]:
    check_positive(latent_dim=latent_dim)
    latents = keras.Input((latent_dim,))
    if condition is None:
        return latents, latents
    given, embedded = condition.embed(condition.generator_units)
    return [latents, given], layers.Concatenate()([latents, embedded])


def _score(samples: Tensor, features: Tensor, condition: Condition | None) -> keras.Model:
    """Add the logit layer, with a projection term for any condition (Miyato and Koyama 2018)."""
    logits = layers.Dense(1)(features)
    if condition is None:
        return keras.Model(samples, logits, name="discriminator")
    given, embedded = condition.embed(EMBEDDING)
    match = ops.sum(layers.Dense(EMBEDDING)(features) * embedded, axis=-1, keepdims=True)
    return keras.Model([samples, given], logits + match * EMBEDDING**-0.5, name="discriminator")
