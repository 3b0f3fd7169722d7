"""What a step sees of its batch. On one device, and on JAX, that is all of it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.types import Tensor, Variables


class Cluster(NamedTuple):
    """How many devices there are in all, in how many processes, and which process this is."""

    devices: int = 1
    processes: int = 1
    process: int = 0


class Whole:
    """All the rows of a batch.

    A subclass stands for one replica's rows. The replicas' losses and logs are averaged in
    proportion to their rows, so a plain mean over rows needs nothing from here.
    """

    count = 1
    """How many parts the batch is in."""

    def total(self, x: Tensor) -> Tensor:
        """Turn a sum over these rows into the batch's."""
        return x

    def mean(self, x: Tensor) -> Tensor:
        """Turn a mean over these rows into the batch's."""
        return x

    def divisor(self, weight: Tensor, least: float) -> Tensor:
        """Turn these rows' total weight into what their weighted sum should be divided by."""
        return ops.maximum(weight, least)

    def joined(self, x: Tensor) -> Tensor:
        """Return a tensor's rows for the whole batch."""
        return x

    def flat(self, x: Tensor) -> Tensor:
        """Merge all axes but the last for a matrix product, unless that would join the parts."""
        return ops.reshape(x, (-1, x.shape[-1]))

    def roll(self, x: Tensor, shift: int) -> Tensor:
        """Move each row down the whole batch."""
        return ops.roll(x, shift, axis=0)

    def draw(self, sample: Callable[..., Tensor], shape: Any, seed: Any, axis: int = 0) -> Tensor:
        """Draw `sample(shape, seed=seed)` for the batch, and return these rows along `axis`."""
        return sample(shape, seed=seed)

    def when(self, condition: Tensor, function: Callable[[], None], state: Variables) -> None:
        """As `backend.when`, for a function in which the replicas talk to each other."""
        backend.when(condition, function, state)


CURRENT = ContextVar("part", default=Whole())  # noqa: B039


def part() -> Whole:
    """Return the part of the batch that the caller is computing."""
    return CURRENT.get()
