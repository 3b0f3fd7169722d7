"""Beam search, and greedy decoding as its narrowest case."""

from keras import ops

from keras_attn._core.types import Nest, Tensor
from keras_attn.decoding.options import check_length_penalty
from keras_attn.decoding.search import Decoded, Step, only_hypothesis, search

_BLOCK = 32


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
        at_once: Step only `at_once * beam_size` hypotheses at a time, and let those of the next
            rows take the place of any that end. No work is then spent on ended ones. `step` gets
            them in any order, so it must find all that belongs to a row through its state.

    Returns:
        `ids` (B, beam, max_length), `scores` (B, beam) and `extras`, best first.
    """
    check_length_penalty(length_penalty)

    def propose(log_probabilities: Tensor, time: Tensor) -> Tensor:
        if beam_size == 1:
            return ops.argmax(log_probabilities, -1)[:, None]
        return _best(log_probabilities, beam_size)

    options = beam_size, length_penalty, at_once
    return search(step, state, start_id, end_id, max_length, propose, *options)


def _best(scores: Tensor, count: int) -> Tensor:
    """Give the columns of each row's best scores.

    They lie in the blocks that have the best maxima, and a maximum costs far less than a ranking.
    """
    size = scores.shape[-1] or count
    if size < 4 * count * _BLOCK:
        return ops.top_k(scores, min(count, size))[1]
    rows, blocks = ops.shape(scores)[0], size // _BLOCK
    blocked = ops.reshape(scores[:, : blocks * _BLOCK], (rows * blocks, _BLOCK))
    chosen = ops.sort(ops.top_k(ops.reshape(ops.max(blocked, -1), (rows, blocks)), count)[1])
    kept = ops.take(blocked, chosen + blocks * ops.arange(rows, dtype="int32")[:, None], axis=0)
    # The columns that are left over, as one more block, always take part.
    kept = ops.concatenate(
        [ops.reshape(kept, (rows, count * _BLOCK)), scores[:, blocks * _BLOCK :]], axis=1
    )
    chosen = ops.pad(chosen, ((0, 0), (0, 1)), constant_values=blocks)
    places = ops.top_k(kept, count)[1]
    return ops.take_along_axis(chosen, places // _BLOCK, axis=1) * _BLOCK + places % _BLOCK


def greedy(step: Step, state: Nest, start_id: Tensor, end_id: int, max_length: int) -> Decoded:
    """Take the likeliest token at each step. Arguments are as for `beam_search`.

    Returns:
        `ids` (B, max_length), `scores` (B,) and `extras`.
    """
    return only_hypothesis(beam_search(step, state, start_id, end_id, max_length, beam_size=1))
