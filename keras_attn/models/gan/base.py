"""What `GAN` and `CGAN` share: a generator and a discriminator as one Keras model."""

import math
from typing import Any

import keras
import numpy as np

from keras_attn import backend, registry
from keras_attn._core.plugin import add_counter, config_of
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Logs, Nest, Tensor
from keras_attn.data.preprocessing.scaling import Columns
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.models.base import Model
from keras_attn.models.fit_arguments import Data, list_callbacks, refuse
from keras_attn.models.gan import training_step
from keras_attn.models.gan.matching import FeatureNetwork
from keras_attn.models.gan.optimizers import OptimizerPair, get_optimizers
from keras_attn.models.generative import checks
from keras_attn.models.generative.sampler import NO_WEIGHTS, ConditionalSampler, Sampler, join
from keras_attn.models.generative.training import (
    KEPT,
    RunningMeans,
    choose_objective,
    step_variables,
)
from keras_attn.saving import portable

_OBJECTIVE = {
    "loss": "non_saturating",
    "penalty": None,
    "reconstruction_loss": None,
    "reconstruction_weight": 1.0,
    "feature_weight": 0.0,
    "penalty_interval": 1,
    "perceptual_weight": 0.0,
}


class BaseGAN(Model):
    """Holds the networks, the objective and the optimizers. Calling it runs the generator."""

    packing = 1
    mismatch_weight = matching_weight = 0.0
    matcher: keras.Layer | None
    encoder: keras.Layer | None
    train_step, test_step = backend.train_step, backend.test_step
    _no_class_weight = NO_WEIGHTS

    def __init__(
        self,
        generator: keras.Layer,
        discriminator: keras.Layer,
        latent_dim: int | None,
        discriminator_steps: int = 1,
        seed: int | None = None,
        *,
        simultaneous: bool = False,
        average_decay: float = 0.0,
        augmentation: keras.Layer | None = None,
        columns: Columns | None = None,
        table_encoder: TableEncoder | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.latent_dim, self.seed = latent_dim, integer_seed(seed)
        self.columns = registry.restore("columns", columns) if type(columns) is dict else columns
        self._training_noise = keras.random.SeedGenerator(self.seed)
        self._test_noise = keras.random.SeedGenerator(self.seed + 1)  # validating changes no run
        self.trackers = RunningMeans()
        check_positive(discriminator_steps=discriminator_steps)
        check_rate(average_decay=average_decay)
        self.generator = registry.get("layer", generator)
        self.discriminator = registry.get("layer", discriminator)
        self.augmentation = None if augmentation is None else registry.get("layer", augmentation)
        self.matcher = self.encoder = None
        checks.refuse_sigmoid(self.discriminator)
        self.discriminator_steps = discriminator_steps
        self.simultaneous = simultaneous
        self.average_decay = average_decay
        self._sampler = Sampler("generator", self.generator, latent_dim, table_encoder)

    def _build_networks(self, conditions: keras.KerasTensor | None) -> None:
        fake = self._sampler.build(conditions)
        self.sample_shape, what = self._sampler.sample_shape, "the generator's samples"
        if self.augmentation is not None:
            checks.try_network("augmentation", self.augmentation, fake, what)
        if self.packing > 1:
            what += f" in packs of {self.packing}"
        inputs = join(training_step.pack(fake, self.packing), conditions)
        checks.try_network("discriminator", self.discriminator, inputs, what, single=False)
        if shared := {*map(id, self.generator.weights)} & {*map(id, self.discriminator.weights)}:
            raise InputError(
                f"The generator and the discriminator share {len(shared)} weights, which they "
                "would pull in opposite ways. Give each network its own layers."
            )
        self.step = add_counter(self, "step")
        fixed = {"trainable": False, "autocast": False, "initializer": "zeros"}
        self.averages = [self.add_weight(w.shape, **fixed) for w in self.averaged_weights]
        for average, weight in zip(self.averages, self.averaged_weights, strict=True):
            average.assign(weight.numpy())  # a copy: a step may not be handed one buffer twice

    @property
    def averaged_weights(self) -> list[keras.Variable]:
        """The generator's weights that have an exponential moving average (EMA)."""
        weights = self.generator.weights if self.average_decay else []
        return [weight for weight in weights if keras.backend.is_float_dtype(weight.dtype)]

    @property
    def discriminator_variables(self) -> list[keras.Variable]:
        """What the discriminator's optimizer trains, which includes a `CGAN`'s matcher."""
        others = [] if self.matcher is None else self.matcher.trainable_variables
        return [*self.discriminator.trainable_variables, *others]

    def compile(
        self,
        generator_optimizer: Any = None,
        discriminator_optimizer: Any = None,
        loss: Any = KEPT,
        penalty: Any = KEPT,
        *,
        reconstruction_loss: Any = KEPT,
        reconstruction_weight: float = KEPT,
        feature_weight: float = KEPT,
        penalty_interval: int = KEPT,
        perceptual_weight: float = KEPT,
        metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        optimizer: Any = None,
        loss_weights: Any = None,
        weighted_metrics: Any = None,
    ) -> None:
        """Choose the objective and the optimizers.

        A compiled model that is given no part of an objective keeps its own, as when you give a
        loaded model new optimizers to train it further.

        Args:
            generator_optimizer: A name or an instance. By default Adam at 2e-4 with `beta_1=0.5`.
            discriminator_optimizer: Another, with the same default.
            loss: A registered name or a `GANLoss`. By default `"non_saturating"`. For WGAN-GP,
                give `"wasserstein"` and `penalty="gradient_penalty"`.
            penalty: A registered name or a `GANPenalty`. By default there is none.
            reconstruction_loss: A Keras loss, such as `"mae"`, between each sample and what the
                generator makes of its condition, or of its code from a `GAN`'s `encoder`.
            reconstruction_weight: Multiplies it. By default 1.
            feature_weight: Multiplies the feature matching loss, the difference between those two
                in the discriminator's activations. It asks for texture where a loss on pixels
                blurs. By default it is 0.
            penalty_interval: Apply the penalty on one step in so many, with its weight multiplied
                by as much. By default it is 1.
            perceptual_weight: Multiplies the perceptual loss, the difference between each sample
                and its partner in a projected discriminator's frozen features. By default it is 0.
            metrics: Refused, since a GAN has no targets to compare its samples with.
            run_eagerly: As in Keras.
            steps_per_execution: As in Keras.
            jit_compile: As in Keras.
            optimizer: Refused, since each network needs its own.
            loss_weights: Refused. Each term has its own argument.
            weighted_metrics: Refused, like `metrics`.

        Raises:
            InputError: If a name is unknown, one optimizer is given twice, or the model has no
                data for a term.
        """
        reason = "its samples have no targets. Compare them with real ones through `ka.metrics`."
        refuse(self, reason, metrics=metrics, weighted_metrics=weighted_metrics)
        reason = "give `generator_optimizer` and `discriminator_optimizer`."
        refuse(self, reason, optimizer=optimizer)
        reason = "give `reconstruction_weight`, `feature_weight` or a penalty's `weight`."
        refuse(self, reason, loss_weights=loss_weights)
        given = (loss, penalty, reconstruction_loss, reconstruction_weight, feature_weight)
        *terms, interval, perceptual_weight = choose_objective(
            self, _OBJECTIVE, (*given, penalty_interval, perceptual_weight)
        )
        loss, penalty, reconstruction_loss, reconstruction_weight, feature_weight = terms
        check_positive(penalty_interval=interval)
        if not (isinstance(perceptual_weight, int | float) and 0 <= perceptual_weight < math.inf):
            raise InputError(
                f"`perceptual_weight` must be a number from 0 up. Received: {perceptual_weight!r}"
            )
        if penalty is None and interval > 1:
            raise InputError("`penalty_interval` needs a `penalty`.")
        self.penalty_interval = interval
        has_pairs = isinstance(self._sampler, ConditionalSampler) or self.encoder is not None
        needs_features = bool(feature_weight), bool(perceptual_weight)
        if not has_pairs and (reconstruction_loss is not None or any(needs_features)):
            raise InputError(
                "A reconstruction, feature or perceptual loss needs pairs to compare. Use `CGAN`, "
                "or give the `GAN` an `encoder`."
            )
        loss = registry.get("gan_loss", loss)
        self.penalty = None if penalty is None else registry.get("gan_penalty", penalty)
        self.reconstruction_loss = reconstruction_loss and keras.losses.get(reconstruction_loss)
        self.reconstruction_weight, self.feature_weight = reconstruction_weight, feature_weight
        self.perceptual_weight = perceptual_weight
        self.feature_network = (
            FeatureNetwork(self.discriminator, *needs_features) if any(needs_features) else None
        )
        scale_loss = any(map(_uses_float16, self.layers))
        first, second = get_optimizers(generator_optimizer, discriminator_optimizer, scale_loss)
        pair = OptimizerPair(
            first,
            second,
            lambda: [self.generator.trainable_variables, self.discriminator_variables],
        )
        running = {"run_eagerly": run_eagerly, "steps_per_execution": steps_per_execution}
        super().compile(pair, jit_compile=jit_compile, auto_scale_loss=False, **running)
        self.loss = loss
        logged = ["generator_loss", "discriminator_loss", "real_score", "fake_score"]
        optional = {"reconstruction_loss": reconstruction_loss, "feature_loss": feature_weight}
        optional |= {"perceptual_loss": perceptual_weight}
        optional |= dict.fromkeys(("matching_loss", "real_matching_loss"), self.matcher is not None)
        self.trackers = RunningMeans(logged + [name for name, term in optional.items() if term])
        if self.built:
            pair.build()

    def _prepare_fit(self, options: Config) -> None:
        for callback in list_callbacks(options["callbacks"]):
            self._check_callback(callback)
        self._sampler.prepare_fit(options, None)

    def _check_callback(self, callback: keras.callbacks.Callback) -> None:
        name, monitor = type(callback).__name__, getattr(callback, "monitor", None)
        if isinstance(callback, keras.callbacks.SwapEMAWeights):
            raise InputError(f"{name} knows only one optimizer. Give the GAN `average_decay=`.")
        if monitor in ("loss", "val_loss") and getattr(callback, "save_best_only", True):
            logged = ", ".join(metric.name for metric in self.metrics)
            raise InputError(
                f"{name} monitors {monitor!r}, but a GAN has no single loss. It logs {logged}, "
                "and each with `val_` if it has validation data."
            )

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Quantize the dense layers of both networks, as in Keras.

        Args:
            *args: Keras' arguments, starting with the mode, such as `"int8"`.
            **kwargs: The same arguments, by name.

        Raises:
            InputError: If the model has an `average_decay`.
        """
        if self.average_decay:
            raise InputError(
                "A GAN with `average_decay` generates with the moving average of its weights, "
                "which Keras cannot quantize."
            )
        super().quantize(*args, **kwargs)

    @property
    def generator_optimizer(self) -> keras.Optimizer:
        """The optimizer that `compile` gave the generator."""
        return self.optimizer.generator

    @property
    def discriminator_optimizer(self) -> keras.Optimizer:
        """The optimizer that `compile` gave the discriminator."""
        return self.optimizer.discriminator

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        """Run the generator, with the moving average of its weights if there is one.

        Args:
            inputs: Latents, (B, latent_dim), or for a conditional model `[latents, conditions]`.
            training: Passed to the network.

        Returns:
            A batch of samples.
        """
        if not self.average_decay:
            return self.generator(inputs, training=training)
        averages = dict(zip(map(id, self.averaged_weights), self.averages, strict=True))
        values = [(v, averages.get(id(v), v)) for v in self.generator.variables]
        with keras.StatelessScope(values):
            return self.generator(inputs, training=False)

    def stateful_step(self, data: Nest, is_training: bool) -> Logs:
        """Take a step of `fit` or `evaluate`, by assigning to the variables.

        Args:
            data: A batch of samples, or of `(conditions, samples)`.
            is_training: Whether to update the weights.

        Returns:
            The running means of the logs.
        """
        conditions, samples = self._sampler.unpack_batch(self, data)
        noise = self._training_noise if is_training else self._test_noise
        step = training_step.train if is_training else training_step.test
        step(self, training_step.Batch(samples, conditions, is_training, noise))
        return self.get_metrics_result()

    def sample_latents(self, count: int, seed: int | None = None) -> np.ndarray:
        """Draw standard normal latents, the same on every backend.

        Args:
            count: How many to draw.
            seed: Fixes them.

        Returns:
            (count, latent_dim).

        Raises:
            InputError: If `count` is not positive, or the generator takes no latents.
        """
        return self._sampler.sample_latents(count, seed)

    @property
    def table_encoder(self) -> TableEncoder | None:
        """What encodes a DataFrame for `fit`. Its `decode` turns generated samples into one."""
        return self._sampler.table_encoder

    @property
    def state(self) -> list[keras.Variable]:
        """Every variable that a training step may read or assign."""
        return step_variables(self)

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.trackers.metrics)

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        refuse(self, NO_WEIGHTS, sample_weight=sample_weight)
        return self._sampler.prepare_data(x, y)

    def _input_specs(self) -> list[keras.InputSpec]:
        return self._sampler.input_specs()

    def get_config(self) -> Config:
        networks = config_of(self, "generator", "discriminator", "augmentation")
        networks |= config_of(self, "columns", "table_encoder")
        names = ("latent_dim", "seed", "discriminator_steps", "simultaneous", "average_decay")
        return {**super().get_config(), **networks, **config_of(self, *names)}

    def get_compile_config(self) -> Config:
        names = ("generator_optimizer", "discriminator_optimizer", "steps_per_execution")
        return portable(config_of(self, *names, *_OBJECTIVE)) if self.compiled else {}


def _uses_float16(layer: keras.Layer) -> bool:
    return layer.compute_dtype == "float16" or any(map(_uses_float16, getattr(layer, "layers", ())))
