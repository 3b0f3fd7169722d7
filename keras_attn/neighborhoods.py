"""Neighbourhood functions: how much a map's cell learns, by its distance from the BMU.

The best matching unit (BMU) of an input is the cell whose prototype is nearest to it.
"""

from keras import ops

from keras_attn._core.plugin import Plain
from keras_attn._core.types import Tensor
from keras_attn.registry import contract, register

__all__ = ["Bubble", "Gaussian", "MexicanHat", "Neighborhood", "Triangle"]


@contract("neighborhood")
class Neighborhood(Plain):
    """Base class of neighbourhood functions. A subclass must implement `call`.

    Attributes:
        final_sigma: Where a map's sigma ends by default: narrow, yet reaching adjacent cells.
        repels: Whether the function is ever negative, which pushes prototypes away.
    """

    final_sigma = 0.65
    repels = False

    def call(self, distance: Tensor, sigma: Tensor) -> Tensor:
        """Evaluate the neighbourhood function.

        Args:
            distance: Lattice distances from the best matching unit, as float32 of any shape.
            sigma: The radius of the neighbourhood, which is positive.

        Returns:
            The weights, shaped like `distance`. They are 1 at distance 0, and never more.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `call(distance, sigma)`.")

    def __call__(self, distance: Tensor, sigma: Tensor) -> Tensor:
        sigma = ops.maximum(ops.cast(sigma, "float32"), 1e-6)  # at 0, only the BMU learns
        weights = self.call(ops.cast(distance, "float32"), sigma)
        # Subnormal numbers make a CPU's arithmetic many times slower.
        return ops.where(ops.abs(weights) < 1e-20, 0, weights)


@register("neighborhood", "gaussian")
class Gaussian(Neighborhood):
    """The Gaussian neighbourhood: exp(-d^2 / (2 sigma^2))."""

    def call(self, distance: Tensor, sigma: Tensor) -> Tensor:
        return ops.exp(-0.5 * ops.square(distance / sigma))


@register("neighborhood", "bubble")
class Bubble(Neighborhood):
    """The bubble neighbourhood: 1 up to the distance sigma, and 0 beyond."""

    final_sigma = 1.0

    def call(self, distance: Tensor, sigma: Tensor) -> Tensor:
        return ops.cast(distance <= sigma + 1e-4, "float32")  # hexagons' distances are rounded


@register("neighborhood", "triangle")
class Triangle(Neighborhood):
    """The triangular neighbourhood: max(1 - d / sigma, 0)."""

    final_sigma = 1.6

    def call(self, distance: Tensor, sigma: Tensor) -> Tensor:
        return ops.relu(1 - distance / sigma)


@register("neighborhood", "mexican_hat")
class MexicanHat(Neighborhood):
    """The Mexican hat (Ricker wavelet): (1 - d^2 / sigma^2) exp(-d^2 / (2 sigma^2)).

    It is negative beyond sigma, so the prototypes of those cells are pushed away.
    """

    final_sigma = 1.5
    repels = True

    def call(self, distance: Tensor, sigma: Tensor) -> Tensor:
        squared = ops.square(distance / sigma)
        return (1 - squared) * ops.exp(-0.5 * squared)
