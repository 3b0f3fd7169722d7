"""Checking what `fit` and `evaluate` are given, before any training."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import signature
from itertools import islice
from numbers import Integral, Real
from types import GeneratorType
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import tree

from keras_attn._core.arrays import as_array
from keras_attn.errors import InputError, listed

BatchCheck = Callable[[Any, Any, Any], None]
"""Takes `x`, `y` and `sample_weight`, and raises `InputError` if they are wrong."""

_CHECKED_BATCHES = 32


class Data(NamedTuple):
    x: Any
    y: Any = None
    sample_weight: Any = None


def by_name(method: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> dict[str, Any]:
    """Return the arguments of a call to one of Keras' methods, all as keywords."""
    signature(method).bind_partial(None, *args, **kwargs)  # raises as the call itself would
    names = list(signature(method).parameters)[1:]
    return dict(zip(names, args, strict=False)) | kwargs


def check_data(check: BatchCheck, x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Check arrays whole, a generator as it is read, and the first batches of another data set.

    Returns what to use in place of `x`.
    """
    if isinstance(x, GeneratorType):
        return _checked(check, x)
    if y is not None:
        check(x, y, sample_weight)
    else:
        for batch in _first_batches(x):
            _check_batch(check, batch)
    return x


def _checked(check: BatchCheck, batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        _check_batch(check, batch)
        yield batch


def _check_batch(check: BatchCheck, batch: Any) -> None:
    if isinstance(batch, tuple | list) and len(batch) in (2, 3):
        check(*keras.utils.unpack_x_y_sample_weight(batch))


def _first_batches(x: Any) -> Iterator[Any]:
    if hasattr(x, "shape") or tree.is_nested(x):
        return iter(())
    try:
        count = min(len(x), _CHECKED_BATCHES)
    except (TypeError, NotImplementedError):  # a stream of unknown length may be read only once
        return iter(())
    if isinstance(x, keras.utils.PyDataset):
        return (x[index] for index in range(count))
    return islice(x, count)


def check_class_ids(ids: np.ndarray, count: int, what: str = "class") -> None:
    """Refuse ids that are not whole numbers from 0 to `count - 1`."""
    if ids.dtype.kind not in "biuf":
        raise InputError(f"Labels must be {what} numbers. Received: {ids.dtype}")
    if (wrong := ids[(ids < 0) | (ids >= count) | (ids != np.floor(ids))]).size:
        raise InputError(
            f"Labels must be {what} numbers from 0 to {count - 1}. Received: {wrong[0]}"
        )


def check_sample_weight(sample_weight: Any) -> None:
    if sample_weight is None:
        return
    weights = as_array(sample_weight)
    if (wrong := weights[~(np.isfinite(weights) & (weights >= 0))]).size:
        raise InputError(f"`sample_weight` must be finite and not negative. Received: {wrong[0]}")


def weights_by_class(class_weight: Any, names: Sequence[Any]) -> np.ndarray:
    """Return the weight of each class, from a dict by name or else by number. The default is 1."""
    if not isinstance(class_weight, Mapping) or not all(
        isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in class_weight.values()
    ):
        raise InputError(
            "`class_weight` must be a dict from classes to finite weights that are not negative. "
            f"Received: {class_weight!r}"
        )
    keys: Sequence[Any] = names
    if unknown := [key for key in class_weight if key not in names]:
        keys = range(len(names))
        if not all(isinstance(key, Integral) and key in keys for key in class_weight):
            known = listed(map(repr, names), 30)
            raise InputError(f"`class_weight` names {unknown[0]!r}, but the classes are {known}.")
    return np.array([class_weight.get(key, 1) for key in keys], "float32")


def set_monitor_modes(callbacks: Any) -> None:
    """Tell callbacks that lower is better, which Keras knows only of the metrics that it has."""
    for callback in list_callbacks(callbacks):
        monitor = str(getattr(callback, "monitor", ""))
        is_minimized = monitor.endswith(("_loss", "perplexity", "quantization_error"))
        if is_minimized and getattr(callback, "mode", None) == "auto":
            callback.mode = "min"


def list_callbacks(callbacks: Any) -> list[keras.callbacks.Callback]:
    return tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])


def refuse(model: keras.Model, reason: str, **arguments: Any) -> None:
    """Refuse any of the arguments that was given."""
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, list | tuple | dict) and not value):
            raise InputError(f"{type(model).__name__} does not take `{name}`: {reason}")


def refuse_strings(x: Any, hint: str | None) -> None:
    """Raise the hint, if there is one and the data are strings."""
    first = (tree.flatten(x) or [None])[0] if hint else None
    if isinstance(first, str) or (isinstance(first, np.ndarray) and first.dtype.kind in "UO"):
        raise InputError(hint)
