"""Goodfellow et al. (2014), "Generative Adversarial Nets"."""

from typing import Any

import keras
import numpy as np

from keras_attn._core.types import Config, Shape
from keras_attn.errors import InputError, check_positive
from keras_attn.models.gan.base import BaseGAN
from keras_attn.registry import register


@register("model", "gan")
class GAN(BaseGAN):
    """Trains a generator to make samples that a discriminator cannot tell from the data.

    `fit` takes the samples, and ignores any labels. `predict` takes latents.

    ```python
    points = np.random.default_rng(0).normal(3, 1, (256, 2))
    gan = ka.GAN(ka.networks.mlp([32, 2]), ka.networks.mlp([32, 1]), latent_dim=4)
    gan.compile(loss="non_saturating")
    gan.fit(points, verbose=0)
    assert gan.generate(16, seed=0).shape == (16, 2)
    ```

    Args:
        generator: From (B, latent_dim) standard normal latents to samples.
        discriminator: From samples to logits, one or several for each.
        latent_dim: Width of a latent.
        discriminator_steps: The discriminator learns from every batch, and the generator from
            every so many.
        seed: For the noise of training.
        packing: The discriminator sees this many samples at once, joined along their last axis,
            so that it notices a lack of variety (PacGAN; Lin et al. 2018).
        **kwargs: `simultaneous=True` takes both gradients before either update.
            `average_decay=0.999` makes `generate` use a moving average of the generator's weights.
            `augmentation=` is a differentiable layer for all that the discriminator sees.
            `columns=` is a `Columns`, to save a table's names and scales with the model.
    """

    def __init__(
        self,
        generator: keras.Layer,
        discriminator: keras.Layer,
        latent_dim: int,
        discriminator_steps: int = 1,
        seed: int | None = None,
        *,
        packing: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator, latent_dim, discriminator_steps, seed, **kwargs)
        check_positive(packing=packing)
        self.packing = packing
        self.build()  # every shape follows from `latent_dim`, so a misfit can be reported now

    def build(self, input_shape: Shape | None = None) -> None:
        if self.latent_dim is None:
            raise InputError("A GAN needs a `latent_dim`.")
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

    def get_config(self) -> Config:
        return {**super().get_config(), "packing": self.packing}
