"""A `Writer`'s decoding, compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras import ops, tree

from keras_attn import backend, decoding
from keras_attn.data.tokenizer import Tokenizer
from keras_attn.types import Config, Nest, Tensor

_END = Tokenizer.end_id


class Search:
    """Decodes with a model, and keeps what it has compiled for it."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._compiled: dict[Any, Callable[..., Nest]] = {}

    def compile(self, method: Config, steps: int, return_attention: bool) -> Callable[..., Nest]:
        """Give a function from sources, each one's most tokens and a seed to what is `Decoded`.

        `method` holds the options of either `beam_search` or `sample`.
        """
        key = (*method.items(), steps, return_attention)
        if key not in self._compiled:
            search = partial(self._search, method, steps, return_attention)
            self._compiled[key] = backend.compile_inference(search, self.model)
        return self._compiled[key]

    def _search(
        self,
        method: Config,
        steps: int,
        return_attention: bool,
        source: Tensor,
        limits: Tensor,
        seed: Tensor,
    ) -> decoding.Decoded:
        model = self.model
        states = model.decoder.start(*model.read(source))
        # A sentence's hypotheses share its memory, so that stays out of the reordered state.
        memories, beam_limits = tree.map_structure(
            lambda x: ops.repeat(x, method.get("beam_size", 1), axis=0),
            ([state.memory for state in states], limits),
        )
        vocabulary = ops.arange(len(model.target_tokenizer))

        def step(ids: Tensor, carried: Nest) -> tuple[Tensor, Nest, Nest]:
            time, moving = carried
            states = [s._replace(memory=m) for s, m in zip(moving, memories, strict=True)]
            output, states, weights = model.decoder.step(model.target_embedding(ids), states)
            # No special token but the end, and nothing else once a row has reached its limit.
            last_allowed = ops.where(time < beam_limits, len(model.target_tokenizer), _END)[:, None]
            allowed = ops.logical_and(vocabulary >= _END, vocabulary <= last_allowed)
            log_probabilities = ops.where(allowed, model.log_probabilities(output), float("-inf"))
            extras = weights if return_attention else ()
            return log_probabilities, (time + 1, _without_memory(states)), extras

        carried = (ops.zeros_like(limits), _without_memory(states))
        arguments = (step, carried, Tokenizer.start_id, _END, steps)
        if "beam_size" in method:
            return decoding.beam_search(*arguments, **method)
        sampled = decoding.sample(*arguments, **method, seed=seed)
        return tree.map_structure(lambda x: x[:, None], sampled)


def _without_memory(states: list[Any]) -> list[Any]:
    return [state._replace(memory=()) for state in states]


def power_of_two(number: int) -> int:
    """Round up, so that few shapes are compiled."""
    return 1 << (number - 1).bit_length()
