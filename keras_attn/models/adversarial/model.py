"""A generator and a discriminator as one Keras model."""

from typing import Any

import keras

from keras_attn import registry
from keras_attn._core.plugin import add_counter
from keras_attn._core.types import Nest, Tensor
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.models.adversarial import training as turns
from keras_attn.models.adversarial.game import Round, pack
from keras_attn.models.adversarial.matching import FeatureMatching
from keras_attn.models.adversarial.optimizers import OptimizerPair, get_optimizers
from keras_attn.models.fit_arguments import refuse
from keras_attn.models.generative import checks
from keras_attn.models.generative.means import RunningMeans
from keras_attn.models.generative.model import Generative, join
from keras_attn.models.generative.objective import KEPT, choose_objective

_OBJECTIVE = {
    "loss": "non_saturating",
    "penalty": None,
    "reconstruction_loss": None,
    "reconstruction_weight": 1.0,
    "feature_weight": 0.0,
}


class Adversarial(Generative):
    """Holds the networks, the objective and the optimizers. Calling it runs the generator."""

    packing = 1
    mismatch_weight = 0.0
    _maker_name = "generator"
    _settings = (
        *Generative._settings,
        *("generator", "discriminator", "augmentation"),
        *("discriminator_steps", "simultaneous", "average_decay"),
    )
    _compile_settings = (
        *("generator_optimizer", "discriminator_optimizer", "loss", "penalty"),
        *("reconstruction_loss", "reconstruction_weight", "feature_weight", "steps_per_execution"),
    )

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
        **kwargs: Any,
    ) -> None:
        super().__init__(latent_dim, seed, **kwargs)
        check_positive(discriminator_steps=discriminator_steps)
        check_rate(average_decay=average_decay)
        self.generator = registry.get("layer", generator)
        self.discriminator = registry.get("layer", discriminator)
        self.augmentation = None if augmentation is None else registry.get("layer", augmentation)
        checks.refuse_sigmoid(self.discriminator)
        self.discriminator_steps = discriminator_steps
        self.simultaneous = simultaneous
        self.average_decay = average_decay

    def _build_networks(self, conditions: keras.KerasTensor | None) -> keras.KerasTensor:
        made = super()._build_networks(conditions)
        if self.augmentation is not None:
            checks.try_network("augmentation", self.augmentation, made, "the generator's samples")
        what = "the generator's samples" + f" in packs of {self.packing}" * (self.packing > 1)
        shown = join(pack(made, self.packing), conditions)
        checks.try_network("discriminator", self.discriminator, shown, what)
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
        return made

    @property
    def averaged_weights(self) -> list[keras.Variable]:
        """The generator's weights that have a moving average."""
        weights = self.generator.weights if self.average_decay else []
        return [weight for weight in weights if keras.backend.is_float_dtype(weight.dtype)]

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
        metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
    ) -> None:
        """Choose the objective and the optimizers.

        A compiled model that is given no part of an objective keeps its own, as when you give a
        loaded model new optimizers to train it further.

        Args:
            generator_optimizer: A name or an instance. By default Adam at 2e-4 with `beta_1=0.5`.
            discriminator_optimizer: Likewise.
            loss: A registered name or a `GANLoss`. By default `"non_saturating"`.
            penalty: A registered name or a `GANPenalty`. By default there is none.
            reconstruction_loss: A Keras loss, such as `"mae"`, between each sample and what the
                generator makes of its condition.
            reconstruction_weight: Multiplies it. By default 1.
            feature_weight: Multiplies the difference between those two in the discriminator's
                activation layers, which asks for texture where a loss on pixels blurs. By default
                it is 0.
            metrics: Refused, since a GAN has no targets to compare its samples with.
            run_eagerly: As in Keras.
            steps_per_execution: As in Keras.
            jit_compile: As in Keras.
        """
        reason = "its samples have no targets. Compare them with real ones through `ka.metrics`."
        refuse(self, reason, metrics=metrics)
        given = (loss, penalty, reconstruction_loss, reconstruction_weight, feature_weight)
        objective = choose_objective(self, dict(zip(_OBJECTIVE, given, strict=True)), _OBJECTIVE)
        loss, penalty, reconstruction_loss, reconstruction_weight, feature_weight = (
            objective[name] for name in _OBJECTIVE
        )
        self._check_objective(reconstruction_loss, feature_weight)
        loss = registry.get("gan_loss", loss)
        self.penalty = None if penalty is None else registry.get("gan_penalty", penalty)
        self.reconstruction_loss = reconstruction_loss and keras.losses.get(reconstruction_loss)
        self.reconstruction_weight, self.feature_weight = reconstruction_weight, feature_weight
        self.matching = FeatureMatching(self.discriminator) if feature_weight else None
        networks = self.generator, self.discriminator
        first, second = get_optimizers(
            generator_optimizer,
            discriminator_optimizer,
            scale_loss=any(map(_uses_float16, networks)),
        )
        pair = OptimizerPair(first, second, lambda: [n.trainable_variables for n in networks])
        running = {"run_eagerly": run_eagerly, "steps_per_execution": steps_per_execution}
        super().compile(pair, jit_compile=jit_compile, auto_scale_loss=False, **running)
        self.loss = loss
        logged = ["generator_loss", "discriminator_loss", "real_score", "fake_score"]
        logged += ["reconstruction_loss"] * bool(reconstruction_loss)
        self.means = RunningMeans(logged + ["feature_loss"] * bool(feature_weight))
        if self.built:
            pair.build()

    def _check_objective(self, reconstruction_loss: Any, feature_weight: float) -> None:
        """Refuse terms that this kind of GAN has no data for."""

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
        """Quantize the dense layers of both networks, as Keras does."""
        if self.average_decay:
            raise InputError(
                "A GAN with `average_decay` generates with the moving average of its weights, "
                "which Keras cannot quantize."
            )
        super().quantize(*args, **kwargs)

    @property
    def generator_optimizer(self) -> keras.Optimizer:
        return self.optimizer.generator

    @property
    def discriminator_optimizer(self) -> keras.Optimizer:
        return self.optimizer.discriminator

    def call(self, inputs: Nest, training: bool | None = None) -> Tensor:
        if not self.average_decay:
            return self.generator(inputs, training=training)
        averages = dict(zip(map(id, self.averaged_weights), self.averages, strict=True))
        values = [(v, averages.get(id(v), v)) for v in self.generator.variables]
        with keras.StatelessScope(values):
            return self.generator(inputs, training=False)

    def _step(self, conditions: Tensor, samples: Tensor, training: bool, noise: Any) -> None:
        (turns.train if training else turns.test)(Round(self, conditions, samples, training, noise))


def _uses_float16(layer: keras.Layer) -> bool:
    return layer.compute_dtype == "float16" or any(map(_uses_float16, getattr(layer, "layers", ())))
