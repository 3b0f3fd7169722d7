"""Goodfellow et al. (2014), "Generative Adversarial Nets"."""

from typing import Any

import keras

from keras_attn.errors import InputError, check_positive
from keras_attn.models.adversarial.model import Adversarial
from keras_attn.models.generative.unconditional import Unconditional
from keras_attn.registry import register


@register("model", "gan")
class GAN(Unconditional, Adversarial):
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
            so that it notices a lack of variety (Lin et al. 2018).
        **kwargs: `simultaneous=True` takes both gradients before either update.
            `average_decay=0.999` makes `generate` use a moving average of the generator's weights.
            `augmentation=` is a differentiable layer for all that the discriminator sees.
    """

    _settings = (*Adversarial._settings, "packing")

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

    def _check_objective(self, reconstruction_loss: Any, feature_weight: float) -> None:
        if reconstruction_loss is not None or feature_weight:
            raise InputError("A reconstruction or feature loss needs pairs to compare. Use `CGAN`.")
