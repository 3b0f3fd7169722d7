"""Decoding controls, from the user's arguments to a step function that obeys them."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypedDict

import numpy as np
from keras import ops

from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, spellings
from keras_attn.decoding import phrases, processors
from keras_attn.decoding.processors import LogitsProcessor
from keras_attn.errors import InputError


class Controls(TypedDict, total=False):
    """The keyword arguments that steer `translate`, `n_best`, `sample`, `generate` and `caption`.

    Attributes:
        min_length: The fewest tokens before the end token, without any prompt.
        no_repeat_ngram_size: No run of this many tokens occurs twice, counting any prompt.
        repetition_penalty: Multiplies the log-probability of each token that has occurred, in a
            prompt too. Above 1 it discourages repeats.
        prefix: Text that every output starts with, or one such text for each input. It counts
            towards `max_length`, and overrides the other controls here.
        banned: Words or phrases that no output holds, however its tokens would spell them.
        logits_processors: Your own `decoding.LogitsProcessor`s, which are applied after those. The
            search is compiled again for each new function.
    """

    min_length: int
    no_repeat_ngram_size: int | None
    repetition_penalty: float
    prefix: str | Sequence[str] | None
    banned: Sequence[str]
    logits_processors: Sequence[LogitsProcessor]


class Rules(NamedTuple):
    """The controls that decide the compiled program."""

    ngram_size: int | None
    processors: tuple[LogitsProcessor, ...]


class Steering(NamedTuple):
    """The controls of one call, checked and turned into ids.

    Attributes:
        rules: Those that are compiled in.
        shared: Arrays that hold for every input, by name. A control that is not used has none.
        prefixes: Each input's forced ids.
        columns: For a model that copies, the automata's column for each token of each source.
    """

    rules: Rules
    shared: Config
    prefixes: list[list[int]]
    columns: list[list[int]] | None


def check_controls(controls: Any, max_length: int | None = None) -> None:
    if unknown := controls.keys() - Controls.__annotations__.keys():
        known = ", ".join(Controls.__annotations__)
        raise TypeError(f"Unknown argument {min(unknown)!r}. The decoding controls are {known}.")
    least = controls.get("min_length") or 0
    if not (isinstance(least, int | np.integer) and 0 <= least <= (max_length or least)):
        most = f" to `max_length`, which is {max_length}" if max_length else " up"
        raise InputError(f"`min_length` must be a whole number from 0{most}. Received: {least}")
    if size := controls.get("no_repeat_ngram_size"):
        processors.no_repeat_ngrams(size)
    if (penalty := controls.get("repetition_penalty")) is not None:
        processors.repetition_penalty(penalty)
    own = controls.get("logits_processors") or ()
    if not (isinstance(own, Sequence) and all(map(callable, own))):
        raise InputError(f"`logits_processors` must be a list of functions. Received: {own!r}")


def prepare_steering(
    controls: Controls,
    count: int,
    tokenizer: Tokenizer,
    max_length: int | None,
    *,
    stop: Sequence[str] = (),
    encode_prefix: Callable[[int, str], list[int]] | None = None,
    sources: Sequence[Sequence[str]] | None = None,
) -> Steering:
    """Check the controls for `count` inputs, and turn their texts into ids.

    Args:
        controls: The user's.
        count: How many inputs there are.
        tokenizer: The output's.
        max_length: The user's, if there is one.
        stop: Strings that end an output.
        encode_prefix: From an input's index and a text to ids. By default the tokenizer's `encode`.
        sources: For a model that copies, the tokens of each input.
    """
    check_controls(controls, max_length)
    shared: Config = {}
    if least := controls.get("min_length"):
        shared["min_length"] = np.array(least, "int32")
    if (penalty := controls.get("repetition_penalty") or 1) != 1:
        shared["repetition_penalty"] = np.array(penalty, "float32")
    banned, columns = _as_phrases("banned", controls.get("banned")), None
    if banned or stop:
        copied = {token: None for tokens in sources or () for token in tokens}
        places = {token: index for index, token in enumerate(copied, len(tokenizer))}
        columns = None if sources is None else [[places[x] for x in own] for own in sources]
        tokens = spellings(tokenizer, [*tokenizer.vocabulary, *copied])
    if banned:
        words = [tokenizer.detokenize(tokenizer.tokenize(phrase)) for phrase in banned]
        shared["banned"] = tuple(phrases.match_words(words, tokens))
    if stop:
        shared["stop"] = tuple(phrases.match_strings(stop, tokens))

    prefix = controls.get("prefix")
    texts = (
        [prefix or ""] * count if prefix is None or isinstance(prefix, str) else as_texts(prefix)
    )
    if len(texts) != count:
        raise InputError(
            f"Expected one `prefix` for each of {count} inputs. Received: {len(texts)}"
        )
    encode = encode_prefix or (lambda _, text: tokenizer.encode(text))
    prefixes = [encode(index, text) if text else [] for index, text in enumerate(texts)]
    for text, ids in zip(texts, prefixes, strict=True):
        if tokenizer.unknown_id in ids:
            tokens = [" ", *tokenizer.tokenize(text)][-len(ids) :]  # after a prompt, with its space
            token = tokens[ids.index(tokenizer.unknown_id)]
            raise InputError(f"The `prefix` holds {token!r}, which is not in the vocabulary.")
        if max_length and len(ids) > max_length:
            raise InputError(
                f"The `prefix` has {len(ids)} tokens, and `max_length` is {max_length}."
            )
    own = tuple(controls.get("logits_processors") or ())
    return Steering(
        Rules(controls.get("no_repeat_ngram_size") or None, own), shared, prefixes, columns
    )


def _as_phrases(name: str, given: str | Sequence[str] | None) -> list[str]:
    found = [given] if isinstance(given, str) else as_texts(given or ())
    if not all(phrase.strip() for phrase in found):
        raise InputError(f"`{name}` holds a blank string, which every text would match.")
    return found


def as_stop_strings(stop: str | Sequence[str] | None) -> list[str]:
    found = [stop] if isinstance(stop, str) else as_texts(stop or ())
    if not all(found) or any(x.isspace() and x != " " for text in found for x in text):
        raise InputError(
            "A `stop` string must not be empty, and its only white space may be spaces: a "
            f"tokenizer turns line breaks into those. Received: {found}"
        )
    return found


def steer(
    step: Callable[[Tensor, Nest, Tensor], tuple[Tensor, Nest, Nest]],
    model_state: Nest,
    tokenizer: Tokenizer,
    rules: Rules,
    given: Config,
    steps: int,
) -> tuple[Callable[[Tensor, Nest], tuple[Tensor, Nest, Nest]], Nest]:
    """Return a step function that obeys the controls, and its first state.

    Args:
        step: The model's, which also takes each hypothesis' row of the batch.
        model_state: Its first state.
        tokenizer: The output's. No special token is generated but the end token.
        rules: From `Steering`.
        given: `Steering.shared`, and for each row its `limit` and any `prefix`, `prompt` and
            `columns`. A prompt is padded with -1.
        steps: The most tokens to generate.
    """
    pad_id, unknown_id, start_id, end_id = tokenizer.special_ids
    chain = [processors.no_repeat_ngrams(rules.ngram_size)] if rules.ngram_size else []
    if "repetition_penalty" in given:
        chain.append(processors.repetition_penalty(given["repetition_penalty"]))
    chain += rules.processors
    count, zeros = ops.shape(given["limit"])[0], ops.zeros_like(given["limit"])
    first: Config = {"row": ops.arange(count, dtype="int32"), "time": zeros}
    first |= {name: zeros for name in ("banned", "stop") if name in given}
    if chain:
        prompt = given.get("prompt", zeros[:, None] - 1)
        first["ids"] = ops.pad(prompt, ((0, 0), (0, steps)), constant_values=-1)
        first["length"] = ops.sum(ops.cast(prompt >= 0, "int32"), axis=1)

    def steered_step(last: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
        own, model_state = dict(state[0]), state[1]
        row, time = own["row"], own["time"]
        scores, model_state, extras = step(last, model_state, row)
        tokens = ops.arange(ops.shape(scores)[-1], dtype="int32")
        is_end, is_new = ops.equal(tokens, end_id), time > 0  # the first input was not generated

        def look_up(table: Tensor, state: Tensor) -> Tensor:
            found = ops.take(table, state, axis=0)
            if "columns" not in given:
                return found
            copied = ops.take_along_axis(found, ops.take(given["columns"], row, axis=0), axis=1)
            return ops.concatenate([found[:, : len(tokenizer)], copied], axis=1)

        def read_last(table: Tensor, state: Tensor) -> Tensor:
            return ops.take_along_axis(look_up(table, state), last[:, None], axis=1)[:, 0]

        free, is_out = scores, is_among(tokens, (pad_id, unknown_id, start_id))
        if chain:
            own["ids"] = processors.append_token(
                own["ids"], ops.where(is_new, own["length"], -1), last
            )
            own["length"] = own["length"] + ops.cast(is_new, "int32")
            free = processors.apply_processors(chain, scores, own["ids"], own["length"])
        if "banned" in given:
            moves, completes = given["banned"]
            own["banned"] = ops.where(is_new, read_last(moves, own["banned"]), 0)
            is_out = is_out | look_up(completes, own["banned"])
        if "min_length" in given:
            is_out = is_out | (is_end & (time < given["min_length"])[:, None])

        # A row must follow its prefix, and end at its limit or if nothing else is left.
        must_end = time >= ops.take(given["limit"], row)
        if chain or "banned" in given:
            must_end = must_end | ops.all(is_out | ops.equal(free, float("-inf")), axis=1)
        forced = ops.where(must_end, end_id, -1)
        if "prefix" in given:
            place = ops.minimum(time, given["prefix"].shape[1] - 1)[:, None]
            prefix = ops.take(given["prefix"], row, axis=0)
            wanted = ops.take_along_axis(prefix, place, axis=1)[:, 0]
            forced = ops.where(wanted >= 0, wanted, forced)
        if "stop" in given:
            moves, completes = given["stop"]
            has_stopped = is_new & read_last(completes, own["stop"])
            own["stop"] = ops.where(is_new, read_last(moves, own["stop"]), 0)
            forced = ops.where(has_stopped, end_id, forced)
        is_free = forced[:, None] < 0
        scores = ops.where(is_free, free, scores) if chain else scores
        if "stop" in given:  # the end that a stop string brings costs nothing
            scores = ops.where(has_stopped[:, None], 0.0, scores)
        is_allowed = (is_free & ops.logical_not(is_out)) | ops.equal(tokens, forced[:, None])
        scores = ops.where(is_allowed, scores, float("-inf"))
        return scores, (own | {"time": time + 1}, model_state), extras

    return steered_step, (first, model_state)


def is_among(ids: Tensor, values: Sequence[int]) -> Tensor:
    return reduce(ops.logical_or, (ops.equal(ids, value) for value in values))
