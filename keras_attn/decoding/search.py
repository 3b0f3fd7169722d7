"""The one decoding loop. Greedy, beam and sampled decoding differ only in what they propose."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from keras import ops, tree

from keras_attn import backend
from keras_attn._core.types import Nest, Tensor
from keras_attn.errors import InputError, check_positive

Step: TypeAlias = Callable[[Tensor, Nest], tuple[Tensor, Nest, Nest]]
"""`(ids, state) -> (log-probabilities, state, extras)`."""

Propose: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""`(log-probabilities (N, V), time) -> the tokens worth trying after each hypothesis, (N, C)`."""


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


class _Beams(NamedTuple):
    """The K hypotheses of each sentence, as (B, K, ...)."""

    tokens: Tensor
    totals: Tensor
    lengths: Tensor
    ended: Tensor
    state: Nest
    history: Nest  # the tokens and the extras so far


def search(
    step: Step,
    state: Nest,
    start_id: Tensor,
    end_id: int,
    max_length: int,
    propose: Propose,
    width: int = 1,
    length_penalty: float = 0.0,
    at_once: int | None = None,
) -> Decoded:
    """Grow `width` hypotheses for each row until all have ended. See `beam_search`."""
    check_positive(max_length=max_length, beam_size=width, at_once=at_once)
    state = tree.map_structure(ops.convert_to_tensor, state)
    start = ops.cast(start_id, "int32")
    batched = [x for x in (start, *tree.flatten(state)) if x.ndim]
    if not batched:
        raise InputError("With an empty state, give one `start_id` for each row of the batch.")
    batch = ops.shape(batched[0])[0]

    exponent = ops.cast(length_penalty, "float32")

    def penalized(totals: Tensor, lengths: Tensor) -> Tensor:
        return totals / ops.power(ops.cast(lengths, "float32"), exponent)

    def advance(time: Tensor, beams: _Beams, slots: int | None = None) -> _Beams:
        """Step every hypothesis, or only the live ones, which `slots` must have room for."""
        inputs = _flat((beams.tokens, beams.state))
        if slots:
            live = _flat(_live(beams))
            chosen = _first(live, slots)
            # Spare slots repeat a live hypothesis: an ended one may have no room for a step.
            inputs = _take(inputs, ops.where(ops.take(live, chosen), chosen, chosen[0]))
            places = ops.maximum(ops.cumsum(ops.cast(live, "int32")) - 1, 0)
        log_probabilities, state, extras = step(*inputs)
        log_probabilities = ops.cast(log_probabilities, "float32")
        tokens = ops.cast(propose(log_probabilities, time), "int32")
        gains = ops.take_along_axis(log_probabilities, tokens, axis=1)
        tokens, gains = _grouped(
            _take((tokens, gains), places) if slots else (tokens, gains), width
        )

        # An ended hypothesis has one way on, which costs nothing: it keeps its slot and score.
        count, _, ways = ops.shape(tokens)
        stay = ops.where(ops.equal(ops.arange(ways), 0), 0.0, float("-inf"))
        totals = beams.totals[..., None] + ops.where(beams.ended[..., None], stay, gains)
        lengths = beams.lengths + ops.cast(ops.logical_not(beams.ended), "int32")
        ranked = ops.reshape(penalized(totals, lengths[..., None]), (count, width * ways))
        firsts = width * ways * ops.arange(count, dtype="int32")[:, None]
        best = firsts + ops.cast(ops.top_k(ranked, width)[1], "int32")
        tokens, totals = (ops.take(ops.reshape(x, (-1,)), best) for x in (tokens, totals))

        def follow(flat: Nest) -> Nest:
            return _grouped(flat, 1) if width == 1 else _take(flat, best // ways)

        state, extras = (
            _take((state, extras), ops.take(places, best // ways))
            if slots
            else follow((state, extras))
        )
        # With fewer ways on than slots, the spare slots hold impossible hypotheses.
        over = ops.logical_or(follow(_flat(beams.ended)), ops.isinf(totals))
        lengths = follow(_flat(lengths))
        now = ops.equal(ops.arange(1, max_length + 1), ops.where(over, 0, lengths)[..., None])

        def write(past: Tensor, new: Tensor) -> Tensor:
            return ops.where(now[(..., *[None] * (new.ndim - 2))], new[:, :, None], past)

        latest = (tokens, extras)
        if beams.history is None:
            past = tree.map_structure(lambda x: ops.zeros_like(x[:, :, None]), latest)
        else:
            past = follow(_flat(beams.history))
        ended = over | ops.equal(tokens, end_id) | (lengths >= max_length)
        state = tree.pack_sequence_as(beams.state, tree.flatten(state))
        history = tree.map_structure(write, past, latest)
        return _Beams(tokens, totals, lengths, ended, state, history)

    def advance_some(time: Tensor, beams: _Beams) -> _Beams:
        """Step the first unfinished rows, as many as fill the slots with live hypotheses."""
        assert at_once
        rows = _first(ops.logical_not(ops.all(beams.ended, 1)), min(batch, 2 * at_once))
        old = _Beams(*(x if x is None else _take(x, rows) for x in beams))
        fits = ops.cumsum(ops.sum(ops.cast(_live(old), "int32"), axis=1)) <= at_once * width
        waiting = old._replace(ended=old.ended | ops.logical_not(fits)[:, None])
        new = advance(time, waiting, at_once * width)
        if beams.history is None:  # which for the rows that wait starts as zeros
            zeros = tree.map_structure(
                lambda x: ops.zeros((batch, *x.shape[1:]), x.dtype), new.history
            )
            beams, old = beams._replace(history=zeros), old._replace(history=_take(zeros, rows))

        def update(every: Tensor, before: Tensor, after: Tensor) -> Tensor:
            if 0 in tuple(every.shape):  # not every backend scatters into an empty tensor
                return every
            kept = ops.where(fits[(..., *[None] * (after.ndim - 1))], after, before)
            return ops.scatter_update(every, rows[:, None], kept)

        return tree.map_structure(update, beams, old, new)

    # The hypotheses of a sentence start alike, so only the first may grow.
    spare = ops.where(ops.arange(width) > 0, float("-inf"), ops.zeros((batch, width), "float32"))
    tokens, state = tree.map_structure(
        lambda x: ops.repeat(x[:, None], width, axis=1), (ops.broadcast_to(start, (batch,)), state)
    )
    lengths = ops.zeros((batch, width), "int32")
    beams = _Beams(tokens, spare, lengths, ops.cast(lengths, "bool"), state, None)

    # The first step stands outside the loop, where it shows the shapes of the extras.
    turn = advance_some if at_once is not None and at_once < batch else advance
    _, beams = ops.while_loop(
        lambda time, beams: ops.logical_not(ops.all(beams.ended)),
        lambda time, beams: (time + 1, turn(time, beams)),
        (ops.ones((), "int32"), turn(ops.zeros((), "int32"), beams)),
    )
    if not backend.is_traced(beams.totals) and ops.any(beams.totals == float("inf")):
        raise InputError(
            "The step gave a log-probability of +inf, as `LanguageModel.step` does when its cache "
            f"is full. Give `start` a `length` of at least `max_length`, which is {max_length}."
        )
    return Decoded(beams.history[0], penalized(beams.totals, beams.lengths), beams.history[1])


def only_hypothesis(decoded: Decoded) -> Decoded:
    """Drop a beam axis of length 1."""
    return tree.map_structure(lambda x: x[:, 0], decoded)


def _live(beams: _Beams) -> Tensor:
    return ops.logical_not(beams.ended | ops.isinf(beams.totals))


def _first(wanted: Tensor, count: int) -> Tensor:
    """Give the first places where a mask is true. If they are too few, others fill up."""
    size = ops.shape(wanted)[0]
    return ops.top_k(ops.where(wanted, 0.0, -size) - ops.arange(size, dtype="float32"), count)[1]


def _flat(nest: Nest) -> Nest:
    """(B, K, ...) -> (B * K, ...)."""
    return tree.map_structure(
        lambda x: ops.reshape(x, (ops.shape(x)[0] * x.shape[1], *ops.shape(x)[2:])), nest
    )


def _grouped(nest: Nest, width: int) -> Nest:
    """(B * K, ...) -> (B, K, ...)."""
    return tree.map_structure(
        lambda x: ops.reshape(x, (ops.shape(x)[0] // width, width, *ops.shape(x)[1:])), nest
    )


def _take(nest: Nest, rows: Tensor) -> Nest:
    return tree.map_structure(lambda x: ops.take(x, rows, axis=0), nest)
