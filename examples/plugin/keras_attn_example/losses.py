"""A GAN loss: a pair of functions of the discriminator's logits."""

from keras import ops

import keras_attn as ka
from keras_attn._core.types import Tensor


@ka.register("gan_loss", "soft_hinge")
class SoftHinge(ka.gan_losses.GANLoss):
    """The hinge loss with its corner rounded."""

    def __init__(self, margin: float = 1.0) -> None:
        self.margin = margin  # saved as an attribute, so it has the argument's name

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        missed = ops.softplus(self.margin - real), ops.softplus(self.margin + fake)
        return ops.mean(missed[0]) + ops.mean(missed[1])

    def generator(self, fake: Tensor) -> Tensor:
        return -ops.mean(fake)
