"""Jordan et al. (2024), "Muon: An optimizer for hidden layers in neural networks"."""

from typing import Any

import keras
from keras import ops

from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Tensor, Variables
from keras_attn._core.vectors import unit_length
from keras_attn.backend.keras_internals import variable_index
from keras_attn.errors import InputError, check_rate

__all__ = ["ConvMuon"]

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_LEAST_CHANNELS = 16  # fewer are an image's colours, and Muon is for hidden layers


@keras.saving.register_keras_serializable("keras_attn")
class ConvMuon(keras.optimizers.Optimizer):
    """Muon for the kernels of 2D convolutions, and Adam without momentum for all other weights.

    Muon orthogonalizes a kernel's update, so that its weak directions learn as fast as its strong
    ones. Keras' own `Muon` does so only for matrices, and leaves convolutions to AdamW. Kernels
    with fewer than 16 input or output channels are left to Adam here too.

    Args:
        learning_rate: A number or a schedule.
        momentum: Of the kernels' Nesterov momentum.
        beta_2: The decay of Adam's mean squared gradient.
        kernel_scale: A kernel's step has a root mean square of about the learning rate times this.
        **kwargs: Arguments of any Keras optimizer, such as `clipnorm`.

    Raises:
        InputError: If `momentum` or `beta_2` is outside [0, 1), or `kernel_scale` is not positive.
    """

    def __init__(
        self,
        learning_rate: Any = 7e-4,
        momentum: float = 0.8,
        beta_2: float = 0.99,
        kernel_scale: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        check_rate(momentum=momentum, beta_2=beta_2)
        if not kernel_scale > 0:
            raise InputError(f"`kernel_scale` must be positive. Received: {kernel_scale!r}")
        self.momentum, self.beta_2, self.kernel_scale = momentum, beta_2, kernel_scale

    def build(self, variables: Variables) -> None:
        if not self.built:
            super().build(variables)
            # A kernel's momentum, or another weight's mean squared gradient.
            self._moments = [self.add_variable_from_reference(v, "moment") for v in variables]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        """Update one weight. Keras calls this for each.

        Args:
            gradient: The loss's gradient at the weight.
            variable: The weight.
            learning_rate: That of the current step.
        """
        moment = self._moments[variable_index(self, variable)]
        # Added to zeros, an embedding's sparse gradient becomes dense.
        zeros = ops.zeros(variable.shape, variable.dtype)
        gradient = ops.add(zeros, ops.cast(gradient, variable.dtype))
        if len(variable.shape) == 4 and min(variable.shape[2:]) >= _LEAST_CHANNELS:
            updated = self.momentum * moment + gradient
            step = self.kernel_scale * _orthogonalize(gradient + self.momentum * updated)
        else:
            updated = self.beta_2 * moment + (1 - self.beta_2) * ops.square(gradient)
            correction = 1 - ops.power(self.beta_2, ops.cast(self.iterations + 1, variable.dtype))
            step = gradient / (ops.sqrt(updated / correction) + keras.config.epsilon())
        self.assign(moment, updated)
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * step)

    def get_config(self) -> Config:
        return super().get_config() | config_of(self, "momentum", "beta_2", "kernel_scale")


def _orthogonalize(kernel: Tensor) -> Tensor:
    """Bring a kernel's singular values near each other, and its root mean square near 1."""
    x = unit_length(ops.reshape(kernel, (-1, kernel.shape[-1])), axis=None)
    is_tall = x.shape[0] > x.shape[1]
    x = ops.transpose(x) if is_tall else x  # the products are then of the smaller size
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = ops.matmul(x, ops.transpose(x))
        x = a * x + ops.matmul(b * gram + c * ops.matmul(gram, gram), x)
    return ops.reshape(ops.transpose(x) if is_tall else x, kernel.shape) * x.shape[1] ** 0.5
