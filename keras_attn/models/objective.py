"""The loss of the models that predict classes or tokens, and helpers for every model's loss."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from keras_attn._core.arrays import as_array
from keras_attn._core.batch import batch_mean, mean_over
from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError
from keras_attn.models import stock_losses
from keras_attn.models.fit_arguments import check_class_ids
from keras_attn.models.stock_losses import adapt_metrics, is_cross_entropy


class CrossEntropyObjective:
    """Holds what `compile` and `fit` say about the loss. Keras does not look inside it.

    Args:
        classes: The keys that `class_weight` may have, or `None` to refuse it.
        has_padding: Whether some targets are padding, which no metric may count.
        gives_logs: Whether the model's output is log-probabilities, and not probabilities.
    """

    def __init__(
        self,
        classes: Sequence[Any] | None = None,
        has_padding: bool = True,
        gives_logs: bool = True,
    ) -> None:
        self.classes, self.has_padding, self.gives_logs = classes, has_padding, gives_logs
        self.loss: Any = None
        self.loss_weight = 1.0
        self.metrics: Config = {}
        self.class_weights: np.ndarray | None = None

    def compile(self, options: Config) -> Config:
        """Note the arguments of `compile`, and return them with Keras' own metrics adapted."""
        loss = None if options["loss"] is None else stock_losses.get_loss(options["loss"])
        weights = tree.flatten(options.get("loss_weights"))
        if len(weights) != 1:
            raise InputError(
                f"The model has one output, so it takes one loss weight. Received: {weights}"
            )
        given = {name: options.get(name) for name in ("metrics", "weighted_metrics")}
        metrics = given
        if self.has_padding:  # only a weighted metric learns where the padding is
            both = tree.flatten([x or [] for x in given.values()])
            metrics = {"metrics": None, "weighted_metrics": both}
        adapted = {name: self.adapt_metrics(x) for name, x in metrics.items()}
        self.loss, self.metrics = loss, given
        self.loss_weight = 1.0 if weights[0] is None else weights[0]
        return options | adapted

    def adapt_metrics(self, given: Any) -> Any:
        return adapt_metrics(given, self.gives_logs)

    def class_factors(self, labels: Tensor, training: bool) -> Tensor:
        """Return what `class_weight` multiplies each loss by. Validation is not weighted."""
        if self.class_weights is None or not training:
            return 1.0
        labels = ops.clip(ops.cast(labels, "int32"), 0, len(self.class_weights) - 1)
        return ops.take(ops.convert_to_tensor(self.class_weights), labels)

    def check_targets(self, ids: np.ndarray, sample_weight: Any, count: int, what: str) -> None:
        """Refuse targets out of range, but for those that have no weight or that the loss skips."""
        is_used = ids != getattr(self.loss, "ignore_class", None)
        if sample_weight is not None:
            weights = as_array(sample_weight)
            weights = weights.reshape(len(weights), -1) if ids.ndim > 1 else weights.ravel()
            is_used = is_used & (weights != 0)
        check_class_ids(ids[is_used], count, what)

    def reduce(
        self,
        y: Tensor,
        y_pred: Tensor,
        terms: "LossTerms",
        added_losses: list[Tensor],
        compiled_loss: Callable[..., Tensor],
    ) -> Tensor:
        """Return the batch's loss: the mean cross-entropy, unless `compile` was given another.

        Args:
            y: The ids of the targets.
            y_pred: Their log-probabilities.
            terms: The cross-entropy, the mask and the weight of each target.
            added_losses: The model's `losses`, from regularizers and `add_loss`.
            compiled_loss: Keras' `compute_loss` for the model.
        """
        ids, weights = ops.reshape(y, ops.shape(terms.mask)), terms.weights
        if is_cross_entropy(self.loss):
            loss = self.loss_weight * terms.mean() + sum_losses(added_losses)
            return nan_if_any(loss, ((ids < 0) | (ids >= ops.shape(y_pred)[-1])) & (weights > 0))
        if stock_losses.is_stock(self.loss):
            y, y_pred = stock_losses.stock_arguments(self.loss, ids, y_pred)
        return compiled_loss(None, y, y_pred, self._without_padding(terms))

    def _without_padding(self, terms: "LossTerms") -> Tensor:
        """Return weights under which Keras' mean does not count the padding."""
        if getattr(self.loss, "reduction", None) == "sum":
            return terms.weights
        return terms.weights / ops.maximum(batch_mean(ops.mean(terms.mask)), 1e-9)


class DenseObjective(CrossEntropyObjective):
    """For targets that are shaped like the predictions, which Keras' losses take as they are."""

    def adapt_metrics(self, given: Any) -> Any:
        return given or None

    def class_factors(self, labels: Tensor, training: bool) -> Tensor:
        return 1.0  # a row has several labels, so the head's loss weighs them

    def reduce(
        self,
        y: Tensor,
        y_pred: Tensor,
        terms: "LossTerms",
        added_losses: list[Tensor],
        compiled_loss: Callable[..., Tensor],
    ) -> Tensor:
        if self.loss is None:
            return self.loss_weight * terms.mean() + sum_losses(added_losses)
        if self.class_weights is not None:
            raise InputError(
                "With several labels to a text, `class_weight` needs the built-in loss."
            )
        y = ops.reshape(y, ops.shape(y_pred))
        return compiled_loss(None, y, y_pred, self._without_padding(terms))


class LossTerms(NamedTuple):
    """Each target's part in the loss."""

    losses: Tensor
    mask: Tensor  # 1 at each target, and 0 on padding
    weights: Tensor  # the mask, times any sample and class weights

    def mean(self) -> Tensor:
        # As in Keras, weights are not normalized: in a batch of like texts that would cancel them.
        return mean_over(self.losses * self.weights, self.mask)


def require_targets(y: Tensor) -> None:
    if y is None:
        raise InputError("Expected targets beside the ids. `batches` makes both from texts.")


def sum_losses(losses: list[Tensor]) -> Tensor:
    return sum(ops.cast(ops.sum(loss), "float32") for loss in losses)


def gradient_only(loss: Tensor) -> Tensor:
    """Return 0 with the gradient of a loss, so that the logged `loss` compares with `val_loss`."""
    return loss - ops.stop_gradient(loss)


def nan_if_any(x: Tensor, is_unknown: Tensor) -> Tensor:
    """Make a loss, or what it is computed from, NaN if any id is out of range.

    A compiled step cannot raise, and the data of a long stream are not all checked beforehand.
    """
    return x + ops.where(ops.any(is_unknown), float("nan"), 0.0)
