from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from keras import tree
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter

from keras_attn._core.types import Nest, Tensor, Variables
from keras_attn.backend._shared import cudnn_is_allowed, taking_arrays, without_cudnn
from keras_attn.backend._shared import keep_compilations as keep_compilations
from keras_attn.backend._shared import test_step as test_step
from keras_attn.backend._shared import train_step as train_step
from keras_attn.backend._tensorflow_gpu import comparable_noise as comparable_noise
from keras_attn.backend._tensorflow_gpu import gpu_conditions as gpu_conditions
from keras_attn.backend._tensorflow_gpu import has_gpu, has_tf32, is_inside_xla, xla_is_allowed
from keras_attn.backend._tensorflow_onnx import prepare_onnx as prepare_onnx

SEED_DTYPE = "int32"
HAS_XLA = True
EXPORTS_ANY_LENGTH = True


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]],
    carry: Nest,
    xs: Nest,
    parallel_iterations: int = 10,
) -> tuple[Nest, Nest]:
    # `ops.scan` wants each y shaped like the carry, and a length known when it is traced.
    flat = tree.flatten(xs)
    length = flat[0].shape[0] or tf.shape(flat[0])[0]
    inputs = [tf.TensorArray(x.dtype, length, clear_after_read=False).unstack(x) for x in flat]

    def advance(index: Tensor, carry: Nest) -> tuple[Nest, Nest]:
        return step(carry, tree.pack_sequence_as(xs, [array.read(index) for array in inputs]))

    is_compiled = is_inside_xla()
    # One step ahead of the loop shows what the outputs look like; a graph prunes it.
    sample = advance(0, carry)[1]
    arrays = [tf.TensorArray(y.dtype, length, element_shape=y.shape) for y in tree.flatten(sample)]

    def body(index: Tensor, state: list[Tensor], arrays: list[Tensor]) -> Nest:
        with _static_transposes() if is_compiled else nullcontext():
            new_carry, ys = advance(index, tree.pack_sequence_as(carry, state))
        new_state = [
            tf.ensure_shape(new, old.shape)
            for new, old in zip(tree.flatten(new_carry), state, strict=True)
        ]
        written = [a.write(index, y) for a, y in zip(arrays, tree.flatten(ys), strict=True)]
        return index + 1, new_state, written

    _, state, arrays = tf.while_loop(
        lambda index, *_: index < length,
        body,
        (0, tree.flatten(carry), arrays),
        parallel_iterations=parallel_iterations,
        maximum_iterations=length,
    )
    steps = flat[0].shape[:1]
    stacked = [tf.ensure_shape(a.stack(), steps.concatenate(a.element_shape)) for a in arrays]
    return tree.pack_sequence_as(carry, state), tree.pack_sequence_as(sample, stacked)


scan_in_turn = partial(scan, parallel_iterations=2)  # one step alone leaves cores idle


def barrier(nest: Nest) -> Nest:
    @tf.custom_gradient
    def wait(*tensors: Tensor) -> Nest:
        return tf.tuple(list(tensors)), lambda *gradients: tf.tuple(list(gradients))

    return tree.pack_sequence_as(nest, wait(*tree.flatten(nest)))


def map_recomputing(function: Callable[[Nest, Nest], Tensor], blocks: Nest, shared: Nest) -> Tensor:
    # Inside a loop, `tf.recompute_grad` would keep a copy of the shared tensors for each block.
    def floats(tensors: Nest) -> Nest:
        return {name: x for name, x in tensors.items() if x.dtype.is_floating}

    @tf.custom_gradient
    def run(*flat: Tensor) -> Nest:
        new_blocks, new_shared = tree.pack_sequence_as([floats(blocks), floats(shared)], flat)
        all_blocks, all_shared = blocks | new_blocks, shared | new_shared

        def gradient(upstream: Tensor, variables: Variables | None = None) -> Nest:
            def add_block(sums: Nest, given: Nest) -> Nest:
                block, own_upstream = given
                inside = tree.map_structure(tf.identity, all_shared)
                sources = [floats(block), [floats(inside), list(variables or ())]]
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch(sources)
                    output = function(block, inside)
                found = tape.gradient(output, sources, own_upstream, unconnected_gradients="zero")
                of_block, of_all = tf.nest.map_structure(tf.convert_to_tensor, found)
                return tree.map_structure(tf.add, sums, of_all), of_block

            zeros = tf.nest.map_structure(tf.zeros_like, [new_shared, list(variables or ())])
            # Or the loop would recompute its first block at once, and hold it until this arrives.
            given = barrier((all_blocks, tf.convert_to_tensor(upstream)))
            (of_shared, of_variables), of_blocks = scan(
                add_block, zeros, given, parallel_iterations=1
            )
            gradients = tree.flatten([of_blocks, of_shared])
            return (gradients, of_variables) if variables else gradients

        def apply(nothing: Nest, block: Nest) -> Nest:
            return nothing, function(block, all_shared)

        return scan(apply, (), all_blocks, parallel_iterations=1)[1], gradient

    return run(*tree.flatten([floats(blocks), floats(shared)]))


