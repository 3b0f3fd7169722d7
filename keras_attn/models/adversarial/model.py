"""A generator and a discriminator as one Keras model."""

from typing import Any

import keras

from keras_attn import registry
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.models.adversarial import training as turns
from keras_attn.models.adversarial.game import Round, pack
from keras_attn.models.adversarial.matching import FeatureMatching
from keras_attn.models.adversarial.optimizers import OptimizerPair, get_optimizers
from keras_attn.models.generative import checks
from keras_attn.models.generative.means import RunningMeans
from keras_attn.models.generative.model import Generative, join
from keras_attn.types import Nest, Tensor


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
        self.step = self.add_weight((), "zeros", "int32", trainable=False, name="step")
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
        loss: Any = "non_saturating",
        penalty: Any = None,
        *,
        reconstruction_loss: Any = None,
        reconstruction_weight: float = 1.0,
        feature_weight: float = 0.0,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
    ) -> None:
        """Choose the objective and the optimizers.

        Args:
            generator_optimizer: A name or an instance. By default Adam at 2e-4 with `beta_1=0.5`.
            discriminator_optimizer: Likewise.
            loss: A registered name or a `GANLoss`.
            penalty: A registered name or a `GANPenalty`.
            reconstruction_loss: A Keras loss, such as `"mae"`, between each sample and what the
                generator makes of its condition.
            reconstruction_weight: Multiplies it.
            feature_weight: Multiplies the difference between those two in the discriminator's
                activation layers, which asks for texture where a loss on pixels blurs.
            run_eagerly: As in Keras.
            steps_per_execution: As in Keras.
            jit_compile: As in Keras.
        """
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
