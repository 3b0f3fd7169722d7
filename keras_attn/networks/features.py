"""Feature extractors, for comparing generated samples with real ones and for captioning."""

import json
import warnings
from contextlib import suppress
from math import ceil, isqrt
from pathlib import Path

import keras
import numpy as np
from keras import layers, ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.errors import InputError
from keras_attn.networks.convolutional import image_encoder
from keras_attn.networks.dense import mlp
from keras_attn.networks.presets import load_backbone

DINOV2 = "hf://facebook/dinov2-small"


def trained_classifier(samples: np.ndarray, classes: np.ndarray) -> keras.Sequential:
    """Train a small classifier on real samples, with which to evaluate generated ones.

    Args:
        samples: Images (n, height, width, channels) from 0 to 1, or standardized rows (n, D).
        classes: The class of each sample as an integer from 0, (n,).

    Returns:
        The trained model, which outputs logits. Its `layers[0]` outputs 64 features.
    """
    features = image_encoder(samples.shape[1:], 64) if samples.ndim == 4 else mlp([128, 64])
    classifier = keras.Sequential([features, layers.ReLU(), layers.Dense(int(classes.max()) + 1)])
    batches = ceil(len(samples) / 128)
    epochs = min(100, max(5, 500 // batches))
    learning_rate = keras.optimizers.schedules.CosineDecay(3e-3, epochs * batches)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    classifier.compile(keras.optimizers.Adam(learning_rate), loss)
    classifier.fit(samples, classes, batch_size=128, epochs=epochs, verbose=0)
    return classifier


def pretrained_grid(
    preset: str = "hf://timm/resnet50.a1_in1k", size: int | None = None
) -> keras.Model:
    """Load a keras-hub image backbone that outputs its last feature map.

    It scales the pixels as the preset says. A vision transformer's patches are laid out as a grid.

    Args:
        preset: The name or path of a keras-hub preset.
        size: The side of the input images, in pixels. By default the preset's own.

    Returns:
        A model from images (B, size, size, 3), from 0 to 1, to (B, rows, columns, channels).

    Raises:
        InputError: If keras-hub is not installed, or the preset cannot be loaded.
    """
    backbone = load_backbone(preset)
    given = keras.tree.flatten(backbone.input)[0]
    if size and given.shape[1] not in (None, size):
        raise InputError(f"{preset} takes images of {given.shape[1]} pixels, and not {size}.")
    images, outputs = _on_pixels(preset, backbone, backbone.output, size)
    return keras.Model(images, _as_grid(outputs))


def pretrained_stages(preset: str, size: int) -> keras.Model:
    """Load a backbone that outputs the feature maps of up to four of its stages."""
    is_dinov2 = "dinov2" in preset.lower()  # whose own size, 518, would be far too slow
    side = 14 * ceil(size / 14)
    backbone = load_backbone(preset, **({"image_shape": (side, side, 3)} if is_dinov2 else {}))
    stages = [*getattr(backbone, "pyramid_outputs", {}).values()] or [backbone.output]
    step = max(1, len(stages) // 4)
    images, outputs = _on_pixels(preset, backbone, stages[::-step][:4][::-1], size)
    return keras.Model(images, [*map(_as_grid, keras.tree.flatten(outputs))])


def frozen_stages(images: Tensor, backbone: str | keras.Model, size: int) -> list[Tensor]:
    """Freeze a backbone, and return its feature maps. A preset sees the images at `size` pixels."""
    x = images
    if isinstance(backbone, str):
        if x.shape[-1] not in (1, 3):
            raise InputError(f"{backbone} takes images of 1 or 3 channels, not {x.shape[-1]}.")
        backbone = pretrained_stages(backbone, size)
        if x.shape[1:3] != backbone.input_shape[1:3]:
            x = layers.Resizing(*backbone.input_shape[1:3])(x)
        x = layers.Concatenate()([x] * 3) if x.shape[-1] == 1 else x
    if not isinstance(backbone, keras.Layer):
        raise InputError(f"`backbone` must be a preset or a Keras model. Received: {backbone!r}")
    # In a symbolic call, Keras would take one channel for an axis that it may drop.
    channels = backbone.inputs[0].shape[-1] if getattr(backbone, "inputs", None) else None
    if channels not in (None, x.shape[-1]):
        raise InputError(f"The backbone takes images of {channels} channels, not {x.shape[-1]}.")
    backbone.trainable = False
    try:
        stages = keras.tree.flatten(backbone(x))
    except ValueError as error:
        raise InputError(f"The backbone cannot take images of {x.shape[1:]}: {error}") from error
    if wrong := [stage.shape for stage in stages if stage.ndim != 4]:
        raise InputError(
            "The backbone must give feature maps of (batch, height, width, channels). "
            f"Received: {wrong[0]}"
        )
    return stages


def photo_features(preset: str = DINOV2, size: int = 112) -> keras.Model:
    """Load DINOv2, whose class token is the feature in which photos are best compared.

    Distances there agree with people's judgement better than in a classifier's features (Stein et
    al. 2023).

    Args:
        preset: The name or path of a keras-hub preset of DINOv2.
        size: The side to which images are resized, a multiple of 14.

    Returns:
        A model from images (B, H, W, 3) of any size, from 0 to 1, to features (B, channels).

    Raises:
        InputError: If keras-hub is not installed, or the preset cannot be loaded.
    """
    backbone = load_backbone(preset, image_shape=(size, size, 3), dtype="float32")
    tokens = keras.Model(*_on_pixels(preset, backbone, backbone.output, size))
    images = keras.Input((None, None, 3))
    return keras.Model(images, tokens(layers.Resizing(size, size)(images))[:, 0])


def _on_pixels(
    preset: str, backbone: keras.Model, outputs: Nest, size: int | None
) -> tuple[Tensor, Nest]:
    """Return a new input of images from 0 to 1, and some of the backbone's outputs for it."""
    usual_size, mean, deviation = _preprocessing(preset)
    given = keras.tree.flatten(backbone.input)[0]
    size = given.shape[1] or size or usual_size
    images = keras.Input((size, size, 3))
    x = layers.Normalization(mean=mean.tolist(), variance=(deviation**2).tolist())(images)
    # As a plain model, a saved ResNet opens without keras-hub.
    return images, keras.Model(given, outputs)(x)


def _as_grid(features: Tensor) -> Tensor:
    if features.ndim == 4:
        return features
    side = isqrt(features.shape[1])  # the patches come after any class and register tokens
    patches = layers.Cropping1D((features.shape[1] - side**2, 0))(features)
    return layers.Reshape((side, side, features.shape[2]))(patches)


def _preprocessing(preset: str) -> tuple[int, np.ndarray, np.ndarray]:
    """Return a preset's image size, and the mean and the deviation of pixels from 0 to 1."""
    import keras_hub

    with suppress(ValueError, OSError):  # a preset need not have a converter
        if (converter := keras_hub.layers.ImageConverter.from_preset(preset)) is not None:
            scale, offset = (np.ones(3) * x for x in (converter.scale or 1, converter.offset or 0))
            deviation = 1 / (255 * scale)
            size = converter.image_size[0] if converter.image_size else 224
            return size, (-offset * deviation).round(6), deviation.round(6)
    with suppress(ImportError, ValueError, OSError, KeyError):  # keras-hub does not read this file
        from huggingface_hub import hf_hub_download

        name, repository = "preprocessor_config.json", preset.removeprefix("hf://")
        file = Path(preset, name) if repository == preset else hf_hub_download(repository, name)
        config = json.loads(Path(file).read_text())
        return 224, np.array(config["image_mean"]), np.array(config["image_std"])
    warnings.warn(f"{preset} names no scaling of pixels, so it gets ImageNet's.", stacklevel=3)
    return 224, np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def grid_offset(backbone: keras.Model) -> np.ndarray:
    """Measure how far the receptive field of a feature map's cell lies from the cell's centre.

    Strided convolutions are asymmetric: a ResNet's receptive fields lie a little up and to the
    left.

    Args:
        backbone: A model from images of a fixed size to a feature map (B, rows, columns, channels).

    Returns:
        The offset in (rows, columns), an array of (2,) with values from -0.5 to 0.5.
    """
    sides, cells = (np.array(x.shape[1:3]) for x in (backbone.input, backbone.output))
    (row, column), shape = cells // 2, (2, *backbone.input.shape[1:])
    noise = ops.convert_to_tensor(np.random.default_rng(0).random(shape, "float32"))
    gradients = backend.input_gradient(lambda x: ops.sum(backbone(x)[:, row, column]), noise)
    field = np.square(ops.convert_to_numpy(gradients), dtype=float).sum(axis=(0, 3)) + 1e-30
    centre = np.average(np.indices(field.shape).reshape(2, -1) + 0.5, axis=1, weights=field.ravel())
    return np.clip(centre * cells / sides - cells // 2 - 0.5, -0.5, 0.5)


def pretrained_features(preset: str = "hf://timm/resnet18.a1_in1k") -> keras.Model:
    """Load a keras-hub image backbone with global average pooling, as a feature extractor.

    Args:
        preset: The name or path of a keras-hub preset.

    Returns:
        A model from images (B, H, W, 3) of any size, from 0 to 1, to features (B, channels).

    Raises:
        InputError: If keras-hub is not installed, or the preset cannot be loaded.
    """
    images, backbone = keras.Input((None, None, 3)), pretrained_grid(preset)
    grid = backbone(layers.Resizing(*backbone.input_shape[1:3])(images))
    return keras.Model(images, layers.GlobalAveragePooling2D()(grid))
