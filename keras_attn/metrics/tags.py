"""Metrics for sequence tagging, such as parts of speech and named entity recognition (NER)."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from keras_attn.errors import InputError

Tags = Sequence[Sequence[str]]


def tag_scores(found: Tags, right: Tags) -> dict[str, float]:
    """Score predicted tags against the true ones.

    Args:
        found: The predicted tags of each sentence.
        right: The true tags of each sentence.

    Returns:
        A dict with `accuracy` by word. For BIO, BIOES or BILOU tags, such as `B-PER` or a plain
            `B`, it also has `f1`, the entity-level F1 score of whole spans. Both run from 0 to 1.

    Raises:
        InputError: If the sentences differ in number or length, or there are no tags.
    """
    if [*map(len, found)] != [*map(len, right)] or not any(right):
        raise InputError("Expected one tag for each right one, and at least one.")
    predicted, true = ([str(tag) for own in tags for tag in own] for tags in (found, right))
    scores = {"accuracy": float(np.mean(np.equal(predicted, true)))}
    if all(re.fullmatch("O|[BIESLU](?:-.*)?", tag) for tag in {*true}) and {*true} != {"O"}:
        found_spans, true_spans = {*_spans(found)}, {*_spans(right)}
        scores["f1"] = 2 * len(found_spans & true_spans) / (len(found_spans) + len(true_spans))
    return scores


def _spans(sentences: Tags) -> Iterator[tuple[int, int, int, str]]:
    for row, tags in enumerate(sentences):
        start, last = 0, "O"
        for index, tag in enumerate([*tags, "O"]):
            if not (last[0] in "BI" and tag[0] in "IEL" and tag[2:] == last[2:]):
                if last != "O":
                    yield row, start, index, last[2:]
                start = index
            last = tag
