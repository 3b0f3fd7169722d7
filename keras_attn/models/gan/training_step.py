"""One step of a GAN, with generator G, discriminator D, real samples x, latents z and conditions c.

    discriminator: minimize loss.discriminator(D(x, c), D(G(z, c), c)) + penalty
    generator:     minimize loss.generator(D(G(z, c), c)) + feature matching + reconstruction

`gan_losses.py` has the pairs of losses, and `gan_penalties.py` the penalties.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import keras
from keras import layers, ops

from keras_attn import backend
from keras_attn._core.batch import batch_mean, roll_rows, run_if
from keras_attn._core.random import draw_normal
from keras_attn._core.types import Logs, Nest, Tensor
from keras_attn.errors import InputError
from keras_attn.models.generative.sampler import join
from keras_attn.models.generative.training import compute_gradients
from keras_attn.models.objective import sum_losses

if TYPE_CHECKING:
    from keras_attn.models.gan.base import BaseGAN


class Batch(NamedTuple):
    real: Tensor
    conditions: Tensor  # None for an unconditional GAN
    training: bool
    seed_generator: keras.random.SeedGenerator


def train(gan: "BaseGAN", batch: Batch) -> None:
    """Update the discriminator, and on every `discriminator_steps`-th batch the generator."""
    interval = gan.penalty_interval
    if interval == 1:
        _train(gan, batch, 1)
        return
    # Lazy regularization (Karras et al. 2020): the penalty is rarer, and stronger in proportion.
    is_due = ops.equal(ops.mod(gan.step, interval), 0)
    run_if(is_due, partial(_train, gan, batch, interval), gan.state)
    run_if(ops.logical_not(is_due), partial(_train, gan, batch, 0), gan.state)


def _train(gan: "BaseGAN", batch: Batch, penalty_scale: int) -> None:
    latents = _draw_latents(gan, batch)
    with _keeping_statistics(gan.generator):
        fake = backend.without_gradients(partial(_generate, gan, batch, latents))
    optimizer, variables = gan.discriminator_optimizer, gan.discriminator.trainable_variables
    loss = partial(discriminator_loss, gan, batch, fake, penalty_scale)
    logs, gradients = compute_gradients(gan, loss, variables, optimizer)
    gan.trackers.add(logs, batch.real)
    if not gan.simultaneous:
        backend.apply_gradients(optimizer, gradients, variables)

    update = partial(_update_generator, gan, batch, latents if gan.simultaneous else None)
    if gan.discriminator_steps == 1:
        update()
    else:
        run_if(ops.equal(ops.mod(gan.step + 1, gan.discriminator_steps), 0), update, gan.state)

    if gan.simultaneous:
        backend.apply_gradients(optimizer, gradients, variables)
    gan.step.assign_add(1)


def _update_generator(gan: "BaseGAN", batch: Batch, latents: Tensor) -> None:
    latents = _draw_latents(gan, batch) if latents is None else latents
    optimizer, variables = gan.generator_optimizer, gan.generator.trainable_variables
    with _keeping_statistics(gan.discriminator):
        loss = partial(generator_loss, gan, batch, latents)
        logs, gradients = compute_gradients(gan, loss, variables, optimizer)
    gan.trackers.add(logs, batch.real)
    backend.apply_gradients(optimizer, gradients, variables)
    if gan.average_decay:
        # The decay starts low, so that the random first weights are soon forgotten.
        updates = ops.cast(gan.step, "float32") / gan.discriminator_steps
        decay = ops.minimum(gan.average_decay, updates / (updates + 10))
        for average, weight in zip(gan.averages, gan.averaged_weights, strict=True):
            average.assign(weight + decay * (average - weight))


def test(gan: "BaseGAN", batch: Batch) -> None:
    latents = _draw_latents(gan, batch)
    gan.trackers.add(discriminator_loss(gan, batch, _generate(gan, batch, latents))[1], batch.real)
    gan.trackers.add(generator_loss(gan, batch, latents)[1], batch.real)


def discriminator_loss(
    gan: "BaseGAN", batch: Batch, fake: Tensor, penalty_scale: int = 1
) -> tuple[Tensor, Logs]:
    real, fake = _augment(gan, batch, batch.real), _augment(gan, batch, fake)
    objective = gan.loss.during(ops.cast(gan.step, "int32"))
    # Each call of the discriminator forgets what `add_loss` gave in the one before.
    real_logits = _discriminate(gan, real, batch.conditions, batch.training)
    real_losses, regularization = _added_losses(gan.discriminator)
    fake_logits = _discriminate(gan, fake, batch.conditions, batch.training)
    loss = _over_outputs(objective.discriminator, real_logits, fake_logits)
    loss += _added_losses(gan.discriminator)[0]
    if gan.mismatch_weight:  # real samples under the wrong conditions count as fake
        logits = _discriminate(gan, real, roll_rows(batch.conditions, 1), batch.training)
        other = _over_outputs(objective.discriminator, real_logits, logits)
        other += _added_losses(gan.discriminator)[0]
        loss += gan.mismatch_weight * (other - loss)
    loss += real_losses + regularization

    def critic(samples: Tensor) -> Tensor:
        # Not in training mode: under batch statistics a sample has no gradient of its own.
        logits = _discriminate(gan, samples, batch.conditions, False)
        return _over_outputs(lambda x: ops.mean(ops.reshape(x, (ops.shape(x)[0], -1)), 1), logits)

    if gan.penalty is not None and penalty_scale:
        loss += penalty_scale * gan.penalty(critic, real, fake, batch.seed_generator)
    real_score, fake_score = (_over_outputs(ops.mean, x) for x in (real_logits, fake_logits))
    return loss, {"discriminator_loss": loss, "real_score": real_score, "fake_score": fake_score}


def generator_loss(gan: "BaseGAN", batch: Batch, latents: Tensor) -> tuple[Tensor, Logs]:
    fake, logs = _generate(gan, batch, latents), {}
    if gan.feature_matching is not None:  # without augmentation, since the pairs must line up
        fake_pair, real_pair = [fake, batch.conditions], [batch.real, batch.conditions]
        logits, logs["feature_loss"] = gan.feature_matching(fake_pair, real_pair, batch.training)
    if gan.feature_matching is None or gan.augmentation is not None:
        logits = _discriminate(gan, _augment(gan, batch, fake), batch.conditions, batch.training)
    objective = gan.loss.during(ops.cast(gan.step, "int32"))
    if objective.is_relativistic:
        real = _augment(gan, batch, batch.real)
        score_real = partial(_discriminate, gan, real, batch.conditions, batch.training)
        real_logits = backend.without_gradients(score_real)
        loss = _over_outputs(objective.relativistic_generator, real_logits, logits)
    else:
        loss = _over_outputs(objective.generator, logits)
    loss += gan.feature_weight * logs.get("feature_loss", 0)
    if gan.reconstruction_loss is not None:
        logs["reconstruction_loss"] = ops.mean(gan.reconstruction_loss(batch.real, fake))
        loss += gan.reconstruction_weight * logs["reconstruction_loss"]
    loss += sum_losses(gan.generator.losses)
    return loss, {"generator_loss": loss, **logs}


def _draw_latents(gan: "BaseGAN", batch: Batch) -> Tensor:
    if gan.latent_dim is None:
        return None
    return draw_normal((ops.shape(batch.real)[0], gan.latent_dim), batch.seed_generator)


def _generate(gan: "BaseGAN", batch: Batch, latents: Tensor) -> Tensor:
    inputs = join(latents, batch.conditions)
    return ops.cast(gan.generator(inputs, training=batch.training), "float32")


def _discriminate(
    gan: "BaseGAN", samples: Tensor, conditions: Tensor, training: bool
) -> list[Tensor]:
    """Return the logits of each of the discriminator's outputs."""
    outputs = gan.discriminator(join(samples, conditions), training=training)
    return [ops.cast(logits, "float32") for logits in keras.tree.flatten(outputs)]


