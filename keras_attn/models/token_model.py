"""A model that takes padded token ids and gives log-probabilities."""

from typing import Any

import numpy as np
from keras import ops, tree

from keras_attn._core.types import Config, Tensor
from keras_attn.backend.distributed import part
from keras_attn.data.batching.buckets import LengthBatches
from keras_attn.data.batching.views import InputBatches, WeightedBatches
from keras_attn.errors import InputError
from keras_attn.models.classifying import Classifying
from keras_attn.models.fit_arguments import as_array, check_class_ids
from keras_attn.models.model import flag_unknown_ids, with_own_losses
from keras_attn.models.stock_losses import is_cross_entropy, is_stock, stock_arguments


class TokenModel(Classifying):
    """Takes its `batches` wherever Keras takes arrays, and keeps padding out of every loss."""

    _EXPECTS: str
    """What to say when it is given strings, where Keras would be obscure."""
    _predicts_each_token = True

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().fit(x, y, *args, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(x, y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. Given `batches`, it has a row for each example, in their own order."""
        self._refuse_texts(x)
        if not isinstance(x, LengthBatches):
            return super().predict(x, *args, **kwargs)
        inputs = InputBatches(x, same_lengths=self._predicts_each_token)
        return inputs.in_order(super().predict(inputs, *args, **kwargs))

    def _prepare_data(self, options: dict[str, Any]) -> None:
        self._refuse_texts(x := options.get("x"))
        self._refuse_texts(options.get("y"))
        super()._prepare_data(options)
        if not isinstance(x, LengthBatches):
            return
        if options.get("validation_split"):
            raise InputError(
                "`validation_split` cannot divide `batches`, which are grouped by length. Hold "
                "some texts out, and give `validation_data=model.batches(...)` of those."
            )
        if (weights := options.pop("sample_weight", None)) is not None:
            options["x"] = WeightedBatches(x, as_array(weights))

    def _refuse_texts(self, x: Any) -> None:
        first = (tree.flatten(x) or [None])[0]
        if isinstance(first, str) or (isinstance(first, np.ndarray) and first.dtype.kind in "UO"):
            raise InputError(self._EXPECTS)

    def _check_ids(self, ids: np.ndarray, sample_weight: Any, count: int, what: str) -> None:
        """Refuse targets out of range, but for those that have no weight or that the loss skips."""
        is_used = ids != getattr(self._objective.loss, "ignore_class", None)
        if sample_weight is not None:
            weights = as_array(sample_weight)
            is_used = is_used & (weights.reshape(len(weights), *[-1] * (ids.ndim > 1)) != 0)
        check_class_ids(ids[is_used], count, what)

    def _adapted_metrics(self, metrics: Any, weighted_metrics: Any) -> Config:
        # Only a weighted metric is told where the padding is.
        both = [*tree.flatten(metrics or []), *tree.flatten(weighted_metrics or [])]
        return super()._adapted_metrics(None, both)

    def _reduce(
        self, y: Tensor, y_pred: Tensor, losses: Tensor, real: Tensor, factors: Tensor
    ) -> Tensor:
        """Give the batch's loss: the compiled one, or else the mean of the cross-entropies.

        Args:
            y: The ids of the targets.
            y_pred: Their log-probabilities.
            losses: The cross-entropy of each target.
            real: 1 at each target, and 0 on padding.
            factors: The same, times any sample and class weights. As in Keras, they are not
                normalized: within a batch of like texts that would cancel them.
        """
        loss = self._objective.loss
        if is_cross_entropy(loss):
            mean = self._objective.weight * mean_over(losses * factors, real)
            ids = ops.reshape(y, ops.shape(real))
            is_unknown = ((ids < 0) | (ids >= ops.shape(y_pred)[-1])) & (factors > 0)
            return flag_unknown_ids(with_own_losses(mean, self), is_unknown)
        if is_stock(loss):
            y, y_pred = stock_arguments(loss, ops.reshape(y, ops.shape(real)), y_pred)
        if getattr(loss, "reduction", None) != "sum":  # Keras' mean would count the padding
            factors /= ops.maximum(part().mean(ops.mean(real)), 1e-9)
        return super().compute_loss(None, y, y_pred, factors)


def mean_over(values: Tensor, real: Tensor) -> Tensor:
    """Give the sum of the values, over the number of real targets in the whole batch."""
    return ops.sum(values) / part().divisor(ops.sum(real), 1e-9)
