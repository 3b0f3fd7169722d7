"""A `Writer`'s decoding, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras import ops, tree

from keras_attn import decoding
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.decoding.options import split_options
from keras_attn.layers.attention.copy_attention import UNUSED, Source

_END = Tokenizer.end_id


class Search:
    """Decodes with a model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def compile(self, method: Config, steps: int, return_attention: bool) -> Callable[..., Nest]:
        """Give a function from sources, each one's most tokens and a seed to what is `Decoded`.

        `method` holds the options of either `beam_search` or `sample`. With `return_attention`,
        the extras are the weights and, from a model that copies, the shares that `_copy` gives.
        """
        static, traced = split_options(method)
        key = (*static.items(), *traced, steps, return_attention)
        search = partial(self._search, static, steps, return_attention)
        return partial(self.model._compiled(key, search), traced)

    def _search(
        self,
        static: Config,
        steps: int,
        return_attention: bool,
        traced: Config,
        source: Tensor,
        limits: Tensor,
        seed: Tensor,
    ) -> decoding.Decoded:
        method = {**static, **traced}
        model = self.model
        memory, mask, summary = model.read(source)
        states, copiable, covered = model.decoder.start(memory, mask, summary), (), ()
        if model.copier is not None:
            copiable = model.copier.attention.prepare(memory, model.copier.target_ids(source), mask)
            covered = ops.zeros_like(mask, "float32")
        # A sentence's hypotheses share its memory, so that stays out of the reordered state.
        fixed = [state.memory for state in states], copiable, limits

        def step(ids: Tensor, carried: Nest) -> tuple[Tensor, Nest, Nest]:
            rows, time, moving, covered = carried
            memories, copiable, limits = tree.map_structure(lambda x: ops.take(x, rows, 0), fixed)
            states = [s._replace(memory=m) for s, m in zip(moving, memories, strict=True)]
            if model.copier is None:
                output, states, weights = model.decoder.step(model.target_embedding(ids), states)
                log_probabilities, shares = model.log_probabilities(output), ()
            else:
                inputs = model.embed(ids[:, None], copiable.ids, copiable.values)[:, 0]
                output, states, weights = model.decoder.step(inputs, states)
                log_probabilities, shares, covered = self._copy(output, copiable, covered)
            # No special token but the end, and nothing else once a row has reached its limit.
            size = ops.shape(log_probabilities)[-1]
            vocabulary = ops.arange(size)
            last_allowed = ops.where(time < limits, size, _END)[:, None]
            allowed = ops.logical_and(vocabulary >= _END, vocabulary <= last_allowed)
            log_probabilities = ops.where(allowed, log_probabilities, float("-inf"))
            extras = (weights, shares) if return_attention else ()
            return log_probabilities, (rows, time + 1, _without_memory(states), covered), extras

        rows = ops.arange(ops.shape(limits)[0], dtype="int32")
        carried = (rows, ops.zeros_like(limits), _without_memory(states), covered)
        arguments = (step, carried, Tokenizer.start_id, _END, steps)
        if "beam_size" in method:
            return decoding.beam_search(*arguments, **method)
        sampled = decoding.sample(*arguments, **method, seed=seed)
        return tree.map_structure(lambda x: x[:, None], sampled)

    def _copy(self, output: Tensor, source: Source, covered: Tensor) -> tuple[Tensor, ...]:
        """Give the log-probabilities, each position's share of its word's, and the coverage."""
        logits = self.model.logits(output)[:, None]
        found = self.model.copier.attention.point(output[:, None], source, logits, covered)
        logs, copied, weights = (x[:, 0] for x in found)
        shares = copied / ops.maximum(ops.exp(ops.take_along_axis(logs, source.ids, 1)), 1e-30)
        return ops.where(logs > UNUSED, logs, float("-inf")), shares, covered + weights


def _without_memory(states: list[Any]) -> list[Any]:
    return [state._replace(memory=()) for state in states]
