"""Lattices, which lay out the cells (units) of a self-organizing map."""

import numpy as np
from keras import ops

from keras_attn._core.plugin import Plain
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError
from keras_attn.registry import contract, register

__all__ = ["Hexagonal", "HexagonalTorus", "Lattice", "Rectangular", "RectangularTorus"]

Grid = tuple[int, int]


@contract("lattice")
class Lattice(Plain):
    """Base class of lattices. A subclass must implement `positions`.

    A point is (y, x), where y runs down the rows and x across the columns.

    Attributes:
        reach: Cells at most this far apart are adjacent.
        outline: The corners of a cell around its position, for pictures.
    """

    reach = 1.0
    outline: tuple[tuple[float, float], ...] = ((-0.5, -0.5), (-0.5, 0.5), (0.5, 0.5), (0.5, -0.5))

    def positions(self, shape: Grid) -> np.ndarray:
        """Compute the position of every cell.

        Args:
            shape: The map's numbers of rows and columns.

        Returns:
            The points, (rows, columns, 2), with the nearest ones 1 apart.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `positions(shape)`.")

    def period(self, shape: Grid) -> tuple[float, float] | None:
        """Return the distances after which a toroidal lattice wraps around.

        Args:
            shape: The map's numbers of rows and columns.

        Returns:
            The period along y and along x, or `None` if the lattice is not a torus.

        Raises:
            InputError: If the lattice cannot wrap around at this shape.
        """
        return None

    def distances(self, first: Tensor, second: Tensor, shape: Grid) -> Tensor:
        """Compute Euclidean distances on the lattice. On a torus, the shorter way round counts.

        Args:
            first: Points, (..., 2).
            second: Points that broadcast against `first`.
            shape: The map's numbers of rows and columns.

        Returns:
            The distances, in the broadcast shape without its last axis.
        """
        period = self.period(shape)
        deltas = [ops.abs(first[..., axis] - second[..., axis]) for axis in (0, 1)]
        if period is not None:
            deltas = [ops.minimum(d, size - d) for d, size in zip(deltas, period, strict=True)]
        return ops.sqrt(deltas[0] * deltas[0] + deltas[1] * deltas[1])


@register("lattice", "rectangular")
class Rectangular(Lattice):
    """Square cells. The 8 around a cell are adjacent to it."""

    reach = 2**0.5

    def positions(self, shape: Grid) -> np.ndarray:
        return np.moveaxis(np.indices(shape, dtype=float), 0, -1)


@register("lattice", "hexagonal")
class Hexagonal(Lattice):
    """Hexagonal cells, each with 6 neighbours at distance 1. Odd rows are shifted right."""

    outline = tuple((np.cos(a) / 3**0.5, np.sin(a) / 3**0.5) for a in np.arange(6) * np.pi / 3)

    def positions(self, shape: Grid) -> np.ndarray:
        row, column = np.indices(shape)
        return np.stack([row * 3**0.5 / 2, column + row % 2 / 2], axis=-1)


@register("lattice", "rectangular_torus")
class RectangularTorus(Rectangular):
    """Square cells, with opposite edges joined."""

    def period(self, shape: Grid) -> tuple[float, float]:
        return shape


@register("lattice", "hexagonal_torus")
class HexagonalTorus(Hexagonal):
    """Hexagonal cells, with opposite edges joined. The number of rows must be even."""

    def period(self, shape: Grid) -> tuple[float, float]:
        if shape[0] % 2:
            raise InputError(
                f"A hexagonal torus closes only with an even number of rows. Received: {shape[0]}"
            )
        return shape[0] * 3**0.5 / 2, shape[1]
