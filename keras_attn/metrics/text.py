"""Metrics that compare generated texts with their references."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import regex

from keras_attn.errors import InputError

_SPACELESS = {"zh": r"\p{Han}", "char": r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hiragana}]"}


def bleu(hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a") -> float:
    """Compute corpus BLEU with sacrebleu.

    Args:
        hypotheses: The generated texts.
        references: One reference for each text.
        tokenize: The name of sacrebleu's tokenizer. For tokenized text, use `"none"`.

    Returns:
        The score, from 0 to 100.

    Raises:
        InputError: If there are no texts, or not one reference for each.
    """
    from sacrebleu import BLEU

    _check(hypotheses, references)
    return _score(BLEU(tokenize=tokenize, force=True), hypotheses, [references])


def chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Compute corpus chrF, the character n-gram F-score, with sacrebleu.

    Args:
        hypotheses: The generated texts.
        references: One reference for each text.

    Returns:
        The score, from 0 to 100.

    Raises:
        InputError: If there are no texts, or not one reference for each.
    """
    from sacrebleu import CHRF

    _check(hypotheses, references)
    return _score(CHRF(), hypotheses, [references])


def exact_match(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Compute the fraction of texts that equal their reference, ignoring runs of white space.

    Args:
        hypotheses: The generated texts.
        references: One reference for each text.

    Returns:
        The fraction, from 0 to 1.

    Raises:
        InputError: If there are no texts, or not one reference for each.
    """
    _check(hypotheses, references)
    pairs = zip(hypotheses, references, strict=True)
    return sum(text.split() == reference.split() for text, reference in pairs) / len(references)


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Choose sacrebleu's tokenizer.

    Args:
        references: The texts to score against.

    Returns:
        By what most of them are: `"char"` for Thai, Lao, Khmer, Burmese or Japanese, `"zh"` for
            Chinese, `"none"` for tokenized text, and otherwise `"13a"`.
    """
    for name, pattern in (*reversed(_SPACELESS.items()), ("none", r" \.\Z")):
        if 2 * sum(bool(regex.search(pattern, text)) for text in references) > len(references):
            return name
    return "13a"


def translation_scores(
    hypotheses: Sequence[str],
    references: Sequence[str],
    tokenize: str | None = None,
    lowercase: bool = False,
) -> dict[str, float]:
    """Compute BLEU, chrF and exact match together.

    Args:
        hypotheses: The generated texts.
        references: One reference for each text.
        tokenize: The name of sacrebleu's tokenizer for BLEU. By default `bleu_tokenizer` chooses.
        lowercase: Whether to compare the texts in lower case.

    Returns:
        A dict with `bleu` and `chrf`, from 0 to 100, and `exact_match`, from 0 to 1.

    Raises:
        InputError: If there are no texts, or not one reference for each.
    """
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
    """Score captions against all the references of each image.

    The texts are put in lower case, and punctuation that is not inside a word is dropped.

    Args:
        hypotheses: One generated caption for each image.
        references: The list of true captions of each image.

    Returns:
        A dict with `bleu` (BLEU-4), `bleu_1` and `chrf`, each from 0 to 100.

    Raises:
        InputError: If there are no captions, or not one list of references for each.
    """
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
