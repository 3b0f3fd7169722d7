"""A model that turns latents into samples."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Logs, Nest, Tensor
from keras_attn.callbacks import StopOnNaN
from keras_attn.data.preprocessing.columns import Columns
from keras_attn.errors import InputError, check_positive
from keras_attn.models.fit_arguments import list_callbacks, refuse
from keras_attn.models.generative import checks
from keras_attn.models.generative.means import RunningMeans
from keras_attn.models.model import Model, batch_of
from keras_attn.saving import portable

_NO_WEIGHTS = (
    "it learns the distribution of the data, with no sample weights. "
    "To make some samples commoner, repeat them."
)


class Generative(backend.Stepping, Model):
    """Has the latents, the noise of training and the logs. A subclass trains in `_step`."""

    _maker_name: str
    """The attribute that holds the network from latents to samples."""
    _settings: tuple[str, ...] = ("latent_dim", "seed", "columns")
    _compile_settings: tuple[str, ...]

    def __init__(
        self, latent_dim: int | None, seed: int | None, columns: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.columns = Columns.from_config(columns["config"]) if type(columns) is dict else columns
        check_positive(latent_dim=latent_dim)
        self.latent_dim = latent_dim
        self.seed = integer_seed(seed)
        self._training_noise = keras.random.SeedGenerator(self.seed)
        self._test_noise = keras.random.SeedGenerator(self.seed + 1)  # validating changes no run
        self.means = RunningMeans()

    def _build_networks(self, conditions: keras.KerasTensor | None) -> keras.KerasTensor:
        """Build the network that makes samples, and give its symbolic output."""
        latents = self.latent_dim and keras.KerasTensor((None, self.latent_dim))
        what = "its inputs" if conditions is not None else f"`latent_dim={self.latent_dim}` latents"
        maker = getattr(self, self._maker_name)
        made = checks.try_network(self._maker_name, maker, join(latents, conditions), what)
        self.sample_shape = tuple(made.shape[1:])
        return made

    def _served_inputs(self) -> list[keras.InputSpec]:
        return [batch_of("latents", [self.latent_dim])] if self.latent_dim else []

    def sample_latents(self, count: int, seed: int | None = None) -> np.ndarray:
        """Draw (count, latent_dim) standard normal latents, the same on every backend."""
        check_positive(count=count)
        if self.latent_dim is None:
            raise InputError("This model has `latent_dim=None`, so it takes no latents.")
        generator = np.random.default_rng(integer_seed(seed))
        return generator.standard_normal((count, self.latent_dim), "float32")

    def _check_latents(self, latents: Any) -> np.ndarray:
        latents = ops.convert_to_numpy(latents).astype("float32")
        if latents.shape[1:] != (self.latent_dim,):
            raise InputError(
                f"Expected latents of (n, {self.latent_dim}). Received: {latents.shape}"
            )
        return latents

    def _run(self, inputs: Nest, batch_size: int) -> np.ndarray:
        return self.predict(inputs, batch_size=batch_size, verbose=0).astype("float32")

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train as Keras' `fit` does, under `StopOnNaN`."""
        callbacks = list_callbacks(callbacks)
        for callback in callbacks:
            self._check_callback(callback)
        if not any(isinstance(callback, StopOnNaN) for callback in callbacks):
            callbacks.insert(0, StopOnNaN())  # first, so that checkpoints get the good weights
        if kwargs.get("validation_data") is not None:
            kwargs["validation_data"] = self._validation(kwargs["validation_data"])
        x, y = self._for_keras(x, y)
        maker = self._maker_name
        if message := checks.beyond_sigmoid(maker, getattr(self, maker), x if y is None else y):
            if getattr(self, "loss", None) == "binary_crossentropy":  # which has no meaning there
                raise InputError(message)
            warnings.warn(message, stacklevel=2)
        return super().fit(x, y, batch_size, epochs, verbose, callbacks, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(*self._for_keras(x, y), *args, **kwargs)

    def _validation(self, data: Any) -> Any:
        if not isinstance(data, tuple | list):
            return data
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        refuse(self, _NO_WEIGHTS, sample_weight=sample_weight)
        return self._for_keras(x, y)

    def _prepare_data(self, options: dict[str, Any]) -> None:
        refuse(self, _NO_WEIGHTS, sample_weight=options.get("sample_weight"))
        super()._prepare_data(options)

    def _weights_by_class(self, class_weight: Any) -> None:
        refuse(self, _NO_WEIGHTS, class_weight=class_weight)

    def _check_callback(self, callback: keras.callbacks.Callback) -> None:
        """Refuse a callback that would do nothing."""

    def _for_keras(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Check what `fit` or `evaluate` was given, and turn it into what Keras takes."""
        raise NotImplementedError

    def _unpack(self, x: Nest, y: Nest) -> tuple[Tensor, Tensor]:
        """Give a batch's conditions, or `None`, and its samples."""
        raise NotImplementedError

    def _step(self, conditions: Tensor, samples: Tensor, training: bool, noise: Any) -> None:
        raise NotImplementedError

    def stateful_step(self, data: Nest, is_training: bool) -> Logs:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        refuse(self, _NO_WEIGHTS, sample_weight=sample_weight)
        noise = self._training_noise if is_training else self._test_noise
        self._step(*self._unpack(x, y), is_training, noise)
        return self.get_metrics_result()

    @property
    def state(self) -> list[keras.Variable]:
        """Every variable that a training step may read or assign."""
        return [*self.variables, *self.optimizer.variables, *self.metrics_variables]

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.means.metrics)

    def get_config(self) -> Config:
        return {**super().get_config(), **self._serialized(self._settings)}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)

    def get_compile_config(self) -> Config:
        return portable(self._serialized(self._compile_settings)) if self.compiled else {}

    def compile_from_config(self, config: Config) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def _serialized(self, names: Iterable[str]) -> Config:
        return {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}


def join(*inputs: Any) -> Any:
    """Give a network's inputs: a list of those that exist, or the only one."""
    given = [x for x in inputs if x is not None]
    return given if len(given) > 1 else given[0]
