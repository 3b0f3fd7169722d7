"""The generation driver: compiled and batched decoding, for every model that generates text."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from keras import ops, tree

from keras_attn import decoding
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.decoding.options import split_options
from keras_attn.errors import check_positive
from keras_attn.models.base import Model

RowStep: TypeAlias = Callable[[Tensor, Nest, Tensor], tuple[Tensor, Nest, Nest]]
"""A step function for `decoding` that also gets the row of the batch that each hypothesis is of."""

Start: TypeAlias = Callable[[Tensor, int], tuple[RowStep, Nest]]
"""From a batch of inputs and the number of steps to the step function and its first state."""

_POOLED = 8  # batches that are encoded together, and take each other's slots in beam search


class Job(NamedTuple):
    """The inputs to generate from, and the model's way of decoding them.

    Attributes:
        lengths: The length of each input. Inputs of similar lengths share a batch.
        limits: The most tokens to decode for each, with any prompt and without the end token.
        longest: The greatest limit that inputs of a padded length can have.
        batch: From indices, a padded length and a number of rows to an array of those inputs.
        start: Starts the model's decoding of such an array.
        tokenizer: The output's, for its special tokens.
        is_prompt: Whether the inputs are token ids that the outputs must start with.
    """

    lengths: Sequence[int]
    limits: Sequence[int]
    longest: Callable[[int], int]
    batch: Callable[[list[int], int, int], np.ndarray]
    start: Start
    tokenizer: Tokenizer
    is_prompt: bool = False


def generate(
    model: Model,
    job: Job,
    options: Config,
    batch_size: int,
    return_extras: bool = False,
    seed: int = 0,
) -> Iterator[tuple[int, decoding.Decoded]]:
    """Decode a job. No special token is generated but the end token.

    Args:
        model: Has the weights, and keeps the compiled search.
        job: The inputs, and how to decode them.
        options: Those of either `decoding.beam_search` or `decoding.sample`.
        batch_size: How many inputs to decode at once.
        return_extras: Keep the step's extras, such as attention weights.
        seed: For sampling.

    Yields:
        In any order, the index of each input, and its result as arrays that start with a beam axis.
    """
    check_positive(batch_size=batch_size, beam_size=options.get("beam_size"))
    is_pooled = "beam_size" in options and not return_extras  # whose weights would fill the memory
    static, traced = split_options(options | {"at_once": batch_size} if is_pooled else options)
    pool = _POOLED * batch_size if is_pooled else batch_size
    decoder = job.start, job.tokenizer, job.is_prompt  # the cached search must not hold the inputs
    for rows, length, count in by_length(job.lengths, pool):
        if is_pooled:
            rows.reverse()  # the longest start first, so that few are left at the end
        steps = job.longest(length) + 1
        search = partial(_search, *decoder, steps, return_extras, static)
        run = model._compiled((*static.items(), *traced, steps, return_extras), search)
        limits = pad([[job.limits[row] for row in rows]], count)[0]  # a filler row ends at once
        batch_seed = np.random.default_rng([seed, rows[0]]).integers(2**30, size=2, dtype="int32")
        found = run(traced, job.batch(rows, length, count), limits, batch_seed)
        found = tree.map_structure(ops.convert_to_numpy, found)
        for place, row in enumerate(rows):
            yield row, tree.map_structure(itemgetter(place), found)


def until_end(ids: np.ndarray, tokenizer: Tokenizer) -> list[int]:
    """Return the ids of a hypothesis up to its end token, and with it."""
    return ids[: np.argmax(np.append(ids, tokenizer.end_id) == tokenizer.end_id) + 1].tolist()


def _search(
    start: Start,
    tokenizer: Tokenizer,
    is_prompt: bool,
    steps: int,
    return_extras: bool,
    static: Config,
    traced: Config,
    inputs: Tensor,
    limits: Tensor,
    seed: Tensor,
) -> decoding.Decoded:
    model_step, model_state = start(inputs, steps)
    pad_id, unknown_id, start_id, end_id = tokenizer.special_ids

    def step(ids: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
        rows, time, model_state = state
        log_probabilities, model_state, extras = model_step(ids, model_state, rows)
        # A row is forced to follow its prompt, and to end at its limit. Padding forces nothing.
        forced = ops.full_like(time, pad_id)
        if is_prompt:
            prompts = ops.pad(ops.take(inputs, rows, 0), ((0, 0), (0, 1)), constant_values=pad_id)
            place = ops.minimum(time, inputs.shape[1])[:, None]
            forced = ops.take_along_axis(prompts, place, axis=1)[:, 0]
        forced = ops.where(time < ops.take(limits, rows), forced, end_id)[:, None]
        tokens = ops.arange(ops.shape(log_probabilities)[-1], dtype="int32")
        is_free = ops.logical_not(is_among(tokens, (pad_id, unknown_id, start_id)))
        is_allowed = ops.where(ops.equal(forced, pad_id), is_free, ops.equal(tokens, forced))
        log_probabilities = ops.where(is_allowed, log_probabilities, float("-inf"))
        return log_probabilities, (rows, time + 1, model_state), extras if return_extras else ()

    state = (ops.arange(ops.shape(limits)[0], dtype="int32"), ops.zeros_like(limits), model_state)
    if "beam_size" in static:
        return decoding.beam_search(step, state, start_id, end_id, steps, **static, **traced)
    sampled = decoding.sample(step, state, start_id, end_id, steps, **static, **traced, seed=seed)
    return tree.map_structure(lambda x: x[:, None], sampled)


def is_among(ids: Tensor, values: Sequence[int]) -> Tensor:
    return reduce(ops.logical_or, (ops.equal(ids, value) for value in values))
