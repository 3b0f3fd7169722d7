"""Cross-entropy and perplexity over padded token ids."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.types import Config, Tensor


def token_losses(
    ids: Tensor,
    log_probabilities: Tensor,
    sample_weight: Tensor = None,
    smoothing: float = 0.0,
    has_unused: bool = False,
    real: Tensor = None,
) -> tuple[Tensor, Tensor]:
    """Compute the cross-entropy of each token.

    Args:
        ids: The targets, (B, T).
        log_probabilities: The predictions, (B, T, vocabulary).
        sample_weight: The weight of each row, (B,), or of each token, (B, T).
        smoothing: The amount of label smoothing.
        has_unused: Leave out of the smoothing the slots that hold -1e9, as under copying.
        real: The mask of real tokens, (B, T). By default the id 0 is padding.

    Returns:
        Each token's cross-entropy, and its weight, which is 0 on padding. Both are (B, T).
    """
    ids = ops.cast(ids, "int32")
    # A comparison, unlike a gather, has a gradient that fuses with the softmax's.
    right = ops.equal(ops.arange(ops.shape(log_probabilities)[-1]), ids[..., None])
    losses = -ops.sum(ops.where(right, log_probabilities, 0), axis=-1)
    if smoothing:
        if has_unused:
            used = ops.cast(log_probabilities > -1e8, log_probabilities.dtype)
            mean = ops.sum(used * log_probabilities, axis=-1) / ops.sum(used, axis=-1)
        else:
            mean = ops.mean(log_probabilities, axis=-1)
        losses = (1 - smoothing) * losses - smoothing * mean
    return losses, weigh(ops.cast(ids > 0 if real is None else real, losses.dtype), sample_weight)


def token_mask(ids: Tensor, pad_id: int) -> Tensor:
    """Mark the real targets with 1. A negative id is padding too, as in other libraries."""
    return ops.cast(ops.logical_and(ops.not_equal(ids, pad_id), ids >= 0), "float32")


def weigh(real: Tensor, sample_weight: Tensor) -> Tensor:
    """Multiply a mask of targets by any weights, which may be of rows or of single targets."""
    if sample_weight is None:
        return real
    given = ops.cast(sample_weight, real.dtype)
    return real * (given[:, None] if given.ndim < real.ndim else given)


@keras.saving.register_keras_serializable("keras_attn")
class Perplexity(keras.metrics.Mean):
    """exp(mean cross-entropy of a token), from ids and log-probabilities.

    Args:
        name: The name in the logs.
        pad_id: The id of padding, which does not count.
        **kwargs: As for `keras.metrics.Mean`.
    """

    def __init__(self, name: str = "perplexity", pad_id: int = 0, **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.pad_id = pad_id

    def get_config(self) -> Config:
        return {**super().get_config(), "pad_id": self.pad_id}

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        # Flat, or Keras would average each row first, and long batches would count for less.
        found = token_losses(y_true, y_pred, sample_weight, real=token_mask(y_true, self.pad_id))
        super().update_state(*(ops.reshape(x, (-1,)) for x in found))

    def result(self) -> Tensor:
        return ops.exp(super().result())
