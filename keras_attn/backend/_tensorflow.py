from collections.abc import Callable

import keras
import tensorflow as tf
from keras import tree

from keras_attn.backend._arrays import taking_arrays
from keras_attn.backend._stateful import Stepping as Stepping
from keras_attn.types import Nest, Tensor, Variables

SEED_DTYPE = "int32"
HAS_XLA = True
EXPORTS_ANY_LENGTH = True


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], carry: Nest, xs: Nest
) -> tuple[Nest, Nest]:
    # `ops.scan` wants each y shaped like the carry, and a length known when it is traced.
    flat = tree.flatten(xs)
    length = flat[0].shape[0] or tf.shape(flat[0])[0]
    inputs = [tf.TensorArray(x.dtype, length, clear_after_read=False).unstack(x) for x in flat]

    def advance(index: Tensor, carry: Nest) -> tuple[Nest, Nest]:
        return step(carry, tree.pack_sequence_as(xs, [array.read(index) for array in inputs]))

    # One step ahead of the loop shows what the outputs look like; a graph prunes it.
    sample = advance(0, carry)[1]
    arrays = [tf.TensorArray(y.dtype, length, element_shape=y.shape) for y in tree.flatten(sample)]

    def body(index: Tensor, state: list[Tensor], arrays: list[Tensor]) -> Nest:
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
        maximum_iterations=length,
    )
    steps = flat[0].shape[:1]
    stacked = [tf.ensure_shape(a.stack(), steps.concatenate(a.element_shape)) for a in arrays]
    return tree.pack_sequence_as(carry, state), tree.pack_sequence_as(sample, stacked)


def compile_inference(
    function: Callable[..., Nest], layer: keras.Layer, loops: bool = False
) -> Callable[..., Nest]:
    uses_xla = loops or compiles_each_shape()
    return taking_arrays(tf.function(function, autograph=False, jit_compile=uses_xla))


def differentiate(
    function: Callable[[], tuple[Tensor, Nest]], variables: Variables, state: Variables = ()
) -> tuple[Nest, list[Tensor]]:
    sources = [variable.value for variable in variables]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        loss, extras = function()
    gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
    return extras, [tf.convert_to_tensor(gradient) for gradient in gradients]


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value = function(x)
    return tape.gradient(value, x, unconnected_gradients="zero")


def without_gradients(function: Callable[[], Tensor]) -> Tensor:
    return tf.stop_gradient(function())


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


def fused_dtypes() -> tuple[str, ...]:
    return ("float32",)


def device_name() -> str:
    for gpu in tf.config.get_visible_devices("GPU"):
        return tf.config.experimental.get_device_details(gpu).get("device_name", "GPU")
    return "CPU"


def compiles_each_shape() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))  # Keras turns XLA on only there
