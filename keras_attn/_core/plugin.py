"""What scores and alignments share: they are small layers that an attention layer owns."""

from typing import Any, Self

import keras

from keras_attn._core.types import Config, Shape, Tensor


def full_precision(dtype: str) -> str:
    """Give the dtype for scores and probabilities, which overflow in 16 bits."""
    return "float64" if dtype == "float64" else "float32"


def copy_initializer(initializer: Any) -> Any:
    """Copy an initializer: one instance gives every weight of a shape the same values."""
    if isinstance(initializer, keras.initializers.Initializer):
        return type(initializer).from_config(initializer.get_config())
    return initializer


def add_counter(layer: keras.Layer, name: str) -> keras.Variable:
    """Add an integer weight that starts at 0.

    Its dtype is `"int"`, which is int64 on TensorFlow: an int32 variable would stay on the host,
    where XLA on a GPU cannot reach it.
    """
    return layer.add_weight((), lambda *_, **__: 0, "int", trainable=False, name=name)


class Part(keras.Layer):
    """A layer that computes in full precision and is built by its owner."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dtype_policy = full_precision(self.compute_dtype)
        self.kernel_initializer: Any = "glorot_uniform"
        self.kernel_regularizer: Any = None

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        # Methods other than `call` run in the owner's scope, which would cast to 16 bits.
        return super().add_weight(*args, **{"autocast": False, **kwargs})

    def add_kernel(self, name: str, shape: Shape) -> keras.Variable:
        """Add a weight with the `kernel_initializer` and `kernel_regularizer` of the owner."""
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=copy_initializer(self.kernel_initializer),
            regularizer=self.kernel_regularizer,
        )

    def unbuilt_copy(self) -> Self:
        """Give a part with the same options and, once built, weights of its own."""
        return self.from_config({**self.get_config(), "name": None})

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None

    def get_build_config(self) -> None:
        return None  # otherwise it would be loaded built, and its owner's `build` would raise


class Plain:
    """Saved as its attributes, so a constructor must keep each argument under its own name."""

    def get_config(self) -> Config:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)
