from collections.abc import Callable, Sequence

import keras
import torch
from keras import tree

from keras_attn.types import Nest, Tensor

SEED_DTYPE = "int32"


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
    return torch.no_grad()(function)


def value_and_gradients(
    function: Callable[[], Tensor], variables: Sequence[keras.Variable]
) -> tuple[Tensor, list[Tensor]]:
    value = function()
    sources = [variable.value for variable in variables]
    return value.detach(), list(torch.autograd.grad(value, sources, materialize_grads=True))


def is_traced(x: Tensor) -> bool:
    return torch.compiler.is_compiling() or getattr(x, "is_meta", False)


def device_name() -> str:
    device = keras.ops.zeros(()).device
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def compiles_each_shape() -> bool:
    return False
