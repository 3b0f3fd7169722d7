"""Calling a layer's other methods, such as `start` and `step`, on Keras' symbolic inputs."""

from typing import Any

import keras
from keras import tree

from keras_attn import registry
from keras_attn._core.types import Config, Nest, Tensor


def is_symbolic(*nests: Nest) -> bool:
    return any(isinstance(x, keras.KerasTensor) for x in tree.flatten(nests))


def as_shared(layer: keras.Layer) -> Config:
    """Keras loses the mark of a shared layer on its first, nested use, and would load copies."""
    return {**keras.saving.serialize_keras_object(layer), "shared_object_id": id(layer)}


@keras.saving.register_keras_serializable("keras_attn")
class MethodCall(keras.Layer):
    """Wraps one call of a layer's method for a functional model, whose nodes must be layers.

    It takes the method's tensors by name, with a nested one as a flat list, and returns a flat
    list.
    """

    def __init__(self, layer: Any, method: str, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.layer, self.method = registry.get("layer", layer), method
        self.dtype_policy = self.layer.dtype_policy

    def __call__(self, arguments: dict[str, Nest], **kwargs: Any) -> list[Tensor]:
        flat = {
            name: tree.flatten(value) if tree.is_nested(value) else value
            for name, value in arguments.items()
            if value is not None
        }
        return super().__call__(flat, **kwargs)

    def build(self, arguments_shape: Any) -> None:
        pass  # the layer has its weights already

    def call(self, arguments: dict[str, Nest], training: bool | None = None) -> list[Tensor]:
        options = {"training": training} if self.method in ("step", "attend") else {}
        found = getattr(self.layer, self.method)(**arguments, **options)
        return [x for x in tree.flatten(found) if x is not None]

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> None:
        return None

    def get_config(self) -> Config:
        return {**super().get_config(), "layer": as_shared(self.layer), "method": self.method}
