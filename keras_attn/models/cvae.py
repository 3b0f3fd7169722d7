"""Kingma et al. (2014), "Semi-Supervised Learning with Deep Generative Models", given labels."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.models.generative.conditional import Conditional
from keras_attn.models.generative.variational import Variational
from keras_attn.registry import register


@register("model", "cvae")
class CVAE(Conditional, Variational):
    """A VAE whose networks are both told a condition, so that the code holds all the rest.

    `fit`, `encode` and `reconstruct` take `(conditions, samples)`.

    ```python
    digits, images = np.arange(40) % 10, np.random.default_rng(0).random((40, 8, 8, 1))
    told = ka.networks.Classes(10)
    encoder = ka.networks.gaussian_encoder((8, 8, 1), 4, told)
    cvae = ka.CVAE(encoder, ka.networks.dcgan_generator((8, 8, 1), 4, told), latent_dim=4)
    cvae.compile()
    cvae.fit(digits, images, verbose=0)
    sevens = cvae.generate([7] * 40, latents=cvae.encode(digits, images))  # in each one's style
    ```

    Args:
        encoder: From `[samples, conditions]` to `(mean, log_variance)`, each (B, latent_dim).
        decoder: From `[latents, conditions]` to samples.
        latent_dim: Width of a latent.
        seed: For the noise of training.
        tokenizer: Lets conditions be strings. The networks get ids, padded with 0.
        classes: The name of each class, so that a condition may be a name as well as a number.
    """

    _settings = (*Variational._settings, "tokenizer", "classes")

    def __init__(
        self,
        encoder: keras.Layer,
        decoder: keras.Layer,
        latent_dim: int,
        seed: int | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        classes: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, decoder, latent_dim, seed, **kwargs)
        self._expect_conditions(tokenizer, classes)

    def encode(self, conditions: Any, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Give the mean of each sample's code, (n, latent_dim)."""
        conditions, samples = self._for_keras(conditions, samples)
        if len(conditions) != len(samples):
            raise InputError(f"There are {len(conditions)} conditions and {len(samples)} samples.")
        return self._encode_means(conditions, samples, batch_size)

    def reconstruct(self, conditions: Any, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Decode the mean of each sample's code."""
        latents = self.encode(conditions, samples, batch_size=batch_size)
        return self.generate(conditions, latents=latents, batch_size=batch_size)
