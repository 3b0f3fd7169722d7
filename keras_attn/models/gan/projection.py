"""Finding the latent from which a generator makes a given sample, by gradient descent."""

from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.data.io.image_store import store_images
from keras_attn.errors import InputError, check_positive
from keras_attn.models.generative.checks import beyond_sigmoid
from keras_attn.models.generative.sampler import join

if TYPE_CHECKING:
    from keras_attn.models.gan.base import BaseGAN

_CANDIDATES, _BATCH_SIZE, _LEARNING_RATE = 32, 16, 0.1


def project(
    gan: "BaseGAN",
    samples: Any,
    conditions: np.ndarray | None,
    features: keras.Layer | None,
    steps: int,
    seed: int | None,
) -> np.ndarray:
    check_positive(steps=steps)
    if not isinstance(features, keras.Layer | None):
        raise InputError(f"`features` must be a Keras model, or None. Received: {features!r}")
    samples = _as_samples(gan, samples)
    candidates = gan.sample_latents(_CANDIDATES, seed)
    holder = gan if features is None else _Both(gan, features)
    step = backend.compile_inference(partial(_errors_and_gradients, gan, features), holder)
    found = []
    for start in range(0, len(samples), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        given = [samples[rows]] + ([] if conditions is None else [conditions[rows]])
        found.append(_descend(partial(_as_arrays, step, given), candidates, len(given[0]), steps))
    return np.concatenate(found)


def _as_samples(gan: "BaseGAN", given: Any) -> np.ndarray:
    if isinstance(given, str | PathLike):
        raise InputError(f"Expected a list of images. For one, write [{str(given)!r}].")
    if isinstance(given, list | tuple) and any(isinstance(x, str | PathLike) for x in given):
        given = store_images(given, gan.sample_shape)[:]
    samples = gan._sampler.check_samples(ops.convert_to_numpy(given))
    if message := beyond_sigmoid("generator", gan.generator, samples):
        raise InputError(message)
    return np.asarray(samples, "float32").reshape(-1, *gan.sample_shape)


class _Both(keras.Layer):
    """Holds the variables of two networks, for a function that reads both."""

    def __init__(self, *networks: keras.Layer) -> None:
        super().__init__()
        self.networks = list(networks)


def _as_arrays(step: Any, given: Nest, latents: np.ndarray) -> list[np.ndarray]:
    return [ops.convert_to_numpy(x) for x in step(latents, *given)]


def _errors_and_gradients(
    gan: "BaseGAN", features: Any, latents: Tensor, samples: Tensor, conditions: Tensor = None
) -> tuple[Tensor, Tensor]:
    def errors(latents: Tensor) -> Tensor:
        made = ops.cast(gan.call(join(latents, conditions), training=False), "float32")
        pairs = [(made, samples)] + (
            [] if features is None else [(features(made), features(samples))]
        )
        return sum(_relative_error(*pair) for pair in pairs)

    return errors(latents), backend.input_gradient(lambda x: ops.sum(errors(x)), latents)


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    found, wanted = (
        ops.reshape(ops.cast(x, "float32"), (ops.shape(x)[0], -1)) for x in (found, wanted)
    )
    return ops.mean(ops.square(found - wanted), 1) / (ops.mean(ops.square(wanted), 1) + 1e-6)


def _descend(measure: Any, candidates: np.ndarray, count: int, steps: int) -> np.ndarray:
    """Run Adam from each sample's best candidate, and return the best latent that it met."""
    errors = [measure(np.tile(latent, (count, 1)))[0] for latent in candidates]
    latents = candidates[np.argmin(errors, axis=0)]
    best, least = latents, np.full(count, np.inf)
    mean, square = np.zeros_like(latents), np.zeros_like(latents)
    # A longer latent than this is unlike any that the generator has trained on.
    longest = np.sqrt(latents.shape[1]) + 2
    for step in range(1, steps + 1):
        errors, gradients = measure(latents)
        best, least = np.where((errors < least)[:, None], latents, best), np.fmin(errors, least)
        mean, square = 0.9 * mean + 0.1 * gradients, 0.99 * square + 0.01 * gradients**2
        change = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
        latents = latents - _LEARNING_RATE * min(1, 2 * (1 - step / steps)) * change
        lengths = np.linalg.norm(latents, axis=1, keepdims=True)
        latents = (latents * longest / np.maximum(lengths, longest)).astype("float32")
    return best
