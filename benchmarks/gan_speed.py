"""The time of a DCGAN's training step in `GAN.fit`, beside one in each backend's own API.

Both have the same Keras networks and optimizers, and batches of 64 images of 28x28. The
hand-written step runs in a bare loop, with no logs or callbacks. They take turns, and the median
counts. `fit` is timed from the start of its epoch to the end: after that, TensorFlow may idle while
it closes its input pipeline.
"""

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import numpy as np
from harness import Figure, Setup, apart, compare

SHAPE, BATCH, LATENT = (28, 28, 1), 64, 64
Step = Callable[[np.ndarray], Any]


def tensorflow_step(generator: Any, discriminator: Any, g_adam: Any, d_adam: Any) -> Step:
    import tensorflow as tf

    def loss(images: Any, sign: int) -> Any:
        return tf.reduce_mean(tf.nn.softplus(sign * discriminator(images, training=True)))

    def make() -> Any:
        return generator(tf.random.normal((BATCH, LATENT)), training=True)

    @tf.function
    def step(real: Any) -> Any:
        fake = make()
        with tf.GradientTape() as tape:
            value = loss(real, -1) + loss(fake, 1)
        d_adam.apply(tape.gradient(value, discriminator.trainable_weights))
        with tf.GradientTape() as tape:
            value = loss(make(), -1)
        g_adam.apply(tape.gradient(value, generator.trainable_weights))
        return value

    return step


def jax_step(generator: Any, discriminator: Any, g_adam: Any, d_adam: Any) -> Step:
    import jax

    def loss(d: Any, images: Any, sign: int) -> Any:
        logits, _ = discriminator.stateless_call(d, [], images, training=True)
        return jax.nn.softplus(sign * logits).mean()

    def make(g: Any, statistics: Any, key: Any) -> Any:
        latents = jax.random.normal(key, (BATCH, LATENT))
        return generator.stateless_call(g, statistics, latents, training=True)

    def advance(state: Any, real: Any) -> Any:
        g, statistics, d, g_moments, d_moments, key = state
        key, first, second = jax.random.split(key, 3)
        fake, _ = make(g, statistics, first)
        gradients = jax.grad(lambda d: loss(d, real, -1) + loss(d, fake, 1))(d)
        d, d_moments = d_adam.stateless_apply(d_moments, gradients, d)

        def fooling(g: Any) -> Any:
            fake, moved = make(g, statistics, second)
            return loss(d, fake, -1), moved

        (value, statistics), gradients = jax.value_and_grad(fooling, has_aux=True)(g)
        g, g_moments = g_adam.stateless_apply(g_moments, gradients, g)
        return [g, statistics, d, g_moments, d_moments, key], value

    groups = [generator.trainable_variables, generator.non_trainable_variables]
    groups += [discriminator.trainable_variables, g_adam.variables, d_adam.variables]
    state = [*([variable.value for variable in group] for group in groups), jax.random.key(0)]
    compiled = jax.jit(advance, donate_argnums=0)

    def step(real: Any) -> Any:
        state[:], value = compiled(state, real)
        return value

    return step


def torch_step(generator: Any, discriminator: Any, g_adam: Any, d_adam: Any) -> Step:
    import torch

    def loss(images: Any, sign: int) -> Any:
        return torch.nn.functional.softplus(sign * discriminator(images, training=True)).mean()

    def make() -> Any:
        return generator(
            torch.randn(BATCH, LATENT, device=generator.weights[0].value.device), training=True
        )

    def update(value: Any, network: Any, adam: Any) -> Any:
        gradients = torch.autograd.grad(value, [w.value for w in network.trainable_weights])
        with torch.no_grad():
            adam.apply(list(gradients))
        return value.detach()

    def step(real: Any) -> Any:
        with torch.no_grad():
            fake = make()
        update(loss(real, -1) + loss(fake, 1), discriminator, d_adam)
        return update(loss(make(), -1), generator, g_adam)

    return step


def time_here(steps: int = 40, repeats: int = 4) -> list[float]:
    import keras

    import keras_attn as ka

    def parts() -> list[Any]:
        pair = ka.networks.dcgan_generator(SHAPE, LATENT), ka.networks.dcgan_discriminator(SHAPE)
        adams = [keras.optimizers.Adam(2e-4, beta_1=0.5) for _ in pair]
        for adam, network in zip(adams, pair, strict=True):
            adam.build(network.trainable_variables)
        return [*pair, *adams]

    images = np.random.default_rng(0).random((steps * BATCH, *SHAPE), "float32")
    generator, discriminator, *adams = parts()
    gan = ka.GAN(generator, discriminator, LATENT)
    gan.compile(*adams)
    step = globals()[f"{keras.backend.backend()}_step"](*parts())
    marks: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: marks.append(time.perf_counter()),
        on_epoch_end=lambda *_: marks.append(time.perf_counter()),
    )
    for _ in range(repeats + 1):
        gan.fit(images, batch_size=BATCH, verbose=0, callbacks=[clock])
        marks.append(time.perf_counter())
        float([step(batch) for batch in np.split(images, steps)][-1])
        marks.append(time.perf_counter())
    seconds = np.diff(np.reshape(marks, (-1, 2, 2)))[..., 0]
    return [1000 * median(side) / steps for side in seconds[1:].T]  # the first compiles


def step(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        ours, native = apart(backend, time_here)
        yield compare("DCGAN step, ms", "a native step", backend, ours, native, "less")
