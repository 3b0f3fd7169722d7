from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path

import jax
import keras

from keras_attn._core.types import Nest, Tensor, Variables
from keras_attn.backend._jax_convolutions import with_swapped_convolutions
from keras_attn.backend._shared import (
    DROPPED_BITS,
    cudnn_is_allowed,
    rounded_products,
    without_cudnn,
)
from keras_attn.backend._shared import barrier as barrier
from keras_attn.backend._shared import prepare_onnx as prepare_onnx

SEED_DTYPE = "uint32"
HAS_XLA = True
EXPORTS_ANY_LENGTH = True
_CACHE_BYTES = 2**29

scan = scan_in_turn = jax.lax.scan
comparable_noise = prompt_epochs = nullcontext


def map_recomputing(function: Callable[[Nest, Nest], Tensor], blocks: Nest, shared: Nest) -> Tensor:
    recomputed = jax.checkpoint(function, prevent_cse=False)
    return jax.lax.map(lambda block: recomputed(block, shared), blocks)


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
        return stateless(_values(layer.variables), *inputs)

    return run


def differentiate_each(
    function: Callable[[], tuple[list[Tensor], Nest]],
    groups: Sequence[Variables],
    state: Variables = (),
) -> tuple[Nest, list[list[Tensor]]]:
    variables = [*state, *chain(*groups)]

    def stateless(*values: list[Tensor]) -> tuple[list[Tensor], Nest]:
        (losses, extras), changed = _isolated(
            function, variables, [*_values(state), *chain(*values)]
        )
        return losses, (extras, changed)

    def differentiate() -> Nest:
        losses, pull_back, aside = jax.vjp(stateless, *map(_values, groups), has_aux=True)
        gradients = []
        for index in range(len(groups)):  # XLA prunes the gradients at the other groups
            one_hot = [jax.numpy.full_like(x, place == index) for place, x in enumerate(losses)]
            gradients.append(pull_back(one_hot)[index])
        return gradients, aside

    is_compiled = any(map(is_traced, _values(variables)))
    if is_compiled and jax.default_backend() == "cpu":
        gradients, (extras, changed) = with_swapped_convolutions(differentiate)
    else:
        gradients, (extras, changed) = differentiate()
    _assign(variables, changed)
    return extras, gradients


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with without_cudnn():
        return jax.grad(function)(x)


def without_gradients(function: Callable[[], Tensor]) -> Tensor:
    return jax.lax.stop_gradient(function())


def apply_gradients(
    optimizer: keras.Optimizer, gradients: list[Tensor], variables: Variables
) -> None:
    if gradients:
        updated = optimizer.stateless_apply(
            _values(optimizer.variables), gradients, _values(variables)
        )
        _assign([*variables, *optimizer.variables], [*updated[0], *updated[1]])


def when(condition: Tensor, function: Callable[[], None], state: Variables) -> None:
    def run(values: list[Tensor]) -> list[Tensor]:
        return _isolated(function, state, values)[1]

    _assign(state, jax.lax.cond(condition, run, lambda values: values, _values(state)))


def train_step(self: keras.Model, state: Nest, data: Nest) -> tuple[Nest, Nest]:
    groups = (self.trainable_variables, self.non_trainable_variables, self.optimizer.variables)
    return _step(self, (*groups, self.metrics_variables), state, data, True)


def test_step(self: keras.Model, state: Nest, data: Nest) -> tuple[Nest, Nest]:
    groups = (self.trainable_variables, self.non_trainable_variables, self.metrics_variables)
    return _step(self, groups, state, data, False)


def _step(
    model: keras.Model, groups: Nest, state: Nest, data: Nest, is_training: bool
) -> tuple[Nest, Nest]:
    values, structure = jax.tree.flatten(state)
    variables = [variable for group in groups for variable in group]
    logs, values = _isolated(lambda: model.stateful_step(data, is_training), variables, values)
    return logs, jax.tree.unflatten(structure, values)


def _isolated(
    function: Callable[[], Nest], variables: Variables, values: list[Tensor]
) -> tuple[Nest, list[Tensor]]:
    """Run with the variables at these values. Gives the result, and the values they end with."""
    mapping = list(zip(variables, values, strict=True))
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        result = function()
    return result, [scope.get_current_value(variable) for variable in variables]


def _values(variables: Variables) -> list[Tensor]:
    return [variable.value for variable in variables]


def _assign(variables: Variables, values: list[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def argmax(x: Tensor) -> Tensor:
    return jax.numpy.argmax(x, -1)


def is_traced(x: Tensor) -> bool:
    return isinstance(x, jax.core.Tracer)


def exact_einsum(formula: str, a: Tensor, b: Tensor) -> Tensor:
    a, b = keras.ops.convert_to_tensor(a), keras.ops.convert_to_tensor(b)
    return jax.numpy.einsum(formula, a, b, precision="highest")


def fused_dtypes() -> tuple[str, ...]:
    if jax.default_backend() == "cpu":
        return ("float32", "bfloat16")
    return ("float32", "bfloat16", "float16")


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, *, mask: Tensor, scale: float | None, is_causal: bool
) -> Tensor:
    # Keras tries cuDNN's kernel in 16 bits without checking that it takes the mask. It takes only
    # one of the whole (Tq, Tv), and has a gradient for that only if both lengths are even.
    lengths = query.shape[1], key.shape[1]
    is_suited = cudnn_is_allowed() and query.dtype != "float32"
    if is_suited and mask is not None:
        is_suited = all(isinstance(length, int) and length % 2 == 0 for length in lengths)
        mask = jax.numpy.broadcast_to(mask, (len(query), 1, *lengths)) if is_suited else mask
    return keras.ops.dot_product_attention(
        query,
        key,
        value,
        mask=mask,
        scale=scale,
        is_causal=is_causal,
        flash_attention=None if is_suited else False,
    )


def has_flash_attention(dtype: str) -> bool:
    return dtype != "float32" and can_use_cudnn()


def can_use_cudnn() -> bool:
    is_sharded = keras.distribution.distribution() is not None  # XLA cannot divide a custom call
    return cudnn_is_allowed() and jax.default_backend() == "gpu" and not is_sharded


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, RuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)


def gpu_conditions() -> AbstractContextManager[None]:
    def rounded(x: Tensor) -> Tensor:
        return jax.lax.reduce_precision(x, 8, 23 - DROPPED_BITS)

    return rounded_products(jax.numpy, ("matmul", "einsum", "tensordot"), rounded)


def keep_compilations(folder: Path) -> None:
    if jax.config.jax_compilation_cache_dir is None:  # or the user has settings of their own
        jax.config.update("jax_compilation_cache_dir", str(folder / "jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def device_name() -> str:
    device = jax.devices()[0]
    return "CPU" if device.platform == "cpu" else device.device_kind


def compiles_each_shape() -> bool:
    return True
