"""A model that reads one text."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import TextBatches, length_of, stack
from keras_attn.data.preprocessing.tokenizer import Tokenizer, get_tokenizer
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width
from keras_attn.metrics.perplexity import weigh
from keras_attn.models.model import batch_of
from keras_attn.models.token_model import TokenModel


class TextModel(TokenModel):
    """Has the tokenizer, the embedding, the loss, and inference in batches."""

    def __init__(
        self, tokenizer: Tokenizer, settings: Config, embeddings: Any, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_positive(
            **{name: settings[name] for name in ("units", "num_layers", "embedding_dim")}
        )
        check_rate(dropout=settings["dropout"])
        self.tokenizer = get_tokenizer(tokenizer)
        self.units, self.seed = settings["units"], integer_seed(settings["seed"])
        natural = self.units if embeddings is None else vector_width(embeddings)
        self.embedding_dim = settings["embedding_dim"] or natural
        self._settings = {**settings, "embedding_dim": self.embedding_dim, "seed": self.seed}
        self.embedding = TokenEmbedding(
            *(len(self.tokenizer), self.embedding_dim, settings["dropout"], self._seed(0)),
            name="embedding",
            dtype=self.dtype_policy,
        )
        if embeddings is not None:
            self.embedding.load(embeddings, self.tokenizer.vocabulary)

    def _seed(self, part: int) -> int:
        return int(np.random.default_rng([self.seed, part]).integers(2**30))

    def _served_inputs(self) -> list[keras.InputSpec]:
        return [batch_of("ids", [None], "int32")]

    def _batches(
        self, inputs: Sequence[Nest], targets: Any, batch_size: int, shuffle: bool, buckets: int
    ) -> TextBatches:
        shapes = buckets if backend.compiles_each_shape() else None
        return TextBatches(inputs, targets, batch_size, None, shapes, shuffle, self.seed)

    def _infer(
        self, method: Callable[..., Nest], texts: Sequence[Nest], batch_size: int = 64
    ) -> list[Nest]:
        """Give each text's row of what a method makes of padded batches. It is still padded."""
        found: list[Nest] = [None] * len(texts)
        for rows, length, count in by_length([*map(length_of, texts)], batch_size):
            inputs = stack([texts[row] for row in rows], length, count)
            outputs = self._compiled(method.__name__, method)(inputs)
            outputs = tree.map_structure(ops.convert_to_numpy, outputs)
            for place, row in enumerate(rows):
                found[row] = tree.map_structure(lambda x, place=place: x[place], outputs)
        return found

    def _cross_entropies(
        self, x: Nest, y: Tensor, y_pred: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give the cross-entropy of each target, and its weight, which is 0 on padding."""
        raise NotImplementedError

    def compute_loss(
        self,
        x: Nest = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        if y is None:
            raise InputError("Expected targets beside the ids. `batches` makes both from texts.")
        return self._reduce(y, y_pred, *self._terms(x, y, y_pred, sample_weight, training))

    def _terms(
        self, x: Nest, y: Tensor, y_pred: Tensor, sample_weight: Tensor, training: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give each target's cross-entropy, whether it is real, and its weight in the loss."""
        losses, real = self._cross_entropies(x, y, y_pred, None)
        by_class = self._class_factors(ops.reshape(y, ops.shape(real)), training)
        return losses, real, weigh(real, sample_weight) * by_class

    def get_config(self) -> Config:
        parts = {"tokenizer": self.tokenizer}
        if hasattr(self, "attention"):
            parts["attention"] = self.attention
        saved = {name: keras.saving.serialize_keras_object(part) for name, part in parts.items()}
        return {**super().get_config(), **self._settings, **saved}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)
