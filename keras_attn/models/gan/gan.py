"""The GAN and the conditional GAN. `training_step.py` has the step that trains both.

Goodfellow et al. (2014), "Generative Adversarial Nets", and Mirza and Osindero (2014), "Conditional
Generative Adversarial Nets".
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attn import registry
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.preprocessing.image_tiles import Tiler
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.image_tasks import ImageTask
from keras_attn.models.gan import projection
from keras_attn.models.gan.base import BaseGAN
from keras_attn.models.gan.matching import MatcherTraining, copy_condition_encoder
from keras_attn.models.generative import checks
from keras_attn.models.generative.sampler import ConditionalSampler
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
        discriminator: From samples to logits, one or several for each. It may have several
            outputs, whose losses are averaged.
        latent_dim: Width of a latent.
        discriminator_steps: The discriminator learns from every batch, and the generator from
            every so many.
        seed: For the noise of training.
        packing: The discriminator sees this many samples at once, joined along their last axis,
            so that it notices a lack of variety (PacGAN; Lin et al. 2018).
        encoder: From samples to codes of mean 0 and variance 1, at most `latent_dim` wide, such as
            `networks.pca_encoder`. It is frozen. In training, each latent begins with a real
            sample's code. Give `compile` a `perceptual_weight` or a `reconstruction_loss` too: the
            generator then has to reconstruct every sample, which counters mode collapse.
            `generate` needs no sample, and draws noise in place of the code.
        **kwargs: `simultaneous=True` takes both gradients from one pass, and then updates both.
            `average_decay=0.999` makes `generate` use a moving average of the generator's weights.
            `augmentation=` is a differentiable layer for all that the discriminator sees.
            `table_encoder=`, a `TableEncoder`, lets `fit` take a DataFrame of any types.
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
        encoder: keras.Layer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator, latent_dim, discriminator_steps, seed, **kwargs)
        check_positive(packing=packing)
        self.packing = packing
        self.encoder = None if encoder is None else registry.get("layer", encoder)
        self.build()  # every shape follows from `latent_dim`, so a misfit can be reported now

    def build(self, input_shape: Shape | None = None) -> None:
        if self.latent_dim is None:
            raise InputError("A GAN needs a `latent_dim`.")
        if not self.built:
            self._build_networks(None)
            if self.encoder is not None:
                self._build_encoder(self.encoder, self.latent_dim)

    def _build_encoder(self, encoder: keras.Layer, latent_dim: int) -> None:
        samples = keras.KerasTensor((None, *self.sample_shape))
        codes = checks.try_network("encoder", encoder, samples, "the samples")
        if codes.ndim != 2 or codes.shape[1] > latent_dim:
            raise InputError(
                f"The encoder must give codes of (batch, at most {latent_dim}), to fit in the "
                f"latents. Received: {codes.shape}"
            )
        others = [*self.generator.weights, *self.discriminator.weights]
        if shared := {*map(id, encoder.weights)} & {*map(id, others)}:
            raise InputError(
                f"The encoder shares {len(shared)} weights with another network, so the model "
                "could not be loaded once saved. Give it its own layers, as by `copy.deepcopy`."
            )
        encoder.trainable = False

    def generate(
        self,
        count: int | None = None,
        seed: int | None = None,
        *,
        latents: Any = None,
        batch_size: int = 256,
        truncation: float = 1.0,
    ) -> np.ndarray:
        """Generate samples.

        Args:
            count: How many to generate from new latents.
            seed: Fixes those latents.
            latents: (n, latent_dim), to use in place of `count`.
            batch_size: How many to generate at once.
            truncation: Multiplies the latents. Below 1, samples are more typical and less varied.

        Returns:
            The samples, (n, *sample_shape), in float32.

        Raises:
            InputError: Unless exactly one of `count` and `latents` is given, of the right shape.
        """
        return self._sampler.generate(self, count, seed, latents, batch_size, truncation)

    def project(
        self, images: Any, *, features: keras.Layer | None = None, steps: int = 200, seed: int = 0
    ) -> np.ndarray:
        """Find the latents whose samples are most like some given ones.

        Args:
            images: Samples as `fit` takes them, (n, *sample_shape), or a list of image files.
            features: A network in whose outputs the two are compared as well, which gives a closer
                likeness than pixels alone.
            steps: Of gradient descent, from the best of 32 random latents.
            seed: Fixes those.

        Returns:
            (n, latent_dim), to give to `generate` as `latents`.

        Raises:
            InputError: If the samples do not have the generator's shape or range.
        """
        return projection.project(self, images, None, features, steps, seed)

    def get_config(self) -> Config:
        return {**super().get_config(), **config_of(self, "packing", "encoder")}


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
        matcher: From `[samples, conditions]` to an embedding of each, such as `networks.matcher`.
            It learns from the real pairs which belong together, by a contrastive loss, and the
            generator gets the same loss on its samples (Xu et al. 2018).
        matching_weight: Multiplies the generator's contrastive loss.
        image_task: How an image-to-image model's conditions are made from photos, which
            `translate_image` then follows. See `image_tasks`.
        **kwargs: `simultaneous=`, `average_decay=`, `augmentation=` and `table_encoder=`, as for
            `GAN`.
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
        matcher: keras.Layer | None = None,
        matching_weight: float = 1.0,
        image_task: ImageTask | None = None,
        **kwargs: Any,
    ) -> None:
        unit_images = kwargs.pop("unit_images", False)  # from a saved file
        super().__init__(generator, discriminator, latent_dim, discriminator_steps, seed, **kwargs)
        check_rate(mismatch_weight=mismatch_weight)
        if not matching_weight >= 0 or (matcher is None and matching_weight != 1):
            raise InputError("`matching_weight` must be 0 or more, and needs a `matcher`.")
        self.mismatch_weight, self.matching_weight = mismatch_weight, matching_weight
        self.matcher = None if matcher is None else registry.get("layer", matcher)
        if isinstance(image_task, dict):  # from a saved file
            image_task = registry.restore("image task", image_task)
        self.image_task = image_task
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
        truncation: float = 1.0,
    ) -> np.ndarray:
        """Generate a sample for each condition.

        Args:
            conditions: Class numbers or names, vectors, images or sentences.
            seed: Fixes the latents.
            latents: (n, latent_dim), to use in place of new ones.
            batch_size: How many to generate at once.
            truncation: Multiplies the latents. Below 1, samples are more typical and less varied.

        Returns:
            The samples, (n, *sample_shape), in float32.

        Raises:
            InputError: If the model does not know a condition, or the shapes do not fit.
        """
        return self._sampler.generate(self, conditions, seed, latents, batch_size, truncation)

    def fit_matcher(
        self, x: Any, y: Any = None, optimizer: Any = "adam", **kwargs: Any
    ) -> keras.callbacks.History:
        """Train the matcher alone before `fit`, so that the generator has a teacher from the start.

        Its steps take a small part of the time of the GAN's (Xu et al. 2018). A `fastgan_generator`
        that has not trained yet takes over the sentence encoder that a `networks.matcher` learns.

        Args:
            x: The conditions, or a data set of `(conditions, samples)`, as for `fit`.
            y: The samples, if `x` is the conditions.
            optimizer: A name or an instance, which `fit` does not use.
            **kwargs: Keras' arguments of `fit`, such as `epochs`.

        Returns:
            The `History` of the contrastive loss.

        Raises:
            InputError: If the model has no matcher, or the data do not suit it.
        """
        if self.matcher is None:
            raise InputError("This CGAN has no `matcher` to train.")
        data = self._prepare_data(x, y, kwargs.pop("sample_weight", None))
        training = MatcherTraining(self.matcher, self.augmentation)
        training.compile(optimizer)
        history = training.fit(data.x, data.y, **kwargs)
        if not self.step.numpy():
            copy_condition_encoder(self.matcher, self.generator)
        return history

    def translate_image(self, image: Any, seed: int | None = None) -> np.ndarray:
        """Apply an image-to-image model to an image of any size.

        The image is scaled until it covers the model's own size, and taken in overlapping tiles.

        Args:
            image: A file, or an array (height, width[, channels]) of uint8 or from 0 to 1. For
                inpainting, the pixels to fill in are transparent.
            seed: Fixes the latents, if the generator takes any.

        Returns:
            (height, width, channels) from 0 to 1, of the same size unless the task is to upscale.

        Raises:
            InputError: If the model's conditions and samples are not images, or the image cannot
                be read.
        """
        shapes = getattr(self, "condition_shape", ()), getattr(self, "sample_shape", ())
        if {*map(len, shapes)} != {3}:
            raise InputError("`translate_image` needs a model from images to images.")
        # All tiles get the same latent, or their styles would clash.
        latent = None if self.latent_dim is None else self.sample_latents(1, seed)

        def generate(tiles: np.ndarray) -> np.ndarray:
            latents = None if latent is None else latent.repeat(len(tiles), axis=0)
            return self.generate(tiles, latents=latents)

        peak = getattr(getattr(self, "schema", None), "image_peak", None)
        task = self.image_task or ImageTask()
        return task.translate(image, Tiler(generate, self.condition_shape), peak)

    def project(
        self,
        conditions: Any,
        images: Any,
        *,
        features: keras.Layer | None = None,
        steps: int = 200,
        seed: int = 0,
    ) -> np.ndarray:
        """Find the latents whose samples, under their conditions, are most like some given ones.

        Args:
            conditions: One for each sample, as `generate` takes them.
            images: Samples as `fit` takes them, (n, *sample_shape), or a list of image files.
            features: A network in whose outputs the two are compared as well, which gives a closer
                likeness than pixels alone.
            steps: Of gradient descent, from the best of 32 random latents.
            seed: Fixes those.

        Returns:
            (n, latent_dim), to give to `generate` as `latents`.

        Raises:
            InputError: If the samples do not have the generator's shape or range.
        """
        if len(given := self.encode_conditions(conditions)) != len(images):
            raise InputError(f"There are {len(given)} conditions and {len(images)} samples.")
        return projection.project(self, images, given, features, steps, seed)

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
        if self.matcher is not None:
            inputs = [keras.KerasTensor((None, *self.sample_shape)), conditions]
            found = checks.try_network("matcher", self.matcher, inputs, "the samples", single=False)
            shapes = [x.shape for x in keras.tree.flatten(found)]
            if len(shapes) != 2 or shapes[0] != shapes[1] or len(shapes[0]) != 2:
                raise InputError(f"The matcher must give two of (B, units). It gives {shapes}.")
        self.built = True

    def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> Tensor:
        self._sampler.build_for_inputs(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def get_build_config(self) -> Config | None:
        return self._sampler.get_build_config()

    def build_from_config(self, config: Config) -> None:
        self._sampler.build_for(**config)

    def get_config(self) -> Config:
        conditions = self._sampler.get_config()
        own = config_of(self, "mismatch_weight", "matcher", "matching_weight", "image_task")
        return {**super().get_config(), **conditions, **own}
