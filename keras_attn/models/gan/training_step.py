"""One step of a GAN, with generator G, discriminator D, real samples x, latents z and conditions c.

    discriminator: minimize loss.discriminator(D(x, c), D(G(z, c), c)) + penalty
    generator:     minimize loss.generator(D(G(z, c), c)) + any losses between G(z, c) and x

Those last are the feature matching, perceptual and reconstruction losses. They need G(z, c) to be
x's partner, through c or through an encoder that makes z from x.

`gan_losses.py` has the pairs of losses, and `gan_penalties.py` the penalties. A matcher learns its
contrastive loss on x beside the discriminator, and the generator adds the same loss on G(z, c).
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import keras
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.batch import roll_rows, run_if
from keras_attn._core.random import draw_normal
from keras_attn._core.types import Logs, Nest, Tensor, Variables
from keras_attn.backend.keras_internals import sublayers
from keras_attn.gan_losses import GANLoss
from keras_attn.models.gan.matching import contrastive_loss, feature_matching_loss, perceptual_loss
from keras_attn.models.generative.sampler import join
from keras_attn.models.generative.training import compute_gradients
from keras_attn.models.objective import sum_losses

if TYPE_CHECKING:
    from keras_attn.models.gan.base import BaseGAN

# Noise fills the gaps between the samples' codes, where the latents of `generate` also fall.
CODE_NOISE = 0.3


class Batch(NamedTuple):
    real: Tensor
    conditions: Tensor  # None for an unconditional GAN
    training: bool
    seed_generator: keras.random.SeedGenerator


class Scored(NamedTuple):
    """One pass of the discriminator."""

    samples: Tensor  # as it saw them: augmented, and in packs
    logits: list[Tensor]  # for each of its outputs
    activations: list[Tensor]  # only for feature matching
    frozen_features: list[Tensor]  # only for the perceptual loss
    added_loss: Tensor  # which the next pass forgets


def train(gan: "BaseGAN", batch: Batch) -> None:
    """Update the discriminator, and on every `discriminator_steps`-th batch the generator."""
    update = partial(_update_together if gan.simultaneous else _update_in_turn, gan, batch)
    if (interval := gan.penalty_interval) == 1:
        update(penalty_scale=1)
    else:  # lazy regularization (Karras et al. 2020): rarer, and stronger in proportion
        is_due = ops.equal(ops.mod(gan.step, interval), 0)
        run_if(is_due, partial(update, penalty_scale=interval), gan.state)
        run_if(ops.logical_not(is_due), partial(update, penalty_scale=0), gan.state)
    gan.step.assign_add(1)


def _update_in_turn(gan: "BaseGAN", batch: Batch, penalty_scale: int) -> None:
    with _keeping_statistics(gan.generator):
        fake = backend.without_gradients(partial(_generate, gan, batch))

    def of_discriminator() -> tuple[Tensor, Logs]:
        scored = _score_real(gan, batch), _score(gan, batch, fake)
        return discriminator_loss(gan, batch, *scored, penalty_scale)

    def of_generator() -> tuple[Tensor, Logs]:
        fake, real = _generate(gan, batch), None
        matches_features = gan.feature_weight and gan.augmentation is None
        if _objective(gan).is_relativistic or matches_features or gan.perceptual_weight:
            real = backend.without_gradients(partial(_score_real, gan, batch))
        return generator_loss(gan, batch, fake, real, _score(gan, batch, fake))

    def update_generator() -> None:
        variables, optimizer = gan.generator.trainable_variables, gan.generator_optimizer
        with _keeping_statistics(gan.discriminator):
            logs, gradients = compute_gradients(gan, of_generator, variables, optimizer)
        _update_generator(gan, batch, logs, gradients)

    variables, optimizer = gan.discriminator_variables, gan.discriminator_optimizer
    logs, gradients = compute_gradients(gan, of_discriminator, variables, optimizer)
    _update_discriminator(gan, batch, logs, gradients)
    _on_generator_steps(gan, update_generator)


def _update_together(gan: "BaseGAN", batch: Batch, penalty_scale: int) -> None:
    """Take both gradients from one pass through each network, where turns need two."""

    def scaled_losses() -> tuple[list[Tensor], list[Logs]]:
        found = _both_losses(gan, batch, penalty_scale)
        pairs = zip(gan.optimizer.both, found, strict=True)
        return [own.scale_loss(loss) for own, (loss, _) in pairs], [logs for _, logs in found]

    groups = [gan.generator.trainable_variables, gan.discriminator_variables]
    logs, gradients = backend.differentiate_each(scaled_losses, groups, gan.state)
    _update_discriminator(gan, batch, logs[1], gradients[1])
    _on_generator_steps(gan, partial(_update_generator, gan, batch, logs[0], gradients[0]))


def _on_generator_steps(gan: "BaseGAN", update: Callable[[], None]) -> None:
    if gan.discriminator_steps == 1:
        update()
    else:
        run_if(ops.equal(ops.mod(gan.step + 1, gan.discriminator_steps), 0), update, gan.state)


def _update_discriminator(
    gan: "BaseGAN", batch: Batch, logs: Logs, gradients: list[Tensor]
) -> None:
    gan.trackers.add(logs, batch.real)
    backend.apply_gradients(gan.discriminator_optimizer, gradients, gan.discriminator_variables)


def _update_generator(gan: "BaseGAN", batch: Batch, logs: Logs, gradients: list[Tensor]) -> None:
    gan.trackers.add(logs, batch.real)
    backend.apply_gradients(gan.generator_optimizer, gradients, gan.generator.trainable_variables)
    if gan.average_decay:
        # The decay starts low, so that the random first weights are soon forgotten.
        updates = ops.cast(gan.step, "float32") / gan.discriminator_steps
        decay = ops.minimum(gan.average_decay, updates / (updates + 10))
        for average, weight in zip(gan.averages, gan.averaged_weights, strict=True):
            average.assign(weight + decay * (average - weight))


def test(gan: "BaseGAN", batch: Batch) -> None:
    for _, logs in _both_losses(gan, batch, penalty_scale=1):
        gan.trackers.add(logs, batch.real)


def _both_losses(gan: "BaseGAN", batch: Batch, penalty_scale: int) -> list[tuple[Tensor, Logs]]:
    """Return the generator's loss and logs, and then the discriminator's."""
    fake = _generate(gan, batch)
    scored = _score_real(gan, batch), _score(gan, batch, fake)
    return [
        generator_loss(gan, batch, fake, *scored),
        discriminator_loss(gan, batch, *scored, penalty_scale),
    ]


def discriminator_loss(
    gan: "BaseGAN", batch: Batch, real: Scored, fake: Scored, penalty_scale: int
) -> tuple[Tensor, Logs]:
    objective = _objective(gan)
    loss = _over_outputs(objective.discriminator, real.logits, fake.logits) + fake.added_loss
    if gan.mismatch_weight:  # real samples under the wrong conditions count as fake
        wrong = _discriminate(gan, real.samples, roll_rows(batch.conditions, 1), batch.training)
        other = _over_outputs(objective.discriminator, real.logits, wrong.logits)
        loss += gan.mismatch_weight * (other + wrong.added_loss - loss)
    loss += real.added_loss + _regularization(gan.discriminator)

    def critic(samples: Tensor) -> Tensor:
        # Not in training mode: under batch statistics a sample has no gradient of its own.
        logits = _discriminate(gan, samples, batch.conditions, False).logits
        return _over_outputs(lambda x: ops.mean(ops.reshape(x, (ops.shape(x)[0], -1)), 1), logits)

    if gan.penalty is not None and penalty_scale:
        points = real.samples, ops.stop_gradient(fake.samples)
        loss += penalty_scale * gan.penalty(critic, *points, batch.seed_generator)
    logs = {"discriminator_loss": loss}
    logs["real_score"], logs["fake_score"] = (
        _over_outputs(ops.mean, scored.logits) for scored in (real, fake)
    )
    if gan.matcher is not None:
        logs["real_matching_loss"] = _matching_loss(gan, batch, real)
        loss += logs["real_matching_loss"] + sum_losses(gan.matcher.losses)
    return loss, logs


def generator_loss(
    gan: "BaseGAN", batch: Batch, generated: Tensor, real: Scored | None, fake: Scored
) -> tuple[Tensor, Logs]:
    objective, logs = _objective(gan), {}
    if real is not None and objective.is_relativistic:
        loss = _over_outputs(objective.relativistic_generator, real.logits, fake.logits)
    else:
        loss = _over_outputs(objective.generator, fake.logits)
    if gan.feature_weight:
        pair = [real, fake]
        if gan.augmentation is not None:  # which would keep the two from lining up
            plain = batch.real, generated
            pair = [_discriminate(gan, x, batch.conditions, batch.training) for x in plain]
        logs["feature_loss"] = feature_matching_loss(*(x.activations for x in pair if x))
        loss += gan.feature_weight * logs["feature_loss"]
    if real is not None and gan.perceptual_weight:
        logs["perceptual_loss"] = perceptual_loss(real.frozen_features, fake.frozen_features)
        loss += gan.perceptual_weight * logs["perceptual_loss"]
    if gan.reconstruction_loss is not None:
        logs["reconstruction_loss"] = ops.mean(gan.reconstruction_loss(batch.real, generated))
        loss += gan.reconstruction_weight * logs["reconstruction_loss"]
    if gan.matcher is not None:
        logs["matching_loss"] = _matching_loss(gan, batch, fake)
        loss += gan.matching_weight * logs["matching_loss"]
    loss += sum_losses(gan.generator.losses)
    return loss, {"generator_loss": loss, **logs}


def _objective(gan: "BaseGAN") -> GANLoss:
    return gan.loss.during(ops.cast(gan.step, "int32"))


def _matching_loss(gan: "BaseGAN", batch: Batch, scored: Scored) -> Tensor:
    assert gan.matcher is not None
    inputs = [scored.samples, batch.conditions]
    return contrastive_loss(*gan.matcher(inputs, training=batch.training))


def _generate(gan: "BaseGAN", batch: Batch) -> Tensor:
    shape = ops.shape(batch.real)[0], gan.latent_dim
    latents = None if gan.latent_dim is None else draw_normal(shape, batch.seed_generator)
    if gan.encoder is not None:
        latents = _with_codes(latents, ops.cast(gan.encoder(batch.real, training=False), "float32"))
    inputs = join(latents, batch.conditions)
    return ops.cast(gan.generator(inputs, training=batch.training), "float32")


def _with_codes(noise: Tensor, codes: Tensor) -> Tensor:
    """Mix codes into the first entries of standard normal noise, which keep their variance."""
    width = codes.shape[1]
    mixed = (1 - CODE_NOISE**2) ** 0.5 * codes + CODE_NOISE * noise[:, :width]
    return ops.concatenate([mixed, noise[:, width:]], axis=1)


def _score_real(gan: "BaseGAN", batch: Batch) -> Scored:
    """Score the real samples. A perceptual loss needs the fakes to get the same augmentation."""
    repeated = gan.augmentation if gan.perceptual_weight else None
    with _keeping([] if repeated is None else repeated.variables):  # which hold its random state
        return _score(gan, batch, batch.real)


def _score(gan: "BaseGAN", batch: Batch, samples: Tensor) -> Scored:
    if gan.augmentation is not None:
        samples = ops.cast(gan.augmentation(samples, training=batch.training), "float32")
    return _discriminate(gan, pack(samples, gan.packing), batch.conditions, batch.training)


def _discriminate(gan: "BaseGAN", samples: Tensor, conditions: Tensor, training: bool) -> Scored:
    inputs = join(samples, conditions)
    outputs: tuple[Nest, Nest, Nest]
    if gan.feature_network is None:
        outputs = gan.discriminator(inputs, training=training), [], []
    else:
        outputs = gan.feature_network(inputs, training)
    logits, own, frozen = ([ops.cast(x, "float32") for x in tree.flatten(part)] for part in outputs)
    return Scored(samples, logits, own, frozen, _added_loss(gan.discriminator))


def _over_outputs(function: Callable[..., Tensor], *logits: list[Tensor]) -> Tensor:
    """Average a function over the outputs, which weigh the same whatever their sizes."""
    first, *others = map(function, *logits)
    return sum(others, first) / (1 + len(others)) if others else first


def pack(samples: Tensor, count: int) -> Tensor:
    """Concatenate each sample with others of its batch along the last axis, as in PacGAN."""
    if count == 1:
        return samples
    return ops.concatenate([roll_rows(samples, shift) for shift in range(count)], axis=-1)


def _added_loss(network: keras.Layer) -> Tensor:
    """Return what `add_loss` asked for in a network's last call."""
    losses = network.losses  # Keras lists those of the weights last
    return sum_losses(losses[: len(losses) - _count_regularized(network)])


def _regularization(network: keras.Layer) -> Tensor:
    losses = network.losses
    return sum_losses(losses[len(losses) - _count_regularized(network) :])


def _count_regularized(network: keras.Layer) -> int:
    return sum(weight.regularizer is not None for weight in network.trainable_weights)


def _keeping_statistics(network: keras.Layer) -> AbstractContextManager[None]:
    """Undo the changes to a network's batch statistics while the other network is trained."""
    frozen = {id(w) for layer in sublayers(network) if not layer.trainable for w in layer.weights}
    return _keeping([w for w in network.non_trainable_weights if id(w) not in frozen])


@contextmanager
def _keeping(variables: Variables) -> Iterator[None]:
    before = [ops.copy(ops.convert_to_tensor(variable)) for variable in variables]
    yield
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
