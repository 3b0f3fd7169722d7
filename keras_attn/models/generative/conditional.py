"""Generating what a condition asks for: a class, a vector, an image or a sentence."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.errors import InputError
from keras_attn.models.fit_arguments import as_array
from keras_attn.models.generative import checks
from keras_attn.models.generative.model import Generative, join
from keras_attn.models.model import batch_of, flag_unknown_ids

_ORDER = "`fit` takes the conditions first, and then the samples."


class Conditional(Generative):
    """Trains on `(conditions, samples)`."""

    built: bool

    def _expect_conditions(self, tokenizer: Tokenizer | None, classes: Any) -> None:
        self._learned_unit_images = False
        self.classes = None if classes is None else as_texts(classes)
        self.tokenizer = None if tokenizer is None else get_tokenizer(tokenizer)
        if declared := getattr(getattr(self, self._maker_name), "inputs", None):
            self._build_for(declared[-1].shape[1:], declared[-1].dtype)

    def _build_for(self, condition_shape: Shape, dtype: Any) -> None:
        if self.built:
            return
        self.condition_shape = tuple(condition_shape)
        self.condition_dtype = "int32" if "int" in str(dtype) else "float32"
        self._build_networks(keras.KerasTensor((None, *condition_shape), self.condition_dtype))
        self.built = True

    def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> Tensor:
        conditions = keras.tree.flatten(inputs)[-1]
        self._build_for(conditions.shape[1:], conditions.dtype)
        return super().__call__(inputs, *args, **kwargs)

    def _served_inputs(self) -> list[keras.InputSpec]:
        conditions = batch_of("conditions", self.condition_shape, self.condition_dtype)
        return [*super()._served_inputs(), conditions]

    def generate(
        self,
        conditions: Any,
        seed: int | None = None,
        *,
        latents: Any = None,
        batch_size: int = 256,
    ) -> np.ndarray:
        """Make a sample for each condition, from new latents or from the given ones."""
        conditions = self.encode_conditions(conditions)
        if latents is None and self.latent_dim is not None:
            latents = self.sample_latents(len(conditions), seed)
        if latents is not None and len(latents := self._check_latents(latents)) != len(conditions):
            raise InputError(f"There are {len(conditions)} conditions and {len(latents)} latents.")
        return self._run(join(latents, conditions), batch_size)

    def _for_keras(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Turn strings into ids, and build the networks if only the data can say how."""
        if y is not None:
            y = np.asarray(y) if isinstance(y, list) else y
            self._refuse_swap(np.shape(x[:1])[1:], y.shape[1:])
            return self.encode_conditions(x), checks.check_samples(y, self.sample_shape)
        if isinstance(x, list | np.ndarray):
            raise InputError(f"There are no samples. {_ORDER}")
        if not self.built:
            first = x[0] if isinstance(x, keras.utils.PyDataset) else next(iter(x))
            self.encode_conditions(first[0])
            x = _put_back(first, x) if isinstance(x, GeneratorType) else x
        return x, None

    def encode_conditions(self, given: Any) -> np.ndarray:
        """Check conditions, and give them as the networks take them."""
        values = np.atleast_1d(ops.convert_to_numpy(given) if ops.is_tensor(given) else given)
        if values.dtype.kind in "UO":
            values = (self._class_numbers if self.classes else self._token_ids)(values.tolist())
        if not self.built:
            self._build_for(values.shape[1:], values.dtype)
        self._check_conditions(values.shape[1:])
        values = self._scale_pixels(values)
        is_whole = values.ndim < 3 and np.array_equal(values, values.astype(int))
        if self.condition_dtype == "int32" and values.ndim < 3 and not is_whole:
            raise InputError("Expected class numbers or token ids, and received fractions.")
        count = self._count_ids()
        if count and is_whole and (unknown := values[(values < 0) | (values >= count)]).size:
            raise InputError(
                f"Unknown class {unknown[0]}: the {self._maker_name} knows 0 to {count - 1}."
            )
        return values

    def _count_ids(self) -> int:
        """Give how many classes or tokens there are, or 0 if the conditions are not ids."""
        if self.classes and self.condition_shape in ((), (1,)):
            return len(self.classes)
        sizes = (layer.input_dim for layer in _embeddings(getattr(self, self._maker_name)))
        return max(sizes, default=0)

    def _scale_pixels(self, conditions: Any) -> Any:
        """Divide uint8 images by 255, for a network that takes values from 0 to 1."""
        takes_unit_images = (
            self._learned_unit_images or getattr(self, self._maker_name).name == "unet"
        )
        is_bytes = (
            conditions.ndim > 2 and keras.backend.standardize_dtype(conditions.dtype) == "uint8"
        )
        if not (takes_unit_images and is_bytes):
            return conditions
        if isinstance(conditions, np.ndarray):
            return conditions.astype("float32") / 255
        return ops.cast(conditions, "float32") / 255

    def _check_batch(self, x: Any, y: Any, sample_weight: Any) -> None:  # type: ignore[override]
        given = as_array(x)
        if given.ndim < 3:
            self.encode_conditions(given)
        elif given.dtype.kind == "f" and given.size:
            self._learned_unit_images = bool(given.min() >= 0 and given.max() <= 1)

    def _class_numbers(self, names: list[Any]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes or ())}
        for name in (name for name in names if name not in numbers):
            raise InputError(f"Unknown class {name!r}. Known: {', '.join(numbers)}.")
        return np.array([numbers[name] for name in names], "int32")

    def _token_ids(self, texts: Any) -> np.ndarray:
        if self.tokenizer is None:
            raise InputError(
                "Give a class by its number, or give the model the names as `classes`. "
                "For sentences, give it a `tokenizer`."
            )
        rows = [self.tokenizer.encode(text) or [Tokenizer.unknown_id] for text in as_texts(texts)]
        self._build_for((None,), "int32")
        length = self.condition_shape[0] or max(map(len, rows))
        return pad([row[:length] for row in rows], length, len(rows))

    def _refuse_swap(self, conditions: Shape, samples: Shape) -> None:
        fit = self.built and checks.fits(tuple(conditions), self.sample_shape)
        if fit and not checks.fits(tuple(samples), self.sample_shape):
            raise InputError(f"The conditions and the samples look swapped. {_ORDER}")

    def _check_conditions(self, shape: Shape) -> None:
        is_column = tuple(shape) == (1,) and not self.condition_shape
        if not (is_column or checks.fits(tuple(shape), self.condition_shape)):
            hint = "" if self.condition_shape else ", which is a class's number and not one-hot"
            raise InputError(
                f"Expected conditions of shape {self.condition_shape}{hint}. "
                f"Received: {tuple(shape)}"
            )

    def _unpack(self, x: Nest, y: Nest) -> tuple[Tensor, Tensor]:
        if y is None:
            raise InputError("Expected batches of `(conditions, samples)`.")
        self._refuse_swap(x.shape[1:], y.shape[1:])
        self._check_conditions(x.shape[1:])
        conditions = ops.cast(self._scale_pixels(x), self.condition_dtype)
        samples = checks.as_samples(y, self.sample_shape)
        if self.condition_dtype == "int32" and (count := self._count_ids()):
            samples = flag_unknown_ids(samples, (conditions < 0) | (conditions >= count))
        return conditions, samples

    def get_build_config(self) -> Config | None:
        if not self.built:
            return None
        return {"shape": self.condition_shape, "dtype": self.condition_dtype}

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["learned_unit_images"] = np.array(self._learned_unit_images, "uint8")

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        if "learned_unit_images" in list(store.keys()):
            self._learned_unit_images = bool(store["learned_unit_images"][...])

    def build_from_config(self, config: Config) -> None:
        self._build_for(config["shape"], config["dtype"])


def _embeddings(layer: keras.Layer) -> Iterator[keras.layers.Embedding]:
    if isinstance(layer, keras.layers.Embedding):
        yield layer
    for inner in getattr(layer, "layers", ()):
        yield from _embeddings(inner)


def _put_back(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    yield first
    yield from rest
