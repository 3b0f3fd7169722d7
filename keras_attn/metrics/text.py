"""How close generated texts are to their references."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import regex

from keras_attn.errors import InputError

_HAN = regex.compile(r"\p{Han}")


def bleu(hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a") -> float:
    """Give sacrebleu's corpus BLEU, from 0 to 100. For tokenized text, use `tokenize="none"`."""
    from sacrebleu import BLEU

    _check(hypotheses, references)
    return _score(BLEU(tokenize=tokenize, force=True), hypotheses, [references])


def chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Give sacrebleu's corpus chrF, from 0 to 100."""
    from sacrebleu import CHRF

    _check(hypotheses, references)
    return _score(CHRF(), hypotheses, [references])


def exact_match(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Give the share of texts that equal their reference, but for runs of white space."""
    _check(hypotheses, references)
    pairs = zip(hypotheses, references, strict=True)
    return sum(text.split() == reference.split() for text, reference in pairs) / len(references)


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Choose sacrebleu's tokenizer: `zh` for Chinese, `none` for tokenized text, else `13a`."""
    if 2 * sum(bool(_HAN.search(text)) for text in references) > len(references):
        return "zh"
    return "none" if 2 * sum(t.endswith(" .") for t in references) > len(references) else "13a"


def translation_scores(
    hypotheses: Sequence[str],
    references: Sequence[str],
    tokenize: str | None = None,
    lowercase: bool = False,
) -> dict[str, float]:
    """Give `bleu`, `chrf` and `exact_match`. By default `bleu_tokenizer` chooses `tokenize`."""
    if lowercase:
        hypotheses, references = ([t.lower() for t in texts] for texts in (hypotheses, references))
    return {
        "bleu": bleu(hypotheses, references, tokenize or bleu_tokenizer(references)),
        "chrf": chrf(hypotheses, references),
        "exact_match": exact_match(hypotheses, references),
    }


def caption_scores(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Give `bleu`, `bleu_1` and `chrf` against all of each image's captions, as `plain_words`."""
    from sacrebleu import BLEU, CHRF

    _check(hypotheses, references)
    texts = [*map(plain_words, hypotheses)]
    streams = [*zip_longest(*(map(plain_words, own) for own in references))]
    tokenize = "zh" if bleu_tokenizer(streams[0]) == "zh" else "none"
    scorers = {
        "bleu": BLEU(tokenize=tokenize),
        "bleu_1": BLEU(tokenize=tokenize, max_ngram_order=1),
        "chrf": CHRF(),
    }
    return {name: _score(scorer, texts, streams) for name, scorer in scorers.items()}


def plain_words(text: str) -> str:
    """Fold the case, and drop the punctuation that is not inside a word."""
    return " ".join(regex.findall(r"\w+(?:['.-]\w+)*", text.lower()))


def _score(scorer: Any, texts: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    return min(scorer.corpus_score(texts, references).score, 100.0)  # rounding can pass 100


def _check(hypotheses: Sequence[str], references: Sequence[object]) -> None:
    if len(hypotheses) != len(references) or not len(references):
        raise InputError(
            "Expected one reference for each text, and at least one text. "
            f"Received: {len(hypotheses)} texts and {len(references)} references"
        )
