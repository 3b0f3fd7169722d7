"""How close generated texts are to their references."""

from collections.abc import Sequence

import regex

from keras_attn.errors import InputError

_HAN = regex.compile(r"\p{Han}")


def bleu(hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a") -> float:
    """Give sacrebleu's corpus BLEU, from 0 to 100. For tokenized text, use `tokenize="none"`."""
    from sacrebleu import BLEU

    _check(hypotheses, references)
    return BLEU(tokenize=tokenize, force=True).corpus_score(hypotheses, [references]).score


def chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Give sacrebleu's corpus chrF, from 0 to 100."""
    from sacrebleu import CHRF

    _check(hypotheses, references)
    return CHRF().corpus_score(hypotheses, [references]).score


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


def _check(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    if len(hypotheses) != len(references) or not len(references):
        raise InputError(
            "Expected one reference for each text, and at least one text. "
            f"Received: {len(hypotheses)} texts and {len(references)} references"
        )
