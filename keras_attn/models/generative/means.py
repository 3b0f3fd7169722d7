"""The logs of an epoch."""

from collections.abc import Iterable

import keras

from keras_attn.types import Logs, Tensor


class RunningMeans:
    """A metric for each name. Keras does not look inside, so a built model can get new ones."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.metrics = [keras.metrics.Mean(name, "float32") for name in names]

    def add(self, logs: Logs, samples: Tensor) -> None:
        for metric in self.metrics:
            if metric.name in logs:
                metric.update_state(logs[metric.name], sample_weight=keras.ops.shape(samples)[0])
