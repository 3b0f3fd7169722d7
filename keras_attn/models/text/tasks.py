"""What a labelling model predicts: one class, several labels or numbers.

A task knows its head, its metric, and the form of its targets and of its answers.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Tensor
from keras_attn.errors import InputError, listed
from keras_attn.layers.text.heads import RegressionHead, SigmoidHead, SoftmaxHead
from keras_attn.models.objective import CrossEntropyObjective, DenseObjective


def distinct(names: Iterable[Any]) -> list[Any]:
    # A set has no order of its own, and JSON holds no NumPy number.
    ordered = sorted(names) if isinstance(names, set | frozenset) else names
    return list(dict.fromkeys(x.item() if hasattr(x, "item") else x for x in ordered))


def is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or np.ndim(value) > 0


class SingleLabel:
    """One class for each text or word. A target is a class number."""

    head: Any = SoftmaxHead
    fewest = 2

    def __init__(self, names: Any) -> None:
        self.names = [] if names is None or isinstance(names, str) else self._listed(names)
        if len(self.names) < self.fewest:
            least = "two classes" if self.fewest == 2 else "one label"
            raise InputError(f"Expected a list of {least} or more. Received: {names!r:.80}")
        self._numbers = {name: number for number, name in enumerate(self.names)}

    @property
    def guessing_loss(self) -> float:
        return math.log(len(self.names))

    def _listed(self, names: Any) -> list[Any]:
        names = names if isinstance(names, set | frozenset) else list(names)
        if any(map(is_collection, names)):
            raise InputError('For several labels to a text, give `task="multi"`.')
        return distinct(names)

    def objective(self) -> CrossEntropyObjective:
        return CrossEntropyObjective(self.names)

    def metric(self) -> keras.Metric:
        return keras.metrics.SparseCategoricalAccuracy("accuracy")

    def as_targets(self, y: Tensor, mask: Tensor) -> Tensor:
        """Give a batch's targets the shape that the head's loss takes."""
        return ops.reshape(y, ops.shape(mask))

    def update(self, metric: keras.Metric, y: Tensor, y_pred: Tensor, weights: Tensor) -> None:
        flat_pred = ops.reshape(y_pred, (-1, len(self.names)))
        metric.update_state(ops.reshape(y, (-1,)), flat_pred, ops.reshape(weights, (-1,)))

    def check(self, objective: Any, y: np.ndarray, real: np.ndarray, sample_weight: Any) -> None:
        """Refuse a batch's targets if they are wrong. `real` marks those that are no padding."""
        if y.size != real.size:
            raise InputError(
                f"Expected class numbers of shape {real.shape}, not one-hot. Received: {y.shape}"
            )
        y = np.where(real, y.reshape(real.shape), 0)
        objective.check_targets(y, sample_weight, len(self.names), "class")

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        for name in labels:
            if is_collection(name):
                raise InputError(f'For several labels, such as {name!r}, give `task="multi"`.')
            if name not in self._numbers:
                known = listed(map(repr, self.names), 30)
                raise InputError(f"The model has no class {name!r}, only {known}.")
        return np.array([self._numbers[name] for name in labels], "int32")

    def decode(self, output: np.ndarray, threshold: float) -> Any:
        """Turn one text's output into its answer."""
        return self.names[output.argmax()]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(outputs)


class MultiLabel(SingleLabel):
    """Any number of labels for each text. A target has a 0 or a 1 for each label."""

    head = SigmoidHead
    fewest = 1
    target_range: tuple[float, float] = (0, 1)
    guessing_loss = math.log(2)

    def _listed(self, names: Any) -> list[Any]:
        if isinstance(names, set | frozenset):
            return distinct(names)
        return distinct(chain(*(distinct(x) if is_collection(x) else [x] for x in names)))

    def objective(self) -> CrossEntropyObjective:
        return DenseObjective(self.names)

    def metric(self) -> keras.Metric:
        return keras.metrics.F1Score("micro", threshold=0.5, name="f1")

    def as_targets(self, y: Tensor, mask: Tensor) -> Tensor:
        return ops.reshape(ops.cast(y, "float32"), (-1, len(self.names)))

    def update(self, metric: keras.Metric, y: Tensor, y_pred: Tensor, weights: Tensor) -> None:
        metric.update_state(self.as_targets(y, weights), y_pred, weights)

    def check(self, objective: Any, y: np.ndarray, real: np.ndarray, sample_weight: Any) -> None:
        low, high = self.target_range
        if y.size != len(real) * len(self.names):
            shape = len(real), len(self.names)
            raise InputError(f"Expected targets of shape {shape}. Received: {y.shape}")
        if (wrong := y[~(np.isfinite(y) & (low <= y) & (y <= high))]).size:
            raise InputError(f"Targets must be finite, from {low} to {high}. Received: {wrong[0]}")

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        targets = np.zeros((len(labels), len(self.names)), "float32")
        for row, own in zip(targets, labels, strict=True):
            names = list(own) if is_collection(own) else [own]
            if len(names) == len(row) > 2 and {*names} == {0, 1}:  # a set of labels has no repeats
                raise InputError(
                    f"Expected a list of a text's labels, not a 0 or 1 for each: {own}"
                )
            row[super().encode(names)] = 1
        return targets

    def decode(self, output: np.ndarray, threshold: float) -> Any:
        return [name for name, x in zip(self.names, output, strict=True) if x > threshold]

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class Regression(MultiLabel):
    """A number for each text, or one for each of several named targets."""

    head = RegressionHead
    target_range = (-math.inf, math.inf)
    guessing_loss = 1.0

    def __init__(self, names: Any) -> None:
        names = [names] if isinstance(names, str) else [] if names is None else list(names)
        super().__init__(["value"] if all(isinstance(x, Real) for x in names) else names)

    def _listed(self, names: Any) -> list[Any]:
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"Expected a name for each number to predict. Received: {names!r:.80}")
        return distinct(names)

    def objective(self) -> CrossEntropyObjective:
        return DenseObjective(None)

    def metric(self) -> keras.Metric:
        return keras.metrics.MeanAbsoluteError("mae")

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        expected = f"Expected a finite number for each text and each of {listed(self.names)}."
        try:
            targets = np.array(labels, "float32").reshape(len(labels), len(self.names))
        except (TypeError, ValueError) as error:
            raise InputError(f"{expected} Received: {labels!r:.80}") from error
        if len(wrong := np.flatnonzero(~np.isfinite(targets).all(axis=1))):
            raise InputError(f"{expected} Text {wrong[0]} has {labels[wrong[0]]!r}.")
        return targets

    def decode(self, output: np.ndarray, threshold: float) -> Any:
        return output.tolist() if len(self.names) > 1 else float(output[0])

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise InputError("A regression model has no probabilities. `classify` gives its numbers.")


TASKS = {"single": SingleLabel, "multi": MultiLabel, "regression": Regression}
