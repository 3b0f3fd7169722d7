"""From strings, through compiled and batched decoding, back to strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops, tree

from keras_attn import decoding, limits
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import pad
from keras_attn.data.preprocessing.tokenizer import SPECIAL_TOKENS, Tokenizer, as_texts
from keras_attn.errors import InputError, check_positive

_END = Tokenizer.end_id
_POOLED = 8  # batches that are read together, and take each other's places in the search


@dataclass(frozen=True)
class Hypothesis:
    """One translation.

    Attributes:
        text: The translation.
        score: Its log-probability, divided by any length penalty.
        tokens: Its tokens, with the end token.
        source_tokens: Those of the source, with the end token.
        attention: If asked for, (tokens, source tokens), after a heads axis if there are heads.
        copied: With it, from a model that copies: the share of each token's probability that came
            from each source token, (tokens, source tokens). The rest was generated.
    """

    text: str
    score: float
    tokens: list[str]
    source_tokens: list[str]
    attention: np.ndarray | None
    copied: np.ndarray | None = None


class Translating:
    """The methods of `Seq2Seq` that turn strings into strings."""

    _translator: "Translator"

    def translate(
        self,
        texts: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_size: int = 32,
        return_attention: bool = False,
    ) -> Any:
        """Give the best translation of each text. The unknown token is never written.

        Args:
            texts: The sentences. A blank one gives an empty translation.
            beam_size: 1 is greedy decoding.
            length_penalty: Hypotheses rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to write; by default 10 more than thrice the source's.
            batch_size: How many texts to decode at once. A GPU is faster with more.
            return_attention: Also give a list with the `attention` of each `Hypothesis`.
        """
        found = self.n_best(
            texts,
            beam_size,
            length_penalty=length_penalty,
            max_length=max_length,
            batch_size=batch_size,
            return_attention=return_attention,
        )
        return _best(found, return_attention)

    def n_best(
        self,
        texts: Iterable[str],
        beam_size: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_size: int = 32,
        return_attention: bool = False,
    ) -> list[list[Hypothesis]]:
        """Give up to `beam_size` hypotheses for each text, best first. See `translate`."""
        method = {"beam_size": beam_size, "length_penalty": length_penalty}
        return self._translator.decode(texts, method, max_length, batch_size, return_attention)

    def sample(
        self,
        texts: Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        max_length: int | None = None,
        batch_size: int = 64,
        return_attention: bool = False,
    ) -> Any:
        """Draw a translation of each text. See `translate` and `decoding.sample`."""
        method = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        found = self._translator.decode(
            texts, method, max_length, batch_size, return_attention, integer_seed(seed)
        )
        return _best(found, return_attention)


class Translator:
    """Decodes with a `Seq2Seq`."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def decode(
        self,
        texts: Iterable[str],
        method: Config,
        max_length: int | None,
        batch_size: int,
        return_attention: bool,
        seed: int = 0,
    ) -> list[list[Hypothesis]]:
        """Decode. `method` holds the options of either `beam_search` or `sample`."""
        check_positive(max_length=max_length, batch_size=batch_size)
        check_positive(beam_size=method.get("beam_size"))
        if return_attention and self.model.attention is None:
            raise InputError("This model has no attention, so it has no weights to return.")
        texts = as_texts(texts)
        sources = [self.model.encode(text)[0] for text in texts]
        check_lengths([len(ids) - 1 for ids in sources], "The texts")
        found: list[list[Hypothesis]] = [[] for _ in texts]
        pool = batch_size
        if "beam_size" in method and not return_attention:  # whose maps would fill the memory
            method, pool = {**method, "at_once": batch_size}, _POOLED * batch_size
        for rows, length, count in by_length([*map(len, sources)], pool):
            if "at_once" in method:
                rows.reverse()  # the longest start first, so that few are left at the end
            steps = (max_length or _limit(length)) + 1
            run = self.model.search.compile(method, steps, return_attention)
            most = np.zeros(count, "int32")
            most[: len(rows)] = [
                (max_length or _limit(len(sources[row]) - 1)) * (len(sources[row]) > 1)
                for row in rows
            ]
            source = pad([sources[row] for row in rows], length, count)
            batch_seed = np.random.default_rng([seed, rows[0]]).integers(2**30, size=2)
            decoded = run(source, most, batch_seed.astype("int32"))
            decoded = tree.map_structure(ops.convert_to_numpy, decoded)
            for place, row in enumerate(rows):
                found[row] = self._hypotheses(texts[row], decoded, place)
        return found

    def _hypotheses(self, text: str, decoded: decoding.Decoded, row: int) -> list[Hypothesis]:
        source_tokens = [*self.model.source_tokenizer.tokenize(text), SPECIAL_TOKENS[_END]]
        tokenizer = self.model.target_tokenizer
        vocabulary, hypotheses = [*tokenizer.vocabulary, *source_tokens], []
        for beam, (ids, score) in enumerate(
            zip(decoded.ids[row], decoded.scores[row], strict=True)
        ):
            if beam and not np.isfinite(score):
                break
            tokens = [vocabulary[i] for i in ids if i != Tokenizer.pad_id]
            text = tokenizer.detokenize(vocabulary[i] for i in ids if i > _END)
            attention = copied = None
            if decoded.extras:
                own = np.s_[row, beam, : len(tokens), ..., : len(source_tokens)]
                attention = np.moveaxis(decoded.extras[0][own], 0, -2).copy()
                if self.model.copier is not None:
                    copied = decoded.extras[1][own] * np.equal.outer(tokens, source_tokens)
            hypotheses.append(
                Hypothesis(text, float(score), tokens, source_tokens, attention, copied)
            )
        return hypotheses


def check_lengths(lengths: Iterable[int], source: object) -> None:
    """Refuse a text that has too many tokens to translate."""
    for number, length in enumerate(lengths, 1):
        if length > limits.SOURCE_TOKENS:
            raise InputError(
                f"{source}: text {number} has {length:,} tokens, and the limit is "
                f"{limits.SOURCE_TOKENS:,}. Split it into sentences."
            )


def _best(found: list[list[Hypothesis]], return_attention: bool) -> Any:
    texts = [hypotheses[0].text for hypotheses in found]
    return (texts, [hypotheses[0].attention for hypotheses in found]) if return_attention else texts


def _limit(source_length: int) -> int:
    return 3 * source_length + 10
