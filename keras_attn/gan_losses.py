"""GAN objectives, each a matched pair of functions of the discriminator's logits."""

from typing import Any

import keras
from keras import ops

from keras_attn import registry
from keras_attn._core.plugin import Plain, config_of
from keras_attn._core.types import Config, Tensor
from keras_attn.errors import check_positive
from keras_attn.registry import contract, register

__all__ = [
    "GANLoss",
    "Hinge",
    "LeastSquares",
    "Minimax",
    "NonSaturating",
    "Relativistic",
    "Switch",
    "Wasserstein",
]


@contract("gan_loss")
class GANLoss(Plain):
    """Base class of GAN losses. A subclass must implement `discriminator` and `generator`.

    One whose generator also needs the logits of real samples sets `is_relativistic`, and implements
    `relativistic_generator` in place of `generator`. With a discriminator of several outputs, each
    method is called once for each, and the losses are averaged.

    Attributes:
        is_relativistic: Whether the generator's step must also score the real samples.
    """

    is_relativistic = False

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        """Compute the loss that the discriminator minimizes by scoring real samples higher.

        Args:
            real: The discriminator's float32 logits for real samples, of any shape.
            fake: Its float32 logits for generated samples, of any shape.

        Returns:
            A scalar.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `discriminator(real, fake)`.")

    def generator(self, fake: Tensor) -> Tensor:
        """Compute the loss that the generator minimizes.

        Args:
            fake: The discriminator's float32 logits for generated samples, of any shape.

        Returns:
            A scalar.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `generator(fake)`.")

    def relativistic_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        """Compute the loss that the generator minimizes, from both kinds of logits.

        Args:
            real: The discriminator's float32 logits for real samples, of any shape.
            fake: Its logits for generated samples, in the same shape.

        Returns:
            A scalar. By default it is `generator(fake)`.
        """
        return self.generator(fake)

    def during(self, step: Tensor) -> "GANLoss":
        """Select the loss for a training step, for objectives that change over time.

        Args:
            step: The number of batches trained so far, as a scalar tensor.

        Returns:
            The loss that applies at that step. By default it is this one.
        """
        return self


@register("gan_loss", "minimax")
class Minimax(GANLoss):
    """The original minimax loss (Goodfellow et al. 2014).

    The generator minimizes log(1 - D), whose gradient vanishes when the discriminator is winning.
    """

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.mean(ops.softplus(-real)) + ops.mean(ops.softplus(fake))

    def generator(self, fake: Tensor) -> Tensor:
        return -ops.mean(ops.softplus(fake))


@register("gan_loss", "non_saturating")
class NonSaturating(Minimax):
    """The non-saturating loss (Goodfellow et al. 2014).

    The generator minimizes -log D, whose gradient stays large when the discriminator is winning.
    """

    def generator(self, fake: Tensor) -> Tensor:
        return ops.mean(ops.softplus(-fake))


@register("gan_loss", "wasserstein")
class Wasserstein(GANLoss):
    """The WGAN loss: the difference between the critic's mean scores (Arjovsky et al. 2017).

    The critic needs a Lipschitz constraint, such as the gradient penalty of WGAN-GP.
    """

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.mean(fake) - ops.mean(real)

    def generator(self, fake: Tensor) -> Tensor:
        return -ops.mean(fake)


@register("gan_loss", "hinge")
class Hinge(Wasserstein):
    """The hinge loss: the discriminator gains nothing beyond a margin of 1 (Lim and Ye 2017)."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.mean(ops.relu(1 - real)) + ops.mean(ops.relu(1 + fake))


@register("gan_loss", "least_squares")
class LeastSquares(GANLoss):
    """The least-squares (LSGAN) loss (Mao et al. 2017).

    It is half the squared distance of the logits from their target: 1 for real and 0 for fake.
    """

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return (ops.mean(ops.square(real - 1)) + ops.mean(ops.square(fake))) / 2

    def generator(self, fake: Tensor) -> Tensor:
        return ops.mean(ops.square(fake - 1)) / 2


@register("gan_loss", "relativistic")
class Relativistic(NonSaturating):
    """The relativistic pairing loss (Jolicoeur-Martineau 2019).

    Each generated sample competes with one real sample, so the generator gains nothing by crowding
    past a single decision boundary. Huang et al. (2024) train it with the `r1_r2` penalty. Given
    no real logits, `generator` takes them to be 0.
    """

    is_relativistic = True

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.mean(ops.softplus(fake - real))

    def relativistic_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.mean(ops.softplus(real - fake))


@keras.saving.register_keras_serializable("keras_attn")
class Switch(GANLoss):
    """Uses one loss for the early training steps, and another from then on.

    Args:
        first: The loss for the early steps, as a registered name or a `GANLoss`.
        second: The loss from `at_step` on, as a registered name or a `GANLoss`.
        at_step: How many batches train with `first`.

    Raises:
        InputError: If a loss is unknown, or `at_step` is not a positive integer.
    """

    def __init__(self, first: Any, second: Any, at_step: int) -> None:
        check_positive(at_step=at_step)
        self.first, self.second = (registry.get("gan_loss", loss) for loss in (first, second))
        self.at_step = at_step

    def during(self, step: Tensor) -> GANLoss:
        return _Either(step < self.at_step, self.first.during(step), self.second.during(step))

    def get_config(self) -> Config:
        return config_of(self, "first", "second", "at_step")


class _Either(GANLoss):
    """Chooses between two losses by a tensor, so that the step is compiled only once."""

    def __init__(self, is_first: Tensor, *losses: GANLoss) -> None:
        self.is_first, self.losses = is_first, losses
        self.is_relativistic = any(loss.is_relativistic for loss in losses)

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ops.where(self.is_first, *(loss.discriminator(real, fake) for loss in self.losses))

    def generator(self, fake: Tensor) -> Tensor:
        return ops.where(self.is_first, *(loss.generator(fake) for loss in self.losses))

    def relativistic_generator(self, real: Tensor, fake: Tensor) -> Tensor:
        losses = (loss.relativistic_generator(real, fake) for loss in self.losses)
        return ops.where(self.is_first, *losses)
