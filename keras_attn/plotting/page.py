"""Web pages of texts: with each word shaded by its weight, or with the entities marked."""

import re
from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.tokenizer import Tokenizer, without_marks
from keras_attn.errors import InputError
from keras_attn.plotting.html import blue, cell, table, write_page

_TINTS = ("#cfe5fa", "#ffe2b8", "#cdeedd", "#f6d5e8", "#e2dbf7", "#f5efb0", "#f9d3cc", "#dde2e8")
# A word with the space before it, or one character of a script that has no spaces.
_WORD = re.compile(r"\s*(?:[\u3400-\u9fff]|[^\s\u3400-\u9fff]+)")


def shaded_page(
    tokenizer: Tokenizer | PretrainedTokenizer,
    texts: Sequence[Any],
    labels: Sequence[object],
    weights: Sequence[Any],
    right: Sequence[object] | None = None,
    *,
    path: FilePath | None = None,
) -> str:
    """Write a self-contained HTML page that shades each token by its attention weight.

    Args:
        tokenizer: The model's tokenizer. A pretrained encoder's subwords are summed by word.
        texts: The texts or pairs that were classified. Each gets a row.
        labels: The predicted labels, from `TextClassifier.classify`.
        weights: For each text, the weight of each token, from `classify` with
            `return_attention=True`.
        right: The true labels, against which mistakes are marked.
        path: Where to save the page.

    Returns:
        The HTML.

    Raises:
        InputError: If the sequences differ in length.
    """
    if len({*map(len, (texts, labels, weights, texts if right is None else right))}) > 1:
        raise InputError("Expected one label and one array of weights for each text.")
    rows = []
    for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
        truth = [] if right is None else [right[index]]
        is_wrong = truth not in ([], [label]) and not isinstance(label, float)
        cells = [cell(label, 'class="wrong"' if is_wrong else ""), *map(cell, truth)]
        shaded = _shade(tokenizer, text, np.asarray(weights[index], float))
        rows.append([*cells, f'<td dir="auto">{shaded}'])
    names = ["found", "text"] if right is None else ["found", "right", "text"]
    hint = (
        "The darker a word, the more weight it has within its text. Point at one to see the weight."
    )
    return write_page("Attention by word", [f"<p>{hint}</p>", table(names, rows)], path)


def _shade(tokenizer: Any, text: Any, weights: np.ndarray) -> str:
    parts = [text] if isinstance(text, str) else text
    counts = [len(tokenizer.tokenize(part)) for part in parts]
    own_weights = np.split(weights, np.cumsum(counts)[:-1])
    if isinstance(tokenizer, PretrainedTokenizer):
        words, join = [_WORD.findall(part) for part in parts], "".join
        own_weights = [
            _sum_by_word(tokenizer, *own) for own in zip(words, own_weights, strict=True)
        ]
    else:
        words, join = [*map(tokenizer.tokenize, parts)], tokenizer.detokenize
    strongest, lines = np.concatenate(own_weights).max(initial=0) or 1, []
    for tokens, shares in zip(words, own_weights, strict=True):
        spans = []
        for token, weight in zip(tokens, shares, strict=False):
            style, word = f"background:{blue(weight / strongest)}", without_marks(token.strip())
            span = f'<span style="{style}" title="{weight:.3f}">{escape(word)}</span>'
            spans.append(token.replace(word, span, 1))  # its marks of spacing stay outside
        lines.append(join(spans) + (" \u2026" if len(tokens) > len(shares) else ""))
    return "<br>".join(lines)


def _sum_by_word(
    tokenizer: PretrainedTokenizer, words: list[str], weights: np.ndarray
) -> np.ndarray:
    ends = np.cumsum([len(tokenizer.encode(word)) for word in words], dtype=int)
    sums = [own.sum() for own in np.split(weights, ends[:-1])]
    return np.array(sums[: 1 + np.searchsorted(ends, len(weights))])


def entity_page(
    texts: Sequence[str], entities: Sequence[Sequence[Any]], *, path: FilePath | None = None
) -> str:
    """Write a self-contained HTML page that marks each entity with its type.

    Args:
        texts: The texts. Each gets a row.
        entities: For each text its entities, from `Tagger.entities`.
        path: Where to save the page.

    Returns:
        The HTML.

    Raises:
        InputError: If the two differ in length.
    """
    if len(texts) != len(entities):
        raise InputError("Expected one list of entities for each text.")
    tints = dict(zip(sorted({x.type for own in entities for x in own}), cycle(_TINTS)))
    rows = []
    for number, (text, own) in enumerate(zip(texts, entities, strict=True), 1):
        marked, end = [], 0
        for entity in own:
            opening = (
                f'<mark style="background:{tints[entity.type]}" title="{entity.confidence:.2f}">'
            )
            inside = f"{escape(entity.text)}<small>{escape(entity.type)}</small>"
            marked += [escape(text[end : entity.start]), opening, inside, "</mark>"]
            end = entity.end
        rows.append([cell(number), f'<td dir="auto">{"".join(marked)}{escape(text[end:])}'])
    hint = "<p>Point at an entity to see the model's confidence in it.</p>"
    return write_page("Named entities", [hint, table(["", "text"], rows)], path)
