"""A self-organizing map that trains by gradient, inside any network (Forest et al. 2019)."""

from numbers import Real
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, limits, registry
from keras_attn._core.plugin import add_counter, config_of
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError, check_choice
from keras_attn.lattices import Grid, Lattice
from keras_attn.neighborhoods import Neighborhood
from keras_attn.schedules import check_schedule


@registry.register("layer", "som")
class SOMLayer(keras.Layer):
    """Computes the distance from each input to each prototype: (B, D) -> (B, rows * columns).

    It adds the distortion to the loss: the batch's mean of sum_i h(i, BMU) |x - W_i|^2, where h is
    the neighbourhood function and BMU is the best matching unit of x. That trains the prototypes,
    and also the layers below. NaN marks a missing value.

    ```python
    sigma = keras.optimizers.schedules.ExponentialDecay(3.0, decay_steps=1000, decay_rate=0.1)
    layer = ka.SOMLayer((8, 8), "hexagonal", sigma=sigma, loss_weight=0.001)
    assert layer(keras.random.normal((2, 10))).shape == (2, 64)
    ```

    Args:
        shape: The map's rows and columns.
        lattice: A registered name or a `Lattice`.
        neighborhood: A registered name or a `Neighborhood`. Only its positive part is used.
        loss_weight: Multiplies the distortion.
        sigma: The neighbourhood's width: a number, or a Keras schedule over training steps.
        distance: `"euclidean"`, or `"cosine"` for 1 minus the cosine similarity, which is not
            squared.
        seed: The seed for the initial prototypes.
        **kwargs: Arguments of `keras.Layer`, such as `name`. The dtype is always float32.

    Attributes:
        codebook: The prototypes, a variable of (rows, columns, D).
        step: A variable that counts the training steps.

    Raises:
        InputError: If a setting is not valid, or the map has more than `limits.MAP_CELLS` cells.
    """

    def __init__(
        self,
        shape: Grid,
        lattice: str | Lattice = "rectangular",
        neighborhood: str | Neighborhood = "gaussian",
        loss_weight: float = 1.0,
        *,
        sigma: Any = 1.0,
        distance: str = "euclidean",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})  # in 16 bits, close distances tie
        check_choice("distance", distance, ("euclidean", "cosine"))
        self.lattice = registry.get("lattice", lattice)
        self._set_shape(shape)
        self.neighborhood = registry.get("neighborhood", neighborhood)
        self.loss_weight = loss_weight
        self.sigma = keras.saving.deserialize_keras_object(sigma) if type(sigma) is dict else sigma
        if callable(self.sigma):
            check_schedule("sigma", self.sigma)
        elif not (isinstance(self.sigma, Real) and float(self.sigma) >= 0):
            raise InputError(
                f"`sigma` must be a Keras schedule or a number from 0 up. Received: {sigma}"
            )
        self.distance = distance
        self.seed = integer_seed(seed)

    def _set_shape(self, shape: Grid) -> None:
        self.shape = _check_shape(shape)
        self.cells = self.shape[0] * self.shape[1]
        self.lattice.period(self.shape)  # which refuses a torus that does not close
        self.points = self.lattice.positions(self.shape).reshape(-1, 2).astype("float32")

    def build(self, inputs_shape: Shape) -> None:
        if self.cells * (width := inputs_shape[-1] or 0) > limits.MAP_NUMBERS:
            raise InputError(
                f"A map of {self.cells:,} cells for {width:,} columns is over the limit of "
                f"{limits.MAP_NUMBERS:,} numbers. Give a smaller shape."
            )
        first = np.random.default_rng(self.seed).normal(0, 0.05, (*self.shape, inputs_shape[-1]))
        self.codebook = add_array(self, "codebook", first.astype("float32"), trainable=True)
        self.step = add_counter(self, "step")
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: inputs_shape[-1]})

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        """Compute the distances, and add the distortion loss.

        Args:
            inputs: The vectors, (..., D), with NaN for missing values.
            training: Whether to count this call as a step of the `sigma` schedule.

        Returns:
            The distance to each prototype over the values that are present, (..., cells).
        """
        flat = ops.reshape(ops.cast(inputs, "float32"), (-1, inputs.shape[-1]))
        costs = self.costs(*split_missing(flat), self.prototypes)
        if self.loss_weight:
            step = ops.cast(self.step, "int32")
            sigma = self.sigma(step) if callable(self.sigma) else self.sigma
            weights = ops.relu(self.neighborhood_weights(best_matching_units(costs)[0], sigma))
            self.add_loss(self.loss_weight * ops.mean(ops.sum(weights * costs, axis=-1)))
        if training and self.trainable:
            self.step.assign_add(1)
        return ops.reshape(self.to_distances(costs), (*ops.shape(inputs)[:-1], self.cells))

    @property
    def prototypes(self) -> Tensor:
        """The codebook as (cells, D)."""
        return ops.reshape(self.codebook, (self.cells, -1))

    def costs(self, x: Tensor, seen: Tensor, prototypes: Tensor) -> Tensor:
        """Compute the cost of matching each row to each prototype.

        Args:
            x: The rows, (B, D), with 0 in place of missing values.
            seen: 1 where a value is present and 0 where it is missing, (B, D). With no missing
                value it may be `None`, which is faster.
            prototypes: The prototypes, (cells, D).

        Returns:
            Squared Euclidean distances or cosine distances, (B, cells).
        """
        # The three terms nearly cancel, so a GPU's TF32 products would pick the wrong unit.
        squares = prototypes * prototypes
        if seen is None:
            w_squared = ops.sum(squares, -1)
        else:
            w_squared = backend.exact_einsum("bd,kd->bk", seen, squares)
        x_squared = ops.sum(x * x, axis=-1, keepdims=True)
        products = backend.exact_einsum("bd,kd->bk", x, prototypes)
        if self.distance == "cosine":
            return ops.relu(1 - products * inverse_root(x_squared) * inverse_root(w_squared))
        return ops.relu(x_squared - 2 * products + w_squared)

    def to_distances(self, costs: Tensor) -> Tensor:
        """Convert costs to distances.

        Args:
            costs: The result of `costs`, of any shape.

        Returns:
            Their square roots, or for the cosine distance the costs themselves.
        """
        return costs if self.distance == "cosine" else costs * inverse_root(costs)

    def neighborhood_weights(self, winners: Tensor, sigma: Tensor) -> Tensor:
        """Evaluate the neighbourhood function between best matching units and every cell.

        Args:
            winners: The flat indices of the best matching units, of any shape.
            sigma: The radius of the neighbourhood.

        Returns:
            The weights, (..., cells).
        """
        points = ops.convert_to_tensor(self.points)
        origins = ops.take(points, winners, axis=0)[..., None, :]
        return self.neighborhood(self.lattice.distances(origins, points, self.shape), sigma)

    damping = neighborhood_weights
    """An alias of `neighborhood_weights`."""

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return (*inputs_shape[:-1], self.cells)

    def get_config(self) -> Config:
        names = ("lattice", "neighborhood", "loss_weight", "sigma", "distance", "seed")
        return {**super().get_config(), "shape": self.shape, **config_of(self, *names)}


