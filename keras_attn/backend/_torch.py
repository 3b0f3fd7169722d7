from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import keras
import torch
from keras import tree
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from keras_attn._core.types import Nest, Tensor, Variables
from keras_attn.backend._shared import (
    DROPPED_BITS,
    cudnn_is_allowed,
    rounded_products,
    taking_arrays,
    without_cudnn,
)
from keras_attn.backend._shared import barrier as barrier
from keras_attn.backend._shared import keep_compilations as keep_compilations
from keras_attn.backend._shared import prepare_onnx as prepare_onnx
from keras_attn.backend._shared import test_step as test_step
from keras_attn.backend._shared import train_step as train_step
from keras_attn.backend._torch_kernels import direct_kernels

SEED_DTYPE = "int32"
HAS_XLA = False
EXPORTS_ANY_LENGTH = False  # Keras traces one step, and the loop is gone

comparable_noise = prompt_epochs = nullcontext
_is_imitating_gpu = False


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], carry: Nest, xs: Nest
) -> tuple[Nest, Nest]:
    # `ops.scan` indexes each step, and every index gets a gradient as large as the whole sequence.
    outputs = []
    is_flat = _is_flat(xs)
    for x in zip(*(x.unbind() for x in tree.flatten(xs)), strict=True):
        carry, y = step(carry, x if is_flat else tree.pack_sequence_as(xs, x))
        outputs.append(y)
    if _is_flat(outputs[0]):
        return carry, tuple(map(torch.stack, zip(*outputs, strict=True)))
    return carry, tree.map_structure(lambda *ys: torch.stack(ys), *outputs)


def _is_flat(nest: Nest) -> bool:
    """Such a tuple needs no `keras.tree`, which can take longer than a small step."""
    return type(nest) is tuple and all(map(torch.is_tensor, nest))


scan_in_turn = scan


def map_recomputing(function: Callable[[Nest, Nest], Tensor], blocks: Nest, shared: Nest) -> Tensor:
    def recomputed(nothing: Nest, block: Nest) -> tuple[Nest, Tensor]:
        return nothing, checkpoint(function, block, shared, use_reentrant=False)

    return scan(recomputed, (), blocks)[1]


def compile_inference(
    function: Callable[..., Nest], layer: keras.Layer, loops: bool = False
) -> Callable[..., Nest]:
    return torch.no_grad()(taking_arrays(function))


def differentiate_each(
    function: Callable[[], tuple[list[Tensor], Nest]],
    groups: Sequence[Variables],
    state: Variables = (),
) -> tuple[Nest, list[list[Tensor]]]:
    with direct_kernels(with_products=not _is_imitating_gpu):
        losses, extras = function()

    def gradients(index: int) -> list[Tensor]:
        if not (sources := [variable.value for variable in groups[index]]):
            return []
        options = {"retain_graph": index < len(groups) - 1, "materialize_grads": True}
        return [*torch.autograd.grad(losses[index], sources, **options)]

    return tree.map_structure(torch.detach, extras), [*map(gradients, range(len(groups)))]


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    # `evaluate` may have turned gradients off, and fused attention has no second derivative.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), without_cudnn():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x), x, create_graph=True, materialize_grads=True)[0]


def without_gradients(function: Callable[[], Tensor]) -> Tensor:
    with torch.no_grad(), direct_kernels(with_products=not _is_imitating_gpu):
        return function()


def apply_gradients(
    optimizer: keras.Optimizer, gradients: list[Tensor], variables: Variables
) -> None:
    # Muon's update is mostly matrix products.
    without_gradients(lambda: optimizer.apply(gradients, variables))


def when(condition: Tensor, function: Callable[[], None], state: Variables) -> None:
    if condition:
        function()


def argmax(x: Tensor) -> Tensor:
    return torch.argmax(x, -1).int()


def is_traced(x: Tensor) -> bool:
    return torch.compiler.is_compiling() or getattr(x, "is_meta", False)


def exact_einsum(formula: str, a: Tensor, b: Tensor) -> Tensor:
    a, b = keras.ops.convert_to_tensor(a), keras.ops.convert_to_tensor(b)
    # PyTorch uses TF32 only in a program that has asked for it, and has no switch for one product.
    if _is_imitating_gpu or (a.is_cuda and _tf32_is_on()):
        return torch.einsum(formula, a.double(), b.double()).to(a.dtype)
    return torch.einsum(formula, a, b)


def _tf32_is_on() -> bool:
    settings = torch.backends.cuda.matmul
    if hasattr(settings, "fp32_precision"):  # once this has been set, `allow_tf32` raises
        return settings.fp32_precision == "tf32"
    return settings.allow_tf32


def fused_dtypes() -> tuple[str, ...]:
    return ("float32", "bfloat16", "float16")


fused_attention = keras.ops.dot_product_attention


def has_flash_attention(dtype: str) -> bool:
    return cudnn_is_allowed()  # on a CPU too, but not for second derivatives


def can_use_cudnn() -> bool:
    return cudnn_is_allowed() and keras.ops.zeros(()).is_cuda


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has a class of its own. These are the words of Metal's and the CPU's.
    words = ("out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(word in str(error) for word in words)


@contextmanager
def gpu_conditions() -> Iterator[None]:
    def rounded(x: Tensor) -> Tensor:
        bits = x.contiguous().view(torch.int32) + (1 << DROPPED_BITS - 1)
        return (bits & -(1 << DROPPED_BITS)).view(torch.float32)

    global _is_imitating_gpu
    before, _is_imitating_gpu = _is_imitating_gpu, True
    try:
        with rounded_products(torch, ("matmul", "einsum", "tensordot"), rounded):
            yield
    finally:
        _is_imitating_gpu = before


def device_name() -> str:
    device = keras.ops.zeros(()).device
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def compiles_each_shape() -> bool:
    return False
