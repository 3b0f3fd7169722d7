"""The output layers of a tagger or a classifier. Each has `outputs` and `loss`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Shape, Tensor
from keras_attn.layers.dense import Dense
from keras_attn.metrics.perplexity import token_losses


@stored_as("Dense")
class SoftmaxHead(Dense):
    """Chooses one class."""

    def outputs(self, states: Tensor) -> Tensor:
        """Turn (..., D) states into (..., classes) log-probabilities."""
        return ops.log_softmax(self(states))

    def loss(self, outputs: Tensor, targets: Tensor, class_weights: Any = None) -> Tensor:
        """Return the cross-entropy of each class number."""
        return token_losses(targets, outputs)[0]


class SigmoidHead(Dense):
    """Decides on each label apart."""

    def outputs(self, states: Tensor) -> Tensor:
        """Turn (B, D) states into (B, labels) probabilities."""
        return ops.sigmoid(self(states))

    def loss(self, outputs: Tensor, targets: Tensor, class_weights: Any = None) -> Tensor:
        """Return each row's mean binary cross-entropy. A label's weight is for its positives."""
        targets = ops.cast(targets, "float32")
        losses = ops.binary_crossentropy(targets, outputs)
        if class_weights is not None:
            losses *= 1 + targets * ops.convert_to_tensor(class_weights - 1)
        return ops.mean(losses, axis=-1)


class RegressionHead(keras.Layer):
    """Predicts numbers. It learns them standardized, so that their units do not matter."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dense = Dense(units, dtype="float32")
        self.mean = self.add_weight((units,), "zeros", trainable=False, name="mean")
        self.deviation = self.add_weight((units,), "ones", trainable=False, name="deviation")
        self.adapted = self.add_weight((), "zeros", trainable=False, name="adapted")

    def build(self, states_shape: Shape) -> None:
        self.dense.build(states_shape)

    def adapt_once(self, targets: np.ndarray) -> None:
        """Take the scale from the first training data. Later data must not move the predictions."""
        if not ops.convert_to_numpy(self.adapted):
            rows = np.reshape(targets, (-1, self.dense.units)).astype("float64")
            self.mean.assign(rows.mean(0).astype("float32"))
            self.deviation.assign(np.where(rows.std(0) > 0, rows.std(0), 1).astype("float32"))
            self.adapted.assign(1.0)

    def call(self, states: Tensor) -> Tensor:
        return self.dense(states) * self.deviation + self.mean

    def outputs(self, states: Tensor) -> Tensor:
        """Turn (B, D) states into (B, targets) numbers, in the targets' units."""
        return self(states)

    def loss(self, outputs: Tensor, targets: Tensor, class_weights: Any = None) -> Tensor:
        """Return each row's mean squared error, in standard deviations."""
        errors = (outputs - ops.cast(targets, "float32")) / self.deviation
        return ops.mean(errors * errors, axis=-1)
