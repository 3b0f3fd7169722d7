"""An encoder, and attention that sums its states into one vector to classify."""

from collections.abc import Iterable
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_attn import registry
from keras_attn._core.arrays import as_array
from keras_attn._core.plugin import config_of, settings_from
from keras_attn._core.types import Config, FilePath, Nest, Tensor
from keras_attn.data.batching.tokens import TextBatches
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.attention.bahdanau import AttentionPooling
from keras_attn.layers.attention.lookup import get_self_attention
from keras_attn.models.text.inputs import require_attention
from keras_attn.models.text.labeling import LabelingModel
from keras_attn.models.text.tasks import TASKS
from keras_attn.models.text.token_layout import Layout, Texts, lay_out
from keras_attn.networks.presets import load_text_encoder


@registry.register("model", "text_classifier")
class TextClassifier(LabelingModel):
    """Classifies a text, and shows which words weighed most.

    A text is a string, or a pair of strings such as a premise and a hypothesis.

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
        labels: The classes, as strings or integers. Repeats are left out. In regression, a name
            for each number to predict, or `None` for one number.
        units: Width of each direction of the encoder, and of the pooling's hidden layer.
        attention: `"pooling"` scores each state alone. With `"multi_head"`, `"luong"`,
            `"bahdanau"`, a score's or an alignment's name, the states attend to each other, and
            the results are averaged. Or give a layer, or `None` to use the last states.
        task: `"single"` chooses one class, `"multi"` any number of labels, and `"regression"`
            predicts numbers.
        backbone: A keras-hub text backbone, in place of the embeddings and the recurrent encoder.
            `from_pretrained` loads one with its tokenizer.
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
        tokenizer: Tokenizer | PretrainedTokenizer,
        labels: Iterable[Any] | None,
        units: int = 128,
        attention: keras.Layer | str | None = "pooling",
        *,
        task: str = "single",
        backbone: keras.Model | None = None,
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
        settings = settings_from(
            locals(), "tokenizer", "labels", "attention", "num_heads", "backbone"
        )
        check_choice("task", task, (*TASKS,))
        super().__init__(tokenizer, TASKS[task](labels), settings, embeddings, backbone, **kwargs)
        check_positive(max_length=max_length)
        self.labels, self.task, self.max_length = self._task.names, task, max_length
        options, width = {"dtype": self.dtype_policy}, self.width
        if attention == "pooling":
            attention = AttentionPooling(units, name="attention", **options)
        self.attention = attention and get_self_attention(
            attention, width, num_heads, "pooling", **options
        )
        if not self.pretrained:
            self.encoder.add_and_norms[-1].trainable = attention is not None  # else it is unread
        self.build()

    @classmethod
    def from_pretrained(
        cls,
        preset: FilePath,
        labels: Iterable[Any] | None,
        task: str = "single",
        *,
        freeze: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Put attention pooling and a new output layer on a pretrained encoder, such as BERT.

        A text that is longer than the encoder's window is read in chunks, and pooled as a whole.

        Args:
            preset: A keras-hub preset, `hf://OWNER/NAME`, or a folder in either format.
            labels: As for the class.
            task: `"single"`, `"multi"` or `"regression"`.
            freeze: Train only the new layers.
            **kwargs: The class's `attention`, `units`, `dropout` (here 0.1, after the encoder),
                `max_length` and `seed`.

        Returns:
            The model. It saves the encoder and its tokenizer, and loads with no network.

        Raises:
            InputError: If the extra `pretrained` is not installed, or the preset cannot be loaded.
        """
        tokenizer, backbone = load_text_encoder(preset, freeze, kwargs.get("dtype"))
        return cls(tokenizer, labels, task=task, backbone=backbone, **{"dropout": 0.1, **kwargs})

    def _build_pooling(self, width: int) -> int:
        if self.attention and not self.attention.built:
            self.attention.build((None, None, width))
        return self.attention.output_width if self.attention else width

    def _embed(self, inputs: Nest, training: bool | None = None) -> tuple[Tensor, Tensor]:
        vectors, mask = super()._embed(inputs, training)
        if self.pretrained:  # or the pooling would settle on `[CLS]`, and show no words
            for special in {
                *self.tokenizer.prefix,
                *self.tokenizer.separator,
                *self.tokenizer.suffix,
            }:
                mask = ops.logical_and(mask, ops.not_equal(inputs, special))
        return vectors, mask

    def _predict_with_weights(self, inputs: Nest) -> tuple[Tensor, ...]:
        return self._predict_labels(*self._embed(inputs), False)

    def _predict_labels(
        self, vectors: Tensor, mask: Tensor, training: bool | None
    ) -> tuple[Tensor, ...]:
        """Return the outputs, and any attention's weight for each token."""
        states, summary = self._contextualize(vectors, mask, training)
        if not self.attention:
            return (self.head.outputs(summary),)
        pooled, weights = self.attention(
            states, mask=mask, return_attention_scores=True, training=training
        )
        if self.attention.return_sequences:  # a masked query has given zeros
            count = ops.maximum(ops.sum(ops.cast(mask, "float32"), axis=1, keepdims=True), 1)
            pooled = ops.sum(ops.cast(pooled, "float32"), axis=1) / count
            weights = ops.sum(weights, axis=-2) / (count if weights.ndim == 3 else count[:, None])
        weights = weights if weights.ndim == 2 else ops.mean(weights, axis=1)
        return self.head.outputs(pooled), weights

    def _prepare_fit(self, options: Config) -> None:
        x, y = options["x"], options["y"]
        targets = getattr(getattr(x, "batches", x), "targets", y)  # weights wrap the batches
        if self.task == "regression" and targets is not None:
            self.head.adapt_once(as_array(targets))

    def batches(
        self,
        texts: Texts,
        labels: Iterable[Any],
        batch_size: int = 32,
        *,
        shuffle: bool = True,
        buckets: int = 3,
    ) -> TextBatches:
        """Turn labelled texts into data for `fit` and `evaluate`, grouped by length.

        Args:
            texts: The texts.
            labels: The class of each, the list of its labels, or its number.
            batch_size: The examples in a batch. A pretrained encoder gets fewer if they have over
                128 tokens.
            shuffle: Shuffle the examples for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `(inputs, targets)`.

        Raises:
            InputError: If the model lacks a class, or the classes do not pair off with the texts.
        """
        numbers = self._task.encode(list(labels))
        return self._batches(self._encode(texts), numbers, batch_size, shuffle, buckets)

    def classify(
        self,
        texts: Texts,
        *,
        return_attention: bool = False,
        batch_size: int = 64,
        threshold: float = 0.5,
    ) -> Any:
        """Classify texts. A blank text counts as one unknown word.

        Args:
            texts: The texts.
            return_attention: Also return the attention weight of each token.
            batch_size: How many texts to process at once.
            threshold: With `task="multi"`, the probability above which a label is given.

        Returns:
            Each text's likeliest class, the list of its labels, or its number. With
                `return_attention`, a list of those and a list with a (tokens,) array for each text.
                A pair has the tokens of its first text and then those of its second.

        Raises:
            InputError: If attention is asked of a model that has none.
        """
        require_attention(self.attention, return_attention)
        if threshold != 0.5 and self.task != "multi":
            raise InputError('`threshold` is for `task="multi"`.')
        laid_out = self._lay_out(texts)
        found = self._infer(self._predict_with_weights, [x.inputs for x in laid_out], batch_size)
        labels = [self._task.decode(row[0], threshold) for row in found]
        if not return_attention:
            return labels
        return labels, [own.by_token(row[1]) for row, own in zip(found, laid_out, strict=True)]

    def probabilities(self, texts: Texts, *, batch_size: int = 64) -> np.ndarray:
        """Compute each text's probability of each class.

        Args:
            texts: The texts.
            batch_size: How many texts to process at once.

        Returns:
            (texts, labels), in the order of `labels`.

        Raises:
            InputError: In regression.
        """
        found = self._infer(self._predict_with_weights, self._encode(texts), batch_size)
        outputs = np.reshape([row[0] for row in found], (-1, len(self.labels)))
        return self._task.probabilities(outputs)

    def _encode(self, texts: Texts) -> list[Nest]:
        return [own.inputs for own in self._lay_out(texts)]

    def _lay_out(self, texts: Texts) -> list[Layout]:
        window = self.pretrained and self.pretrained.window
        return lay_out(texts, self.tokenizer, self.max_length, window, bool(self.character_cnn))

    def get_config(self) -> Config:
        return {**super().get_config(), "labels": list(self.labels), **config_of(self, "attention")}
