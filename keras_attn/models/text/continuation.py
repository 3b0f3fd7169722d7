"""Continuing prompts with a language model: from texts to the generation driver, and back."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from keras import ops

from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.errors import InputError, check_positive
from keras_attn.models.text.controls import Controls, as_stop_strings, prepare_steering
from keras_attn.models.text.generation import Job, RowStep, ScoredText, generate, until_end
from keras_attn.models.text.inputs import encode_after

if TYPE_CHECKING:
    from keras_attn.models.text.language_model import LanguageModel


def search_options(
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    beam_size: int | None,
    length_penalty: float,
) -> Config:
    """Choose between sampling and beam search, and refuse the options of the other."""
    if beam_size is None:
        if length_penalty != 1:
            raise InputError("`length_penalty` ranks beams, so it needs a `beam_size`.")
        return {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    if temperature not in (0, 1) or top_k or top_p:
        raise InputError("Beam search draws nothing: it has no `temperature`, `top_k` or `top_p`.")
    return {"beam_size": beam_size, "length_penalty": length_penalty}


def continue_prompts(
    model: "LanguageModel",
    prompts: Iterable[str],
    options: Config,
    controls: Controls,
    stop: str | Sequence[str],
    max_length: int,
    include_prompt: bool,
    batch_size: int,
    seed: int,
) -> list[list[ScoredText]]:
    """Return each prompt's continuations, best first. `options` are those of the search."""
    check_positive(max_length=max_length)
    tokenizer, stop = model.tokenizer, as_stop_strings(stop)
    texts = as_texts(prompts)
    tokens = [*map(tokenizer.tokenize, texts)]
    ids = [[tokenizer.start_id, *map(tokenizer.id_of, own[-model.context :])] for own in tokens]

    def batch(rows: list[int], length: int, count: int) -> np.ndarray:
        return pad([ids[row] for row in rows], length + 1, count, tokenizer.pad_id)

    def encode_prefix(row: int, prefix: str) -> list[int]:
        return encode_after(tokenizer, texts[row], prefix)

    job = Job(
        lengths=[len(own) - 1 for own in ids],
        limits=[max_length] * len(ids),
        longest=lambda _: max_length,
        batch=batch,
        start=partial(start, model),
        tokenizer=tokenizer,
        steering=prepare_steering(
            controls, len(ids), tokenizer, max_length, stop=stop, encode_prefix=encode_prefix
        ),
        has_cache=model.attention is not None,
        is_prompt=True,
    )
    found: list[list[ScoredText]] = [[] for _ in ids]
    for row, decoded in generate(model, job, options, batch_size, seed=seed):
        shown = tokens[row] if include_prompt else []
        for beam, score in enumerate(decoded.scores):
            if not beam or np.isfinite(score):
                text = _as_text(tokenizer, shown, until_end(decoded.ids[beam], tokenizer), stop)
                found[row].append(ScoredText(text, float(score)))
    return found


def start(model: "LanguageModel", prompts: Tensor, steps: int) -> tuple[RowStep, Nest, Tensor]:
    """Read all but each prompt's last token, which is the input of the first step."""
    (rows, length), pad_id = ops.shape(prompts), model.tokenizer.pad_id
    is_real = ops.not_equal(prompts, pad_id)
    last = ops.maximum(ops.sum(ops.cast(is_real, "int32"), axis=1, keepdims=True) - 1, 0)
    earlier = ops.where(is_real[:, 1:], prompts[:, :-1], pad_id)
    state = model.prefill(earlier, model.start(rows, length + steps))
    first_ids = ops.take_along_axis(prompts, last, axis=1)[:, 0]
    return (lambda ids, state, _: model.step(ids, state)), state, first_ids


def _as_text(tokenizer: Tokenizer, prompt: list[str], ids: list[int], stop: Sequence[str]) -> str:
    words = [tokenizer.vocabulary[i] for i in ids if i not in tokenizer.special_ids]
    # The start token stands in for the prompt, so that a space before the first word is kept.
    lead = prompt or ([tokenizer.vocabulary[tokenizer.start_id]] if stop else [])
    text, start = tokenizer.detokenize(lead + words), len(tokenizer.detokenize(lead))
    ends = [end for string in stop if (end := text.find(string, start)) >= 0]
    return text[0 if prompt else start : min(ends, default=None)].strip()
