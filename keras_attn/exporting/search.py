"""A model that generates text, as one whole search or as an encoder and a cached step."""

from functools import partial
from inspect import signature
from typing import Any

import keras
from keras import ops, tree

from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.decoding.options import check_length_penalty
from keras_attn.errors import check_positive
from keras_attn.exporting.endpoint import Endpoint
from keras_attn.models.base import input_spec
from keras_attn.models.fit_arguments import refuse
from keras_attn.models.seq2seq.captioner import Captioner
from keras_attn.models.seq2seq.seq2seq import Seq2Seq
from keras_attn.models.text import continuation, generation
from keras_attn.models.text.controls import Rules, is_among
from keras_attn.models.text.language_model import LanguageModel


def search_settings(
    model: keras.Model, beam_size: int | None, length_penalty: float | None, max_length: int | None
) -> Config:
    """Fill in the defaults of the model's own method. A model that has no search gets nothing."""
    given = {"beam_size": beam_size, "length_penalty": length_penalty, "max_length": max_length}
    if not isinstance(model, Seq2Seq | Captioner | LanguageModel):
        refuse(model, "it generates no text.", **given)
        return {}
    check_positive(beam_size=beam_size, max_length=max_length)
    check_length_penalty(length_penalty or 0)
    defaults = signature(model.n_best).parameters
    found = {name: defaults[name].default if x is None else x for name, x in given.items()}
    return found | ({"beam_size": beam_size or 1} if isinstance(model, LanguageModel) else {})


def _input_spec(model: Any) -> keras.InputSpec:
    if isinstance(model, Captioner) and model.backbone is not None:
        return input_spec("images", model._backbone_shape)
    return model._input_specs()[0]


def _as_source(model: Any, inputs: Tensor) -> Tensor:
    backbone = getattr(model, "backbone", None)
    return inputs if backbone is None else backbone(inputs, training=False)


def _tokenizer(model: Any) -> Any:
    return model.tokenizer if isinstance(model, LanguageModel) else model.target_tokenizer


def whole_searches(
    model: Any, beam_size: int, length_penalty: float, max_length: int | None
) -> dict[str, Endpoint]:
    """Return beam search, and for a language model also sampling."""
    is_prompted = isinstance(model, LanguageModel)
    start = partial(continuation.start, model) if is_prompted else model._start_decoding

    def search(static: Config, inputs: Tensor, traced: Config, seed: Tensor) -> dict[str, Tensor]:
        longest: Tensor = max_length or 0
        limits = ops.zeros(ops.shape(inputs)[:1], "int32") + longest
        if isinstance(model, Seq2Seq):
            is_real = ops.not_equal(inputs, model.source_tokenizer.pad_id)
            lengths = ops.sum(ops.cast(is_real, "int32"), axis=1) - 1  # less the end token
            limits = ops.where(lengths > 0, max_length or 3 * lengths + 10, 0)
            longest = max_length or ops.max(limits)
        found = generation.search(
            start,
            _tokenizer(model),
            Rules(ngram_size=None, processors=()),
            steps=longest + 1,
            return_extras=False,
            static=static,
            traced=traced,
            inputs=_as_source(model, inputs),
            given={"limit": limits},
            seed=seed,
        )
        return {"tokens": found.ids[:, 0], "scores": found.scores[:, 0]}

    def serve(inputs: Tensor) -> dict[str, Tensor]:
        return search({"beam_size": beam_size, "length_penalty": length_penalty}, inputs, {}, None)

    def sample(ids: Tensor, temperature: Tensor, seed: Tensor) -> dict[str, Tensor]:
        return search({}, ids, {"temperature": temperature}, ops.stack([seed, seed]))

    specs = [_input_spec(model), _scalar("temperature", "float32"), _scalar("seed", "int32")]
    sampling = {"sample": Endpoint(model, sample, specs)} if is_prompted else {}
    return {"serve": Endpoint(model, serve, specs[:1]), **sampling}


def cached_steps(model: Any) -> dict[str, Endpoint]:
    """Return the encoder, and the step. Only the tensors named `state` change between steps."""
    tokenizer, layout = _tokenizer(model), {}

    def encode(inputs: Tensor, steps: Tensor) -> dict[str, Tensor]:
        if isinstance(model, LanguageModel):
            memory, (_, state, first) = (), continuation.start(model, inputs, steps)
        else:
            memory, state = model.start(_as_source(model, inputs), steps)
            first = ops.zeros(ops.shape(inputs)[:1], "int32") + tokenizer.start_id
        layout["nest"] = memory, state
        return {"tokens": first, **_named("memory", memory), **_named("state", state)}

    def step(tokens: Tensor, *tensors: Tensor) -> dict[str, Tensor]:
        memory, state = tree.pack_sequence_as(layout["nest"], tensors)
        if isinstance(model, LanguageModel):
            scores, state, _ = model.step(tokens, state)
        else:
            scores, (_, state), _ = model.step(tokens, (memory, state))
        ids = ops.arange(ops.shape(scores)[-1], dtype="int32")
        never = is_among(ids, (tokenizer.pad_id, tokenizer.unknown_id, tokenizer.start_id))
        scores = ops.where(never, float("-inf"), scores)
        return {"log_probabilities": scores, **_named("next_state", state)}

    encoder = Endpoint(model, encode, [_input_spec(model), _scalar("steps", "int32")])
    specs = {spec.name: spec for spec in encoder.output_specs()}
    memory, state = layout["nest"]
    names = ["tokens", *_named("memory", memory), *_named("state", state)]
    return {"encoder": encoder, "step": Endpoint(model, step, [specs[name] for name in names])}


def _named(name: str, nest: Nest) -> dict[str, Tensor]:
    return {f"{name}_{number}": x for number, x in enumerate(tree.flatten(nest))}


def _scalar(name: str, dtype: str) -> keras.InputSpec:
    return keras.InputSpec(dtype, (), name=name)