def add_array(
    layer: keras.Layer, name: str, first: np.ndarray, trainable: bool = False
) -> keras.Variable:
    """Add a weight whose initial value is an array.

    Compiling an initializer can take longer than training a map.
    """
    options = {"dtype": first.dtype.name, "trainable": trainable, "autocast": False, "name": name}
    return layer.add_weight(first.shape, lambda *_, **__: ops.convert_to_tensor(first), **options)


def best_matching_units(costs: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's best matching unit, the first cell of lowest cost, and that cost."""
    units = backend.argmax(-costs)
    return units, ops.take_along_axis(costs, units[..., None], axis=-1)[..., 0]


def split_missing(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return `x` with 0 for NaN, and a mask that is 1 wherever it had a value."""
    missing = ops.isnan(x)
    return ops.where(missing, 0, x), 1 - ops.cast(missing, x.dtype)


def inverse_root(x: Tensor) -> Tensor:
    """1 / sqrt(x), finite at 0, as is its gradient."""
    return ops.rsqrt(ops.maximum(x, 1e-24))


def _check_shape(shape: Any) -> Grid:
    sides = list(shape) if hasattr(shape, "__iter__") else []
    if len(sides) != 2 or not all(hasattr(side, "__index__") and side > 0 for side in sides):
        raise InputError(f"`shape` must be rows and columns, both positive. Received: {shape!r}")
    if sides[0] * sides[1] > limits.MAP_CELLS:
        raise InputError(f"A map has at most {limits.MAP_CELLS:,} cells, but `shape` is {shape}.")
    return int(sides[0]), int(sides[1])


def unit_length(x: Tensor) -> Tensor:
    """Scale rows as the cosine distance does, which leaves a row of zeros as it is."""
    return x * inverse_root(ops.sum(x * x, axis=-1, keepdims=True))
