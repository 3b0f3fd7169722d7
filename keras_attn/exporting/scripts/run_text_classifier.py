"""Classify each line of standard input:  python run.py < texts.txt

A tab separates the two texts of a pair. A blank line gets a blank line.
"""

import json
import sys
from collections.abc import Sequence

import engine
import numpy as np
from description import DESCRIPTION, check_list

if "pretrained" in DESCRIPTION:
    from pretrained_tokens import MARKS, ROOM, encode, in_chunks
else:
    from tokens import END, Tokens, pad, spell

    TOKENS = Tokens("source")


def joined(parts: list[list], separator: list, room: int = sys.maxsize) -> list:
    """Keep what fits of a text, or of a pair, whose longer text is cut first."""
    if len(parts) == 1:
        return parts[0][: DESCRIPTION["max_length"]]
    limit = min(DESCRIPTION["max_length"], room)
    first = parts[0][: max(limit // 2, limit - len(parts[1]))]
    return first + separator + parts[1][: limit - len(first)]


def predict(texts: Sequence[str | Sequence[str]]) -> np.ndarray:
    """Return each text's probability of each label or, in regression, its numbers."""
    check_list(texts)
    if not len(texts):
        return np.zeros((0, len(DESCRIPTION["labels"])), "float32")
    examples = [[text] if isinstance(text, str) else text for text in texts]
    if "pretrained" in DESCRIPTION:
        between = MARKS["separator"], ROOM - len(MARKS["separator"])
        return engine.run(in_chunks([joined([*map(encode, x)], *between) for x in examples]))
    rows = [joined([TOKENS.split(x) or [""] for x in parts], [None]) for parts in examples]
    ids = pad([[END if x is None else TOKENS.number([x])[0] for x in row] for row in rows])
    spellings = spell([[(x or "").strip("\uffed\u2581 ") for x in row] for row in rows])
    return engine.run(ids, spellings) if DESCRIPTION["spells"] else engine.run(ids)


def classify(texts: Sequence[str | Sequence[str]]) -> list:
    labels, found = DESCRIPTION["labels"], predict(texts)
    if DESCRIPTION["task"] == "single":
        return [labels[index] for index in found.argmax(axis=1)]
    if DESCRIPTION["task"] == "multi":
        return [[labels[index] for index in np.flatnonzero(row > 0.5)] for row in found]
    return (found if len(labels) > 1 else found[:, 0]).tolist()


if __name__ == "__main__":
    for line in sys.stdin:
        (answer,) = classify([line.rstrip("\r\n").split("\t", 1)]) if line.strip() else [""]
        print(answer if isinstance(answer, str) else json.dumps(answer), flush=True)
