"""Kingma and Welling (2014), "Auto-Encoding Variational Bayes"."""

from typing import Any

import keras
import numpy as np

from keras_attn.models.generative.unconditional import Unconditional
from keras_attn.models.generative.variational import Variational
from keras_attn.registry import register


@register("model", "vae")
class VAE(Unconditional, Variational):
    """Learns a normal code for each sample, from which a decoder makes the sample again.

    `fit` takes the samples, and ignores any labels. `predict` takes latents.

    ```python
    images = np.random.default_rng(0).random((40, 8, 8, 1))
    encoder = ka.networks.gaussian_encoder((8, 8, 1), 4)
    vae = ka.VAE(encoder, ka.networks.dcgan_generator((8, 8, 1), 4), latent_dim=4)
    vae.compile()
    vae.fit(images, verbose=0)
    assert vae.reconstruct(images).shape == vae.generate(40).shape
    ```

    Args:
        encoder: From samples to `(mean, log_variance)`, each (B, latent_dim).
        decoder: From latents to samples.
        latent_dim: Width of a latent.
        seed: For the noise of training.
    """

    def __init__(
        self,
        encoder: keras.Layer,
        decoder: keras.Layer,
        latent_dim: int,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, decoder, latent_dim, seed, **kwargs)
        self.build()  # every shape follows from `latent_dim`, so a misfit can be reported now

    def encode(self, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Give the mean of each sample's code, (n, latent_dim)."""
        return self._encode_means(None, samples, batch_size)

    def reconstruct(self, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Decode the mean of each sample's code."""
        return self._run(self.encode(samples, batch_size=batch_size), batch_size)