def _static_transposes() -> AbstractContextManager[None]:
    """Let XLA differentiate `tf.tensordot` in a loop, which Keras uses for `Dense` on a sequence.

    Where a size is unknown, it computes its permutation in the graph. The loop's gradient would
    read that from a stack of past steps, and XLA demands a constant.
    """
    graph = tf.compat.v1.get_default_graph()
    return graph.gradient_override_map({"Transpose": "KerasAttnStaticTranspose"})


@tf.RegisterGradient("KerasAttnStaticTranspose")
def _transpose_gradient(operation: tf.Operation, gradient: Tensor) -> list[Tensor]:
    known = tf.get_static_value(operation.inputs[1])
    inverse = (
        tf.math.invert_permutation(operation.inputs[1]) if known is None else np.argsort(known)
    )
    return [tf.transpose(gradient, inverse), None]


def compile_inference(
    function: Callable[..., Nest], layer: keras.Layer, loops: bool = False
) -> Callable[..., Nest]:
    is_wanted = loops or (has_gpu() and getattr(layer, "jit_compile", True))
    uses_xla = bool(is_wanted) and xla_is_allowed(layer)
    return taking_arrays(tf.function(function, autograph=False, jit_compile=uses_xla))


def differentiate_each(
    function: Callable[[], tuple[list[Tensor], Nest]],
    groups: Sequence[Variables],
    state: Variables = (),
) -> tuple[Nest, list[list[Tensor]]]:
    sources = [[variable.value for variable in group] for group in groups]
    with tf.GradientTape(persistent=len(groups) > 1, watch_accessed_variables=False) as tape:
        tape.watch(sources)
        losses, extras = function()
    return extras, [
        [*map(tf.convert_to_tensor, tape.gradient(loss, own, unconnected_gradients="zero"))]
        for loss, own in zip(losses, sources, strict=True)
    ]


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape, without_cudnn():
        tape.watch(x)
        value = function(x)
    return tape.gradient(value, x, unconnected_gradients="zero")


def without_gradients(function: Callable[[], Tensor]) -> Tensor:
    return tf.nest.map_structure(tf.stop_gradient, function())


def apply_gradients(
    optimizer: keras.Optimizer, gradients: list[Tensor], variables: Variables
) -> None:
    optimizer.apply(gradients, variables)


def when(condition: Tensor, function: Callable[[], None], state: Variables) -> None:
    tf.cond(condition, function, lambda: None)


def argmax(x: Tensor) -> Tensor:
    return tf.argmax(x, -1, tf.int32)


def is_traced(x: Tensor) -> bool:
    return tf.is_symbolic_tensor(x)


def exact_einsum(formula: str, a: Tensor, b: Tensor) -> Tensor:
    if not has_tf32():
        return keras.ops.einsum(formula, a, b)
    # TensorFlow's only switch for TF32 is for the whole program.
    return tf.cast(tf.einsum(formula, tf.cast(a, "float64"), tf.cast(b, "float64")), a.dtype)


def fused_dtypes() -> tuple[str, ...]:
    return ()  # Keras' stand-in for a kernel is slower here than our own operations


fused_attention = keras.ops.dot_product_attention


def has_flash_attention(dtype: str) -> bool:
    return False


def can_use_cudnn() -> bool:
    # XLA cannot compile the kernel, and compiles the whole loop itself.
    has_card = bool(tf.config.get_visible_devices("GPU"))
    return cudnn_is_allowed() and has_card and not is_inside_xla()


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


def prompt_epochs() -> AbstractContextManager[Any]:
    # The thread that tunes a pipeline sleeps for ever longer, and closing the pipeline may have to
    # wait for it: up to as long again as the epoch took. One generator leaves nothing to tune.
    usual, options = PyDatasetAdapter.get_tf_dataset, tf.data.Options()
    options.autotune.enabled = False
    return patch.object(
        PyDatasetAdapter, "get_tf_dataset", lambda self: usual(self).with_options(options)
    )


def device_name() -> str:
    if gpus := tf.config.get_visible_devices("GPU"):
        return tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")
    return "CPU"


def compiles_each_shape() -> bool:
    return has_gpu() and xla_is_allowed()  # Keras turns XLA on only there
