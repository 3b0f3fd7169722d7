"""Keras' own losses and metrics, for a model that is given class ids and predicts classes.

Most of them expect probabilities and one-hot targets, and would read log-probabilities and ids as
such without complaint. A user's own loss or metric gets the model's output as it is.
"""

from typing import Any

import keras
from keras import metrics, ops, tree

from keras_attn._core.types import Tensor
from keras_attn.backend import keras_internals
from keras_attn.errors import InputError

_RANKING = (metrics.SparseCategoricalAccuracy, metrics.SparseTopKCategoricalAccuracy)
_BINARY = (
    metrics.AUC,
    metrics.BinaryAccuracy,
    metrics.BinaryCrossentropy,
    metrics.BinaryIoU,
    metrics.FalseNegatives,
    metrics.FalsePositives,
    metrics.Precision,
    metrics.PrecisionAtRecall,
    metrics.Recall,
    metrics.RecallAtPrecision,
    metrics.SensitivityAtSpecificity,
    metrics.SpecificityAtSensitivity,
    metrics.TrueNegatives,
    metrics.TruePositives,
)


def get_loss(loss: Any) -> Any:
    """Return the function or the `Loss` that `compile` was given for a model's one output."""
    given = tree.flatten(loss)
    if len(given) != 1:
        raise InputError(f"The model has one output, so it takes one loss. Received: {loss!r}")
    return keras.losses.get(given[0])


def is_stock(loss_or_metric: Any) -> bool:
    return str(getattr(loss_or_metric, "__module__", "")).startswith("keras.")


def is_cross_entropy(loss: Any) -> bool:
    """Tell whether a loss asks for what the model does without one."""
    if type(loss) is keras.losses.SparseCategoricalCrossentropy:
        return loss.reduction == "sum_over_batch_size" and loss.ignore_class is None
    return loss is None or loss is keras.losses.sparse_categorical_crossentropy


def stock_arguments(stock: Any, ids: Tensor, log_probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Return the targets and the predictions in the form that one of Keras' losses expects."""
    takes_ids = _name(stock).startswith(("sparse", "categoricalgeneralized"))
    if not takes_ids:
        ids = ops.one_hot(ops.cast(ids, "int32"), ops.shape(log_probabilities)[-1], dtype="float32")
    probabilities = ops.exp(log_probabilities)
    if not keras_internals.takes_logits(stock):
        return ids, probabilities
    if _name(stock).startswith(("binary", "auc")):  # whose logits are each class's log-odds
        return ids, log_probabilities - ops.log(ops.maximum(1 - probabilities, 1e-7))
    return ids, log_probabilities


def adapt_metrics(given: Any, gives_logs: bool = True) -> list[Any] | None:
    """Wrap those of Keras' metrics that need more than ids and a ranking of the classes."""

    def adapt(identifier: Any) -> Any:
        if str(identifier).lower() in ("accuracy", "acc"):
            return identifier
        metric = metrics.get(identifier)
        if not is_stock(metric) or isinstance(metric, _RANKING):
            return identifier
        if not isinstance(metric, metrics.Metric):
            metric = metrics.MeanMetricWrapper(metric, name=metric.__name__)
        name = identifier if isinstance(identifier, str) else metric.name
        return StockMetric(metric, gives_logs, name)

    return [adapt(metric) for metric in tree.flatten(given)] if given else None


class StockMetric(metrics.Metric):
    """Hands one of Keras' metrics the targets and the predictions in the form that it expects.

    Of two classes, a binary metric such as `Precision` takes the second to be the positive one.
    """

    def __init__(self, metric: keras.Metric, gives_logs: bool, name: str) -> None:
        super().__init__(name=name)
        self.metric, self.gives_logs = metric, gives_logs
        keras_internals.copy_direction(metric, self)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        metric, ids = self.metric, ops.reshape(y_true, (-1,))
        logs = ops.reshape(y_pred, (-1, ops.shape(y_pred)[-1]))
        logs = logs if self.gives_logs else ops.log(ops.maximum(logs, 1e-30))
        weights = None if sample_weight is None else ops.reshape(sample_weight, (-1,))
        if isinstance(metric, _BINARY):
            targets, predictions = _binary_arguments(metric, ids, logs)
            if weights is not None and targets.ndim == 2:
                weights = weights[:, None]
        elif isinstance(metric, metrics.Accuracy | metrics.IoU):
            one_hot, probabilities = stock_arguments(metric, ids, logs)
            targets = ids if getattr(metric, "sparse_y_true", True) else one_hot
            takes_best = getattr(metric, "sparse_y_pred", True)
            predictions = ops.argmax(logs, axis=-1) if takes_best else probabilities
        else:
            targets, predictions = stock_arguments(metric, ids, logs)
        metric.update_state(targets, predictions, weights)

    def result(self) -> Tensor:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()


def _binary_arguments(metric: keras.Metric, ids: Tensor, logs: Tensor) -> tuple[Tensor, Tensor]:
    targets, predictions = stock_arguments(metric, ids, logs)
    picks_columns = any(getattr(metric, name, None) is not None for name in ("class_id", "top_k"))
    if logs.shape[-1] == 2 and not (picks_columns or getattr(metric, "multi_label", False)):
        return targets[:, 1], predictions[:, 1]
    return targets, predictions


def _name(stock: Any) -> str:
    function = keras_internals.unwrap_metric(stock)
    return getattr(function, "__name__", type(stock).__name__).lower().replace("_", "")
