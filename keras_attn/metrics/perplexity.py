"""Cross-entropy and perplexity over padded token ids."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.types import Tensor


def token_losses(
    ids: Tensor,
    log_probabilities: Tensor,
    sample_weight: Tensor = None,
    smoothing: float = 0.0,
    has_unused: bool = False,
    real: Tensor = None,
) -> tuple[Tensor, Tensor]:
    """Give each token's cross-entropy and its weight, which is 0 on padding. Both are (B, T).

    With `has_unused`, smoothing skips the slots that hold -1e9. A mask, `real`, is for ids
    among which 0 is not padding.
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


def weigh(real: Tensor, sample_weight: Tensor) -> Tensor:
    """Multiply a mask of targets by any weights, which may be of rows or of single targets."""
    if sample_weight is None:
        return real
    given = ops.cast(sample_weight, real.dtype)
    return real * (given[:, None] if given.ndim < real.ndim else given)


@keras.saving.register_keras_serializable("keras_attn")
class Perplexity(keras.metrics.Mean):
    """exp(mean cross-entropy of a token), from ids and log-probabilities. Id 0 is padding."""

    def __init__(self, name: str = "perplexity", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        # Flat, or Keras would average each row first, and long batches would count for less.
        found = token_losses(y_true, y_pred, sample_weight)
        super().update_state(*(ops.reshape(x, (-1,)) for x in found))

    def result(self) -> Tensor:
        return ops.exp(super().result())
