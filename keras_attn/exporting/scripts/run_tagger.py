"""Tag each line of standard input, whose words have spaces between them:  python run.py < text"""

import sys

import engine
import numpy as np
from description import DESCRIPTION, check_list

if "pretrained" in DESCRIPTION:
    from pretrained_tokens import MARKS, ROOM, encode, in_chunks
else:
    from tokens import Tokens, pad, spell

    TOKENS = Tokens("source")


def inputs_of(words: list[str]) -> list[np.ndarray]:
    if "pretrained" not in DESCRIPTION:
        ids = pad([TOKENS.number([x.lower() if TOKENS.own["lowercase"] else x for x in words])])
        return [ids, spell([words])] if DESCRIPTION["spells"] else [ids]
    subwords = [encode(f" {x}" if place else x) or encode("_") for place, x in enumerate(words)]
    chunk, offset = np.divmod(np.cumsum([0, *map(len, subwords)])[:-1], ROOM)
    starts = chunk * DESCRIPTION["window"] + len(MARKS["prefix"]) + offset + 1  # counted from 1
    return [in_chunks([[x for own in subwords for x in own]]), starts[None].astype("int32")]


def tag(words: list[str]) -> list:
    check_list(words)
    return [DESCRIPTION["tags"][x] for x in engine.run(*inputs_of(words))[0]] if words else []


if __name__ == "__main__":
    for line in sys.stdin:
        print(*tag(line.split()), flush=True)
