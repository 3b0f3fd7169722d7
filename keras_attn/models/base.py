"""What every model of the package shares: Keras' arguments, compiled inference and saving."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.arrays import as_array
from keras_attn._core.compile_cache import CompileCache, Compiled
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, FilePath, Nest, Shape, Tensor
from keras_attn.backend import distributed, keras_internals
from keras_attn.backend.distributed.whole import part
from keras_attn.data.batching.buckets import InputBatches, LengthBatches, WeightedBatches
from keras_attn.data.readers.schema import Schema
from keras_attn.distributing import adopt
from keras_attn.errors import InputError
from keras_attn.models.fit_arguments import (
    BatchCheck,
    Data,
    by_name,
    check_data,
    check_sample_weight,
    refuse,
    refuse_strings,
    set_monitor_modes,
    weights_by_class,
)
from keras_attn.models.objective import CrossEntropyObjective
from keras_attn.saving import as_float32, is_mixed, portable


class Model(keras.Model):
    """The base of every model. It checks Keras' arguments, and saves its random state.

    Attributes:
        schema: How its training table was read, as a `ka.data.Schema`, or `None`. It is saved.
    """

    _objective: CrossEntropyObjective | None = None
    """What `loss`, `metrics` and `class_weight` mean to a model that predicts classes or tokens."""
    _text_hint: str | None = None
    """What to say when the model is given strings, where Keras' own error would be obscure."""
    _check_batch: BatchCheck | None = None
    """A method that refuses wrong labels, for a model that has any."""
    _no_class_weight = "it does not predict classes."
    _predicts_each_token = True
    _returns_undivided_loss = True  # tells the backend to divide it among the replicas

    def __init__(self, *args: Any, schema: Schema | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.schema = schema
        self._compile_cache = CompileCache()
        adopt(self)

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Configure training, as in Keras. The model has a built-in loss.

        Args:
            optimizer: A name or an instance.
            loss: Replaces the built-in loss. Keras' own losses and metrics get the targets and the
                predictions in the form that they expect, and skip any padding.
            *args: Keras' further arguments, such as `metrics` and `jit_compile`.
            **kwargs: The same arguments, by name.

        Raises:
            InputError: If the model has no use for an argument. The message says why.
        """
        options = by_name(keras.Model.compile, (optimizer, loss, *args), kwargs)
        super().compile(**self._prepare_compile(options))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train, as in Keras.

        Args:
            x: The inputs as arrays, or a data set such as the model's `batches`.
            y: The targets, if `x` is arrays and the model has any.
            batch_size: The rows in a batch, if `x` is arrays.
            epochs: Passes over the data.
            verbose: As in Keras.
            callbacks: As in Keras.
            *args: Keras' further arguments. The keys of `class_weight` are the model's classes.
            **kwargs: The same arguments, by name.

        Returns:
            The `History` of the logs.

        Raises:
            InputError: If the data do not suit the model, or it has no use for an argument.
        """
        given = (x, y, batch_size, epochs, verbose, callbacks, *args)
        options = by_name(keras.Model.fit, given, kwargs)
        if isinstance(x, LengthBatches) and options.get("validation_split"):
            raise InputError(
                "`validation_split` cannot divide `batches`, which are grouped by length. Hold "
                "some texts out, and give `validation_data=model.batches(...)` of those."
            )
        if batch_size is not None and isinstance(x, keras.utils.PyDataset):
            warnings.warn("`x` is already in batches, so `batch_size` is ignored.", stacklevel=2)
        class_weights = self._class_weights(options.pop("class_weight", None))
        options |= self._prepare_data(x, y, options.get("sample_weight"))._asdict()
        if (validation := options.get("validation_data")) is not None:
            data = Data(*validation) if isinstance(validation, tuple | list) else Data(validation)
            options["validation_data"] = tuple(self._prepare_data(*data))
        self._prepare_fit(options)
        set_monitor_modes(options["callbacks"])
        self._warn_of_zero_learning_rate()
        with self._using_class_weights(class_weights), backend.prompt_epochs():
            return super().fit(**options)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Compute the loss and the metrics, as in Keras.

        Args:
            x: The inputs, in any form that `fit` takes.
            y: The targets, if `x` is arrays and the model has any.
            *args: Keras' further arguments, such as `sample_weight` and `return_dict`.
            **kwargs: The same arguments, by name.

        Returns:
            The loss and the metrics, as a list or, with `return_dict=True`, by name.

        Raises:
            InputError: If the data do not suit the model.
        """
        options = by_name(keras.Model.evaluate, (x, y, *args), kwargs)
        if not keras_internals.is_called_by_fit(options):
            options |= self._prepare_data(x, y, options.get("sample_weight"))._asdict()
        return super().evaluate(**options)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Call the model in batches, as in Keras.

        Args:
            x: What the model is called on, or its `batches`.
            *args: Keras' further arguments, such as `batch_size` and `verbose`.
            **kwargs: The same arguments, by name.

        Returns:
            The model's output. For `batches` it has a row for each example, in their own order.

        Raises:
            InputError: If a model that takes token ids is given strings.
        """
        refuse_strings(x, self._text_hint)
        with self._compile_cache.lock:  # JAX's `predict` empties the variables while it runs
            if not isinstance(x, LengthBatches):
                return super().predict(x, *args, **kwargs)
            inputs = InputBatches(x, same_lengths=self._predicts_each_token)
            return inputs.in_order(super().predict(inputs, *args, **kwargs))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        return loss * part().count  # Keras has divided it among the replicas

    def _prepare_compile(self, options: Config) -> Config:
        """Check the arguments of `compile`, and adapt them to Keras."""
        return options if self._objective is None else self._objective.compile(options)

    def _prepare_data(self, x: Any, y: Any, sample_weight: Any) -> Data:
        """Check the data of `fit` or `evaluate`, and adapt them to Keras."""
        refuse_strings(x, self._text_hint)
        refuse_strings(y, self._text_hint)
        check_sample_weight(sample_weight)
        if isinstance(x, LengthBatches):  # whose ids the model made itself
            is_weighted = sample_weight is not None
            return Data(WeightedBatches(x, as_array(sample_weight)) if is_weighted else x, y)
        if self._check_batch is not None:
            x = check_data(self._check_batch, x, y, sample_weight)
        return Data(x, y, sample_weight)

    def _prepare_fit(self, options: Config) -> None:
        """Check or change the other arguments of `fit`, in place."""

    def _class_weights(self, class_weight: Any) -> np.ndarray | None:
        if class_weight is not None and self._objective and self._objective.classes:
            return weights_by_class(class_weight, self._objective.classes)
        refuse(self, self._no_class_weight, class_weight=class_weight)
        return None

    @contextmanager
    def _using_class_weights(self, weights: np.ndarray | None) -> Iterator[None]:
        # Keras' own way knows no class names, and takes a row of several labels to be one-hot.
        if weights is None or self._objective is None:
            yield
            return
        # The weights are constants in the compiled step, so that is made anew.
        self._objective.class_weights, self.train_function = weights, None
        try:
            yield
        finally:
            self._objective.class_weights = self.train_function = None

    def _warn_of_zero_learning_rate(self) -> None:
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
        """Quantize the dense layers, as in Keras. The model still saves and loads.

        Args:
            *args: Keras' arguments, starting with the mode, such as `"int8"`.
            **kwargs: The same arguments, by name.
        """
        super().quantize(*args, **kwargs)
        self._compile_cache.clear()

    def _compiled(
        self, key: Hashable, function: Compiled, loops: bool = False, is_divided: bool = False
    ) -> Compiled:
        """Return `function` compiled for inference, or what was compiled under `key` before.

        If it `is_divided`, any devices share the rows of its first argument.
        """
        compile = partial(backend.compile_inference, function, self, loops)
        if is_divided and distributed.cluster().devices > 1:
            key, compile = (key, "divided"), partial(distributed.compile_divided, function, self)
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

        Args:
            filepath: Where to write.
            format: `"tf_saved_model"`, `"onnx"`, or another of Keras' formats.
            verbose: As in Keras.
            input_signature: By default the model's own inputs, with any batch size and length.
            **kwargs: As in Keras.

        Raises:
            InputError: On PyTorch, for a model that takes sequences of any length.
        """
        model = as_float32(self) if format == "onnx" and is_mixed(self) and self.built else self
        if input_signature is None and self.built:
            inputs = self._input_specs()
            if not backend.EXPORTS_ANY_LENGTH and any(None in x.shape[1:] for x in inputs):
                raise InputError(
                    "This backend would export a model that is right at one length only. Save "
                    "it, and export it where Keras runs on TensorFlow."
                )
            input_signature = [inputs] if len(inputs) > 1 else inputs
        if format == "onnx":
            backend.prepare_onnx()
        with backend.without_cudnn():  # so that the file also runs without a GPU
            keras.Model.export(model, filepath, format, verbose, input_signature, **kwargs)

    def _input_specs(self) -> list[keras.InputSpec]:
        """Describe what `call` takes. Keras would guess float32, and the first batch's lengths."""
        raise NotImplementedError

    def get_config(self) -> Config:
        return {**super().get_config(), **config_of(self, "schema")}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config = {"schema": Schema(version=1), **config}  # a file of version 0.1.0 has none
        for name in ("schema", "table_encoder"):
            if isinstance(config.get(name), dict):
                config[name] = keras.saving.deserialize_keras_object(config[name])
        return cls(**config)

    def get_compile_config(self) -> Config:
        if not (config := super().get_compile_config()):
            return {}
        if self._objective is not None:  # the metrics as they were given, not as they were adapted
            config |= keras.saving.serialize_keras_object(self._objective.metrics)
        # Keras saves what "auto" came to, which may not suit the backend that loads the file.
        return {**portable(config), "jit_compile": "auto"}

    def compile_from_config(self, config: Config) -> None:  # Keras' own skips a custom `compile`
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        for index, state in enumerate(keras_internals.random_states(self)):
            store[f"random_state_{index}"] = ops.convert_to_numpy(state).astype("int64")

    def load_own_variables(self, store: Any) -> None:
        saved = list(store.keys())
        super().load_own_variables({key: store[key] for key in saved if key.isdigit()})
        for index, state in enumerate(keras_internals.random_states(self)):
            if (key := f"random_state_{index}") in saved:
                state.assign(store[key][...].astype(state.dtype))  # its dtype is the backend's


def input_spec(name: str, shape: Shape, dtype: str = "float32") -> keras.InputSpec:
    """Describe a batch of rows that have `shape`."""
    return keras.InputSpec(dtype, (None, *shape), name=name)
