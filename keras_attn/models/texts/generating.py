"""The method of `LanguageModel` that writes."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from keras import ops

from keras_attn import decoding
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.decoding.options import split_options
from keras_attn.errors import check_positive
from keras_attn.models.texts.model import TextModel

_END = Tokenizer.end_id


class Generating(TextModel):
    context: int

    def generate(
        self,
        prompts: Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        max_length: int = 100,
        include_prompt: bool = False,
        batch_size: int = 64,
    ) -> list[str]:
        """Continue each prompt, up to the end token. The unknown token is never written.

        Each token is read once: the recurrent states, and attention's keys and values, are kept.

        Args:
            prompts: A blank one draws a whole text.
            temperature: Divides the log-probabilities. At 0, the likeliest token is taken.
            top_k: Draw only among this many of the likeliest tokens.
            top_p: Then only among the fewest whose probabilities reach this sum.
            seed: Fixes the draws, for the same prompts.
            max_length: The most tokens to add.
            include_prompt: Give each prompt with its continuation.
            batch_size: How many prompts to continue at once.
        """
        check_positive(max_length=max_length)
        tokenizer, seed = self.tokenizer, integer_seed(seed)
        tokens = [*map(tokenizer.tokenize, as_texts(prompts))]
        ids = [[*map(tokenizer.id_of, own[-self.context :])] for own in tokens]
        static, traced = split_options({"temperature": temperature, "top_k": top_k, "top_p": top_p})
        key = (*static.items(), *traced, max_length)
        search = self._compiled(key, partial(self._continue, static, max_length))
        texts = [""] * len(ids)
        for rows, length, count in by_length([*map(len, ids)], batch_size):
            given = pad([ids[row] for row in rows], length + max_length + 1, count)
            given[len(rows) :, 0] = _END  # so that the rows that only fill the batch end at once
            draws = np.random.default_rng([seed, rows[0]]).integers(2**30, size=2, dtype="int32")
            found = ops.convert_to_numpy(search(traced, given, draws))
            for row, written in zip(rows, found, strict=False):
                new = [tokenizer.vocabulary[i] for i in written[len(ids[row]) :] if i > _END]
                texts[row] = tokenizer.detokenize(tokens[row] * include_prompt + new).strip()
        return texts

    def _continue(
        self, static: Config, max_length: int, traced: Config, prompts: Tensor, seed: Tensor
    ) -> Tensor:
        """Decode with the (B, steps) prompts forced. Gives the ids, those of the prompts too."""
        batch, steps = prompts.shape
        limits = ops.sum(ops.cast(prompts > 0, "int32"), axis=1, keepdims=True) + max_length
        vocabulary = ops.arange(len(self.tokenizer), dtype="int32")

        def step(ids: Tensor, state: Nest) -> tuple[Tensor, Nest, Nest]:
            time = state[0][:, None]
            given = ops.where(time < limits, ops.take_along_axis(prompts, time, axis=1), _END)
            allowed = ops.where(given > 0, ops.equal(vocabulary, given), vocabulary >= _END)
            log_probabilities, state, _ = self.step(ids, state)
            return ops.where(allowed, log_probabilities, float("-inf")), state, ()

        state = self.start(batch, steps)
        return decoding.sample(
            step, state, Tokenizer.start_id, _END, steps, **static, **traced, seed=seed
        ).ids
