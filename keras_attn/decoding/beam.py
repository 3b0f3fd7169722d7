"""Beam search, and greedy decoding as a beam of 1.

Each step extends every hypothesis by its likeliest tokens, and keeps the `beam_size` candidates
with the best score, log P(tokens) / length ** length_penalty.
"""

from collections.abc import Callable
from functools import partial

from keras import ops, tree

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.decoding.continuous_batching import advance_continuously
from keras_attn.decoding.hypotheses import (
    Beams,
    Candidates,
    Decoded,
    Step,
    drop_beam_axis,
    flatten_beams,
    take_rows,
    unflatten_beams,
)
from keras_attn.decoding.options import check_length_penalty
from keras_attn.errors import InputError, check_positive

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
    """Decode by beam search, until the best `beam_size` hypotheses of each row have ended.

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
        max_length: The most tokens to generate, the end token included.
        beam_size: How many hypotheses to keep and return.
        length_penalty: A score is the log-probability over `length ** length_penalty`.
        at_once: Use continuous batching: step only `at_once * beam_size` hypotheses at a time,
            and let those of the next rows replace any that end. `step` gets them in any order,
            so it must find all that belongs to a row through its state.

    Returns:
        `ids` (B, beam, max_length), `scores` (B, beam) and `extras`, best first.

    Raises:
        InputError: If a size is not positive, or nothing shows the size of the batch.
    """
    check_length_penalty(length_penalty)

    def propose(log_probabilities: Tensor, time: Tensor) -> Tensor:
        if beam_size == 1:
            return ops.argmax(log_probabilities, -1)[:, None]
        return _top_k_indices(log_probabilities, beam_size)

    return search(
        step, state, start_id, end_id, max_length, propose, beam_size, length_penalty, at_once
    )


def greedy(step: Step, state: Nest, start_id: Tensor, end_id: int, max_length: int) -> Decoded:
    """Take the likeliest token at each step.

    Args:
        step: `(ids, state) -> (log-probabilities, state, extras)`.
        state: The state before the first step.
        start_id: The first input: one id, or one for each row.
        end_id: The token that ends a row.
        max_length: The most tokens to generate, the end token included.

    Returns:
        `ids` (B, max_length), `scores` (B,) and `extras`.

    Raises:
        InputError: If `max_length` is not positive, or nothing shows the size of the batch.
    """
    return drop_beam_axis(beam_search(step, state, start_id, end_id, max_length, beam_size=1))


def search(
    step: Step,
    state: Nest,
    start_id: Tensor,
    end_id: int,
    max_length: int,
    propose: Callable[[Tensor, Tensor], Tensor],
    beam_size: int = 1,
    length_penalty: float = 0.0,
    at_once: int | None = None,
) -> Decoded:
    """Run the decoding loop. Beam search and sampling differ only in what they propose.

    `propose` takes (N, V) log-probabilities and the time, and returns the (N, C) tokens to try.
    """
    check_positive(beam_size=beam_size, at_once=at_once)
    if not ops.is_tensor(max_length):  # an exported search takes it from its inputs
        check_positive(max_length=max_length)
    beams = _initial_beams(state, start_id, beam_size)
    prune = partial(_prune, end_id=end_id, max_length=max_length, length_penalty=length_penalty)

    def expand(time: Tensor, last_tokens: Tensor, state: Nest) -> Candidates:
        log_probabilities, state, extras = step(last_tokens, state)
        log_probabilities = ops.cast(log_probabilities, "float32")
        tokens = ops.cast(propose(log_probabilities, time), "int32")
        return Candidates(tokens, ops.take_along_axis(log_probabilities, tokens, 1), state, extras)

    def advance(time: Tensor, beams: Beams) -> tuple[Tensor, Beams]:
        if at_once is not None and at_once < ops.shape(beams.ended)[0]:
            return time + 1, advance_continuously(beams, partial(expand, time), prune, at_once)
        return time + 1, prune(beams, expand(time, *flatten_beams((beams.tokens, beams.state))))

    # The first step stands outside the loop, where it shows the shapes of the extras.
    first = advance(ops.zeros((), "int32"), beams)
    _, beams = ops.while_loop(lambda _, x: ops.logical_not(ops.all(x.ended)), advance, first)
    totals = beams.log_probabilities
    if not backend.is_traced(totals) and ops.any(totals == float("inf")):
        raise InputError(
            "The step gave a log-probability of +inf, as `LanguageModel.step` does when its cache "
            f"is full. Give `start` a `length` of at least `max_length`, which is {max_length}."
        )
    ids, extras = beams.history
    return Decoded(ids, _scores(totals, beams.lengths, length_penalty), extras)


