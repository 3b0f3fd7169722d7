"""Learning rate schedules."""

from collections.abc import Callable

import keras
from keras import ops

from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError, check_positive

__all__ = ["Trapezoid", "check_schedule"]


@keras.saving.register_keras_serializable("keras_attn")
class Trapezoid(keras.optimizers.schedules.LearningRateSchedule):
    """A warmup-stable-decay learning rate schedule.

    The learning rate rises linearly to `peak`, stays there, and falls linearly to reach 0 at
    `total_steps`.

    Args:
        peak: The highest learning rate.
        total_steps: The number of training steps.
        warmup_steps: The number of steps that the rise takes.
        decay_steps: The number of steps that the fall takes.

    Raises:
        InputError: If a number of steps is not a positive integer.
    """

    def __init__(self, peak: float, total_steps: int, warmup_steps: int, decay_steps: int) -> None:
        check_positive(total_steps=total_steps, warmup_steps=warmup_steps, decay_steps=decay_steps)
        self.peak = peak
        self.total_steps = total_steps
        self.warmup_steps = warmup_steps
        self.decay_steps = decay_steps

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        rise, fall = (step + 1) / self.warmup_steps, (self.total_steps - step) / self.decay_steps
        return self.peak * ops.clip(ops.minimum(rise, fall), 0, 1)

    def get_config(self) -> Config:
        return config_of(self, "peak", "total_steps", "warmup_steps", "decay_steps")


def check_schedule(name: str, schedule: Callable[[int], Tensor]) -> None:
    """Check that a schedule computes in floats. Keras' schedules use their first value's dtype.

    Args:
        name: The argument that holds the schedule, for the error message.
        schedule: A Keras schedule, or any function of the step.

    Raises:
        InputError: If the schedule's `initial_learning_rate` is an integer.
    """
    if isinstance(getattr(schedule, "initial_learning_rate", None), int):
        raise InputError(
            f"The schedule for `{name}` computes in integers, so it would drop to 0 at once. "
            "Start it from a float, such as 3.0."
        )
