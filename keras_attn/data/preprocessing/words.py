"""Cutting running text into the words that a tagger tags."""

from collections.abc import Callable, Sequence

import regex

from keras_attn.data.preprocessing.tokenizer import WORD

_PUNCTUATED = regex.compile(r"(\W*)(.*\w)(\W*)")
_ENDING = r"['\u2019](?i:s|m|d|re|ve|ll)\b"
_TOKEN = regex.compile(
    rf"""(?V1x)
    (?:https?://|www\.)\S*[\w/]                              # a link
    | (?:\p{{L}}\.){{2,}}                                      # an abbreviation such as U.S.
    | (?<=\w){_ENDING}
    | [@\#]?{WORD}(?:(?!{_ENDING})[-.'\u2019&@]{WORD})*      # a word, with its inner marks
    | ([.!?\-])\1+
    | (?=\S)\X
    """
)


def split_by_rule(text: str) -> list[str]:
    """Split off punctuation and endings such as `'s`, as most corpora of named entities do."""
    return [word for match in _TOKEN.finditer(text) for word in match[0].split()]


def split_by_vocabulary(text: str, knows: Callable[[str], bool]) -> list[str]:
    """Split at spaces, and split what is not a known word at its punctuation and its ending."""
    return [word for chunk in text.split() for word in _split(chunk, knows)]


def _split(chunk: str, knows: Callable[[str], bool]) -> list[str]:
    if knows(chunk) or not (parts := _PUNCTUATED.fullmatch(chunk)):
        return [chunk]
    before, word, after = parts.groups()
    words = [word]
    if not knows(word) and (mark := regex.search("['\u2019]", word)):
        ends = (word[mark.start() - 1 :], word[mark.start() :])
        if known := [end for end in ends if knows(end.replace("\u2019", "'"))]:
            words = [word.removesuffix(known[0]), known[0]]
    marks = [[side] if knows(side) else [*side] for side in (before, after)]
    return [*marks[0], *filter(None, words), *marks[1]]


def word_offsets(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """Return where each of a text's words starts and ends in it."""
    offsets, end = [], 0
    for word in words:
        start = text.index(word, end)
        offsets.append((start, end := start + len(word)))
    return offsets
