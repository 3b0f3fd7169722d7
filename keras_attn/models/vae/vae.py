"""The VAE and the conditional VAE. `base.py` has the ELBO that trains both.

Kingma and Welling (2014), "Auto-Encoding Variational Bayes", and Kingma et al. (2014),
"Semi-Supervised Learning with Deep Generative Models", given labels.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.models.generative.sampler import ConditionalSampler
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
        **kwargs: `table_encoder=`, a `TableEncoder`, lets the samples be a DataFrame of any types.
            `columns=` is a `Columns`, to save a table's names and scales with the model.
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
        return self._sampler.generate(self, count, seed, latents, batch_size)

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
        return self._sampler.generate(
            self, None, None, self.encode(samples, batch_size=batch_size), batch_size
        )


@register("model", "cvae")
class CVAE(BaseVAE):
    """A conditional VAE. Both networks take a condition, so the latent holds all the rest.

    `fit`, `encode` and `reconstruct` take `(conditions, samples)`.

    ```python
    digits, images = np.arange(40) % 10, np.random.default_rng(0).random((40, 8, 8, 1))
    condition = ka.networks.Classes(10)
    encoder = ka.networks.gaussian_encoder((8, 8, 1), 4, condition)
    cvae = ka.CVAE(encoder, ka.networks.dcgan_generator((8, 8, 1), 4, condition), latent_dim=4)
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
        **kwargs: `table_encoder=` and `columns=`, as for `VAE`.
    """

    _sampler: ConditionalSampler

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
        unit_images = kwargs.pop("unit_images", False)  # from a saved file
        super().__init__(encoder, decoder, latent_dim, seed, **kwargs)
        self._sampler = ConditionalSampler(
            self._sampler, self._build_networks, tokenizer, classes, unit_images
        )
        self.tokenizer, self.classes = self._sampler.tokenizer, self._sampler.classes
        self._sampler.build_for_inputs(getattr(self.decoder, "inputs", None))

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
        return self._sampler.generate(self, conditions, seed, latents, batch_size)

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

    def encode(self, conditions: Any, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Encode samples as the means of their latent distributions.

        Args:
            conditions: One for each sample, in any form that `generate` takes.
            samples: (n, *sample_shape).
            batch_size: How many to process at once.

        Returns:
            (n, latent_dim).

        Raises:
            InputError: If the data have the wrong shape, or a value is not finite.
        """
        conditions, samples, _ = self._sampler.prepare_data(conditions, samples)
        if len(conditions) != len(samples):
            raise InputError(f"There are {len(conditions)} conditions and {len(samples)} samples.")
        return self._encode_means(conditions, samples, batch_size)

    def reconstruct(self, conditions: Any, samples: Any, *, batch_size: int = 256) -> np.ndarray:
        """Encode samples, and decode the means.

        Args:
            conditions: One for each sample, in any form that `generate` takes.
            samples: (n, *sample_shape).
            batch_size: How many to process at once.

        Returns:
            (n, *sample_shape).

        Raises:
            InputError: If the data have the wrong shape, or a value is not finite.
        """
        latents = self.encode(conditions, samples, batch_size=batch_size)
        return self.generate(conditions, latents=latents, batch_size=batch_size)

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
        return {**super().get_config(), **self._sampler.get_config()}
