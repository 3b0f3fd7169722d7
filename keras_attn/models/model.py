"""What every model of the package shares."""

import warnings
from collections.abc import Hashable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.compile_cache import CompileCache, Compiled
from keras_attn._core.types import Config, FilePath, Nest, Shape, Tensor
from keras_attn.backend.distributed import part
from keras_attn.backend.keras_internals import random_states
from keras_attn.distributing import adopt
from keras_attn.errors import InputError
from keras_attn.models.fit_arguments import (
    BatchCheck,
    by_name,
    check_data,
    refuse,
    set_monitor_modes,
)
from keras_attn.saving import as_float32, portable


class Model(keras.Model):
    """A Keras model that also saves its random state, so that resumed training is exact."""

    _check_batch: BatchCheck | None = None
    """A method that refuses wrong labels, for a model that has any."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._compile_cache = CompileCache()
        self._class_weights: np.ndarray | None = None
        adopt(self)

    # Keras' step expects a replica's loss to be divided by their number, which ours are not.

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        return loss if part().count == 1 else loss * part().count

    def _compute_loss(self, *args: Any, **kwargs: Any) -> Tensor:
        loss = super()._compute_loss(*args, **kwargs)
        return loss if part().count == 1 else loss / part().count

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        options = by_name(keras.Model.fit, args, kwargs)
        class_weights = self._weights_by_class(options.pop("class_weight", None))
        self._prepare_data(options)
        options["validation_data"] = self._checked_validation(options.get("validation_data"))
        set_monitor_modes(options.get("callbacks"))
        self._warn_of_zero_rate()
        self._use_class_weights(class_weights)
        try:
            return super().fit(**options)
        finally:
            self._use_class_weights(None)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        options = by_name(keras.Model.evaluate, args, kwargs)
        if not options.get("_use_cached_eval_dataset"):  # which `fit` sets, and has checked
            self._prepare_data(options)
        return super().evaluate(**options)

    def _prepare_data(self, options: dict[str, Any]) -> None:
        """Check the data among the arguments of `fit` or `evaluate`, and adapt them to Keras."""
        if self._check_batch is not None:
            data = (options.get(name) for name in ("x", "y", "sample_weight"))
            options["x"] = check_data(self._check_batch, *data)

    def _checked_validation(self, data: Any) -> Any:
        if data is None or self._check_batch is None:
            return data
        if isinstance(data, tuple | list):
            check_data(self._check_batch, *data)
            return data
        return check_data(self._check_batch, data)

    def _weights_by_class(self, class_weight: Any) -> tuple[float, ...] | None:
        """Give the weight of each class. A model that predicts classes overrides this."""
        refuse(self, "it does not predict classes.", class_weight=class_weight)
        return None

    def _use_class_weights(self, weights: tuple[float, ...] | None) -> None:
        # Keras' own way knows no names, and takes a row of several labels to be one-hot.
        if weights is not None or self._class_weights is not None:
            self._class_weights = None if weights is None else np.array(weights, "float32")
            self.train_function = None  # the weights are constants in it

    def _class_factors(self, labels: Tensor, training: bool) -> Tensor:
        """Give what `class_weight` multiplies each label's loss by. Validation is not weighted."""
        if self._class_weights is None or not training:
            return 1.0
        labels = ops.clip(ops.cast(labels, "int32"), 0, len(self._class_weights) - 1)
        return ops.take(ops.convert_to_tensor(self._class_weights), labels)

    def _warn_of_zero_rate(self) -> None:
        optimizer = getattr(self, "optimizer", None)
        if optimizer is None or not ops.convert_to_numpy(optimizer.iterations):
            return
        if not ops.convert_to_numpy(optimizer.learning_rate):
            warnings.warn(
                "The learning rate has fallen to 0, so `fit` will change nothing. "
                "To train further, `compile` with a new optimizer.",
                stacklevel=3,
            )

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Quantize the dense layers, as Keras does. The model still saves and loads."""
        super().quantize(*args, **kwargs)
        self._compile_cache.clear()

    def _compiled(self, key: Hashable, function: Compiled, loops: bool = False) -> Compiled:
        """Give `function` compiled for inference, or what was compiled under `key` before."""
        compile = partial(backend.compile_inference, function, self, loops)
        return self._compile_cache.get(key, compile)

    def export(
        self,
        filepath: FilePath,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Nest = None,
        **kwargs: Any,
    ) -> None:
        """Export the model's `call`, as Keras does. It need not have been called first.

        A mixed-precision model is written to ONNX in float32, since onnxruntime lacks most
        operations in 16 bits.
        """
        is_mixed = any("mixed" in layer.dtype_policy.name for layer in self._flatten_layers())
        model = as_float32(self) if format == "onnx" and is_mixed and self.built else self
        if input_signature is None and self.built:
            inputs = self._served_inputs()
            if not backend.EXPORTS_ANY_LENGTH and any(None in x.shape[1:] for x in inputs):
                raise InputError(
                    "This backend would export a model that is right at one length only. Save "
                    "it, and export it where Keras runs on TensorFlow."
                )
            input_signature = [inputs] if len(inputs) > 1 else inputs
        with backend.without_cudnn():  # so that the file also runs without a GPU
            keras.Model.export(model, filepath, format, verbose, input_signature, **kwargs)

    def _served_inputs(self) -> list[keras.InputSpec]:
        """Say what `call` takes. Keras would guess float32, and the first batch's lengths."""
        raise NotImplementedError

    def get_compile_config(self) -> Config:
        config = super().get_compile_config()
        # Keras saves what "auto" came to, which may not suit the backend that loads the file.
        return config and {**portable(config), "jit_compile": "auto"}

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        for index, state in enumerate(random_states(self)):
            store[f"random_state_{index}"] = ops.convert_to_numpy(state).astype("int64")

    def load_own_variables(self, store: Any) -> None:
        saved = list(store.keys())
        super().load_own_variables({key: store[key] for key in saved if key.isdigit()})
        for index, state in enumerate(random_states(self)):
            if (key := f"random_state_{index}") in saved:
                state.assign(store[key][...].astype(state.dtype))  # its dtype is the backend's


def batch_of(name: str, shape: Shape, dtype: str = "float32") -> keras.InputSpec:
    return keras.InputSpec(dtype, (None, *shape), name=name)


def with_own_losses(loss: Tensor, network: keras.Layer) -> Tensor:
    """Add what a network's regularizers and `add_loss` ask for."""
    return loss + total(network.losses)


def total(losses: list[Tensor]) -> Tensor:
    return sum(ops.cast(ops.sum(loss), "float32") for loss in losses)


def flag_unknown_ids(x: Tensor, is_unknown: Tensor) -> Tensor:
    """Make a loss, or what it is computed from, NaN if any id is out of range.

    A compiled step cannot raise, and the data of a long stream are not all checked beforehand.
    """
    return x + ops.where(ops.any(is_unknown), float("nan"), 0.0)
