"""The schemes, such as IOB2 and BILOU, in which a tag for each word spells spans of words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

SCHEMES = ("IOB2", "IOB1", "IOE2", "IOE1", "IOBES", "BILOU", "IO")
# Each scheme's prefixes for a span of one word, and for the first and last words of a longer one.
_PREFIXES = dict(zip(SCHEMES, ("BBI", "III", "EIE", "III", "SBE", "UBL", "III"), strict=True))


class Span(NamedTuple):
    type: str  # empty for tags such as a plain `B`
    start: int
    end: int  # the word after its last


def are_span_tags(tags: Iterable[Any]) -> bool:
    """Tell tags such as `B-PER`, `I` and `O` from others, such as parts of speech."""
    names = {str(tag) for tag in tags} - {"O"}
    return bool(names) and all(re.fullmatch("[BIESLU](?:-.*)?", name) for name in names)


def find_spans(tags: Sequence[str]) -> Iterator[Span]:
    """Read spans in any scheme. As in `conlleval`, a tag that cannot go on with one starts one."""
    start, last = 0, "O"
    for index, tag in enumerate([*tags, "O"]):
        if not _continues(last, tag):
            if last != "O":
                yield Span(last[2:], start, index)
            start = index
        last = tag


def _continues(tag: str, following: str) -> bool:
    return tag[0] in "BI" and following[0] in "IEL" and tag[2:] == following[2:]


def write_spans(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """Return the tags of a sentence of `length` words that has these spans."""
    single, first, last = tuple(_PREFIXES[scheme])
    tags = ["O"] * length
    spans = list(spans)
    starts, ends = {(x.type, x.start) for x in spans}, {(x.type, x.end) for x in spans}
    for type, start, end in spans:
        prefixes = [single] if end - start == 1 else [first, *"I" * (end - start - 2), last]
        # These two mark only where spans of one type touch.
        if scheme == "IOB1" and (type, start) in ends:
            prefixes[0] = "B"
        if scheme == "IOE1" and (type, end) in starts:
            prefixes[-1] = "E"
        tags[start:end] = [f"{prefix}-{type}" if type else prefix for prefix in prefixes]
    return tags


def is_legal(tag: str, following: str, scheme: str) -> bool:
    """Tell whether one tag may follow another. `O` also stands for the ends of a sentence."""
    if not {tag[0], following[0]} <= {*scheme.rstrip("12")}:
        return False
    if scheme == "IOB1" and following[0] == "B":
        return tag != "O" and tag[2:] == following[2:]
    if scheme == "IOE1" and tag[0] == "E":
        return following != "O" and tag[2:] == following[2:]
    must_go_on = tag[0] in {"IOE2": "I", "IOBES": "BI", "BILOU": "BI"}.get(scheme, "")
    needs_start = following[0] in {"IOB2": "I", "IOBES": "IE", "BILOU": "IL"}.get(scheme, "")
    return _continues(tag, following) or not (must_go_on or needs_start)


def count_illegal(tags: Sequence[str], scheme: str) -> int:
    return sum(not is_legal(*pair, scheme) for pair in pairwise(["O", *tags, "O"]))


def possible_schemes(tags: Iterable[str]) -> list[str]:
    """Return the schemes that have all these tags' prefixes, the likeliest first."""
    tags = {*tags} - {"O"}
    types = {prefix: {tag[2:] for tag in tags if tag[0] == prefix} for prefix in "BIE"}
    found = [scheme for scheme in SCHEMES if {tag[0] for tag in tags} <= {*scheme}]
    # These two need a `B` or an `E` for every type.
    lacking = {"IOB2": types["I"] - types["B"], "IOE2": types["I"] - types["E"]}
    return sorted(found, key=lambda scheme: (bool(lacking.get(scheme)), len(scheme.rstrip("12"))))


def detect_scheme(sentences: Iterable[Sequence[str]]) -> str | None:
    """Return the scheme that tagged sentences break least often, if their tags spell spans."""
    distinct = {tuple(tags) for tags in sentences}
    tags = {tag for own in distinct for tag in own}
    schemes = possible_schemes(tags) if are_span_tags(tags) else []
    return min(schemes, key=lambda s: sum(count_illegal(x, s) for x in distinct), default=None)
