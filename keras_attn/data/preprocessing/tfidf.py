"""TF-IDF vectors of documents."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import keras
import numpy as np
import regex

from keras_attn._core.plugin import Plain
from keras_attn._core.types import Config
from keras_attn.data.preprocessing.tokenizer import as_texts
from keras_attn.errors import InputError

# Scripts that are written without spaces give pairs of characters, and Chinese single ones too.
_SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]"
_LETTER = rf"[\p{{L}}\p{{M}}--{_SPACELESS}]"
_WORD = regex.compile(rf"(?V1)(?<![\w--{_SPACELESS}]){_LETTER}{{2,}}(?![\w--{_SPACELESS}])")
_FIRST_WORD = r"(?u)\b[^\W\d_]{2,}\b"  # of version 1
_GRAMS = (
    regex.compile(rf"(?=\p{{L}})(?={_SPACELESS})\X(?={_SPACELESS})\X"),
    regex.compile(r"\p{Han}"),
)


def _split(text: str) -> list[str]:
    grams = () if text.isascii() else (x.findall(text, overlapped=True) for x in _GRAMS)
    return [*_WORD.findall(text), *chain(*grams)]


def _vectorizer(version: int, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    pattern = _FIRST_WORD if version == 1 else None
    options |= {"token_pattern": pattern, "tokenizer": None if pattern else _split}
    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **options)


@keras.saving.register_keras_serializable("keras_attn")
class TfIdf(Plain):
    """A TF-IDF vectorizer. Make one with `from_texts`, and call it on a list of texts.

    It weights each word by (1 + log count) * idf, and scales each row to unit length. In scripts
    that have no spaces, such as Chinese and Thai, each pair of characters counts as a word.

    Args:
        words: The word of each column.
        idf: The inverse document frequency of each word.
        version: 1 finds words as version 0.1.0 did for its models, by spaces and without marks.

    Attributes:
        words: The word of each column.
        idf: The inverse document frequency of each word.
    """

    version = 1  # of a pickle that has none

    def __init__(self, words: Sequence[str], idf: Sequence[float], version: int = 2) -> None:
        self.words, self.idf, self.version = list(words), list(idf), version

    @property
    def _patterns(self) -> list[str]:
        """That of a word, and then any whose matches may overlap."""
        return [_FIRST_WORD] if self.version == 1 else [x.pattern for x in (_WORD, *_GRAMS)]

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**{"version": 1, **config})

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        vocabulary_size: int = 5000,
        *,
        stop_words: Iterable[str] | None = None,
        version: int = 2,
    ) -> Self:
        """Learn the vocabulary and the inverse document frequencies.

        It keeps the commonest words that are not stop words. Given 50 texts or more, it also leaves
        out words that occur in only one text or in over half of them, which finds the commonest
        stop words of any language.

        Args:
            texts: The training documents.
            vocabulary_size: The most words to keep.
            stop_words: Words to leave out. By default, scikit-learn's English list.
            version: As for the class.

        Returns:
            The fitted vectorizer.

        Raises:
            InputError: If `texts` is not a list of strings, or no word is left.
        """
        texts = as_texts(texts)
        limits = {"min_df": 2, "max_df": 0.5} if len(texts) >= 50 else {}
        # As the documents are split, so that "Don't" leaves out "don".
        stops = "english" if stop_words is None else _split(" ".join(as_texts(stop_words)).lower())
        learner = _vectorizer(version, stop_words=stops, max_features=vocabulary_size, **limits)
        try:
            learner.fit(texts)
        except ValueError as error:
            raise InputError("The documents have no words that could tell them apart.") from error
        return cls(learner.get_feature_names_out().tolist(), learner.idf_.tolist(), version)

    def __call__(self, texts: Iterable[str]) -> Any:
        """Vectorize documents.

        Args:
            texts: The documents.

        Returns:
            A sparse float32 matrix of (texts, words).

        Raises:
            InputError: If `texts` is not a list of strings.
        """
        vectorizer = _vectorizer(self.version, vocabulary=self.words)
        vectorizer.idf_ = np.array(self.idf, "float32")
        return vectorizer.transform(as_texts(texts))


def distinctive_words(
    vectorizer: TfIdf, texts: Iterable[str], groups: np.ndarray, count: int
) -> dict[int, list[str]]:
    """Find the words whose mean weight in each group is furthest above that in all the texts."""
    weights = vectorizer(texts)
    usual, found = np.ravel(weights.mean(axis=0)), {}
    for group in np.unique(groups[groups >= 0]):
        own = np.ravel(weights[groups == group].mean(axis=0))
        best = np.argsort(usual - own, kind="stable")[:count]
        found[int(group)] = [vectorizer.words[index] for index in best if own[index]]
    return found
