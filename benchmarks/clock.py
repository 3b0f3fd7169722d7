"""Training for a time, so that models of different cost can be compared."""

import time
from typing import Any

import keras

import keras_attn as ka


class Clock(keras.callbacks.Callback):
    """Runs the recipes' schedule of rates over seconds, not steps, and stops when they are up.

    Args:
        peak: The highest rate.
        seconds: How long to train.
        falling: The share of that time over which the rate falls.
    """

    def __init__(self, peak: float, seconds: float, falling: float = 0.5) -> None:
        super().__init__()
        total = round(1000 * seconds)
        self.rate = ka.schedules.Trapezoid(peak, total, total // 100, round(falling * total))
        self.began, self.batches = time.monotonic(), 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.batches += 1
        if batch % 20 == 0:
            rate = float(self.rate(1000 * (time.monotonic() - self.began)))
            self.model.optimizer.learning_rate, self.model.stop_training = rate, rate == 0
