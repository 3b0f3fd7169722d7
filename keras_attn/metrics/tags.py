"""How right a tagger is."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_attn.errors import InputError

Tags = Sequence[Sequence[str]]


def tag_scores(found: Tags, right: Tags) -> dict[str, float]:
    """Give the `accuracy` by word and, for tags such as `B-PER`, the `f1` of whole spans."""
    if [*map(len, found)] != [*map(len, right)] or not any(right):
        raise InputError("Expected one tag for each right one, and at least one.")
    predicted, true = ([str(tag) for own in tags for tag in own] for tags in (found, right))
    scores = {"accuracy": float(np.mean(np.equal(predicted, true)))}
    if {tag[:2] for tag in true} <= {"O", "B-", "I-", "E-", "S-"} and {*true} != {"O"}:
        found_spans, true_spans = {*_spans(found)}, {*_spans(right)}
        scores["f1"] = 2 * len(found_spans & true_spans) / (len(found_spans) + len(true_spans))
    return scores


def _spans(sentences: Tags) -> Iterator[tuple[int, int, int, str]]:
    for row, tags in enumerate(sentences):
        start, last = 0, "O"
        for index, tag in enumerate([*tags, "O"]):
            if not (last[0] in "BI" and tag[0] in "IE" and tag[2:] == last[2:]):
                if last != "O":
                    yield row, start, index, last[2:]
                start = index
            last = tag
