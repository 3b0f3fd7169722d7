"""What the training of GANs and VAEs shares: the choice of an objective, gradients and logs."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any

import keras

from keras_attn import backend
from keras_attn._core.types import Config, Logs, Tensor, Variables


class _Default(Enum):
    KEPT = "kept"

    def __repr__(self) -> str:
        return "KEPT"


KEPT: Any = _Default.KEPT
"""The default of each argument of `compile` that is part of the objective."""


def choose_objective(model: keras.Model, defaults: Config, given: Sequence[Any]) -> list[Any]:
    """Return the arguments that make up the objective, each of which is an attribute of the model.

    A compiled model that is given none of them keeps its objective, so that new optimizers train
    it further as it was trained. If any is given, the rest take their defaults.
    """
    chosen = {name: x for name, x in zip(defaults, given, strict=True) if x is not KEPT}
    if model.compiled and not chosen:
        return [getattr(model, name) for name in defaults]
    for name in defaults.keys() - chosen.keys() - {"loss"} if model.compiled else ():
        if (before := getattr(model, name)) != defaults[name]:
            shown = before if isinstance(before, int | float) else type(before).__name__
            warnings.warn(
                f"`compile` was given a new objective, so `{name}` goes back from {shown} to "
                f"{defaults[name]}. To keep it, give `{name}=model.{name}`.",
                stacklevel=3,
            )
    return list((defaults | chosen).values())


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
