"""Keeps XLA from making some convolutions up to a hundred times slower on a CPU.

Where a kernel is larger than its image, XLA swaps the two and reverses the window. Its CPU library
takes no reversed window, so a plain loop does the work. That hits the kernel's gradient of every
transposed convolution, and so of a gradient penalty, and a ResNet's last stage on small images.
Here the two are swapped first, and the output is reversed instead.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn, Primitive, jaxpr_as_fun

from keras_attn._core.types import Nest, Tensor


def with_swapped_convolutions(function: Callable[[], Nest]) -> Nest:
    """Return `function()`, which must assign to no variable outside it."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    equations = [
        equation.replace(primitive=_SWAPPED) if _has_larger_kernel(equation) else equation
        for equation in traced.jaxpr.eqns
    ]
    outputs = jaxpr_as_fun(traced.replace(jaxpr=traced.jaxpr.replace(eqns=equations)))()
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _has_larger_kernel(equation: JaxprEqn) -> bool:
    if equation.primitive is not lax.conv_general_dilated_p:
        return False
    settings = equation.params
    image, kernel = (
        prod(operand.aval.shape[axis] for axis in axes[2:])  # type: ignore[attr-defined]
        for operand, axes in zip(equation.invars, settings["dimension_numbers"], strict=False)
    )
    return kernel > image and settings["feature_group_count"] == settings["batch_group_count"] == 1


class _SwappedConvolution(Primitive):
    def bind(self, image: Tensor, kernel: Tensor, **settings: Any) -> Tensor:  # type: ignore[override]
        image_axes, kernel_axes, output_axes = settings["dimension_numbers"]
        padding = []
        for index, stride in enumerate(settings["window_strides"]):
            image_side = (image.shape[image_axes[2 + index]] - 1) * settings["lhs_dilation"][index]
            kernel_side = (kernel.shape[kernel_axes[2 + index]] - 1) * settings["rhs_dilation"][
                index
            ]
            before, after = settings["padding"][index]
            last_start = (before + image_side + after - kernel_side) // stride * stride
            padding.append((last_start - before, before + image_side - kernel_side))
        swapped_axes = (output_axes[1], output_axes[0], *output_axes[2:])
        changes = {
            "padding": tuple(padding),
            "lhs_dilation": settings["rhs_dilation"],
            "rhs_dilation": settings["lhs_dilation"],
            "dimension_numbers": lax.ConvDimensionNumbers(kernel_axes, image_axes, swapped_axes),
        }
        swapped = lax.conv_general_dilated_p.bind(kernel, image, **settings | changes)
        return lax.rev(swapped, output_axes[2:])


_SWAPPED = _SwappedConvolution("swapped_convolution")
