from collections.abc import Callable

import keras
import torch
from keras import tree
from torch.nn.attention import SDPBackend, sdpa_kernel

from keras_attn.backend._arrays import taking_arrays
from keras_attn.backend._stateful import Stepping as Stepping
from keras_attn.types import Nest, Tensor, Variables

SEED_DTYPE = "int32"
HAS_XLA = False
EXPORTS_ANY_LENGTH = False  # Keras traces one step, and the loop is gone


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], carry: Nest, xs: Nest
) -> tuple[Nest, Nest]:
    # `ops.scan` indexes each step, and every index gets a gradient as large as the whole sequence.
    outputs = []
    for x in zip(*(x.unbind() for x in tree.flatten(xs)), strict=True):
        carry, y = step(carry, tree.pack_sequence_as(xs, x))
        outputs.append(y)
    return carry, tree.map_structure(lambda *ys: torch.stack(ys), *outputs)


def compile_inference(
    function: Callable[..., Nest], layer: keras.Layer, loops: bool = False
) -> Callable[..., Nest]:
    return torch.no_grad()(taking_arrays(function))


def differentiate(
    function: Callable[[], tuple[Tensor, Nest]], variables: Variables, state: Variables = ()
) -> tuple[Nest, list[Tensor]]:
    loss, extras = function()
    sources = [variable.value for variable in variables]
    gradients = torch.autograd.grad(loss, sources, materialize_grads=True) if sources else ()
    return tree.map_structure(torch.detach, extras), list(gradients)


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    # `evaluate` may have turned gradients off, and fused attention has no second derivative.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x), x, create_graph=True, materialize_grads=True)[0]


def without_gradients(function: Callable[[], Tensor]) -> Tensor:
    with torch.no_grad():
        return function()


def apply_gradients(
    optimizer: keras.Optimizer, gradients: list[Tensor], variables: Variables
) -> None:
    with torch.no_grad():
        optimizer.apply(gradients, variables)


def when(condition: Tensor, function: Callable[[], None], state: Variables) -> None:
    if condition:
        function()


def argmax(x: Tensor) -> Tensor:
    return torch.argmax(x, -1).int()


def is_traced(x: Tensor) -> bool:
    return torch.compiler.is_compiling() or getattr(x, "is_meta", False)


def fused_dtypes() -> tuple[str, ...]:
    return ("float32", "bfloat16", "float16")


def device_name() -> str:
    device = keras.ops.zeros(()).device
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def compiles_each_shape() -> bool:
    return False
