"""A generator's inputs and outputs: latents and conditions in, samples out, and its data."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from types import GeneratorType
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops, tree

from keras_attn._core.arrays import as_array
from keras_attn._core.plugin import config_of
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.callbacks import StopOnNaN
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.errors import InputError, check_positive, listed
from keras_attn.models.base import input_spec
from keras_attn.models.fit_arguments import Data, check_data, list_callbacks, refuse
from keras_attn.models.generative import checks
from keras_attn.models.objective import nan_if_any

NO_WEIGHTS = (
    "it learns the distribution of the data, with no sample weights. "
    "To make some samples commoner, repeat them."
)


class Sampler:
    """Describes an unconditional generator. Labels that come with its data are ignored.

    Args:
        role: What the model calls the network, for messages.
        network: From latents to samples.
        latent_dim: The width of a latent, or `None` if it takes none.
        table_encoder: Lets the samples be a DataFrame.
    """

    def __init__(
        self,
        role: str,
        network: keras.Layer,
        latent_dim: int | None,
        table_encoder: TableEncoder | None,
    ) -> None:
        check_positive(latent_dim=latent_dim)
        self.role, self.network, self.latent_dim = role, network, latent_dim
        self.table_encoder = table_encoder

    def build(self, conditions: keras.KerasTensor | None) -> keras.KerasTensor:
        """Build the network, and return its symbolic samples."""
        latents = self.latent_dim and keras.KerasTensor((None, self.latent_dim))
        what = "its inputs" if conditions is not None else f"`latent_dim={self.latent_dim}` latents"
        samples = checks.try_network(self.role, self.network, join(latents, conditions), what)
        self.sample_shape = tuple(samples.shape[1:])
        return samples

    def input_specs(self) -> list[keras.InputSpec]:
        return [input_spec("latents", [self.latent_dim])] if self.latent_dim else []

    def sample_latents(self, count: int, seed: int | None = None) -> np.ndarray:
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

    def inputs(self, count: Any, seed: int | None, latents: Any) -> Nest:
        """Return the network's inputs for a call of `generate`."""
        if (count is None) == (latents is None):
            raise InputError("Give either a number of samples or `latents`.")
        return self._check_latents(latents) if count is None else self.sample_latents(count, seed)

    def prepare_data(self, x: Any, y: Any) -> Data:
        """Check what `fit` or `evaluate` was given, and turn it into what Keras takes."""
        x = self.check_samples(x)
        if y is not None and np.shape(y) == np.shape(x) and not np.array_equal(x, y):
            raise InputError(
                "This model learns the distribution of `x`, and has no use for the targets `y`. "
                "To turn one sample into another, use `CGAN` or `CVAE`."
            )
        return Data(x)

    def check_samples(self, samples: Any) -> Any:
        samples = self.encode_frame(samples)
        return checks.check_samples(samples, self.sample_shape)

    def encode_frame(self, samples: Any) -> Any:
        """Encode a DataFrame. Without an encoder, one of numbers with no gaps stays as it is."""
        if not isinstance(samples, pd.DataFrame):
            return samples
        is_plain = all(x.dtype.kind in "biuf" and not x.hasnans for _, x in samples.items())
        if is_plain and self.table_encoder is None:
            return samples
        encoder = self.table_encoder or TableEncoder.from_frame(samples, fill_missing=True)
        if getattr(self, "sample_shape", (encoder.width,)) != (encoder.width,):
            raise InputError(
                f"The table is encoded as {encoder.width} features, but the {self.role} makes "
                f"{self.sample_shape}. Size the networks by the `width` of "
                "`TableEncoder.from_frame(frame, fill_missing=True)`, and give that encoder to the "
                "model as `table_encoder=`."
            )
        self.table_encoder = encoder
        return np.nan_to_num(encoder.encode(samples))

    def prepare_fit(self, options: Config, loss: Any) -> None:
        """Add `StopOnNaN` to the arguments of `fit`, and warn of samples out of reach."""
        callbacks = options["callbacks"] = list_callbacks(options["callbacks"])
        if not any(isinstance(callback, StopOnNaN) for callback in callbacks):
            callbacks.insert(0, StopOnNaN())  # first, so that checkpoints get the good weights
        samples = options["x"] if options["y"] is None else options["y"]
        if message := checks.beyond_sigmoid(self.role, self.network, samples):
            if loss == "binary_crossentropy":  # which has no meaning there
                raise InputError(message)
            warnings.warn(message, stacklevel=4)

    def generate(
        self,
        model: keras.Model,
        request: Any,
        seed: int | None,
        latents: Any,
        batch_size: int,
        truncation: float = 1.0,
    ) -> np.ndarray:
        """Return the model's samples for a count or for conditions."""
        inputs = self.inputs(request, seed, latents)
        if truncation != 1:
            if not (truncation >= 0 and self.latent_dim):
                raise InputError(
                    "`truncation` multiplies a model's latents, and must be a number from 0 up. "
                    f"Received: {truncation}, for `latent_dim={self.latent_dim}`"
                )
            latents, *conditions = tree.flatten(inputs)
            inputs = join(np.float32(truncation) * latents, *conditions)
        return model.predict(inputs, batch_size=batch_size, verbose=0).astype("float32")

    def unpack_batch(self, model: keras.Model, data: Nest) -> tuple[Tensor, Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        refuse(model, NO_WEIGHTS, sample_weight=sample_weight)
        return self.unpack(x, y)

    def unpack(self, x: Nest, y: Nest = None) -> tuple[Tensor, Tensor]:
        """Return a batch's conditions, or `None`, and its samples."""
        return None, checks.as_samples(x, self.sample_shape)


def join(*inputs: Any) -> Any:
    """Return a network's inputs: a list of those that exist, or the only one."""
    given = [x for x in inputs if x is not None]
    return given if len(given) > 1 else given[0]


_ORDER = "`fit` takes the conditions first, and then the samples."


class ConditionalSampler(Sampler):
    """Describes a generator that also takes conditions. Its data are `(conditions, samples)`.

    Args:
        sampler: The description of the network without its conditions.
        build_networks: Builds the model's networks for a symbolic batch of conditions. It is called
            once their shape is known, which for some networks only the data can tell.
        tokenizer: Lets conditions be sentences.
        classes: Lets conditions be class names.
        unit_images: Whether the network has learned from images with values from 0 to 1.
    """

    def __init__(
        self,
        sampler: Sampler,
        build_networks: Callable[[keras.KerasTensor], None],
        tokenizer: Tokenizer | None,
        classes: Sequence[str] | None,
        unit_images: bool,
    ) -> None:
        super().__init__(sampler.role, sampler.network, sampler.latent_dim, sampler.table_encoder)
        self.tokenizer = None if tokenizer is None else get_tokenizer(tokenizer)
        self.classes = None if classes is None else as_texts(classes)
        self.unit_images, self.is_built = unit_images, False
        self._build_networks = build_networks

    def build_for(self, shape: Shape, dtype: Any) -> None:
        if not self.is_built:
            self.shape, self.dtype = tuple(shape), "int32" if "int" in str(dtype) else "float32"
            self._build_networks(keras.KerasTensor((None, *shape), self.dtype))
            self.is_built = True

    def build_for_inputs(self, inputs: Nest) -> None:
        """Build for the network's inputs, if there are any. The last are the conditions."""
        if inputs is not None and (tensors := tree.flatten(inputs)):
            self.build_for(tensors[-1].shape[1:], tensors[-1].dtype)

    def get_build_config(self) -> Config | None:
        return {"shape": self.shape, "dtype": self.dtype} if self.is_built else None

    def get_config(self) -> Config:
        return config_of(self, "tokenizer", "classes", "unit_images")

    def input_specs(self) -> list[keras.InputSpec]:
        return [*super().input_specs(), input_spec("conditions", self.shape, self.dtype)]

    def inputs(self, conditions: Any, seed: int | None, latents: Any) -> Nest:
        conditions = self.encode(conditions)
        if latents is None and self.latent_dim is not None:
            latents = self.sample_latents(len(conditions), seed)
        if latents is not None and len(latents := self._check_latents(latents)) != len(conditions):
            raise InputError(f"There are {len(conditions)} conditions and {len(latents)} latents.")
        return join(latents, conditions)

    def prepare_data(self, x: Any, y: Any) -> Data:
        if y is not None:
            y = np.asarray(y) if isinstance(y, list) else self.encode_frame(y)
            self._refuse_swap(np.shape(x[:1])[1:], y.shape[1:])
            x, y = self.encode(x), self.check_samples(y)
        elif isinstance(x, list | np.ndarray):
            raise InputError(f"There are no samples. {_ORDER}")
        elif not self.is_built:
            first = x[0] if isinstance(x, keras.utils.PyDataset) else next(iter(x))
            self.encode(first[0])
            x = _put_back(first, x) if isinstance(x, GeneratorType) else x
        return Data(check_data(self._check_batch, x, y), y)

    def encode(self, given: Any) -> np.ndarray:
        """Check conditions, and return them as the networks take them."""
        values = np.atleast_1d(ops.convert_to_numpy(given) if ops.is_tensor(given) else given)
        if values.dtype.kind in "UO":
            values = (self._class_numbers if self.classes else self._token_ids)(values.tolist())
        self.build_for(values.shape[1:], values.dtype)
        self._check_conditions(values.shape[1:])
        values = self._scale_pixels(values)
        is_whole = values.ndim < 3 and np.array_equal(values, values.astype(int))
        if self.dtype == "int32" and values.ndim < 3 and not is_whole:
            raise InputError("Expected class numbers or token ids, and received fractions.")
        count = self._count_ids()
        if count and is_whole and (unknown := values[(values < 0) | (values >= count)]).size:
            raise InputError(f"Unknown class {unknown[0]}: the {self.role} knows 0 to {count - 1}.")
        return values

    def _count_ids(self) -> int:
        """Return how many classes or tokens there are, or 0 if the conditions are not ids."""
        if self.classes and self.shape in ((), (1,)):
            return len(self.classes)
        sizes = (layer.input_dim for layer in _embeddings(self.network))
        return max(sizes, default=0)

    def _scale_pixels(self, conditions: Any) -> Any:
        """Divide uint8 images by 255, for a network that takes values from 0 to 1."""
        takes_unit_images = self.unit_images or self.network.name == "unet"
        is_bytes = keras.backend.standardize_dtype(conditions.dtype) == "uint8"
        if not (takes_unit_images and is_bytes and conditions.ndim > 2):
            return conditions
        if isinstance(conditions, np.ndarray):
            return conditions.astype("float32") / 255
        return ops.cast(conditions, "float32") / 255

    def _check_batch(self, x: Any, y: Any, sample_weight: Any) -> None:
        given = as_array(x)
        if given.ndim < 3:
            self.encode(given)
        elif given.dtype.kind == "f" and given.size:
            self.unit_images = bool(given.min() >= 0 and given.max() <= 1)

    def _class_numbers(self, names: list[Any]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes or ())}
        if unknown := [name for name in names if name not in numbers]:
            raise InputError(f"Unknown class {unknown[0]!r}. Known: {listed(numbers, 30)}.")
        return np.array([numbers[name] for name in names], "int32")

    def _token_ids(self, texts: Any) -> np.ndarray:
        if self.tokenizer is None:
            raise InputError(
                "Give a class by its number, or give the model the names as `classes`. "
                "For sentences, give it a `tokenizer`."
            )
        blank = [self.tokenizer.unknown_id]
        rows = [self.tokenizer.encode(text) or blank for text in as_texts(texts)]
        self.build_for((None,), "int32")
        length = self.shape[0] or max(map(len, rows))
        return pad([row[:length] for row in rows], length, len(rows))

    def _refuse_swap(self, conditions: Shape, samples: Shape) -> None:
        fit = self.is_built and checks.fits(tuple(conditions), self.sample_shape)
        if fit and not checks.fits(tuple(samples), self.sample_shape):
            raise InputError(f"The conditions and the samples look swapped. {_ORDER}")

    def _check_conditions(self, shape: Shape) -> None:
        is_column = tuple(shape) == (1,) and not self.shape
        if not (is_column or checks.fits(tuple(shape), self.shape)):
            hint = "" if self.shape else ", which is a class's number and not one-hot"
            raise InputError(
                f"Expected conditions of shape {self.shape}{hint}. Received: {tuple(shape)}"
            )

    def unpack(self, x: Nest, y: Nest = None) -> tuple[Tensor, Tensor]:
        if y is None:
            raise InputError("Expected batches of `(conditions, samples)`.")
        self._refuse_swap(x.shape[1:], y.shape[1:])
        self._check_conditions(x.shape[1:])
        conditions = ops.cast(self._scale_pixels(x), self.dtype)
        samples = checks.as_samples(y, self.sample_shape)
        if self.dtype == "int32" and (count := self._count_ids()):
            samples = nan_if_any(samples, (conditions < 0) | (conditions >= count))
        return conditions, samples


def _embeddings(layer: keras.Layer) -> Iterator[keras.layers.Embedding]:
    if isinstance(layer, keras.layers.Embedding):
        yield layer
    for inner in getattr(layer, "layers", ()):
        yield from _embeddings(inner)


def _put_back(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    yield first
    yield from rest
