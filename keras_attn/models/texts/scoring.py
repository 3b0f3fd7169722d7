"""The methods of `LanguageModel` that read whole texts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.types import Tensor
from keras_attn.data.batching.tokens import TextBatches, check_pairs
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.errors import InputError, check_choice
from keras_attn.metrics.perplexity import token_losses
from keras_attn.models.texts.model import TextModel

Piece = tuple[np.ndarray, np.ndarray]
"""Ids, and the next id of each, which is 0 within a prompt."""


class Scoring(TextModel):
    """With `prompts`, each text follows its prompt, whose own tokens are not scored."""

    context: int

    def batches(
        self,
        texts: Iterable[str],
        batch_size: int = 64,
        *,
        prompts: Iterable[str] | None = None,
        shuffle: bool = True,
        buckets: int = 5,
    ) -> TextBatches:
        """Turn texts into data for `fit` and `evaluate`, grouped by length.

        Args:
            texts: Each gets a start and an end token.
            batch_size: The texts in a batch.
            prompts: One to go before each text. It is read, but not learned.
            shuffle: Deal the texts anew for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.
        """
        pieces = [piece for own in self._pieces(texts, prompts) for piece in own]
        inputs, targets = [piece[0] for piece in pieces], [piece[1] for piece in pieces]
        return self._batches(inputs, targets, batch_size, shuffle, buckets)

    def log_likelihood(
        self, texts: Iterable[str], *, prompts: Iterable[str] | None = None, batch_size: int = 64
    ) -> np.ndarray:
        """Give the natural log-probability of each text with its end token, after any prompt."""
        found = self._by_token(self._log_probabilities, self._pieces(texts, prompts), batch_size)
        return np.array([logs.sum(dtype="float64") for logs in found])

    def perplexity(
        self, texts: Iterable[str], *, prompts: Iterable[str] | None = None, batch_size: int = 64
    ) -> float:
        """Give exp(-mean log-probability) over all tokens, unknown and end tokens included."""
        texts = as_texts(texts)
        if not (count := sum(len(self.tokenizer.encode(text)) + 1 for text in texts)):
            raise InputError("Expected at least one text.")
        total = self.log_likelihood(texts, prompts=prompts, batch_size=batch_size).sum()
        return float(np.exp(-total / count))

    def encode(self, texts: Iterable[str], pooling: str | None = "mean") -> Any:
        """Give the top layer's states, from which the model predicts.

        Args:
            texts: A blank one is represented by the state at the start token.
            pooling: `"mean"` over a text's tokens, or the `"last"` one's, gives (texts, units).
                `None` gives a (tokens, units) array for each text.
        """
        check_choice("pooling", pooling, ("mean", "last", None))
        found = self._by_token(self._top_states, self._pieces(texts, None))
        if pooling is None:
            return [states[1:] for states in found]
        first = 1 if pooling == "mean" else -1
        pooled = [states[min(first, len(states) - 1) :].mean(axis=0) for states in found]
        return np.array(pooled, "float32").reshape(-1, self.units)

    def _log_probabilities(self, piece: Piece) -> Tensor:
        losses, weights = token_losses(piece[1], self.call(piece[0]))
        return -losses * weights

    def _top_states(self, piece: Piece) -> Tensor:
        return ops.cast(self._states(piece[0]), "float32")

    def _by_token(
        self, method: Any, texts: list[list[Piece]], batch_size: int = 64
    ) -> list[np.ndarray]:
        found = iter(self._infer(method, [piece for own in texts for piece in own], batch_size))
        return [np.concatenate([next(found)[: len(ids)] for ids, _ in own]) for own in texts]

    def _pieces(self, texts: Iterable[str], prompts: Iterable[str] | None) -> list[list[Piece]]:
        texts = as_texts(texts)
        if prompts is not None:
            check_pairs(prompts := as_texts(prompts), texts)
        found = []
        for prompt, text in zip(prompts or [""] * len(texts), texts, strict=True):
            given, own = self.tokenizer.encode(prompt), self.tokenizer.encode(text)
            inputs = np.array([Tokenizer.start_id, *given, *own], "int32")
            targets = np.array([*[Tokenizer.pad_id] * len(given), *own, Tokenizer.end_id], "int32")
            cuts = range(self.context, len(inputs), self.context)
            found.append([*zip(np.split(inputs, cuts), np.split(targets, cuts), strict=True)])
        return found
