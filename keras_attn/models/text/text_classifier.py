"""A recurrent encoder, and attention that sums its states into one vector to classify."""

import warnings
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import registry
from keras_attn._core.plugin import config_of, settings_from
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.tokens import TextBatches, length_of
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, without_marks
from keras_attn.errors import check_positive
from keras_attn.layers.attention.bahdanau import AttentionPooling
from keras_attn.layers.attention.lookup import get_self_attention
from keras_attn.layers.text.character_cnn import spell
from keras_attn.models.text.inputs import require_attention
from keras_attn.models.text.labeling import LabelingModel


@registry.register("model", "text_classifier")
class TextClassifier(LabelingModel):
    """Classifies a text, and shows which words weighed most.

    Called on (B, T) token ids, it gives log-probabilities, (B, labels). `compile` needs no loss.

    ```python
    texts, labels = ["a fine film", "a dull film"] * 16, ["good", "bad"] * 16
    model = ka.TextClassifier(ka.Tokenizer.from_texts(texts), ["bad", "good"], units=8)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches(texts, labels, 8), epochs=4, verbose=0)
    assert model.classify(["so dull"]) == ["bad"]
    ```

    Args:
        tokenizer: Saved with the model.
        labels: The classes, as strings or integers. Repeats are left out.
        units: Width of each direction of the encoder.
        attention: `"pooling"` scores each state alone. With `"multi_head"`, `"luong"`,
            `"bahdanau"`, a score's or an alignment's name, the states attend to each other, and
            the results are averaged. Or give a layer, or `None` to use the last states.
        num_heads: For a named self-attention but Luong's and Bahdanau's.
        character_units: The features of the character CNN; `None` for no such layer.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: Recurrent layers.
        bidirectional: Read in both directions.
        residual: Add each layer's input to its output, and normalize the sum.
        embedding_dim: Width of the embeddings; `None` means that of `embeddings`, else `units`.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        dropout: After the embeddings and after each layer.
        word_dropout: The share of the tokens that training treats as unknown.
        max_length: A text is cut after so many tokens, with a warning.
        adversarial: The norm of an adversarial perturbation of each text's embeddings. It
            grows from 0 while the model guesses to this value as the loss nears 0. It curbs
            overfitting, and a step takes about twice as long.
        seed: For dropout and for the order of `batches`.

    Attributes:
        labels: The class of each output.
    """

    _text_hint = "Expected token ids. For texts, use `batches` or `classify`."
    _predicts_each_token = False

    def __init__(
        self,
        tokenizer: Tokenizer,
        labels: Iterable[Any],
        units: int = 128,
        attention: keras.Layer | str | None = "pooling",
        *,
        num_heads: int = 4,
        character_units: int | None = None,
        cell: str = "lstm",
        num_layers: int = 1,
        bidirectional: bool = True,
        residual: bool = False,
        embedding_dim: int | None = None,
        embeddings: Any = None,
        dropout: float = 0.0,
        word_dropout: float = 0.0,
        max_length: int = 2048,
        adversarial: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        settings = settings_from(locals(), "tokenizer", "labels", "attention", "num_heads")
        super().__init__(tokenizer, labels, settings, embeddings, **kwargs)
        check_positive(max_length=max_length)
        self.labels, self.max_length = self._names, max_length
        options, width = {"dtype": self.dtype_policy}, self.encoder.output_width
        if attention == "pooling":
            attention = AttentionPooling(units, name="attention", **options)
        self.attention = attention and get_self_attention(
            attention, width, num_heads, "pooling", **options
        )
        self.encoder.add_and_norms[-1].trainable = attention is not None  # else it is unread
        self.build()

    def _build_pooling(self, width: int) -> int:
        if self.attention and not self.attention.built:
            self.attention.build((None, None, width))
        return self.attention.output_width if self.attention else width

    def _predict_with_weights(self, inputs: Nest) -> tuple[Tensor, ...]:
        return self._predict_labels(*self._embed(inputs), False)

    def _predict_labels(
        self, vectors: Tensor, mask: Tensor, training: bool | None
    ) -> tuple[Tensor, ...]:
        """Return the log-probabilities, and any attention's weight for each token."""
        (states, summary), _ = self.encoder(vectors, mask=mask, training=training)
        if not self.attention:
            return (self.head.log_probabilities(summary),)
        pooled, weights = self.attention(
            states, mask=mask, return_attention_scores=True, training=training
        )
        if self.attention.return_sequences:  # a masked query has given zeros
            count = ops.maximum(ops.sum(ops.cast(mask, "float32"), axis=1, keepdims=True), 1)
            pooled = ops.sum(ops.cast(pooled, "float32"), axis=1) / count
            weights = ops.sum(weights, axis=-2) / (count if weights.ndim == 3 else count[:, None])
        weights = weights if weights.ndim == 2 else ops.mean(weights, axis=1)
        return self.head.log_probabilities(pooled), weights

    def batches(
        self,
        texts: Iterable[str],
        labels: Iterable[Any],
        batch_size: int = 32,
        *,
        shuffle: bool = True,
        buckets: int = 3,
    ) -> TextBatches:
        """Turn labelled texts into data for `fit` and `evaluate`, grouped by length.

        Args:
            texts: The texts.
            labels: The class of each.
            batch_size: The examples in a batch.
            shuffle: Shuffle the examples for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `(inputs, class numbers)`.

        Raises:
            InputError: If the model lacks a class, or the classes do not pair off with the texts.
        """
        numbers = self._numbers(list(labels))
        return self._batches(self._encode(texts), numbers, batch_size, shuffle, buckets)

    def classify(
        self, texts: Iterable[str], *, return_attention: bool = False, batch_size: int = 64
    ) -> Any:
        """Classify texts. A blank text counts as one unknown word.

        Args:
            texts: The texts.
            return_attention: Also return the attention weight of each token.
            batch_size: How many texts to process at once.

        Returns:
            Each text's likeliest label or, with `return_attention`, a list of those and a list
                with a (tokens,) array for each text.

        Raises:
            InputError: If attention is asked of a model that has none.
        """
        require_attention(self.attention, return_attention)
        found = self._infer(self._predict_with_weights, ids := self._encode(texts), batch_size)
        labels = [self.labels[row[0].argmax()] for row in found]
        if not return_attention:
            return labels
        return labels, [row[1][: length_of(own)] for row, own in zip(found, ids, strict=True)]

    def probabilities(self, texts: Iterable[str], *, batch_size: int = 64) -> np.ndarray:
        """Compute each text's probability of each class.

        Args:
            texts: The texts.
            batch_size: How many texts to process at once.

        Returns:
            (texts, labels), in the order of `labels`.
        """
        found = self._infer(self._predict_with_weights, self._encode(texts), batch_size)
        return np.exp(np.reshape([row[0] for row in found], (-1, len(self.labels))))

    def _encode(self, texts: Iterable[str]) -> list[Nest]:
        split = [self.tokenizer.tokenize(text) or [""] for text in as_texts(texts)]
        if any(len(tokens) > self.max_length for tokens in split):
            message = f"Only the first {self.max_length:,} tokens of a longer text are read."
            warnings.warn(message, stacklevel=1)
        split = [tokens[: self.max_length] for tokens in split]
        ids = [np.array([*map(self.tokenizer.id_of, tokens)], "int32") for tokens in split]
        if not self.character_cnn:
            return ids
        return [*zip(ids, (spell([*map(without_marks, own)]) for own in split), strict=True)]

    def get_config(self) -> Config:
        return {**super().get_config(), "labels": list(self.labels), **config_of(self, "attention")}
