"""A web page on which each word is shaded by its weight."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tokenizer import Tokenizer, without_marks
from keras_attn.errors import InputError

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Attention by word</title>
<style>
body {{ font: 16px/1.7 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2430; background: white }}
h1 {{ font-size: 1.4rem; margin: 0 }}
p, th {{ color: #566070; font-size: .9rem }}
table {{ border-collapse: collapse; width: 100% }}
th, td {{ text-align: start; vertical-align: baseline; padding: .4rem 1rem .4rem 0;
  border-bottom: 1px solid #e2e6ec }}
td:last-child {{ overflow-wrap: anywhere; width: 100% }}
td span {{ border-radius: 3px; padding: 2px 1px }}
.wrong {{ color: #b3261e; font-weight: 600 }}
</style>
<h1>Attention by word</h1>
<p>The darker a word, the more weight it has within its text. Point at one to see the weight.</p>
<table>
<tr>{head}</tr>
{rows}
</table>
</html>
"""


def shaded_page(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    labels: Sequence[object],
    weights: Sequence[Any],
    right: Sequence[object] | None = None,
    *,
    path: FilePath | None = None,
) -> str:
    """Write a self-contained HTML page that shades each token by its attention weight.

    Args:
        tokenizer: The model's tokenizer.
        texts: The texts that were classified. Each gets a row.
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
        mark = "" if truth in ([], [label]) else ' class="wrong"'
        cells = [f"<td{mark}>{escape(str(label))}", *(f"<td>{escape(str(x))}" for x in truth)]
        shaded = _shade(tokenizer, tokenizer.tokenize(text), np.asarray(weights[index], float))
        rows.append(f'<tr>{"".join(cells)}<td dir="auto">{shaded}')
    names = ["found", "text"] if right is None else ["found", "right", "text"]
    page = _PAGE.format(head="".join(f"<th>{name}" for name in names), rows="\n".join(rows))
    if path is not None:
        Path(path).write_text(page, encoding="utf-8")
    return page


def _shade(tokenizer: Tokenizer, tokens: list[str], weights: np.ndarray) -> str:
    spans, strongest = [], weights.max() or 1
    for token, weight in zip(tokens, weights, strict=False):
        colour, word = f"rgba(66,146,230,{0.7 * weight / strongest:.2f})", without_marks(token)
        span = f'<span style="background:{colour}" title="{weight:.3f}">{escape(word)}</span>'
        spans.append(token.replace(word, span, 1))  # its marks of spacing stay outside
    return tokenizer.detokenize(spans) + (" \u2026" if len(tokens) > len(weights) else "")
