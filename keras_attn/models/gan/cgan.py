"""Mirza and Osindero (2014), "Conditional Generative Adversarial Nets"."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import check_rate
from keras_attn.models.gan.base import BaseGAN
from keras_attn.models.generative.conditions import ConditionalSampler
from keras_attn.registry import register


@register("model", "cgan")
class CGAN(BaseGAN):
    """A conditional GAN, whose networks both take a class, a vector, an image or a sentence.

    `fit` takes `(conditions, samples)`. `predict` takes what the generator does.

    ```python
    digits, images = np.arange(40) % 10, np.random.default_rng(0).random((40, 8, 8, 1))
    condition = ka.networks.Classes(10)
    cgan = ka.CGAN(
        ka.networks.dcgan_generator((8, 8, 1), 16, condition),
        ka.networks.dcgan_discriminator((8, 8, 1), condition),
        latent_dim=16,
    )
    cgan.compile()
    cgan.fit(digits, images, verbose=0)
    assert cgan.generate([3, 3, 7], seed=0).shape == (3, 8, 8, 1)
    ```

    Args:
        generator: From `[latents, conditions]` to samples.
        discriminator: From `[samples, conditions]` to logits.
        latent_dim: Width of a latent. With `None` the generator takes the conditions alone.
        discriminator_steps: The generator learns from every so many batches.
        seed: For the noise of training.
        tokenizer: Lets conditions be strings. The networks get ids, padded with 0.
        classes: The name of each class, so that a condition may be a name as well as a number.
        mismatch_weight: The share of the discriminator's fakes that are real samples with
            another's condition. Reed et al. (2016) use 0.5.
        **kwargs: `simultaneous=`, `average_decay=` and `augmentation=`, as for `GAN`.
    """

    _sampler: ConditionalSampler

    def __init__(
        self,
        generator: keras.Layer,
        discriminator: keras.Layer,
        latent_dim: int | None,
        discriminator_steps: int = 1,
        seed: int | None = None,
        *,
        tokenizer: Tokenizer | None = None,
        classes: Sequence[str] | None = None,
        mismatch_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        unit_images = kwargs.pop("unit_images", False)  # from a saved file
        super().__init__(generator, discriminator, latent_dim, discriminator_steps, seed, **kwargs)
        check_rate(mismatch_weight=mismatch_weight)
        self.mismatch_weight = mismatch_weight
        self._sampler = ConditionalSampler(
            self._sampler, self._build_networks, tokenizer, classes, unit_images
        )
        self.tokenizer, self.classes = self._sampler.tokenizer, self._sampler.classes
        self._sampler.build_for_inputs(getattr(self.generator, "inputs", None))

    def generate(
        self,
        conditions: Any,
        seed: int | None = None,
        *,
        latents: Any = None,
        batch_size: int = 256,
    ) -> np.ndarray:
        """Generate a sample for each condition.

        Args:
            conditions: Class numbers or names, vectors, images or sentences.
            seed: Fixes the latents.
            latents: (n, latent_dim), to use in place of new ones.
            batch_size: How many to generate at once.

        Returns:
            The samples, (n, *sample_shape), in float32.

        Raises:
            InputError: If the model does not know a condition, or the shapes do not fit.
        """
        return self._generate(conditions, seed, latents, batch_size)

    def encode_conditions(self, given: Any) -> np.ndarray:
        """Check conditions, and turn names and sentences into ids.

        Args:
            given: Conditions in any form that `generate` takes.

        Returns:
            (n, *condition_shape), as the networks take them.

        Raises:
            InputError: If the model does not know a condition, or its shape is wrong.
        """
        return self._sampler.encode(given)

    def _build_networks(self, conditions: keras.KerasTensor) -> None:
        self.condition_shape, self.condition_dtype = self._sampler.shape, self._sampler.dtype
        super()._build_networks(conditions)
        self.built = True

    def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> Tensor:
        self._sampler.build_for_inputs(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def get_build_config(self) -> Config | None:
        return self._sampler.get_build_config()

    def build_from_config(self, config: Config) -> None:
        self._sampler.build_for(**config)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            **self._sampler.get_config(),
            "mismatch_weight": self.mismatch_weight,
        }
