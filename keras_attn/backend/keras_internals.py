"""Keras' private attributes, on every backend. `tests/test_keras_internals.py` guards each one."""

import sys
from typing import Any

import keras
from keras.src.utils import module_utils

from keras_attn._core.types import Config


def sublayers(layer: keras.Layer, recursive: bool = True) -> list[keras.Layer]:
    """List the layers inside a layer. Only a `Model` has a public list, and only of one level."""
    return layer._flatten_layers(include_self=False, recursive=recursive)


def random_states(layer: keras.Layer) -> list[keras.Variable]:
    """Find the state of every `SeedGenerator` in a layer, at any depth."""
    return [variable for variable in layer.variables if variable.name == "seed_generator_state"]


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """Find the place of `update_step`'s variable among those that the optimizer was built for."""
    return optimizer._get_variable_index(variable)


def is_called_by_fit(evaluate_arguments: Config) -> bool:
    """Tell whether `evaluate` is validating for `fit`, on data that `fit` has already prepared."""
    return bool(evaluate_arguments.get("_use_cached_eval_dataset"))


def begin_training(model: keras.Model, callbacks: keras.callbacks.CallbackList) -> int | None:
    """Call `on_train_begin`, and return the epoch that `BackupAndRestore` has restored, if any."""
    model._initial_epoch = None
    callbacks.on_train_begin()
    return model._initial_epoch


def copy_direction(source: keras.Metric, target: keras.Metric) -> None:
    """Pass on whether higher or lower is better, which callbacks read under `mode="auto"`."""
    target._direction = getattr(source, "_direction", None)


def unwrap_metric(metric: Any) -> Any:
    """Return the function inside a plain `MeanMetricWrapper`, and anything else as it is."""
    return metric._fn if type(metric) is keras.metrics.MeanMetricWrapper else metric


def takes_logits(loss_or_metric: Any) -> bool:
    """Tell whether one of Keras' losses or metrics was made with `from_logits=True`."""
    return any(getattr(loss_or_metric, name, False) for name in ("from_logits", "_from_logits"))


def set_random_seed(seed: int) -> None:
    """Call Keras' function, which would spend seconds on importing TensorFlow only to seed it."""
    lazy, known = module_utils.tensorflow, module_utils.tensorflow._available
    lazy._available = "tensorflow" in sys.modules
    try:
        keras.utils.set_random_seed(seed)
    finally:
        lazy._available = known
