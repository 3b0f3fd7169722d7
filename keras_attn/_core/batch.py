"""Operations across the rows of a batch, which stay right when several devices share the batch."""

from collections.abc import Callable

from keras import ops

from keras_attn._core.types import Tensor, Variables
from keras_attn.backend.distributed import part


def batch_sum(x: Tensor) -> Tensor:
    """Turn a sum over this device's rows into the sum over the batch."""
    return part().total(x)


def batch_mean(x: Tensor) -> Tensor:
    """Turn a mean over this device's rows into the mean over the batch."""
    return part().mean(x)


def mean_over(values: Tensor, weights: Tensor) -> Tensor:
    """Divide the sum of the values by the sum of the weights, such as a mask of real tokens."""
    return ops.sum(values) / part().divisor(ops.sum(weights), 1e-9)


def all_rows(x: Tensor) -> Tensor:
    """Concatenate the rows of all devices."""
    return part().joined(x)


def roll_rows(x: Tensor, shift: int) -> Tensor:
    """Move each row `shift` places down the batch."""
    return part().roll(x, shift)


def flatten_rows(x: Tensor) -> Tensor:
    """Merge all axes but the last for a matrix product, unless that would gather the devices."""
    return part().flat(x)


def run_if(condition: Tensor, function: Callable[[], None], state: Variables) -> None:
    """Run a function that may assign to the variables of `state`, if a scalar tensor is true."""
    part().when(condition, function, state)