def _initial_beams(state: Nest, start_id: Tensor, beam_size: int) -> Beams:
    state, start = tree.map_structure(ops.convert_to_tensor, state), ops.cast(start_id, "int32")
    batched = [x for x in (start, *tree.flatten(state)) if x.ndim]
    if not batched:
        raise InputError("With an empty state, give one `start_id` for each row of the batch.")
    batch = ops.shape(batched[0])[0]
    tokens, state = tree.map_structure(
        lambda x: ops.repeat(x[:, None], beam_size, 1), (ops.broadcast_to(start, (batch,)), state)
    )
    lengths = ops.zeros((batch, beam_size), "int32")
    # The hypotheses of a row start alike, so only the first may grow.
    totals = ops.where(ops.arange(beam_size) > 0, float("-inf"), ops.cast(lengths, "float32"))
    return Beams(tokens, totals, lengths, ops.cast(lengths, "bool"), state, None)


def _prune(
    beams: Beams, candidates: Candidates, end_id: int, max_length: int, length_penalty: float
) -> Beams:
    """Keep the best candidates of each row, each with the state and the history of its parent."""
    beam_size = beams.ended.shape[1]
    tokens, gains = unflatten_beams(candidates[:2], beam_size)
    batch, _, count = ops.shape(tokens)

    # An ended hypothesis has one candidate, which costs nothing, so it keeps its slot and score.
    stay = ops.where(ops.equal(ops.arange(count), 0), 0.0, float("-inf"))
    totals = beams.log_probabilities[..., None] + ops.where(beams.ended[..., None], stay, gains)
    lengths = beams.lengths + ops.cast(ops.logical_not(beams.ended), "int32")
    scores = _scores(totals, lengths[..., None], length_penalty)
    best = ops.top_k(ops.reshape(scores, (batch, beam_size * count)), beam_size)[1]
    best = ops.cast(best, "int32") + beam_size * count * ops.arange(batch, dtype="int32")[:, None]
    tokens, totals = (ops.take(ops.reshape(x, (-1,)), best) for x in (tokens, totals))
    parents = best // count

    def inherit(flat: Nest) -> Nest:
        return unflatten_beams(flat, 1) if beam_size == 1 else take_rows(flat, parents)

    if candidates.slots is None:
        state, extras = inherit(candidates[2:4])
    else:
        state, extras = take_rows(candidates[2:4], ops.take(candidates.slots, parents))
    had_ended, lengths = inherit(flatten_beams((beams.ended, lengths)))
    had_ended = had_ended | ops.isinf(totals)  # a slot that no possible hypothesis fills

    is_now = ops.equal(ops.arange(1, max_length + 1), ops.where(had_ended, 0, lengths)[..., None])

    def append(past: Tensor, new: Tensor) -> Tensor:
        return ops.where(is_now[(..., *[None] * (new.ndim - 2))], new[:, :, None], past)

    if beams.history is None:
        history = tree.map_structure(lambda x: ops.zeros_like(x[:, :, None]), (tokens, extras))
    else:
        history = inherit(flatten_beams(beams.history))
    history = tree.map_structure(append, history, (tokens, extras))
    ended = had_ended | ops.equal(tokens, end_id) | (lengths >= max_length)
    state = tree.pack_sequence_as(beams.state, tree.flatten(state))
    return Beams(tokens, totals, lengths, ended, state, history)


def _scores(log_probabilities: Tensor, lengths: Tensor, length_penalty: float) -> Tensor:
    exponent = ops.cast(length_penalty, "float32")
    return log_probabilities / ops.power(ops.cast(lengths, "float32"), exponent)


def _top_k_indices(scores: Tensor, count: int) -> Tensor:
    """Return the columns of each row's best scores.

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
    columns = ops.top_k(kept, count)[1]
    return ops.take_along_axis(chosen, columns // _BLOCK, axis=1) * _BLOCK + columns % _BLOCK
