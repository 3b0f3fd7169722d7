"""What a translator returns: decoded ids, turned back into texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_attn import decoding, limits
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.models.text.generation import until_end


@dataclass(frozen=True)
class Hypothesis:
    """One translation.

    Attributes:
        text: The translation.
        score: Its log-probability, divided by any length penalty.
        tokens: Its tokens, with the end token.
        source_tokens: Those of the source, with the end token.
        attention: If asked for, (tokens, source tokens), after any axes of layers and heads.
        copied: With it, from a model that copies: the share of each token's probability that came
            from each source token, (tokens, source tokens). The rest was generated.
    """

    text: str
    score: float
    tokens: list[str]
    source_tokens: list[str]
    attention: np.ndarray | None
    copied: np.ndarray | None = None


def to_hypotheses(
    decoded: decoding.Decoded, source_tokens: list[str], tokenizer: Tokenizer
) -> list[Hypothesis]:
    """Turn the beams of one source into hypotheses. An id past the vocabulary is a copied token."""
    vocabulary, hypotheses = [*tokenizer.vocabulary, *source_tokens], []
    for beam, score in enumerate(decoded.scores):
        if beam and not np.isfinite(score):
            break
        ids = until_end(decoded.ids[beam], tokenizer)
        tokens = [vocabulary[i] for i in ids]
        text = tokenizer.detokenize(vocabulary[i] for i in ids if i not in tokenizer.special_ids)
        attention = copied = None
        if decoded.extras:
            weights, shares = decoded.extras
            unpadded = np.s_[beam, : len(tokens), ..., : len(source_tokens)]
            attention = np.moveaxis(weights[unpadded], 0, -2).copy()
            if len(shares):
                copied = shares[unpadded] * np.equal.outer(tokens, source_tokens)
        hypotheses.append(Hypothesis(text, float(score), tokens, source_tokens, attention, copied))
    return hypotheses


def best_texts(found: list[list[Hypothesis]], return_attention: bool) -> Any:
    texts = [hypotheses[0].text for hypotheses in found]
    return (texts, [hypotheses[0].attention for hypotheses in found]) if return_attention else texts


def check_lengths(lengths: Iterable[int], source: object) -> None:
    """Refuse a text that has too many tokens to translate."""
    for number, length in enumerate(lengths, 1):
        if length > limits.SOURCE_TOKENS:
            raise InputError(
                f"{source}: text {number} has {length:,} tokens, and the limit is "
                f"{limits.SOURCE_TOKENS:,}. Split it into sentences."
            )
