"""The networks of a GAN for photos, which learn from few of them. Values go from 0 to 1."""

from collections.abc import Sequence
from math import prod

import keras
from keras import layers, ops

from keras_attn._core.types import Tensor
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.layers.vision.minibatch import MinibatchStandardDeviation
from keras_attn.layers.vision.resampling import UpsamplingBlock
from keras_attn.layers.vision.spectral import SpectralConv2D
from keras_attn.networks.conditions import Condition, Sentence
from keras_attn.networks.convolutional import check_image_shape, down, pyramid, trim
from keras_attn.networks.features import frozen_stages
from keras_attn.networks.generative import EMBEDDING, latent_inputs

BACKBONE = "hf://timm/resnet18.a1_in1k"
CONDITION_ENCODER = "condition_encoder"
PROJECTION = "random_projection"  # begins the name of each layer that takes frozen features
_ATTENDED_SIDE = _MATCHED_SIDE = 16


def fastgan_generator(
    image_shape: Sequence[int],
    latent_dim: int,
    condition: Condition | None = None,
    *,
    filters: int = 32,
    self_attention: bool = False,
    word_attention: bool = False,
    self_modulation: bool = False,
    mapping_units: int | None = None,
    residual_blocks: bool = False,
) -> keras.Model:
    """Build a generator that resizes and convolves, after FastGAN (Liu et al. 2021).

    It leaves no checkerboard. By skip-layer excitation, each feature map's channels are gated by
    the map that is eight times smaller.

    A `Sentence` scales and shifts the channels of each enlarged map (de Vries et al. 2017), so that
    the latent alone makes the first one. Joined to the latent, as other conditions are, the wording
    would stand in for the noise, and a sentence's samples would all be alike.

    Args:
        image_shape: (height, width, channels).
        latent_dim: Width of a latent vector.
        condition: What the network is conditioned on, if anything. It becomes a second input.
        filters: The channels at half the image's size. They double with each halving, up to eight
            times this number.
        self_attention: Let the positions of the largest map of at most 16x16 attend to each other
            (Zhang et al. 2019).
        word_attention: Let those positions attend to the words of a `Sentence` (Xu et al. 2018).
        self_modulation: Let the latent scale and shift the channels too (Chen et al. 2019), so that
            it can set an image's colours directly. This suits a `GAN` with an `encoder`.
        mapping_units: The width of a mapping network (Karras et al. 2019) of one layer, whose
            output modulates the channels together with the latent. It needs `self_modulation`, and
            sees any condition but a `Sentence`. By default there is none.
        residual_blocks: Whether to add a residual convolution after each upsampling but the last.
            Images of up to 8x8 have only one upsampling, and so get none.

    Returns:
        A model from latents (B, latent_dim), or `[latents, conditions]`, to images.

    Raises:
        InputError: If a size is not positive, `word_attention` has no sentence to attend to, or
            `mapping_units` is given without `self_modulation`.
    """
    if word_attention and not isinstance(condition, Sentence):
        raise InputError("`word_attention` needs a `Sentence` as the condition.")
    check_positive(mapping_units=mapping_units)
    check_choice("residual_blocks", residual_blocks, (False, True))
    if mapping_units and not self_modulation:
        raise InputError("`mapping_units` needs `self_modulation=True`.")
    (size, channels), *levels = pyramid(check_image_shape(image_shape), filters, smallest=4)
    (first_size, width), *levels = [*reversed(levels), (size, max(1, filters // 2))]
    inputs, x = latent_inputs(latent_dim, None if isinstance(condition, Sentence) else condition)
    style = _style(x, mapping_units) if self_modulation else None
    if isinstance(condition, Sentence):
        ids, sentence = _encode(condition)
        inputs = [inputs, ids]
        style = sentence if style is None else layers.Concatenate()([style, sentence])
    # Under batch normalization, larger kernels turn more slowly, and so keep the latent's variety.
    first = keras.initializers.RandomNormal(stddev=0.1) if self_modulation else "glorot_uniform"
    later = "random_normal" if self_modulation else "glorot_uniform"
    x = layers.Dense(prod(first_size) * width, use_bias=False, kernel_initializer=first)(x)
    maps = [_activate(layers.Reshape((*first_size, width))(x))]
    attended = [size for size, _ in levels if max(size) <= _ATTENDED_SIDE][-1]
    for size, width in levels:
        x = _activate(trim(UpsamplingBlock(width, later)(maps[-1]), size), style)
        if residual_blocks and len(maps) < len(levels):
            convolve = layers.Conv2D(width, 3, 1, "same", use_bias=False, kernel_initializer=later)
            x = x + _activate(convolve(x), style)
        if len(maps) >= 3:
            summary = layers.GlobalAveragePooling2D(keepdims=True)(maps[-3])
            x = x * layers.Dense(width, "sigmoid")(layers.Dense(width, "silu")(summary))
        if self_attention and size == attended:
            x = _attend(x)
        if word_attention and size == attended and isinstance(condition, Sentence):
            words = layers.Embedding(condition.vocabulary_size, width, mask_zero=True)(inputs[1])
            x = _attend(x, layers.LayerNormalization()(words))
        maps.append(x)
    images = layers.Conv2D(channels, 3, padding="same", activation="sigmoid")(x)
    return keras.Model(inputs, images, name="generator")


def _style(latents: Tensor, mapping_units: int | None) -> Tensor:
    """Return what modulates the channels, scaled down so that one update changes them little."""
    if mapping_units is None:
        return layers.Rescaling(0.5)(latents)
    mapped = layers.Dense(mapping_units, "leaky_relu", kernel_initializer="he_normal")(latents)
    return layers.Rescaling(0.25)(layers.Concatenate()([latents, mapped]))


def _encode(condition: Condition) -> tuple[Tensor, Tensor]:
    """Return a new input and its embedding, by a network that can be found by its name."""
    encoder = keras.Model(*condition.embed(EMBEDDING), name=CONDITION_ENCODER)
    given = keras.Input(encoder.input.shape[1:], dtype=encoder.input.dtype)
    return given, encoder(given)


def _activate(x: Tensor, embedded: Tensor = None) -> Tensor:
    x = layers.BatchNormalization(momentum=0.9)(x)
    if embedded is not None:
        embedded = layers.Reshape((1, 1, -1))(embedded)
        scale, shift = (
            layers.Dense(x.shape[-1], use_bias=False, kernel_initializer="zeros")(embedded)
            for _ in range(2)
        )
        x = x + x * scale + shift
    return layers.LeakyReLU(0.2)(x)


def _attend(x: Tensor, words: Tensor = None) -> Tensor:
    positions = layers.Reshape((-1, x.shape[-1]))(x)
    found = MultiHead(1)(positions, positions if words is None else words)
    return x + layers.Reshape(x.shape[1:])(found)


def projected_discriminator(
    pixel_discriminator: keras.Model,
    backbone: str | keras.Model = BACKBONE,
    condition: Condition | None = None,
    *,
    filters: int = 32,
    least_size: int = 64,
    separate_stages: bool = False,
    minibatch_std: bool = False,
) -> keras.Model:
    """Add a discriminator of a frozen network's features to one of pixels (Sauer et al. 2021).

    Each stage's features are mixed by a fixed random projection, and scored by a few spectrally
    normalized convolutions. Alone they would hardly notice wrong colours, which the other does.

    Args:
        pixel_discriminator: A Functional model, such as `dcgan_discriminator` or `patch_gan`. Its
            first input is the images.
        backbone: A keras-hub preset, which needs the `pretrained` extra. Or a model from those
            images to a feature map, or to a list of them. It is frozen.
        condition: If given, the features are scored together with the second input.
        filters: Half the channels of the first stage's convolutions.
        least_size: Smaller images are enlarged to this for a preset, which recognizes little in
            them otherwise. At twice their size, its first stage is left to the pixels' network.
        separate_stages: Give each stage an output, so that the pixels weigh as much as one stage
            and not as much as all.
        minibatch_std: Show each stage's last convolution how much its inputs vary over the batch
            (Karras et al. 2018), against mode collapse. Logits then depend on the whole batch.

    Returns:
        A model with the same inputs, whose outputs weigh the same in a GAN's loss: the logits of
            the features, and then those of the pixels.

    Raises:
        InputError: If the backbone cannot be loaded, or does not suit the images. A preset takes
            those of 1 or 3 channels.
    """
    check_positive(filters=filters, least_size=least_size)
    x, *given = pixel_discriminator.inputs
    stages = frozen_stages(x, backbone, max(least_size, *x.shape[1:3]))
    is_enlarged = isinstance(backbone, str) and least_size >= 2 * max(x.shape[1:3])
    skipped = is_enlarged and len(stages) > 1
    embedded = None
    if condition is not None:
        if not given:
            raise InputError("With a `condition`, `pixel_discriminator` must take one too.")
        embedded = keras.Model(*condition.embed(EMBEDDING))(given[0])
    logits = [
        _score_stage(features, index, filters, embedded, minibatch_std)
        for index, features in enumerate(stages)
        if index >= skipped
    ]
    if len(logits) > 1 and not separate_stages:
        logits = [layers.Concatenate()(logits)]
    outputs = [*logits, *pixel_discriminator.outputs]
    return keras.Model(pixel_discriminator.input, outputs, name="discriminator")


def _score_stage(
    features: Tensor, index: int, filters: int, embedded: Tensor, minibatch_std: bool
) -> Tensor:
    width = 2 * filters * min(2**index, 2)
    fixed = {"kernel_initializer": "he_normal", "trainable": False}
    x = layers.Conv2D(width, 1, use_bias=False, name=f"{PROJECTION}_{index}", **fixed)(features)
    x = layers.LeakyReLU(0.2)(SpectralConv2D(width, 3, padding="same")(x))
    while max(x.shape[1:3]) > 4:
        x = layers.LeakyReLU(0.2)(SpectralConv2D(width, 4, 2, "same")(x))
    scored = MinibatchStandardDeviation()(x) if minibatch_std else x
    logits = SpectralConv2D(1, 3, padding="same")(scored)
    if embedded is not None:
        wanted = layers.Reshape((1, 1, width))(layers.Dense(width, use_bias=False)(embedded))
        logits += ops.sum(x * wanted, axis=-1, keepdims=True) * width**-0.5
    return layers.Flatten()(logits)


def matcher(image_shape: Sequence[int], condition: Condition, *, filters: int = 32) -> keras.Model:
    """Build a `CGAN`'s matcher, which embeds images and their conditions in one space.

    It sees a blurred image through a few small convolutions. A generator could please a larger one
    with patterns that mean nothing to a person.

    Args:
        image_shape: (height, width, channels).
        condition: What the images are matched with.
        filters: The channels of the first convolution.

    Returns:
        A model from `[images, conditions]` to two embeddings, each (B, 64).

    Raises:
        InputError: If `image_shape` is not three positive integers, or `filters` is not positive.
    """
    check_positive(filters=filters)
    images = keras.Input(check_image_shape(image_shape))
    pool = [max(1, side // _MATCHED_SIDE) for side in image_shape[:2]]
    x = layers.Rescaling(4.0, -2.0)(layers.AveragePooling2D(pool)(images))
    x = layers.Conv2D(filters, 1, activation="leaky_relu", kernel_initializer="he_normal")(x)
    for _ in range(2):
        x = down(x, filters)
    given, embedded = _encode(condition)
    embeddings = [layers.Dense(EMBEDDING)(own) for own in (layers.Flatten()(x), embedded)]
    return keras.Model([images, given], embeddings, name="matcher")
