"""The two players' losses on one batch."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from keras_attn._core.random import draw_normal
from keras_attn._core.types import Logs, Tensor
from keras_attn.backend.distributed import part
from keras_attn.models.generative.model import join
from keras_attn.models.model import total, with_own_losses


@dataclass
class Round:
    """One batch of the game. Each loss comes with what to log of it.

    Attributes:
        gan: The model, which has the networks and the objective.
        conditions: What both networks are told, or `None`.
        real: The samples.
        training: Passed to the networks.
        seed: The source of noise.
    """

    gan: Any
    conditions: Tensor
    real: Tensor
    training: bool
    seed: keras.random.SeedGenerator

    def draw_latents(self) -> Tensor:
        if self.gan.latent_dim is None:
            return None
        shape = (ops.shape(self.real)[0], self.gan.latent_dim)
        return draw_normal(shape, self.seed)

    def make(self, latents: Tensor) -> Tensor:
        inputs = join(latents, self.conditions)
        return ops.cast(self.gan.generator(inputs, training=self.training), "float32")

    def discriminator_loss(self, fake: Tensor) -> tuple[Tensor, Logs]:
        gan, real, fake = self.gan, self._shown(self.real), self._shown(fake)
        objective = gan.loss.during(ops.cast(gan.step, "int32"))
        # Each call of the discriminator forgets what `add_loss` gave in the one before.
        real_logits = self._judge(real, self.conditions, self.training)
        real_losses, regularization = _own_losses(gan.discriminator)
        fake_logits = self._judge(fake, self.conditions, self.training)
        loss = objective.discriminator(real_logits, fake_logits) + _own_losses(gan.discriminator)[0]
        if gan.mismatch_weight:
            wrong = self._judge(real, part().roll(self.conditions, 1), self.training)
            other = objective.discriminator(real_logits, wrong) + _own_losses(gan.discriminator)[0]
            loss += gan.mismatch_weight * (other - loss)
        loss += real_losses + regularization
        if gan.penalty is not None:
            loss += gan.penalty(self._critic, real, fake, self.seed)
        scores = {"real_score": ops.mean(real_logits), "fake_score": ops.mean(fake_logits)}
        return loss, {"discriminator_loss": loss, **scores}

    def generator_loss(self, latents: Tensor) -> tuple[Tensor, Logs]:
        gan, fake, logs = self.gan, self.make(latents), {}
        if gan.feature_weight:
            # Not augmented, for the two must line up.
            pairs = ([samples, self.conditions] for samples in (fake, self.real))
            logits, logs["feature_loss"] = gan.matching(*pairs, self.training)
        if not gan.feature_weight or gan.augmentation is not None:
            logits = self._judge(self._shown(fake), self.conditions, self.training)
        loss = gan.loss.during(ops.cast(gan.step, "int32")).generator(logits)
        loss += gan.feature_weight * logs.get("feature_loss", 0)
        if gan.reconstruction_loss is not None:
            logs["reconstruction_loss"] = ops.mean(gan.reconstruction_loss(self.real, fake))
            loss += gan.reconstruction_weight * logs["reconstruction_loss"]
        loss = with_own_losses(loss, gan.generator)
        return loss, {"generator_loss": loss, **logs}

    def _shown(self, samples: Tensor) -> Tensor:
        if self.gan.augmentation is not None:
            samples = ops.cast(self.gan.augmentation(samples, training=self.training), "float32")
        return pack(samples, self.gan.packing)

    def _judge(self, shown: Tensor, conditions: Tensor, training: bool) -> Tensor:
        logits = self.gan.discriminator(join(shown, conditions), training=training)
        return ops.cast(logits, "float32")

    def _critic(self, shown: Tensor) -> Tensor:
        # Not in training: under batch statistics, a sample's score has no slope of its own.
        logits = self._judge(shown, self.conditions, False)
        return ops.mean(ops.reshape(logits, (ops.shape(shown)[0], -1)), axis=1)


def _own_losses(network: keras.Layer) -> tuple[Tensor, Tensor]:
    """Give what `add_loss` asked for in a network's last call, and what its weights cost."""
    losses = network.losses  # Keras lists those of the weights last
    added = len(losses) - sum(w.regularizer is not None for w in network.trainable_weights)
    return total(losses[:added]), total(losses[added:])


def pack(samples: Tensor, count: int) -> Tensor:
    """Join each sample with others of its batch, along the last axis. Any batch size will do."""
    if count == 1:
        return samples
    return ops.concatenate([part().roll(samples, shift) for shift in range(count)], axis=-1)
