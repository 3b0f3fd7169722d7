"""TF-IDF vectors of documents."""

from collections import Counter

import numpy as np
import regex


def tf_idf(texts: list[str], own: dict) -> np.ndarray:
    found = np.zeros((len(texts), len(own["words"])), "float32")
    for row, text in zip(found, texts, strict=True):
        whole, *grams = own["patterns"]
        counts = Counter(regex.findall(whole, text.lower()))
        for pattern in grams:  # of scripts that are written without spaces
            counts.update(regex.findall(pattern, text.lower(), overlapped=True))
        row[:] = [counts[word] and 1 + np.log(counts[word]) for word in own["words"]]
    found *= own["idf"]
    return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)
