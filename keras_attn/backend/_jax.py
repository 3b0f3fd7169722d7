from collections.abc import Callable, Sequence

import jax
import keras

from keras_attn.types import Nest, Tensor

SEED_DTYPE = "uint32"

scan = jax.lax.scan


def compile_inference(
    function: Callable[..., Nest], layer: keras.Layer, loops: bool = False
) -> Callable[..., Nest]:
    # The weights are arguments: as constants they would go stale at the next training step.
    @jax.jit
    def stateless(values: list[Tensor], *inputs: Nest) -> Nest:
        with keras.StatelessScope(list(zip(layer.variables, values, strict=True))):
            return function(*inputs)

    def run(*inputs: Nest) -> Nest:
        if getattr(layer, "_jax_state_synced", True) is False:
            layer.jax_state_sync()  # during `fit`, the variables are emptied to save memory
        return stateless([variable.value for variable in layer.variables], *inputs)

    return run


def value_and_gradients(
    function: Callable[[], Tensor], variables: Sequence[keras.Variable]
) -> tuple[Tensor, list[Tensor]]:
    def stateless(values: list[Tensor]) -> Tensor:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function()

    return jax.value_and_grad(stateless)([variable.value for variable in variables])


def is_traced(x: Tensor) -> bool:
    return isinstance(x, jax.core.Tracer)


def device_name() -> str:
    device = jax.devices()[0]
    return "CPU" if device.platform == "cpu" else device.device_kind


def compiles_each_shape() -> bool:
    return True
