"""Mirza and Osindero (2014), "Conditional Generative Adversarial Nets"."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import check_rate
from keras_attn.models.adversarial.model import Adversarial
from keras_attn.models.generative.conditional import Conditional
from keras_attn.registry import register


@register("model", "cgan")
class CGAN(Conditional, Adversarial):
    """A GAN whose networks are both told a condition: a class, a vector, an image or a sentence.

    `fit` takes `(conditions, samples)`. `predict` takes what the generator does.

    ```python
    digits, images = np.arange(40) % 10, np.random.default_rng(0).random((40, 8, 8, 1))
    told = ka.networks.Classes(10)
    cgan = ka.CGAN(
        ka.networks.dcgan_generator((8, 8, 1), 16, told),
        ka.networks.dcgan_discriminator((8, 8, 1), told),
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
        discriminator_steps: As for `GAN`.
        seed: For the noise of training.
        tokenizer: Lets conditions be strings. The networks get ids, padded with 0.
        classes: The name of each class, so that a condition may be a name as well as a number.
        mismatch_weight: The share of the discriminator's fakes that are real samples with
            another's condition. Reed et al. (2016) use 0.5.
        **kwargs: `simultaneous=`, `average_decay=` and `augmentation=`, as for `GAN`.
    """

    _settings = (*Adversarial._settings, "tokenizer", "classes", "mismatch_weight")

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
        super().__init__(generator, discriminator, latent_dim, discriminator_steps, seed, **kwargs)
        check_rate(mismatch_weight=mismatch_weight)
        self.mismatch_weight = mismatch_weight
        self._expect_conditions(tokenizer, classes)
