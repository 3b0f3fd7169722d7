"""TF-IDF vectors of documents."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_attn._core.plugin import Plain
from keras_attn.data.preprocessing.tokenizer import as_texts
from keras_attn.errors import InputError

_WORDS = {"token_pattern": r"(?u)\b[^\W\d_]{2,}\b", "sublinear_tf": True, "dtype": np.float32}


@keras.saving.register_keras_serializable("keras_attn")
class TfIdf(Plain):
    """A TF-IDF vectorizer. Make one with `from_texts`, and call it on a list of texts.

    It weights each word by (1 + log count) * idf, and scales each row to unit length.

    Args:
        words: The word of each column.
        idf: The inverse document frequency of each word.

    Attributes:
        words: The word of each column.
        idf: The inverse document frequency of each word.
    """

    def __init__(self, words: Sequence[str], idf: Sequence[float]) -> None:
        self.words, self.idf = list(words), list(idf)

    @classmethod
    def from_texts(cls, texts: Iterable[str], vocabulary_size: int = 5000) -> Self:
        """Learn the vocabulary and the inverse document frequencies.

        It keeps the commonest words, without English stop words. Given 50 texts or more, it also
        leaves out words that occur in only one text or in over half of them.

        Args:
            texts: The training documents.
            vocabulary_size: The most words to keep.

        Returns:
            The fitted vectorizer.

        Raises:
            InputError: If `texts` is not a list of strings, or no word is left.
        """
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = as_texts(texts)
        limits = {"min_df": 2, "max_df": 0.5} if len(texts) >= 50 else {}
        learner = TfidfVectorizer(
            stop_words="english", max_features=vocabulary_size, **limits, **_WORDS
        )
        try:
            learner.fit(texts)
        except ValueError as error:
            raise InputError("The documents have no words that could tell them apart.") from error
        return cls(learner.get_feature_names_out().tolist(), learner.idf_.tolist())

    def __call__(self, texts: Iterable[str]) -> Any:
        """Vectorize documents.

        Args:
            texts: The documents.

        Returns:
            A sparse float32 matrix of (texts, words).

        Raises:
            InputError: If `texts` is not a list of strings.
        """
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(vocabulary=self.words, **_WORDS)
        vectorizer.idf_ = np.array(self.idf, "float32")
        return vectorizer.transform(as_texts(texts))
