"""Laying a text, or a pair of texts, out as one row of a classifier's inputs."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_attn._core.types import Nest
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, without_marks
from keras_attn.errors import InputError
from keras_attn.layers.text.character_cnn import spell

Texts: TypeAlias = Iterable[str | Sequence[str]]


class Layout(NamedTuple):
    inputs: Nest
    places: np.ndarray  # of each token in the inputs, or -1 for one that was cut from a pair
    is_cut: bool

    def by_token(self, values: np.ndarray) -> np.ndarray:
        """Turn a value for each position into one for each token."""
        return np.where(self.places < 0, 0, values[self.places])


def lay_out(
    texts: Texts, tokenizer: Any, max_length: int, window: int | None, spells: bool
) -> list[Layout]:
    """Encode texts. `window` is that of any pretrained encoder, and `spells` adds character ids."""
    if isinstance(texts, str):
        as_texts(texts)  # which refuses it
    rows = texts.to_numpy() if hasattr(texts, "columns") else texts  # type: ignore[attr-defined]
    found, limit, cut_at = [], max_length, 0
    for number, text in enumerate(rows):
        parts: list[Any] = [*text] if isinstance(text, list | tuple | np.ndarray) else [text]
        if len(parts) != (1 if isinstance(text, str) else 2) or not all(
            isinstance(x, str) for x in parts
        ):
            raise InputError(
                f"Expected a list of strings or of pairs, but item {number} is {text!r:.80}"
            )
        if window:
            limit = max_length if len(parts) == 1 else min(max_length, window - _marks(tokenizer))
            found.append(_for_pretrained(parts, tokenizer, limit, window))
        else:
            found.append(_for_recurrent(parts, tokenizer, limit, spells))
        cut_at = limit if found[-1].is_cut else cut_at
    if cut_at:
        warnings.warn(f"Only the first {cut_at:,} tokens of a longer text are read.", stacklevel=1)
    return found


def _marks(tokenizer: PretrainedTokenizer) -> int:
    return len(tokenizer.prefix) + len(tokenizer.separator) + len(tokenizer.suffix)


def _for_pretrained(
    parts: list[str], tokenizer: PretrainedTokenizer, limit: int, window: int
) -> Layout:
    encoded = [*map(tokenizer.encode, parts)]
    ids, places = _join(encoded, tokenizer.separator, limit)
    chunks, in_chunks = tokenizer.in_chunks(ids, window)
    places = np.where(places < 0, -1, in_chunks[places])
    return Layout(chunks, places, sum(map(len, encoded)) > limit)


def _for_recurrent(parts: list[str], tokenizer: Tokenizer, limit: int, spells: bool) -> Layout:
    split = [tokenizer.tokenize(part) or [""] for part in parts]
    tokens, places = _join(split, [None], limit)
    ids = np.array([tokenizer.end_id if x is None else tokenizer.id_of(x) for x in tokens], "int32")
    inputs = (ids, spell([without_marks(x or "") for x in tokens])) if spells else ids
    return Layout(inputs, places, sum(map(len, split)) > limit)


def _join(parts: list[list[Any]], separator: list[Any], limit: int) -> tuple[list[Any], np.ndarray]:
    """Keep `limit` tokens, cutting the longer text of a pair first. Also returns their places."""
    if len(parts) == 1:
        return parts[0][:limit], np.arange(min(len(parts[0]), limit))
    first = parts[0][: max(limit // 2, limit - len(parts[1]))]
    second = parts[1][: limit - len(first)]
    places = np.full(len(parts[0]) + len(parts[1]), -1)
    places[: len(first)] = np.arange(len(first))
    places[len(parts[0]) :][: len(second)] = len(first) + len(separator) + np.arange(len(second))
    return [*first, *separator, *second], places
