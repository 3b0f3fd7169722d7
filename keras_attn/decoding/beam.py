"""Beam search, and greedy decoding as its narrowest case."""

import math

from keras import ops

from keras_attn.decoding.search import Decoded, Step, only_hypothesis, search
from keras_attn.errors import InputError
from keras_attn.types import Nest, Tensor


def beam_search(
    step: Step,
    state: Nest,
    start_id: Tensor,
    end_id: int,
    max_length: int,
    beam_size: int = 5,
    length_penalty: float = 0.0,
    *,
    at_once: int | None = None,
) -> Decoded:
    """Keep the best `beam_size` hypotheses of each row until all have ended.

    A hypothesis that has ended keeps its score, and its slot until better ones crowd it out.
    A slot that no possible hypothesis fills scores minus infinity.

    ```python
    table = keras.ops.log(np.array([[0.1, 0.6, 0.3], [0.1, 0.1, 0.8], [0.3, 0.3, 0.4]]))

    def step(ids, state):
        return keras.ops.take(table, ids, axis=0), state, ()

    ids, scores, _ = ka.decoding.beam_search(step, (), [0], end_id=2, max_length=4, beam_size=2)
    assert keras.ops.convert_to_numpy(ids)[0, 0].tolist() == [1, 2, 0, 0]
    ```

    Args:
        step: `(ids, state) -> (log-probabilities, state, extras)`. It gets `beam_size`
            consecutive rows for each row of `state`.
        state: The state before the first step.
        start_id: The first input: one id, or one for each row.
        end_id: The token that ends a hypothesis.
        max_length: The most tokens to write, the end token included.
        beam_size: How many hypotheses to keep and return.
        length_penalty: A score is the log-probability over `length ** length_penalty`.
        at_once: Step only so many rows of `state` at a time, and let the next take the place of
            one that ends. No step is then spent on waiting for the longest. `step` must find
            all that belongs to a row through the state that it is given.

    Returns:
        `ids` (B, beam, max_length), `scores` (B, beam) and `extras`, best first.
    """
    if not math.isfinite(length_penalty):
        raise InputError(f"`length_penalty` must be finite. Received: {length_penalty}")

    def propose(log_probabilities: Tensor, time: Tensor) -> Tensor:
        if beam_size == 1:
            return ops.argmax(log_probabilities, -1)[:, None]
        return ops.top_k(
            log_probabilities, min(beam_size, log_probabilities.shape[-1] or beam_size)
        )[1]

    options = beam_size, length_penalty, at_once
    return search(step, state, start_id, end_id, max_length, propose, *options)


def greedy(step: Step, state: Nest, start_id: Tensor, end_id: int, max_length: int) -> Decoded:
    """Take the likeliest token at each step. Arguments are as for `beam_search`.

    Returns:
        `ids` (B, max_length), `scores` (B,) and `extras`.
    """
    return only_hypothesis(beam_search(step, state, start_id, end_id, max_length, beam_size=1))
