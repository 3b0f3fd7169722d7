"""Logits processors, which change the next token's log-probabilities by the tokens so far."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from keras import ops, tree

from keras_attn._core.types import Nest, Tensor
from keras_attn.decoding.hypotheses import Step
from keras_attn.errors import InputError, check_positive

LogitsProcessor: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]
"""`(log-probabilities, ids, length) -> log-probabilities`, in `keras.ops` alone.

The log-probabilities are (N, V), and minus infinity rules a token out. `ids` holds each
hypothesis' tokens so far and then -1, (N, L). `length` counts them, (N,).
"""


def no_repeat_ngrams(size: int) -> LogitsProcessor:
    """Rule out any token that would complete an n-gram for the second time.

    Args:
        size: The n of the n-grams.

    Returns:
        A logits processor.

    Raises:
        InputError: If `size` is not a positive integer.
    """
    check_positive(no_repeat_ngram_size=size)

    def process(log_probabilities: Tensor, ids: Tensor, length: Tensor) -> Tensor:
        followers = ids  # those whose n - 1 predecessors are the last n - 1 tokens
        for back in range(1, size):
            earlier = ops.pad(ids, ((0, 0), (back, 0)), constant_values=-2)[:, :-back]
            last = ops.take_along_axis(ids, ops.maximum(length - back, 0)[:, None], axis=1)
            followers = ops.where(ops.equal(earlier, last), followers, -1)
        return ops.where(_occurs(followers, log_probabilities), float("-inf"), log_probabilities)

    return process


def repetition_penalty(penalty: float) -> LogitsProcessor:
    """Multiply the log-probability of every token that has occurred (Keskar et al. 2019).

    Args:
        penalty: Above 1 it discourages repeats. It may be a scalar tensor.

    Returns:
        A logits processor.

    Raises:
        InputError: If `penalty` is not above 0.
    """
    if not ops.is_tensor(penalty) and not 0 < penalty < float("inf"):
        raise InputError(f"`repetition_penalty` must be above 0. Received: {penalty}")

    def process(log_probabilities: Tensor, ids: Tensor, length: Tensor) -> Tensor:
        is_repeat = _occurs(ids, log_probabilities)
        return ops.where(is_repeat, penalty * log_probabilities, log_probabilities)

    return process


def with_processors(
    step: Step, state: Nest, processors: Sequence[LogitsProcessor], max_length: int
) -> tuple[Step, Nest]:
    """Add logits processors to a step function of your own.

    ```python
    def step(ids, state):
        return keras.ops.log(np.array([[0.1, 0.6, 0.3]], "float32")), state, ()

    pair = ka.decoding.with_processors(step, np.zeros(1), [ka.decoding.no_repeat_ngrams(1)], 3)
    ids = ka.decoding.greedy(*pair, start_id=0, end_id=0, max_length=3).ids
    assert keras.ops.convert_to_numpy(ids).tolist() == [[1, 2, 0]]
    ```

    Args:
        step: `(ids, state) -> (log-probabilities, state, extras)`.
        state: The state before the first step. It must hold a tensor, to show the number of rows.
        processors: They are applied in this order. They do not see the start token.
        max_length: That of the search.

    Returns:
        The step function and the state to search with.

    Raises:
        InputError: If the state is empty.
    """
    if not (tensors := tree.flatten(state)):
        raise InputError("The state must hold a tensor, to show the number of rows.")

    def processed_step(last: Tensor, carried: Nest) -> tuple[Tensor, Nest, Nest]:
        ids, length, state = carried
        ids, length = append_token(ids, length, last), length + 1
        log_probabilities, state, extras = step(last, state)
        processed = apply_processors(processors, log_probabilities, ids, length)
        return processed, (ids, length, state), extras

    rows = ops.shape(tensors[0])[0]
    empty = ops.full((rows, max_length), -1, "int32"), ops.full((rows,), -1, "int32")
    return processed_step, (*empty, state)


def append_token(ids: Tensor, place: Tensor, token: Tensor) -> Tensor:
    is_place = ops.equal(ops.arange(ops.shape(ids)[1], dtype="int32"), place[:, None])
    return ops.where(is_place, ops.cast(token, "int32")[:, None], ids)


def apply_processors(
    processors: Sequence[LogitsProcessor], log_probabilities: Tensor, ids: Tensor, length: Tensor
) -> Tensor:
    for process in processors:
        found = process(log_probabilities, ids, length)
        if getattr(found, "ndim", None) != 2 or found.shape[1] != log_probabilities.shape[1]:
            raise InputError(
                "A logits processor must return log-probabilities of "
                f"{tuple(log_probabilities.shape)}. Received: {getattr(found, 'shape', found)}"
            )
        log_probabilities = ops.cast(found, "float32")
    return log_probabilities


def _occurs(ids: Tensor, like: Tensor) -> Tensor:
    """Mark in (N, V) the tokens that are among each row's ids, of which -1 is none."""
    rows, size = ops.shape(like)
    slots = ops.maximum(ids, 0) + size * ops.arange(rows, dtype="int32")[:, None]
    counts = ops.reshape(ops.cast(ids >= 0, "float32"), (-1,))
    return (
        ops.reshape(ops.segment_sum(counts, ops.reshape(slots, (-1,)), rows * size), (rows, size))
        > 0
    )