def _over_outputs(function: Callable[..., Tensor], *logits: list[Tensor]) -> Tensor:
    """Average a function over the outputs, which weigh the same whatever their sizes."""
    first, *others = map(function, *logits)
    return sum(others, first) / (1 + len(others)) if others else first


def _augment(gan: "BaseGAN", batch: Batch, samples: Tensor) -> Tensor:
    if gan.augmentation is not None:
        samples = ops.cast(gan.augmentation(samples, training=batch.training), "float32")
    return pack(samples, gan.packing)


def pack(samples: Tensor, count: int) -> Tensor:
    """Concatenate each sample with others of its batch along the last axis, as in PacGAN."""
    if count == 1:
        return samples
    return ops.concatenate([roll_rows(samples, shift) for shift in range(count)], axis=-1)


def _added_losses(network: keras.Layer) -> tuple[Tensor, Tensor]:
    """Return what `add_loss` asked for in a network's last call, and its regularization."""
    losses = network.losses  # Keras lists those of the weights last
    added = len(losses) - sum(w.regularizer is not None for w in network.trainable_weights)
    return sum_losses(losses[:added]), sum_losses(losses[added:])


@contextmanager
def _keeping_statistics(network: keras.Layer) -> Iterator[None]:
    """Undo the changes to a network's batch statistics while the other network is trained."""
    statistics = network.non_trainable_weights
    before = [ops.copy(ops.convert_to_tensor(weight)) for weight in statistics]
    yield
    for weight, value in zip(statistics, before, strict=True):
        weight.assign(value)


_ACTIVATIONS = (layers.Activation, layers.LeakyReLU, layers.ReLU)


class FeatureMatching:
    """Compares a discriminator's activations on a sample and on its real pair, as in pix2pixHD."""

    def __init__(self, discriminator: keras.Layer) -> None:
        inner = discriminator.layers if hasattr(discriminator, "outputs") else []
        features = [layer.output for layer in inner if isinstance(layer, _ACTIVATIONS)]
        if not features:
            raise InputError(
                "`feature_weight` needs a discriminator made by `keras.Model(inputs, output)`, "
                "with `ReLU`, `LeakyReLU` or `Activation` layers of its own to compare."
            )
        self._network = keras.Model(discriminator.input, [*features, *discriminator.outputs])
        self._count = len(features)

    def __call__(self, fake: Nest, real: Nest, training: bool) -> tuple[list[Tensor], Tensor]:
        """Return the fakes' logits, and the mean over the layers of their relative L1 error."""
        wanted = self._activations(real, training)[: self._count]
        outputs = self._activations(fake, training)
        found, logits = outputs[: self._count], outputs[self._count :]
        errors = [
            ops.mean(ops.abs(x - target)) / (batch_mean(ops.mean(ops.abs(target))) + 1e-6)
            for x, target in zip(found, map(ops.stop_gradient, wanted), strict=True)
        ]
        return logits, sum(errors) / len(errors)

    def _activations(self, inputs: Nest, training: bool) -> list[Tensor]:
        return [ops.cast(x, "float32") for x in self._network(inputs, training=training)]
