"""How a `Seq2Seq` copies from its source, as CopyNet and the pointer-generator network do.

In the target, a word that the vocabulary lacks has the vocabulary's size plus its first position
in the source. In the source, an unknown word has that vocabulary's size plus its id in the target.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Shape, Tensor
from keras_attn.data.batching.tokens import PairBatches
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.layers.attention.copy_attention import UNUSED, CopyAttention, Source
from keras_attn.layers.dense import Dense
from keras_attn.models.text.controls import is_among


class CopyMechanism(keras.Layer):
    """Joins the two vocabularies, and holds the output layer. Its model saves its settings."""

    def __init__(
        self, attention: CopyAttention, source: Tokenizer, target: Tokenizer, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if source.tokens != target.tokens:
            raise InputError(
                f"Copying needs one kind of token. Received: {source.tokens} and {target.tokens}"
            )
        if getattr(attention, "vocabulary_size", None) != len(target):
            raise InputError(f"`copy` must be true, false or a `CopyAttention({len(target)})`.")
        self.attention, self.source, self.target = attention, source, target
        # Each source id's id in the target, which is the unknown one if it has none.
        self.shared = np.array([target.id_of(token) for token in source.vocabulary], "int32")
        self.shared[list(source.special_ids)] = target.special_ids

    def build(self, inputs_shape: Shape, states_shape: Shape, memory_shape: Shape) -> None:
        if not self.attention.built:
            self.attention.build(states_shape, memory_shape, (None, None, len(self.target)))
        self.reader = Dense(inputs_shape[-1], use_bias=False, dtype=self.dtype_policy)
        self.reader.build(memory_shape)

    def encode(self, source: str, target: str = "") -> tuple[list[int], list[int]]:
        """Return the ids of a pair, with no start or end token."""
        tokens = self.source.tokenize(source)

        def in_target(token: str) -> int:
            known = self.target.id_of(token)
            is_copied = known == self.target.unknown_id and token in tokens
            return len(self.target) + tokens.index(token) if is_copied else known

        def in_source(token: str) -> int:
            known = self.source.id_of(token)
            return len(self.source) + in_target(token) if known == self.source.unknown_id else known

        return [*map(in_source, tokens)], [*map(in_target, self.target.tokenize(target))]

    def target_ids(self, source: Tensor) -> Tensor:
        """Return the id that each source position has in the target."""
        source, size = ops.cast(source, "int32"), len(self.source)
        ids = ops.take(ops.convert_to_tensor(self.shared), ops.minimum(source, size - 1))
        same = ops.cast(ops.equal(source[..., None], source[:, None]), "int32")
        first = len(self.target) + ops.cast(ops.argmax(same, axis=-1), "int32")
        is_unknown = ops.equal(ids, self.target.unknown_id)
        ids = ops.where(is_unknown & ~is_among(source, self.source.special_ids), first, ids)
        return ops.where(source < size, ids, source - size)

    def selective_read(self, target: Tensor, ids: Tensor, memory: Tensor) -> Tensor:
        """Read the source where each generated token stands in it, as Gu et al. do.

        Without this, the decoder could not tell which unknown word it has just copied.
        """
        target = ops.cast(target, "int32")[..., None]
        places = ops.equal(target, ids[:, None]) & ~is_among(target, self.target.special_ids)
        places = ops.cast(places, memory.dtype)
        places /= ops.maximum(ops.sum(places, axis=-1, keepdims=True), 1)
        return self.reader(ops.matmul(places, memory))

    def step(
        self, output: Tensor, logits: Tensor, source: Source, coverage: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log-probabilities, each position's share of its word's, and the coverage."""
        found = self.attention.point(output[:, None], source, logits[:, None], coverage)
        logs, copied, weights = (x[:, 0] for x in found)
        shares = copied / ops.maximum(ops.exp(ops.take_along_axis(logs, source.ids, 1)), 1e-30)
        return ops.where(logs > UNUSED, logs, float("-inf")), shares, coverage + weights


class WordDropoutBatches(PairBatches):
    """Makes a share of each source's words unknown, on both sides, so that they must be copied."""

    special_ids = ((0, 1, 2, 3), (0, 1, 2, 3))

    def __init__(self, copier: CopyMechanism, rate: float, *args: Any) -> None:
        super().__init__(*args)
        self.shared, self.size, self.rate = copier.shared, len(copier.target), rate
        self.special_ids = copier.source.special_ids, copier.target.special_ids

    def __getitem__(self, index: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        (source, inputs), targets = super().__getitem__(index)
        first = (source[..., None] == source[:, None]).argmax(axis=-1).astype("int32")
        draws = np.random.default_rng([self.seed, self.epoch, index]).random(source.shape)
        is_word = ~np.isin(source, self.special_ids[0]) & (source < len(self.shared))
        hidden = is_word & (np.take_along_axis(draws, first, 1) < self.rate)
        old, new = self.shared[source * is_word], self.size + first
        is_renamed = hidden & ~np.isin(old, self.special_ids[1])

        def renamed(ids: np.ndarray) -> np.ndarray:
            found = (ids[..., None] == old[:, None]) & is_renamed[:, None]
            return np.where(found.any(-1), np.take_along_axis(new, found.argmax(-1), 1), ids)

        return (np.where(hidden, len(self.shared) + new, source), renamed(inputs)), renamed(targets)


def in_vocabulary(ids: Tensor, tokenizer: Tokenizer) -> Tensor:
    """Return the ids to embed: the unknown token for any past the vocabulary."""
    return ops.where(ids < len(tokenizer), ids, tokenizer.unknown_id)
