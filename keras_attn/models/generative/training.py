"""What the training steps of GANs and VAEs both need: gradients, and the logs of an epoch."""

from collections.abc import Callable, Iterable

import keras

from keras_attn import backend
from keras_attn._core.types import Logs, Tensor, Variables


class RunningMeans:
    """A mean for each name, beside any other metrics.

    Keras does not look inside, so a built model can get new ones.
    """

    def __init__(self, names: Iterable[str] = (), others: Iterable[keras.Metric] = ()) -> None:
        self._means = [keras.metrics.Mean(name, "float32") for name in names]
        self.others = list(others)
        self.metrics = self._means + self.others

    def add(self, logs: Logs, samples: Tensor) -> None:
        for metric in self._means:
            if metric.name in logs:
                metric.update_state(logs[metric.name], sample_weight=keras.ops.shape(samples)[0])


def compute_gradients(
    model: keras.Model,
    loss: Callable[[], tuple[Tensor, Logs]],
    variables: Variables,
    optimizer: keras.Optimizer,
) -> tuple[Logs, list[Tensor]]:
    """Return a loss's logs, and its gradients as scaled for the optimizer."""

    def scaled_loss() -> tuple[Tensor, Logs]:
        value, logs = loss()
        return optimizer.scale_loss(value), logs

    return backend.differentiate(scaled_loss, variables, step_variables(model))


def step_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables, *model.metrics_variables]
