"""Williams (1992): learning from a reward, through choices that pass no gradient.

The glimpse model and hard attention both train with `policy_loss`. Tensors are (B, T): one
choice and one reward at each step.
"""

import threading
from math import log, pi

import keras
from keras import ops

from keras_attn._core.batch import batch_mean, mean_over
from keras_attn._core.types import Tensor

__all__ = [
    "Handover",
    "HardAttentionLoss",
    "baseline_loss",
    "gaussian_log_density",
    "policy_loss",
    "returns",
]


def returns(rewards: Tensor, discount: float = 1.0) -> Tensor:
    """Sum the rewards from each step on, each times `discount` to the power of its delay."""
    steps = ops.arange(ops.shape(rewards)[1], dtype="float32")
    delays = steps[:, None] - steps
    factors = ops.where(delays >= 0, ops.power(float(discount), ops.maximum(delays, 0)), 0)
    return ops.matmul(rewards, factors)


def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Give a loss for each choice, whose mean gradient is minus that of the expected reward.

    An advantage is the return, less any baseline that does not depend on the choice.
    """
    return -log_probabilities * ops.stop_gradient(advantages)


def baseline_loss(baselines: Tensor, returns: Tensor) -> Tensor:
    """Give the squared error of each predicted return."""
    return ops.square(baselines - ops.stop_gradient(returns))


def gaussian_log_density(samples: Tensor, means: Tensor, sigma: float) -> Tensor:
    """Give the log-density of samples, which count as constants, over their last axis."""
    squares = ops.square((ops.stop_gradient(samples) - means) / sigma)
    return -ops.sum(squares / 2 + log(sigma * (2 * pi) ** 0.5), axis=-1)


class HardAttentionLoss(keras.Layer):
    """Rewards each attended position with the log-probabilities of the tokens from there on.

    This is the rule of Xu et al. (2015), who credit each position with the earlier tokens too.
    Leaving those out changes only the variance. The baseline is a moving average of a token's
    reward. The model that owns the layer saves its settings.
    """

    def __init__(self, policy_weight: float, entropy_weight: float, decay: float = 0.9) -> None:
        super().__init__(dtype="float32")
        self.policy_weight, self.entropy_weight, self.decay = policy_weight, entropy_weight, decay
        self.baseline = self.add_weight((), "zeros", trainable=False, name="baseline")

    def call(
        self, weights: Tensor, probabilities: Tensor, rewards: Tensor, shares: Tensor
    ) -> Tensor:
        """Give the mean loss of a token, and move the baseline.

        Args:
            weights: What `attend` used, (B, heads, T, positions).
            probabilities: What they were drawn from.
            rewards: (B, T).
            shares: How much each token counts, (B, T): 0 on padding.
        """
        logs = ops.log(ops.maximum(probabilities, 1e-20))
        # A step that used the soft weights chose nothing, and has no weight of 1.
        chosen = ops.sum(ops.where(weights >= 1, logs, 0), axis=(1, 3))
        entropy = -ops.sum(probabilities * logs, axis=(1, 3))
        surprises = ops.stop_gradient((rewards - self.baseline) * shares)
        losses = self.policy_weight * policy_loss(chosen, returns(surprises))
        self.baseline.assign_add(
            batch_mean(mean_over((1 - self.decay) * ops.sum(surprises), shares))
        )
        return mean_over(losses - self.entropy_weight * entropy * shares, shares)


class Handover(threading.local):  # each replica is traced in a thread of its own
    """Takes what a training call drew to the `compute_loss` after it, which has the labels."""

    def __init__(self) -> None:
        self.held: object = None

    def take(self) -> Tensor:
        """Give what is held, or `None`, and forget it."""
        held, self.held = self.held, None
        return held
