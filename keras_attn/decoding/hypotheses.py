"""What a search keeps of its hypotheses, and what it returns."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from keras import ops, tree

from keras_attn._core.types import Nest, Tensor

Step: TypeAlias = Callable[[Tensor, Nest], tuple[Tensor, Nest, Nest]]

"""`(ids, state) -> (log-probabilities, state, extras)`."""


class Decoded(NamedTuple):
    """What decoding gives. From beam search, each has a beam axis after the batch, best first.

    Attributes:
        ids: (B, max_length): no start token, at most one end token, then zeros.
        scores: (B,): the summed log-probabilities, divided by any length penalty.
        extras: The step's extras for each token, (B, max_length, ...); zeros after the end.
    """

    ids: Tensor
    scores: Tensor
    extras: Nest


class Beams(NamedTuple):
    """The K hypotheses of each row of the batch. Every tensor is (B, K, ...)."""

    tokens: Tensor  # the last of each
    log_probabilities: Tensor  # summed over its tokens
    lengths: Tensor
    ended: Tensor
    state: Nest
    history: Nest  # the tokens and the extras so far; None before the first step


class Candidates(NamedTuple):
    """The C ways to extend each hypothesis, and the state after the step that proposed them."""

    tokens: Tensor  # (B * K, C)
    log_probabilities: Tensor  # (B * K, C), of those tokens alone
    state: Nest
    extras: Nest
    slots: Tensor = None  # each hypothesis' row of `state` and `extras`, if only some were stepped


def drop_beam_axis(decoded: Decoded) -> Decoded:
    return tree.map_structure(lambda x: x[:, 0], decoded)


def flatten_beams(nest: Nest) -> Nest:
    """(B, K, ...) -> (B * K, ...)."""
    return tree.map_structure(
        lambda x: ops.reshape(x, (ops.shape(x)[0] * x.shape[1], *ops.shape(x)[2:])), nest
    )


def unflatten_beams(nest: Nest, beam_size: int) -> Nest:
    """(B * K, ...) -> (B, K, ...)."""
    return tree.map_structure(
        lambda x: ops.reshape(x, (ops.shape(x)[0] // beam_size, beam_size, *ops.shape(x)[1:])), nest
    )


def take_rows(nest: Nest, rows: Tensor) -> Nest:
    return tree.map_structure(lambda x: ops.take(x, rows, axis=0), nest)
