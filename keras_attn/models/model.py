"""What every model of the package shares."""

import warnings
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn.backend.replicas import part
from keras_attn.distributing import adopt
from keras_attn.errors import InputError
from keras_attn.saving import portable
from keras_attn.seeds import random_states
from keras_attn.types import Config, FilePath, Nest, Shape, Tensor


class Model(keras.Model):
    """A Keras model that also saves its random state, so that resumed training is exact."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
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
        optimizer = getattr(self, "optimizer", None)
        if (
            optimizer is not None
            and ops.convert_to_numpy(optimizer.iterations)
            and not _rate(optimizer)
        ):
            warnings.warn(
                "The learning rate has fallen to 0, so `fit` will change nothing. "
                "To train further, `compile` with a new optimizer.",
                stacklevel=2,
            )
        return super().fit(*args, **kwargs)

    def export(
        self,
        filepath: FilePath,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Nest = None,
        **kwargs: Any,
    ) -> None:
        """Export the model's `call`, as Keras does. It need not have been called first."""
        if input_signature is None and self.built:
            inputs = self._served_inputs()
            if not backend.EXPORTS_ANY_LENGTH and any(None in x.shape[1:] for x in inputs):
                raise InputError(
                    "This backend would export a model that is right at one length only. Save "
                    "it, and export it where Keras runs on TensorFlow."
                )
            input_signature = [inputs] if len(inputs) > 1 else inputs
        super().export(filepath, format, verbose, input_signature, **kwargs)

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


class TakesIds(Model):
    """Says so when `fit`, `evaluate` or `predict` gets strings, where Keras would be obscure."""

    _EXPECTS: str

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().fit(self._refuse_texts(x), self._refuse_texts(y), *args, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(self._refuse_texts(x), self._refuse_texts(y), *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._refuse_texts(x), *args, **kwargs)

    def _refuse_texts(self, x: Any) -> Any:
        first = (tree.flatten(x) or [None])[0]
        if isinstance(first, str) or (isinstance(first, np.ndarray) and first.dtype.kind in "UO"):
            raise InputError(self._EXPECTS)
        return x


def batch_of(name: str, shape: Shape, dtype: str = "float32") -> keras.InputSpec:
    return keras.InputSpec(dtype, (None, *shape), name=name)


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    return ops.sum(losses * weights) / part().divisor(ops.sum(weights), 1e-9)


def with_own_losses(loss: Tensor, network: keras.Layer) -> Tensor:
    """Add what a network's regularizers and `add_loss` ask for."""
    return sum((ops.cast(ops.sum(own), "float32") for own in network.losses), loss)


def _rate(optimizer: keras.Optimizer) -> float:
    return float(ops.convert_to_numpy(optimizer.learning_rate))
