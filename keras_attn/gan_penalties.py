"""Gradient penalties, which regularize a discriminator's gradient with respect to its input."""

from collections.abc import Callable
from typing import Any, TypeAlias

from keras import ops

from keras_attn import backend
from keras_attn._core.plugin import Plain
from keras_attn._core.random import draw_between
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError
from keras_attn.registry import contract, register

__all__ = ["R1", "R1R2", "GANPenalty", "GradientPenalty", "squared_gradient_norm", "squared_slopes"]

Critic: TypeAlias = Callable[[Tensor], Tensor]


@contract("gan_penalty")
class GANPenalty(Plain):
    """Base class of penalties on the discriminator. A subclass must implement `call`.

    Calling an instance returns `weight` times `call`, which is added to the discriminator's loss.

    Args:
        weight: The coefficient of the penalty.

    Raises:
        InputError: If `weight` is negative.
    """

    def __init__(self, weight: float = 10.0) -> None:
        if not weight >= 0:
            raise InputError(f"A penalty's `weight` must not be negative. Received: {weight}")
        self.weight = weight

    def call(self, critic: Critic, real: Tensor, fake: Tensor, seed: Any) -> Tensor:
        """Compute the penalty, before it is multiplied by `weight`.

        Args:
            critic: The discriminator, as a function from samples (B, ...) to scores (B,).
            real: A batch of real samples, (B, ...).
            fake: A batch of generated samples, in the same shape.
            seed: A seed for `keras.random`.

        Returns:
            A scalar.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `call`.")

    def __call__(self, critic: Critic, real: Tensor, fake: Tensor, seed: Any = None) -> Tensor:
        return self.weight * self.call(critic, real, fake, seed)


def squared_gradient_norm(critic: Critic, x: Tensor) -> Tensor:
    """Compute |d critic / d x|^2 for each sample.

    Args:
        critic: The discriminator, as a function from samples (B, ...) to scores (B,).
        x: The samples at which to take the gradient, (B, ...).

    Returns:
        The squared norms, (B,). They can be differentiated again.
    """
    gradient = backend.input_gradient(lambda x: ops.sum(critic(x)), x)
    return ops.sum(ops.square(gradient), axis=tuple(range(1, x.ndim)))


squared_slopes = squared_gradient_norm
"""An alias of `squared_gradient_norm`."""


@register("gan_penalty", "gradient_penalty")
class GradientPenalty(GANPenalty):
    """The gradient penalty of WGAN-GP (Gulrajani et al. 2017).

    It is the mean of (|gradient| - 1)^2 at random points between real and generated samples.

    Args:
        weight: The coefficient of the penalty, which the paper calls lambda.

    Raises:
        InputError: If `weight` is negative.
    """

    def call(self, critic: Critic, real: Tensor, fake: Tensor, seed: Any) -> Tensor:
        shape = (ops.shape(real)[0], *[1] * (real.ndim - 1))
        epsilon = draw_between(0.0, 1.0, shape, seed)
        norms = ops.sqrt(squared_gradient_norm(critic, fake + epsilon * (real - fake)) + 1e-12)
        return ops.mean(ops.square(norms - 1))


@register("gan_penalty", "r1")
class R1(GANPenalty):
    """R1 regularization: the mean of |gradient|^2 / 2 at real samples (Mescheder et al. 2018).

    Args:
        weight: The coefficient of the penalty, which the paper calls gamma.

    Raises:
        InputError: If `weight` is negative.
    """

    def call(self, critic: Critic, real: Tensor, fake: Tensor, seed: Any) -> Tensor:
        return ops.mean(squared_gradient_norm(critic, real)) / 2


@register("gan_penalty", "r1_r2")
class R1R2(GANPenalty):
    """R1 plus R2: the same penalty at real and at generated samples (Huang et al. 2024).

    Args:
        weight: The coefficient of each of the two, which the paper calls gamma.

    Raises:
        InputError: If `weight` is negative.
    """

    def call(self, critic: Critic, real: Tensor, fake: Tensor, seed: Any) -> Tensor:
        return sum(ops.mean(squared_gradient_norm(critic, x)) for x in (real, fake)) / 2
