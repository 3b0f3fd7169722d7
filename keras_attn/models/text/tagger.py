"""A recurrent encoder over words and their spellings, with a tag for each (Plank et al. 2016)."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import regex

from keras_attn import registry
from keras_attn._core.plugin import settings_from
from keras_attn._core.types import Config, Nest, Tensor
from keras_attn.data.batching.tokens import TextBatches, check_pairs
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.errors import InputError
from keras_attn.layers.text.character_cnn import spell
from keras_attn.models.text.labeling import LabelingModel

Sentences: TypeAlias = Iterable[str | Sequence[str]]

_PUNCTUATED = regex.compile(r"(\W*)(.*\w)(\W*)")


@registry.register("model", "tagger")
class Tagger(LabelingModel):
    """Tags each word, as for part-of-speech tagging or named entity recognition (NER).

    A sentence is a list of words, or a string with spaces between them.

    Called on `(word ids, spellings)`, as `encode` gives them, it gives log-probabilities,
    (B, T, tags). Given ids alone, it spells them as its vocabulary does. `compile` needs no loss.

    ```python
    sentences, tags = ["dogs bark", "cats nap"] * 16, [["NOUN", "VERB"]] * 32
    model = ka.Tagger(ka.Tokenizer.from_texts(sentences, "space"), ["NOUN", "VERB"], units=8)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches(sentences, tags, 8), epochs=3, verbose=0)
    assert model.tag([["cats", "sleep"]]) == [["NOUN", "VERB"]]
    ```

    Args:
        tokenizer: Saved with the model. Words are looked up whole, so make it with `"space"`.
        tags: The classes, as strings or integers. Repeats are left out.
        units: Width of each direction of the encoder.
        character_units: The features of the character CNN; `None` for no such layer.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: Recurrent layers.
        bidirectional: Read in both directions.
        residual: Add each layer's input to its output, and normalize the sum.
        embedding_dim: Width of the embeddings; `None` means that of `embeddings`, else `units`.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        dropout: After the embeddings and after each layer.
        word_dropout: The share of the words that training treats as unknown, but still spells.
        adversarial: The norm of an adversarial perturbation of each text's embeddings. It
            grows from 0 while the model guesses to this value as the loss nears 0. It curbs
            overfitting, and a step takes about twice as long.
        seed: For dropout and for the order of `batches`.

    Attributes:
        tags: The class of each output.
    """

    _text_hint = "Expected `(word ids, spellings)`. For words, use `batches` or `tag`."

    def __init__(
        self,
        tokenizer: Tokenizer,
        tags: Iterable[Any],
        units: int = 128,
        *,
        character_units: int | None = 128,
        cell: str = "lstm",
        num_layers: int = 1,
        bidirectional: bool = True,
        residual: bool = False,
        embedding_dim: int | None = None,
        embeddings: Any = None,
        dropout: float = 0.0,
        word_dropout: float = 0.1,
        adversarial: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        settings = settings_from(locals(), "tokenizer", "tags")
        super().__init__(tokenizer, tags, settings, embeddings, **kwargs)
        if self.tokenizer.tokens not in ("space", "word"):
            raise InputError(
                f"A tagger looks up whole words, not a {self.tokenizer.tokens}. "
                'Make its tokenizer with `tokens="space"`.'
            )
        self.tags = self._names
        self.build()

    def _predict_labels(
        self, vectors: Tensor, mask: Tensor, training: bool | None
    ) -> tuple[Tensor, ...]:
        memory, _ = self.encoder(vectors, mask=mask, training=training)
        return (self.head.log_probabilities(memory.sequence),)

    def _decode(self, inputs: Nest) -> Tensor:
        return self.head.decode(self.call(inputs), self._target_mask(inputs) > 0)

    def encode(self, sentence: str | Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Turn a sentence into the model's inputs.

        Args:
            sentence: A list of words, or a string with spaces between them.

        Returns:
            The ids of its words, (T,), and of their characters, (T, 16).
        """
        words = sentence.split() if isinstance(sentence, str) else as_texts(sentence)
        return np.array([*map(self._id_of, words)], "int32"), spell(words)

    def batches(
        self,
        sentences: Sentences,
        tags: Iterable[Sequence[Any]],
        batch_size: int = 32,
        *,
        shuffle: bool = True,
        buckets: int = 5,
    ) -> TextBatches:
        """Turn tagged sentences into data for `fit` and `evaluate`, grouped by length.

        Args:
            sentences: Each is a list of words, or has spaces between them.
            tags: For each sentence, the tag of each word.
            batch_size: The examples in a batch.
            shuffle: Shuffle the examples for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `(inputs, class numbers)`.

        Raises:
            InputError: If the model lacks a class, or the classes do not pair off with the words.
        """
        inputs = self._encode(sentences)
        numbers = [self._numbers(own.split() if isinstance(own, str) else own) for own in tags]
        check_pairs(inputs, numbers)
        for index, ((ids, _), own) in enumerate(zip(inputs, numbers, strict=True)):
            if len(ids) != len(own):
                raise InputError(f"Sentence {index} has {len(ids)} words and {len(own)} tags.")
        inputs, numbers = [x for x in inputs if len(x[0])], [y for y in numbers if len(y)]
        return self._batches(inputs, numbers, batch_size, shuffle, buckets)

    def tag(self, sentences: Sentences, *, batch_size: int = 64) -> list[list[Any]]:
        """Tag sentences.

        Args:
            sentences: Each is a list of words, or has spaces between them.
            batch_size: How many sentences to process at once.

        Returns:
            For each sentence, the likeliest tag of each word.

        Raises:
            InputError: If `sentences` is one string, and not a list.
        """
        found = self._infer(self._decode, self._encode(sentences), batch_size)
        return [[self.tags[index] for index in row[row >= 0]] for row in found]

    def split(self, text: str) -> list[str]:
        """Cut running text into words as the vocabulary has them, such as `do`, `n't` and `.`.

        Args:
            text: One sentence.

        Returns:
            Its words, for `tag`.
        """
        return [word for chunk in text.split() for word in self._split(chunk)]

    def _split(self, chunk: str) -> list[str]:
        if self._knows(chunk) or not (parts := _PUNCTUATED.fullmatch(chunk)):
            return [chunk]
        before, word, after = parts.groups()
        words = [word]
        if not self._knows(word) and (mark := regex.search("['\u2019]", word)):
            ends = (word[mark.start() - 1 :], word[mark.start() :])
            if known := [end for end in ends if self._knows(end.replace("\u2019", "'"))]:
                words = [word.removesuffix(known[0]), known[0]]
        marks = [[side] if self._knows(side) else [*side] for side in (before, after)]
        return [*marks[0], *filter(None, words), *marks[1]]

    def _knows(self, word: str) -> bool:
        return self._id_of(word) != self.tokenizer.unknown_id

    def _id_of(self, word: str) -> int:
        return self.tokenizer.id_of(word.lower() if self.tokenizer.lowercase else word)

    def _encode(self, sentences: Sentences) -> list[tuple[np.ndarray, np.ndarray]]:
        if isinstance(sentences, str):
            raise InputError(f"Expected a list of sentences. Received the one {sentences[:40]!r}")
        return [*map(self.encode, sentences)]

    def get_config(self) -> Config:
        return {**super().get_config(), "tags": list(self.tags)}
