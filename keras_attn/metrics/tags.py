"""Metrics for sequence tagging, such as parts of speech and named entity recognition (NER)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.tag_schemes import Span, are_span_tags, find_spans, write_spans
from keras_attn.errors import InputError, check_choice
from keras_attn.metrics.classes import scores_from_counts

Tags = Sequence[Sequence[str]]

_STRICT_SCHEMES = ("IOB2", "IOE2", "IOBES", "BILOU")


def tag_scores(found: Tags, right: Tags) -> dict[str, float]:
    """Score predicted tags against the true ones.

    Args:
        found: The predicted tags of each sentence.
        right: The true tags of each sentence.

    Returns:
        A dict with `accuracy` by word. For tags that spell spans, such as `B-PER` or a plain `B`,
            it also has `f1`, the entity-level F1 score. `entity_scores` has the details. Both run
            from 0 to 1.

    Raises:
        InputError: If the sentences differ in number or length, or there are no tags.
    """
    _check_lengths(found, right)
    predicted, true = ([str(tag) for own in tags for tag in own] for tags in (found, right))
    scores = {"accuracy": float(np.mean(np.equal(predicted, true)))}
    if are_span_tags(true):
        scores["f1"] = float(entity_scores(found, right).loc["micro average", "f1"])
    return scores


def entity_scores(found: Tags, right: Tags, scheme: str | None = None) -> pd.DataFrame:
    """Score whole entities by type, as `conlleval` and seqeval do.

    An entity is right if its type and both its ends are. The tags may be in IOB1, IOB2, IOE1, IOE2,
    IOBES, BILOU or IO, with types or without.

    ```python
    scores = ka.metrics.entity_scores([["B-PER", "O", "O"]], [["B-PER", "O", "B-LOC"]])
    assert scores.loc["PER", "f1"] == 1 and scores.loc["micro average", "recall"] == 0.5
    ```

    Args:
        found: The predicted tags of each sentence.
        right: The true tags of each sentence.
        scheme: With `"IOB2"`, `"IOE2"`, `"IOBES"` or `"BILOU"`, only spans that are well formed in
            it count, as in seqeval's strict mode. By default a stray `I-PER` starts an entity.

    Returns:
        `precision`, `recall`, `f1` and `support`, with a row for each type, and then the rows
            `micro average` and `macro average`. The type of a plain `B` is called `entity`.

    Raises:
        InputError: If the sentences differ in number or length, or there are no tags.
    """
    _check_lengths(found, right)
    check_choice("scheme", scheme, (None, *_STRICT_SCHEMES))
    predicted, true = _entities(found, scheme), _entities(right, scheme)
    types = sorted({span.type for _, span in predicted | true})
    hits, predictions, support = (
        [sum(span.type == type for _, span in entities) for type in types]
        for entities in (predicted & true, predicted, true)
    )
    return scores_from_counts([type or "entity" for type in types], hits, predictions, support)


def _check_lengths(found: Tags, right: Tags) -> None:
    if [*map(len, found)] != [*map(len, right)] or not any(map(len, right)):
        raise InputError("Expected one tag for each right one, and at least one.")


def _entities(sentences: Tags, scheme: str | None) -> set[tuple[int, Span]]:
    """Return each span with the number of its sentence."""
    found = set()
    for row, own in enumerate(sentences):
        tags = [*map(str, own)]
        for span in find_spans(tags):
            words = slice(span.start, span.end)
            if scheme is None or tags[words] == write_spans([span], span.end, scheme)[words]:
                found.add((row, span))
    return found
