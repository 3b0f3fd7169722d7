"""Documents as rows of numbers."""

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
    """Weights each word by (1 + log count) * idf, in rows of length 1. Make one with `from_texts`.

    Attributes:
        words: The word of each column.
        idf: Its inverse document frequency.
    """

    def __init__(self, words: Sequence[str], idf: Sequence[float]) -> None:
        self.words, self.idf = list(words), list(idf)

    @classmethod
    def from_texts(cls, texts: Iterable[str], vocabulary_size: int = 5000) -> Self:
        """Keep the commonest words, less English stop words and those in over half the texts."""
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
        """Give a sparse matrix of (texts, words)."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(vocabulary=self.words, **_WORDS)
        vectorizer.idf_ = np.array(self.idf, "float32")
        return vectorizer.transform(as_texts(texts))
