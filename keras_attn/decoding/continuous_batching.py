"""Continuous batching: a fixed number of slots, which the next rows take over as hypotheses end."""

from collections.abc import Callable

from keras import ops, tree

from keras_attn._core.types import Nest, Tensor
from keras_attn.decoding.hypotheses import Beams, Candidates, flatten_beams, take_rows


def advance_continuously(
    beams: Beams,
    expand: Callable[[Tensor, Nest], Candidates],
    prune: Callable[[Beams, Candidates], Beams],
    at_once: int,
) -> Beams:
    """Take a step of beam search for the first unfinished rows, as many as fill the slots.

    Args:
        beams: The hypotheses of all rows.
        expand: Runs the model on the last tokens and the states of some hypotheses.
        prune: Keeps the best candidates of each row.
        at_once: The slots hold this many full beams.
    """
    batch, beam_size = beams.ended.shape
    slot_count = at_once * beam_size
    rows = _first_true(ops.logical_not(ops.all(beams.ended, 1)), min(batch, 2 * at_once))
    old = Beams(*(x if x is None else take_rows(x, rows) for x in beams))
    fits = ops.cumsum(ops.sum(ops.cast(_is_live(old), "int32"), axis=1)) <= slot_count
    active = old._replace(ended=old.ended | ops.logical_not(fits)[:, None])

    is_live = flatten_beams(_is_live(active))
    chosen = _first_true(is_live, slot_count)
    # Spare slots repeat a live hypothesis, because an ended one may have no room for a step.
    chosen = ops.where(ops.take(is_live, chosen), chosen, chosen[0])
    found = expand(*take_rows(flatten_beams((active.tokens, active.state)), chosen))
    slots = ops.maximum(ops.cumsum(ops.cast(is_live, "int32")) - 1, 0)
    tokens, gains = take_rows(found[:2], slots)
    new = prune(active, Candidates(tokens, gains, found.state, found.extras, slots))

    if beams.history is None:  # the rows that wait start with a history of zeros
        zeros = tree.map_structure(lambda x: ops.zeros((batch, *x.shape[1:]), x.dtype), new.history)
        beams, old = beams._replace(history=zeros), old._replace(history=take_rows(zeros, rows))

    def write_back(all_rows: Tensor, before: Tensor, after: Tensor) -> Tensor:
        if 0 in tuple(all_rows.shape):  # not every backend scatters into an empty tensor
            return all_rows
        kept = ops.where(fits[(..., *[None] * (after.ndim - 1))], after, before)
        return ops.scatter_update(all_rows, rows[:, None], kept)

    return tree.map_structure(write_back, beams, old, new)


def _is_live(beams: Beams) -> Tensor:
    return ops.logical_not(beams.ended | ops.isinf(beams.log_probabilities))


def _first_true(wanted: Tensor, count: int) -> Tensor:
    """Return the first indices where a mask is true. If they are too few, others fill up."""
    size = ops.shape(wanted)[0]
    return ops.top_k(ops.where(wanted, 0.0, -size) - ops.arange(size, dtype="float32"), count)[1]
