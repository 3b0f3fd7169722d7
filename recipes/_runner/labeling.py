"""What `classify` and `tag` share: pretrained encoders, word vectors and tables of scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.tables import frame_as_csv
from keras_attn_recipes._runner.texts import TextOptions, TextRecipe

import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.preprocessing.tokenizer import without_marks
from keras_attn.errors import InputError, listed

_COMMON_WORDS = 20_000  # of --embeddings, which join the vocabulary even if training lacks them
_OF_INPUTS = ("encoder", "embeddings", "character_units", "word_dropout")
_OF_RECURRENT = ("embeddings", "tokens", "vocabulary_size", "min_count", "lowercase", "cell")


@dataclass(frozen=True)
class LabelingOptions(TextOptions):
    encoder: str | None = None
    """Fine-tune a pretrained encoder: hf://OWNER/NAME, a keras-hub preset or a folder. It has its
    own defaults for training."""
    freeze: bool = False
    """Leave the pretrained encoder as it is, and train only the layers above it."""
    embeddings: str | None = None
    """Start from the word vectors in this GloVe, word2vec or fastText text file."""

    encoder_defaults: ClassVar[Config]
    """The defaults that differ with a pretrained encoder."""
    for_new_model: ClassVar[tuple[str, ...]] = (*TextOptions.for_new_model, *_OF_INPUTS)

    def idle(self) -> flags.Idle:
        of_recurrent = (*_OF_RECURRENT, "layers", "character_units", "word_dropout", "adversarial")
        has_words = getattr(self, "tokens", "word") in ("word", "space")
        return {
            **flags.unless(has_words, "the tokens are not words", "embeddings"),
            **flags.unless(
                not self.encoder, "--encoder has its own tokens and layers", *of_recurrent
            ),
            **flags.unless(self.encoder or self.init, "there is no --encoder", "freeze"),
            **super().idle(),
        }

    def completed(self) -> Self:
        return self.for_encoder() if self.encoder else self

    def for_encoder(self) -> Self:
        rate = 1e-3 if self.freeze else 5e-5
        defaults: Config = {"learning_rate": rate, "weight_decay": 0.01, "dropout": 0.1}
        defaults |= self.encoder_defaults
        return replace(self, **flags.not_given(self, defaults))


class LabelingRecipe(TextRecipe):
    options: Any

    def check_model(self) -> None:
        if not self.options.init:
            return
        backbone = self.model.backbone
        flags.refuse_idle(
            self.given, flags.unless(backbone, "it has no pretrained encoder", "freeze")
        )
        if backbone:
            flags.refuse_idle(self.given, {"min_count": "the encoder has its own tokens"})
            backbone.trainable = not self.options.freeze
            self.options, self.further_rate = self.given.for_encoder(), 1.0

    def vocabulary(self, texts: Sequence[Any], tokens: str) -> tuple[ka.Tokenizer, Config | None]:
        """Return a new model's tokenizer, and the vector of each token that --embeddings has."""
        options, tokenizer = self.options, self.tokenizer(texts, tokens)
        if not options.embeddings:
            return tokenizer, None
        tokenizer_of_all = tokenizer.extended(texts)
        spelled = {token: without_marks(token) for token in tokenizer_of_all.vocabulary[4:]}
        wanted = {*spelled.values(), *map(str.lower, spelled.values())}
        found = ka.data.read_vectors(options.embeddings, wanted, first=_COMMON_WORDS)
        looked_up = {token: found.get(x, found.get(x.lower())) for token, x in spelled.items()}
        vectors = {token: vector for token, vector in looked_up.items() if vector is not None}
        if not vectors:
            raise InputError(f"{options.embeddings} has no vector for any word of the texts.")
        say(f"{options.embeddings} has {len(vectors):,} of the texts' {len(spelled):,} words")
        vectors = {x: v for x, v in found.items() if tokenizer.tokenize(x) == [x]} | vectors
        # Files differ tenfold in scale, and this is the scale of the other words' vectors.
        scale = 0.5 / max(1e-9, float(np.std([*vectors.values()])))
        words = [*dict.fromkeys([*tokenizer.vocabulary, *vectors])][: options.vocabulary_size]
        tokenizer = ka.Tokenizer.from_config(tokenizer.get_config() | {"vocabulary": words})
        return tokenizer, {token: scale * vector for token, vector in vectors.items()}

    @property
    def undecayed(self) -> list[str]:
        # Decay would erase the vectors of the words that training seldom sees.
        keeps_vectors = self.options.embeddings or self.options.init
        return [*super().undecayed, *(["table"] if keeps_vectors else [])]

    def report_scores(self, name: str, scores: pd.DataFrame, what: str) -> None:
        """Write and show the scores of each class or type."""
        self.folder.write_text(name, frame_as_csv(scores, index_label=what, float_format="%.4f"))
        say(scores.to_string(float_format="%.3f", max_rows=30))

    def warn_of_unpredicted(self, found: set[Any], right: set[Any], advice: str) -> None:
        if missing := sorted(right - found):
            say(f"warning: the model never predicts {listed(map(repr, missing), 8)}. {advice}")
