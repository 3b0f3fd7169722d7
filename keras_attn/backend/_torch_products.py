"""Large matrix products by oneDNN, which PyTorch itself uses only for convolutions.

It leaves products to MKL, which takes twice as long on an AMD processor that has AVX-512.
"""

from typing import Any

import torch

from keras_attn._core.types import Tensor

_LEAST_MULTIPLICATIONS = 2**23  # fewer do not repay the calls to Python in the backward pass
HAS_ONEDNN_PRODUCTS = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and hasattr(torch._C, "_will_engine_execute_node")
)


def suits_onednn(a: Any, b: Any) -> bool:
    """Tell whether these are float32 rows and a matrix on a CPU, and large enough."""
    if not (HAS_ONEDNN_PRODUCTS and torch.backends.mkldnn.enabled) or torch.compiler.is_compiling():
        return False
    if not all(torch.is_tensor(x) and x.is_cpu and x.dtype == torch.float32 for x in (a, b)):
        return False
    is_product = a.ndim >= 2 and b.ndim == 2 and a.shape[-1] == len(b)
    return is_product and a.numel() * b.shape[1] >= _LEAST_MULTIPLICATIONS


def product(a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b`, with derivatives of every order."""
    if not suits_onednn(a, b):
        return a @ b
    # These are views, because autograd will not say whether it needs the gradient of a leaf.
    rows, matrix = a.reshape(-1, len(b)), b.view_as(b)
    return _Product.apply(rows, matrix).unflatten(0, a.shape[:-1])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        is_dense = b.is_contiguous() or b.T.is_contiguous()  # or oneDNN runs its reference loop
        weight = (b if is_dense else b.contiguous()).T
        return torch.ops.mkldnn._linear_pointwise(a, weight, None, "none", [], "")

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        a, b = context.saved_tensors
        # The generator's pass through the discriminator needs no gradient of its weights.
        needs_a, needs_b = (
            node is not None and torch._C._will_engine_execute_node(node)
            for node, _ in context.next_functions
        )
        of_a = product(upstream, b.T) if needs_a else None
        if not needs_b:
            return of_a, None
        # A gradient that is not laid out as its matrix is would be slow to add to the others.
        return of_a, product(a.T, upstream) if b.is_contiguous() else product(upstream.T, a).T
