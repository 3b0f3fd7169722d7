"""A function of a model's, in the form that Keras' exporters take."""

from collections.abc import Callable

import keras

from keras_attn._core.types import Tensor


class Endpoint(keras.Model):
    """`function` takes a tensor for each of `specs`, and returns its outputs by name."""

    def __init__(
        self,
        model: keras.Model,
        function: Callable[..., dict[str, Tensor]],
        specs: list[keras.InputSpec],
    ) -> None:
        super().__init__(dtype="float32")
        self.model, self.function, self.specs = model, function, specs
        self.built = True

    def call(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        return self.function(*keras.tree.flatten(inputs))

    def output_specs(self) -> list[keras.InputSpec]:
        found = self([keras.KerasTensor(spec.shape, spec.dtype) for spec in self.specs])
        return [keras.InputSpec(x.dtype, x.shape, name=name) for name, x in found.items()]
