"""What the models that predict classes or tokens share: `compile`, and a built-in loss."""

from typing import Any

import keras
from keras import tree

from keras_attn._core.types import Config
from keras_attn.errors import InputError
from keras_attn.models.fit_arguments import by_name
from keras_attn.models.model import Model
from keras_attn.models.stock_losses import adapt_metrics, get_loss


class Classifying(Model):
    """Is trained on class ids by cross-entropy, and fits Keras' own metrics to its output."""

    _gives_logs = True
    """Whether the output is log-probabilities, and not probabilities."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._objective = _Objective()

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """As in Keras. No `loss` is needed.

        Keras' own losses and metrics get the targets and the predictions in the form that they
        expect, and pass over any padding.
        """
        options = by_name(keras.Model.compile, (optimizer, loss, *args), kwargs)
        found = None if loss is None else get_loss(loss)
        self._check_loss(found)
        factors = tree.flatten(options.get("loss_weights"))
        if len(factors) != 1:
            raise InputError(f"The model has one output, so it takes one loss weight: {factors}")
        given = {name: options.get(name) for name in ("metrics", "weighted_metrics")}
        super().compile(**options | self._adapted_metrics(**given))
        self._objective = _Objective(found, 1.0 if factors[0] is None else factors[0], given)

    def _check_loss(self, loss: Any) -> None:
        """Refuse a loss that the model cannot train by."""

    def _adapted_metrics(self, metrics: Any, weighted_metrics: Any) -> Config:
        return {
            "metrics": adapt_metrics(metrics, self._gives_logs),
            "weighted_metrics": adapt_metrics(weighted_metrics, self._gives_logs),
        }

    def get_compile_config(self) -> Config:
        if not self.compiled:
            return {}
        self._compile_config.config.update(self._objective.metrics)  # as given, not as adapted
        return super().get_compile_config()

    def compile_from_config(self, config: Config) -> None:  # Keras' skips a custom `compile`
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None and self.built:
            self.optimizer.build(self.trainable_variables)


class _Objective:
    """What `compile` was given, where Keras does not track it a second time."""

    def __init__(self, loss: Any = None, weight: float = 1.0, metrics: Any = None) -> None:
        self.loss, self.weight, self.metrics = loss, weight, metrics
