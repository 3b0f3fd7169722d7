"""How a generator and a discriminator take turns to learn."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Logs, Tensor
from keras_attn.backend.distributed import part
from keras_attn.models.adversarial.game import Round


def train(batch: Round) -> None:
    """Update the discriminator, and on every `discriminator_steps`-th batch the generator."""
    gan, latents = batch.gan, batch.draw_latents()
    with _unchanged(gan.generator):
        fake = backend.without_gradients(partial(batch.make, latents))
    gradients = _gradients(
        partial(batch.discriminator_loss, fake),
        batch,
        gan.discriminator,
        gan.discriminator_optimizer,
    )
    update_discriminator = partial(
        backend.apply_gradients,
        *(gan.discriminator_optimizer, gradients, gan.discriminator.trainable_variables),
    )
    if not gan.simultaneous:
        update_discriminator()
    update_generator = partial(_update_generator, batch, latents if gan.simultaneous else None)
    if gan.discriminator_steps == 1:
        update_generator()
    else:
        is_turn = ops.equal(ops.mod(gan.step + 1, gan.discriminator_steps), 0)
        part().when(is_turn, update_generator, gan.state)
    if gan.simultaneous:
        update_discriminator()
    gan.step.assign_add(1)


def test(batch: Round) -> None:
    latents = batch.draw_latents()
    batch.gan.means.add(batch.discriminator_loss(batch.make(latents))[1], batch.real)
    batch.gan.means.add(batch.generator_loss(latents)[1], batch.real)


def _update_generator(batch: Round, latents: Tensor) -> None:
    gan = batch.gan
    loss = partial(batch.generator_loss, batch.draw_latents() if latents is None else latents)
    with _unchanged(gan.discriminator):
        gradients = _gradients(loss, batch, gan.generator, gan.generator_optimizer)
    backend.apply_gradients(gan.generator_optimizer, gradients, gan.generator.trainable_variables)
    if gan.average_decay:
        # The decay starts low, so that the random first weights are soon forgotten.
        updates = ops.cast(gan.step, "float32") / gan.discriminator_steps
        decay = ops.minimum(gan.average_decay, updates / (updates + 10))
        for average, weight in zip(gan.averages, gan.averaged_weights, strict=True):
            average.assign(weight + decay * (average - weight))


def _gradients(loss: Any, batch: Round, network: keras.Layer, optimizer: Any) -> list[Tensor]:
    def scaled() -> tuple[Tensor, Logs]:
        value, logs = loss()
        return optimizer.scale_loss(value), logs

    logs, gradients = backend.differentiate(scaled, network.trainable_variables, batch.gan.state)
    batch.gan.means.add(logs, batch.real)
    return gradients


@contextmanager
def _unchanged(network: keras.Layer) -> Iterator[None]:
    """Undo what running a network does to its statistics, when it is the other's turn."""
    statistics = network.non_trainable_weights
    before = [ops.copy(ops.convert_to_tensor(weight)) for weight in statistics]
    yield
    for weight, value in zip(statistics, before, strict=True):
        weight.assign(value)
