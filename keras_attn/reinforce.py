"""REINFORCE (Williams 1992): policy gradients for choices that cannot be differentiated.

The glimpse model and hard attention both train with `policy_loss`. Tensors are (B, T), with one
action and one reward at each step.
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
    """Compute the discounted return (the reward-to-go) at each step.

    Args:
        rewards: The reward at each step, (B, T).
        discount: The factor by which a reward shrinks for each step of delay.

    Returns:
        The discounted sum of the rewards from each step on, (B, T).
    """
    steps = ops.arange(ops.shape(rewards)[1], dtype="float32")
    delays = steps[:, None] - steps
    factors = ops.where(delays >= 0, ops.power(float(discount), ops.maximum(delays, 0)), 0)
    return ops.matmul(rewards, factors)


def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Compute the REINFORCE loss, whose mean gradient is minus that of the expected reward.

    An advantage is the return, less any baseline that does not depend on the choice.

    Args:
        log_probabilities: The log-probability of each action that was taken, (B, T).
        advantages: Each action's return, minus any baseline that does not depend on the action,
            (B, T). No gradient flows into them.

    Returns:
        The loss of each action, (B, T).
    """
    return -log_probabilities * ops.stop_gradient(advantages)


def baseline_loss(baselines: Tensor, returns: Tensor) -> Tensor:
    """Compute the squared error of a learned baseline.

    Args:
        baselines: The predicted returns, (B, T).
        returns: The observed returns, (B, T). No gradient flows into them.

    Returns:
        The squared errors, (B, T).
    """
    return ops.square(baselines - ops.stop_gradient(returns))


def gaussian_log_density(samples: Tensor, means: Tensor, sigma: float) -> Tensor:
    """Compute the log-density of samples under an isotropic Gaussian policy.

    Args:
        samples: The sampled actions, (..., D). No gradient flows into them.
        means: The means of the Gaussian, (..., D).
        sigma: Its standard deviation.

    Returns:
        The log-densities, in the shape of `samples` without its last axis.
    """
    squares = ops.square((ops.stop_gradient(samples) - means) / sigma)
    return -ops.sum(squares / 2 + log(sigma * (2 * pi) ** 0.5), axis=-1)


class HardAttentionLoss(keras.Layer):
    """The REINFORCE loss of hard attention, with a moving-average baseline and an entropy bonus.

    Each attended position is rewarded with the log-probabilities of the tokens from there on. This
    is the rule of Xu et al. (2015), who credit each position with the earlier tokens too. Leaving
    those out changes only the variance. The model that owns the layer saves its settings.

    Args:
        policy_weight: The coefficient of the REINFORCE term.
        entropy_weight: The coefficient of the entropy bonus.
        decay: The decay of the baseline, which is a moving average of a token's reward.
    """

    def __init__(self, policy_weight: float, entropy_weight: float, decay: float = 0.9) -> None:
        super().__init__(dtype="float32")
        self.policy_weight, self.entropy_weight, self.decay = policy_weight, entropy_weight, decay
        self.baseline = self.add_weight((), "zeros", trainable=False, name="baseline")

    def call(
        self, weights: Tensor, probabilities: Tensor, rewards: Tensor, shares: Tensor
    ) -> Tensor:
        """Compute the loss, and update the baseline.

        Args:
            weights: The attention weights that `attend` used, (B, heads, T, positions).
            probabilities: The distribution that they were sampled from, in the same shape.
            rewards: The reward of each token, (B, T).
            shares: The weight of each token, (B, T), which is 0 on padding.

        Returns:
            The mean loss per token, a scalar.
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
    """Passes what a training `call` sampled to the `compute_loss` after it, which has the labels.

    Attributes:
        held: The value to pass on. Each thread has its own.
    """

    def __init__(self) -> None:
        self.held: object = None

    def take(self) -> Tensor:
        """Remove the value that is held.

        Returns:
            That value, or `None` if there is none.
        """
        held, self.held = self.held, None
        return held
