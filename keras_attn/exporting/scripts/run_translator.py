"""Translate each line of standard input:  python run.py < sentences.txt"""

import sys

import engine
from description import DESCRIPTION, check_list
from tokens import END, UNKNOWN, Tokens, pad

SOURCE, TARGET = Tokens("source"), Tokens("target")


def encode(tokens: list[str]) -> list[int]:
    ids = SOURCE.number(tokens)
    for place, token in enumerate(tokens if DESCRIPTION["copies"] else ()):
        if ids[place] == UNKNOWN:  # which then tells the id that it has in the translation
            copy = TARGET.ids.get(token, len(TARGET.vocabulary) + tokens.index(token))
            ids[place] = len(SOURCE.vocabulary) + copy
    return [*ids, END]


def translate(texts: list[str], batch_size: int = 32) -> list[str]:
    check_list(texts)
    tokens, found = [*map(SOURCE.split, texts)], [""] * len(texts)
    order = sorted((row for row, own in enumerate(tokens) if own), key=lambda x: len(tokens[x]))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        limits = [DESCRIPTION["max_length"] or 3 * len(tokens[row]) + 10 for row in rows]
        results = engine.search(pad([encode(tokens[row]) for row in rows]), limits)
        for row, ids in zip(rows, results, strict=True):
            found[row] = TARGET.join(ids, tokens[row])
    return found


if __name__ == "__main__":
    for line in translate([*sys.stdin]):
        print(line)
