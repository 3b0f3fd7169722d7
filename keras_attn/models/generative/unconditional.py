"""Generating from noise alone."""

from typing import Any

import numpy as np

from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.errors import InputError
from keras_attn.models.generative import checks
from keras_attn.models.generative.model import Generative


class Unconditional(Generative):
    """Trains on samples, and ignores any labels that come with them."""

    def build(self, input_shape: Shape | None = None) -> None:
        if self.latent_dim is None:
            raise InputError(f"A {type(self).__name__} needs a `latent_dim`.")
        if not self.built:
            self._build_networks(None)

    def generate(
        self,
        count: int | None = None,
        seed: int | None = None,
        *,
        latents: Any = None,
        batch_size: int = 256,
    ) -> np.ndarray:
        """Make `count` samples, or one for each of `latents`."""
        if (count is None) == (latents is None):
            raise InputError("Give either a number of samples or `latents`.")
        latents = self.sample_latents(count, seed) if count is not None else latents
        return self._run(self._check_latents(latents), batch_size)

    def _for_keras(self, x: Any, y: Any) -> tuple[Any, Any]:
        return checks.check_samples(x, self.sample_shape), None

    def _unpack(self, x: Nest, y: Nest) -> tuple[Tensor, Tensor]:
        return None, checks.as_samples(x, self.sample_shape)
