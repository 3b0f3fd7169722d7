"""A tag for each word, from a recurrent encoder (Plank et al. 2016) or a pretrained one."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.plugin import settings_from
from keras_attn._core.types import Config, FilePath, Nest, Tensor
from keras_attn.data.batching.tokens import TextBatches, check_pairs
from keras_attn.data.preprocessing import tag_schemes
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.data.preprocessing.words import split_by_rule, split_by_vocabulary, word_offsets
from keras_attn.errors import InputError, listed
from keras_attn.layers.text.character_cnn import spell
from keras_attn.layers.text.crf import CRF
from keras_attn.models.base import input_spec
from keras_attn.models.text.labeling import LabelingModel
from keras_attn.models.text.tasks import SingleLabel
from keras_attn.networks.presets import load_text_encoder
from keras_attn.reinforce import Handover

Sentences: TypeAlias = Iterable[str | Sequence[str]]


class Entity(NamedTuple):
    """A named entity in a text.

    Attributes:
        text: Its characters, which are `text[start:end]` of the whole.
        type: Such as `"PER"`. Tags with no type give `"entity"`.
        start: The offset of its first character.
        end: The offset after its last.
        confidence: The probability that all its words have the tags that were found.
    """

    text: str
    type: str
    start: int
    end: int
    confidence: float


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
    assert model.tag([["cats", "bark"]]) == [["NOUN", "VERB"]]
    ```

    Args:
        tokenizer: Saved with the model. Words are looked up whole, so make it with `"space"`.
        tags: The classes, as strings or integers. Repeats are left out.
        units: Width of each direction of the encoder.
        crf: Choose a sentence's tags together, with a `CRF`, so that they are always legal.
        scheme: The CRF's, such as `"IOB2"` or `"BILOU"`. `"auto"` goes by the tags' prefixes.
        backbone: A keras-hub text backbone, in place of the embeddings and the recurrent encoder.
            `from_pretrained` loads one with its tokenizer.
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
        crf: The `CRF`, or `None`. With one, the model's outputs are its marginals.
    """

    _text_hint = "Expected `(word ids, spellings)`. For words, use `batches` or `tag`."

    def __init__(
        self,
        tokenizer: Tokenizer | PretrainedTokenizer,
        tags: Iterable[Any],
        units: int = 128,
        *,
        crf: bool = False,
        scheme: str | None = "auto",
        backbone: keras.Model | None = None,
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
        settings = settings_from(locals(), "tokenizer", "tags", "backbone")
        super().__init__(tokenizer, SingleLabel(tags), settings, embeddings, backbone, **kwargs)
        if not self.pretrained and self.tokenizer.tokens not in ("space", "word"):
            raise InputError(
                f"A tagger looks up whole words, not a {self.tokenizer.tokens}. "
                'Make its tokenizer with `tokens="space"`.'
            )
        if scheme != "auto" and not crf:
            raise InputError("`scheme` says which sequences a CRF allows, so it needs `crf=True`.")
        self.tags = self._task.names
        self.crf: Any = CRF(self.tags, scheme, name="crf") if crf else None
        self._emission_handover = Handover()
        self.build()

    @classmethod
    def from_pretrained(
        cls,
        preset: FilePath,
        tags: Iterable[Any],
        crf: bool = True,
        *,
        freeze: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Put a new output layer on a pretrained encoder, which tags each word's first subword.

        A sentence that is longer than the encoder's window is read in chunks.

        Args:
            preset: A keras-hub preset, `hf://OWNER/NAME`, or a folder in either format.
            tags: As for the class.
            crf: As for the class.
            freeze: Train only the new layers.
            **kwargs: The class's `scheme`, `dropout` (here 0.1, after the encoder) and `seed`.

        Returns:
            The model. It saves the encoder and its tokenizer, and loads with no network.

        Raises:
            InputError: If the extra `pretrained` is not installed, or the preset cannot be loaded.
        """
        if "units" in kwargs:
            raise InputError("A tagger with a pretrained encoder has no layer that `units` sizes.")
        tokenizer, backbone = load_text_encoder(preset, freeze, kwargs.get("dtype"))
        return cls(tokenizer, tags, crf=crf, backbone=backbone, **{"dropout": 0.1, **kwargs})

    def _input_specs(self) -> list[keras.InputSpec]:
        starts = [input_spec("word_starts", [None], "int32")] if self.pretrained else []
        return [*super()._input_specs(), *starts]

    def _embed(self, inputs: Nest, training: bool | None = None) -> tuple[Tensor, Tensor]:
        vectors, mask = super()._embed(inputs, training)
        if not self.pretrained:
            return vectors, mask
        starts = self._word_starts(inputs)
        return ops.take_along_axis(vectors, ops.maximum(starts - 1, 0)[..., None], 1), starts > 0

    def _word_starts(self, inputs: Nest) -> Tensor:
        if not isinstance(inputs, list | tuple):
            raise InputError("Expected `(subword ids, word starts)`, as `encode` gives them.")
        return ops.cast(inputs[1], "int32")

    def _target_mask(self, x: Nest) -> Tensor:
        if self.pretrained:
            return ops.cast(self._word_starts(x) > 0, "float32")
        return super()._target_mask(x)

    def _emissions(self, vectors: Tensor, mask: Tensor, training: bool | None) -> Tensor:
        return self.head.outputs(self._contextualize(vectors, mask, training).sequence)

    def _predict_labels(
        self, vectors: Tensor, mask: Tensor, training: bool | None
    ) -> tuple[Tensor, ...]:
        emissions = self._emissions(vectors, mask, training)
        if not self.crf:
            return (emissions,)
        marginals = self.crf(emissions, mask=mask)
        self._emission_handover.held = marginals, emissions
        return (marginals,)

    def _target_losses(self, x: Nest, y: Tensor, y_pred: Tensor, training: bool) -> Tensor:
        if not self.crf:
            return super()._target_losses(x, y, y_pred, training)
        marginals, emissions = self._emission_handover.take() or (None, None)
        if marginals is not y_pred:  # then the last call was not the one that made `y_pred`
            emissions = self._emissions(*self._embed(x, training), training)
        return -self.crf.conditionals(emissions, y, self._target_mask(x))

    def _best_tags(self, emissions: Tensor, mask: Tensor) -> Tensor:
        if self.crf:
            return self.crf.decode(emissions, mask)
        return ops.where(mask, backend.argmax(emissions), -1)

    def _decode(self, inputs: Nest) -> Tensor:
        if not self.crf:
            return self._best_tags(self(inputs), self._target_mask(inputs) > 0)
        vectors, mask = self._embed(inputs)
        return self._best_tags(self._emissions(vectors, mask, False), mask)

    def _decode_with_confidence(self, inputs: Nest) -> tuple[Tensor, Tensor, Tensor]:
        """Return the best tags, and the log-probability of each: alone, and after those before."""
        vectors, mask = self._embed(inputs)
        emissions = self._emissions(vectors, mask, False)
        tags = self._best_tags(emissions, mask)
        marginals = -self.head.loss(self.crf(emissions, mask=mask) if self.crf else emissions, tags)
        return (
            tags,
            marginals,
            self.crf.conditionals(emissions, tags, mask) if self.crf else marginals,
        )

    def encode(self, sentence: str | Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Turn a sentence into the model's inputs.

        Args:
            sentence: A list of words, or a string with spaces between them.

        Returns:
            The ids of its words, (T,), and of their characters, (T, 16). For a pretrained encoder,
                the ids of its subwords, and the position of each word's first subword, from 1.
        """
        words = sentence.split() if isinstance(sentence, str) else as_texts(sentence)
        if not self.pretrained:
            return np.array([*map(self._id_of, words)], "int32"), spell(words)
        # The space belongs to a word's first subword in some vocabularies. A word that the
        # tokenizer erases, such as a zero-width space, still needs a position.
        encode = self.tokenizer.encode
        subwords = [encode(f" {x}" if i else x) or encode("_") for i, x in enumerate(words)]
        ids, places = self.tokenizer.in_chunks([*chain(*subwords)], self.pretrained.window)
        firsts = np.cumsum([0, *map(len, subwords)])[:-1]
        return ids, (places[firsts] + 1).astype("int32")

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
            tags: For each sentence, the tag of each word. A CRF cannot learn an illegal sequence,
                so its spans are written again in the model's scheme, with a warning.
            batch_size: The examples in a batch.
            shuffle: Shuffle the examples for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `(inputs, class numbers)`.

        Raises:
            InputError: If the model lacks a class, or the classes do not pair off with the words.
        """
        inputs = self._encode(sentences)
        given = [own.split() if isinstance(own, str) else list(own) for own in tags]
        check_pairs(inputs, given)
        for index, ((_, words), own) in enumerate(zip(inputs, given, strict=True)):
            if len(words) != len(own):
                raise InputError(f"Sentence {index} has {len(words)} words and {len(own)} tags.")
        numbers = [self._task.encode(own) for own in self._made_legal(given) if own]
        return self._batches(
            [x for x in inputs if len(x[1])], numbers, batch_size, shuffle, buckets
        )

    def _made_legal(self, sentences: list[list[Any]]) -> list[list[Any]]:
        scheme = self.crf and self.crf.scheme
        if not scheme:
            return sentences
        self._task.encode([*dict.fromkeys(chain(*sentences))])  # refuses a tag that it lacks
        illegal = [i for i, own in enumerate(sentences) if tag_schemes.count_illegal(own, scheme)]
        if illegal:
            warnings.warn(
                f"{len(illegal):,} sentence(s) have tags that are not legal in {scheme}; the first "
                f"has the index {illegal[0]}. Their spans are learned as {scheme} writes them.",
                stacklevel=3,
            )
        legal = list(sentences)
        for index in illegal:
            own = sentences[index]
            legal[index] = tag_schemes.write_spans(tag_schemes.find_spans(own), len(own), scheme)
        return legal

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
        return [self._named(row) for row in found]

    def _named(self, numbers: np.ndarray) -> list[Any]:
        return [self.tags[number] for number in numbers[numbers >= 0]]

    def entities(
        self, texts: Iterable[str], *, pretokenized: bool = False, batch_size: int = 64
    ) -> list[list[Entity]]:
        """Find the named entities in running text.

        Args:
            texts: The texts, of any length.
            pretokenized: Split them at spaces alone, and not as `split` does.
            batch_size: How many texts to process at once.

        Returns:
            For each text, its entities in order.

        Raises:
            InputError: If the model's tags do not spell spans, as `B-PER` and `I-PER` do.
        """
        if not tag_schemes.are_span_tags(self.tags):
            raise InputError(
                f"Entities need tags such as B-PER and I-PER. The model has {listed(self.tags, 8)}."
            )
        texts = as_texts(texts)
        sentences = [text.split() if pretokenized else self.split(text) for text in texts]
        decoded = self._infer(self._decode_with_confidence, self._encode(sentences), batch_size)
        found = []
        for text, words, (numbers, marginals, conditionals) in zip(
            texts, sentences, decoded, strict=True
        ):
            offsets, own = word_offsets(text, words), []
            for type, first, stop in tag_schemes.find_spans(self._named(numbers)):
                start, end = offsets[first][0], offsets[stop - 1][1]
                confidence = min(
                    1.0, float(np.exp(marginals[first] + conditionals[first + 1 : stop].sum()))
                )
                own.append(Entity(text[start:end], type or "entity", start, end, confidence))
            found.append(own)
        return found

    def split(self, text: str) -> list[str]:
        """Cut running text into words as the vocabulary has them, such as `do`, `n't` and `.`.

        A pretrained encoder has no vocabulary of words. Its punctuation and endings such as `'s`
        are split off, and links, @names, #tags and abbreviations stay whole.

        Args:
            text: One sentence.

        Returns:
            Its words, for `tag`.
        """
        return split_by_rule(text) if self.pretrained else split_by_vocabulary(text, self._knows)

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
