"""Kingma and Welling (2014), "Auto-Encoding Variational Bayes"."""

from typing import Any

import keras
import numpy as np

from keras_attn._core.types import Shape
from keras_attn.models.vae.base import BaseVAE
from keras_attn.registry import register


@register("model", "vae")
class VAE(BaseVAE):
    """A variational autoencoder, trained by maximizing the evidence lower bound (ELBO).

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
        **kwargs: `columns=` is a `Columns`, to save a table's names and scales with the model.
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

    def build(self, input_shape: Shape | None = None) -> None:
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
        """Generate samples.

        Args:
            count: How many to generate from new latents.
            seed: Fixes those latents.
            latents: (n, latent_dim), to use in place of `count`.
            batch_size: How many to generate at once.

        Returns:
            The samples, (n, *sample_shape), in float32.

        Raises:
            InputError: Unless exactly one of `count` and `latents` is given, of the right shape.
        """
        return self._generate(count, seed, latents, batch_size)

    def encode(self, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Encode samples as the means of their latent distributions.

        Args:
            samples: (n, *sample_shape).
            batch_size: How many to process at once.

        Returns:
            (n, latent_dim).

        Raises:
            InputError: If the data have the wrong shape, or a value is not finite.
        """
        return self._encode_means(None, samples, batch_size)

    def reconstruct(self, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Encode samples, and decode the means.

        Args:
            samples: (n, *sample_shape).
            batch_size: How many to process at once.

        Returns:
            (n, *sample_shape).

        Raises:
            InputError: If the data have the wrong shape, or a value is not finite.
        """
        return self._generate(None, None, self.encode(samples, batch_size=batch_size), batch_size)
