"""How sigma and alpha fall in training."""

from typing import Any

import numpy as np
from keras import ops

from keras_attn.errors import InputError
from keras_attn.schedules import check_schedule


def check_decay(name: str, setting: Any) -> Any:
    """Return a setting in the form that is saved: None, a number, a pair or a schedule."""
    if callable(setting):
        check_schedule(name, setting)
    if setting is None or callable(setting):
        return setting
    values = np.asarray(setting)
    if values.shape not in ((), (2,)) or values.dtype.kind not in "iuf" or not (values >= 0).all():
        raise InputError(
            f"`{name}` must be a number that is not negative, a pair of (first, last), or a Keras "
            f"schedule. Received: {setting!r}"
        )
    return values.astype(float).tolist()


def ends(setting: Any, first: float, last: float) -> tuple[float, float]:
    """Return the first and the last value, where `first` and `last` are the defaults."""
    if np.ndim(setting):
        return setting[0], setting[1]
    return (max(first, last), last) if setting is None else (setting, min(setting, last))


def decayed(
    setting: Any, defaults: tuple[float, float], steps: np.ndarray, total: int
) -> np.ndarray:
    """Return the values at some steps: a geometric fall over `total` of them, and then the last."""
    if callable(setting):
        values = [ops.convert_to_numpy(setting(step)) for step in steps.tolist()]
        return np.array(values, "float32")
    first, last = ends(setting, *defaults)
    progress = np.minimum(steps / max(1, total - 1), 1)
    last = last or 1e-3 * first  # a geometric fall never reaches 0
    return (first ** (1 - progress) * last**progress).astype("float32")
