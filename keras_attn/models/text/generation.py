"""The generation driver: compiled and batched decoding, for every model that generates text."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from keras import ops, tree

from keras_attn import decoding
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.buckets import by_length, power_of_two
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.decoding.options import split_options
from keras_attn.errors import check_positive
from keras_attn.models.base import Model
from keras_attn.models.text.controls import Rules, Steering, steer

RowStep: TypeAlias = Callable[[Tensor, Nest, Tensor], tuple[Tensor, Nest, Nest]]
"""A step function for `decoding` that also gets the row of the batch that each hypothesis is of."""

Start: TypeAlias = Callable[[Tensor, int], tuple[RowStep, Nest, Tensor]]
"""From a batch of inputs and the number of steps to the step function, its state and its input."""

_POOLED = 8  # batches that are encoded together, and take each other's slots in beam search
_LONG_SEARCH = 128  # steps, beyond which updating a cache in place repays a full compiler


class Job(NamedTuple):
    """The inputs to generate from, and the model's way of decoding them.

    Attributes:
        lengths: The length of each input. Inputs of similar lengths share a batch.
        limits: The most tokens to decode for each, without the end token.
        longest: The greatest limit that inputs of a padded length can have.
        batch: From indices, a padded length and a number of rows to an array of those inputs.
        start: Starts the model's decoding of such an array.
        tokenizer: The output's, for its special tokens.
        steering: The user's controls.
        has_cache: Whether the state holds key-value caches, which are too large to pool.
        is_prompt: Whether the inputs are a start token and ids that the outputs continue.
    """

    lengths: Sequence[int]
    limits: Sequence[int]
    longest: Callable[[int], int]
    batch: Callable[[list[int], int, int], np.ndarray]
    start: Start
    tokenizer: Tokenizer
    steering: Steering
    has_cache: bool = False
    is_prompt: bool = False


class ScoredText(NamedTuple):
    """One hypothesis of a beam search.

    Attributes:
        text: What was generated.
        score: Its log-probability, divided by any length penalty.
    """

    text: str
    score: float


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
    # Attention weights would fill the memory, as caches would.
    is_pooled = "beam_size" in options and not (return_extras or job.has_cache)
    static, traced = split_options(options | {"at_once": batch_size} if is_pooled else options)
    pool, steering = _POOLED * batch_size if is_pooled else batch_size, job.steering
    decoder = job.start, job.tokenizer, steering.rules  # the cached search must not hold the inputs
    least = int(steering.shared.get("min_length", 0))
    prefix_length = max(map(len, steering.prefixes), default=0)
    for rows, length, count in by_length(job.lengths, pool):
        if is_pooled:
            rows.reverse()  # the longest start first, so that few are left at the end
        steps = max(job.longest(length), least, prefix_length) + 1
        inputs, given = job.batch(rows, length, count), dict(steering.shared)
        prefixes = [steering.prefixes[row] if job.limits[row] else [] for row in rows]
        limits = [job.limits[row] and max(job.limits[row], least) for row in rows]
        given["limit"] = pad([limits], count)[0]  # a filler row ends at once
        if prefix_length:
            given["prefix"] = pad(prefixes, power_of_two(prefix_length + 1), count, -1)
        if steering.columns is not None:
            given["columns"] = pad([steering.columns[row] for row in rows], length, count)
        if job.is_prompt:
            given["prompt"] = np.where(inputs == job.tokenizer.pad_id, -1, inputs)[:, 1:]
        bound = partial(search, *decoder, steps, return_extras, static)
        key = (*static.items(), *traced, *given, steering.rules, steps, return_extras)
        run = model._compiled(key, bound, loops=job.has_cache and steps > _LONG_SEARCH)
        batch_seed = np.random.default_rng([seed, rows[0]]).integers(2**30, size=2, dtype="int32")
        found = run(traced, inputs, given, batch_seed)
        found = tree.map_structure(ops.convert_to_numpy, found)
        for place, row in enumerate(rows):
            yield row, tree.map_structure(itemgetter(place), found)


def until_end(ids: np.ndarray, tokenizer: Tokenizer) -> list[int]:
    """Return the ids of a hypothesis up to its end token, and with it."""
    return ids[: np.argmax(np.append(ids, tokenizer.end_id) == tokenizer.end_id) + 1].tolist()


def search(
    start: Start,
    tokenizer: Tokenizer,
    rules: Rules,
    steps: int,
    return_extras: bool,
    static: Config,
    traced: Config,
    inputs: Tensor,
    given: Config,
    seed: Tensor,
) -> decoding.Decoded:
    """Decode one batch, in a way that can be compiled. `given` is as for `steer`."""
    model_step, model_state, first_ids = start(inputs, steps)

    def row_step(ids: Tensor, state: Nest, rows: Tensor) -> tuple[Tensor, Nest, Nest]:
        log_probabilities, state, extras = model_step(ids, state, rows)
        return log_probabilities, state, extras if return_extras else ()

    step, state = steer(row_step, model_state, tokenizer, rules, given, steps)
    options = {"end_id": tokenizer.end_id, "max_length": steps, **static, **traced}
    if "beam_size" in static:
        return decoding.beam_search(step, state, first_ids, **options)
    sampled = decoding.sample(step, state, first_ids, **options, seed=seed)
    return tree.map_structure(lambda x: x[:, None], sampled)
