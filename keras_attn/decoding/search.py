"""The one decoding loop. Greedy, beam and sampled decoding differ only in how they pick."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from keras import ops, tree

from keras_attn.errors import InputError, check_positive
from keras_attn.types import Nest, Tensor

Step: TypeAlias = Callable[[Tensor, Nest], tuple[Tensor, Nest, Nest]]
"""`(ids, state) -> (log-probabilities, state, extras)`."""

Pick: TypeAlias = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""`(totals (B, K, V), lengths (B, K), time) -> (parents (B, K), tokens (B, K))`."""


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
    """All hypotheses, K to a sentence, as rows of (B * K, ...)."""

    tokens: Tensor
    totals: Tensor
    lengths: Tensor
    ended: Tensor
    state: Nest
    history: Nest  # the tokens and the extras so far


def search(
    step: Step, state: Nest, start_id: Tensor, end_id: int, max_length: int, width: int, pick: Pick
) -> tuple[Decoded, Tensor]:
    """Grow `width` hypotheses for each row until all have ended. Also gives their lengths."""
    check_positive(max_length=max_length, beam_size=width)
    state = tree.map_structure(ops.convert_to_tensor, state)
    start = ops.cast(start_id, "int32")
    batched = [x for x in (start, *tree.flatten(state)) if x.ndim]
    if not batched:
        raise InputError("With an empty state, give one `start_id` for each row of the batch.")
    batch = ops.shape(batched[0])[0]
    rows = batch * width

    def advance(time: Tensor, beams: _Beams) -> tuple[Tensor, _Beams]:
        log_probabilities, state, extras = step(beams.tokens, beams.state)
        size = ops.shape(log_probabilities)[-1]
        # An ended hypothesis has one way on, which costs nothing: it keeps its slot and score.
        stay = ops.where(ops.equal(ops.arange(size), end_id), 0.0, float("-inf"))
        gains = ops.where(beams.ended[:, None], stay, ops.cast(log_probabilities, "float32"))
        totals = beams.totals[:, None] + gains
        lengths = beams.lengths + ops.cast(ops.logical_not(beams.ended), "int32")
        parents, tokens = pick(
            ops.reshape(totals, (batch, width, size)), ops.reshape(lengths, (batch, width)), time
        )
        parents = ops.cast(parents, "int32") + width * ops.arange(batch, dtype="int32")[:, None]
        parents, tokens = ops.reshape(parents, (rows,)), ops.reshape(tokens, (rows,))
        tokens = ops.cast(tokens, "int32")

        def follow(nest: Nest) -> Nest:
            return nest if width == 1 else tree.map_structure(lambda x: _take(x, parents), nest)

        totals = _take(ops.reshape(totals, (-1,)), parents * size + tokens)
        # With fewer ways on than slots, the spare slots hold impossible hypotheses.
        over = ops.logical_or(follow(beams.ended), ops.isinf(totals))
        now = ops.logical_and(ops.equal(ops.arange(max_length), time), ~over[:, None])

        def write(past: Tensor, new: Tensor) -> Tensor:
            return ops.where(now[(..., *[None] * (new.ndim - 1))], new[:, None], past)

        latest = (tokens, follow(extras))
        if beams.history is None:
            past = tree.map_structure(lambda x: ops.zeros_like(x[:, None]), latest)
        else:
            past = follow(beams.history)
        ended = ops.logical_or(over, ops.equal(tokens, end_id))
        state = tree.pack_sequence_as(beams.state, tree.flatten(follow(state)))
        history = tree.map_structure(write, past, latest)
        return time + 1, _Beams(tokens, totals, follow(lengths), ended, state, history)

    # The hypotheses of a sentence start alike, so only the first may grow.
    spare = ops.not_equal(ops.arange(rows) % width, 0)
    beams = _Beams(
        tokens=ops.repeat(ops.broadcast_to(start, (batch,)), width),
        totals=ops.where(spare, float("-inf"), ops.zeros((rows,), "float32")),
        lengths=ops.zeros((rows,), "int32"),
        ended=ops.zeros((rows,), "bool"),
        state=tree.map_structure(lambda x: ops.repeat(x, width, axis=0), state),
        history=None,
    )

    def going(time: Tensor, beams: _Beams) -> Tensor:
        return ops.logical_and(time < max_length, ops.logical_not(ops.all(beams.ended)))

    # The first step stands outside the loop, where it shows the shapes of the extras.
    _, beams = ops.while_loop(going, advance, advance(ops.zeros((), "int32"), beams))
    (ids, extras), totals, lengths = tree.map_structure(
        lambda x: ops.reshape(x, (batch, width, *ops.shape(x)[1:])),
        (beams.history, beams.totals, beams.lengths),
    )
    return Decoded(ids, totals, extras), lengths


def only_hypothesis(decoded: Decoded) -> Decoded:
    """Drop a beam axis of length 1."""
    return tree.map_structure(lambda x: x[:, 0], decoded)


def _take(x: Tensor, rows: Tensor) -> Tensor:
    return ops.take(x, rows, axis=0)
