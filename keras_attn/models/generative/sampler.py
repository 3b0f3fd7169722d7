"""A generator's inputs and outputs: latents in, samples out, and the data that it is to imitate."""

import warnings
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.callbacks import StopOnNaN
from keras_attn.errors import InputError, check_positive
from keras_attn.models.base import input_spec
from keras_attn.models.fit_arguments import Data, list_callbacks
from keras_attn.models.generative import checks

NO_WEIGHTS = (
    "it learns the distribution of the data, with no sample weights. "
    "To make some samples commoner, repeat them."
)


class Sampler:
    """Describes an unconditional generator. Labels that come with its data are ignored.

    Args:
        role: What the model calls the network, for messages.
        network: From latents to samples.
        latent_dim: The width of a latent, or `None` if it takes none.
    """

    def __init__(self, role: str, network: keras.Layer, latent_dim: int | None) -> None:
        check_positive(latent_dim=latent_dim)
        self.role, self.network, self.latent_dim = role, network, latent_dim

    def build(self, conditions: keras.KerasTensor | None) -> keras.KerasTensor:
        """Build the network, and return its symbolic samples."""
        latents = self.latent_dim and keras.KerasTensor((None, self.latent_dim))
        what = "its inputs" if conditions is not None else f"`latent_dim={self.latent_dim}` latents"
        samples = checks.try_network(self.role, self.network, join(latents, conditions), what)
        self.sample_shape = tuple(samples.shape[1:])
        return samples

    def input_specs(self) -> list[keras.InputSpec]:
        return [input_spec("latents", [self.latent_dim])] if self.latent_dim else []

    def sample_latents(self, count: int, seed: int | None = None) -> np.ndarray:
        check_positive(count=count)
        if self.latent_dim is None:
            raise InputError("This model has `latent_dim=None`, so it takes no latents.")
        generator = np.random.default_rng(integer_seed(seed))
        return generator.standard_normal((count, self.latent_dim), "float32")

    def _check_latents(self, latents: Any) -> np.ndarray:
        latents = ops.convert_to_numpy(latents).astype("float32")
        if latents.shape[1:] != (self.latent_dim,):
            raise InputError(
                f"Expected latents of (n, {self.latent_dim}). Received: {latents.shape}"
            )
        return latents

    def inputs(self, count: Any, seed: int | None, latents: Any) -> Nest:
        """Return the network's inputs for a call of `generate`."""
        if (count is None) == (latents is None):
            raise InputError("Give either a number of samples or `latents`.")
        return self._check_latents(latents) if count is None else self.sample_latents(count, seed)

    def prepare_data(self, x: Any, y: Any) -> Data:
        """Check what `fit` or `evaluate` was given, and turn it into what Keras takes."""
        return Data(checks.check_samples(x, self.sample_shape))

    def prepare_fit(self, options: Config, loss: Any) -> None:
        """Add `StopOnNaN` to the arguments of `fit`, and warn of samples out of reach."""
        callbacks = options["callbacks"] = list_callbacks(options["callbacks"])
        if not any(isinstance(callback, StopOnNaN) for callback in callbacks):
            callbacks.insert(0, StopOnNaN())  # first, so that checkpoints get the good weights
        samples = options["x"] if options["y"] is None else options["y"]
        if message := checks.beyond_sigmoid(self.role, self.network, samples):
            if loss == "binary_crossentropy":  # which has no meaning there
                raise InputError(message)
            warnings.warn(message, stacklevel=4)

    def unpack(self, x: Nest, y: Nest) -> tuple[Tensor, Tensor]:
        """Return a batch's conditions, or `None`, and its samples."""
        return None, checks.as_samples(x, self.sample_shape)


def join(*inputs: Any) -> Any:
    """Return a network's inputs: a list of those that exist, or the only one."""
    given = [x for x in inputs if x is not None]
    return given if len(given) > 1 else given[0]
