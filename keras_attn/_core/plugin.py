"""Base classes of plugins: small layers that an attention layer owns, and plain objects."""

from typing import Any, Self

import keras

from keras_attn._core.types import Config, Shape, Tensor


def full_precision(dtype: str) -> str:
    """Return the dtype for scores and probabilities, which overflow in 16 bits."""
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
    """Base class of scores, alignments and positions: a full-precision layer that its owner builds.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dtype_policy = full_precision(self.compute_dtype)
        self.kernel_initializer: Any = "glorot_uniform"
        self.kernel_regularizer: Any = None

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        """Add a weight that is not cast to 16 bits under mixed precision.

        Args:
            *args: Positional arguments of `keras.Layer.add_weight`.
            **kwargs: Its keyword arguments. Here `autocast` is false by default.

        Returns:
            The new variable.
        """
        # Methods other than `call` run in the owner's scope, which would cast to 16 bits.
        return super().add_weight(*args, **{"autocast": False, **kwargs})

    def add_kernel(self, name: str, shape: Shape) -> keras.Variable:
        """Add a weight with the `kernel_initializer` and `kernel_regularizer` of the owner.

        Args:
            name: The name of the weight.
            shape: The shape of the weight.

        Returns:
            The new trainable variable.
        """
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=copy_initializer(self.kernel_initializer),
            regularizer=self.kernel_regularizer,
        )

    def unbuilt_copy(self) -> Self:
        """Copy this layer's configuration, without its weights.

        Returns:
            A new, unbuilt instance, which makes weights of its own when it is built.
        """
        return self.from_config({**self.get_config(), "name": None})

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None

    def get_build_config(self) -> None:
        return None  # otherwise it would be loaded built, and its owner's `build` would raise


class Plain:
    """Base class of plugins that have no weights, whose config is their public attributes.

    The constructor must therefore store each argument under its own name.
    """

    def get_config(self) -> Config:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)


def config_of(owner: Any, *names: str) -> Config:
    """Serialize some attributes for `get_config`."""
    return {name: keras.saving.serialize_keras_object(getattr(owner, name)) for name in names}


def settings_from(arguments: Config, *left_out: str) -> Config:
    """Return a constructor's arguments to save, given its `locals()` before it assigns any."""
    skipped = ("self", "__class__", "kwargs", "embeddings", *left_out)
    return {name: value for name, value in arguments.items() if name not in skipped}
