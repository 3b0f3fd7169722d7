"""Continue each line of standard input:  python run.py [TEMPERATURE] < prompts.txt"""

import sys

import engine
from description import DESCRIPTION, check_list
from tokens import START, Tokens, pad

TOKENS = Tokens("target")


def generate(prompts: list[str], temperature: float = 0) -> list[str]:
    """At a temperature of 0, search for the likeliest continuation. Above it, sample one."""
    check_list(prompts)
    rows = [[START, *TOKENS.number(TOKENS.split(x))[-DESCRIPTION["context"] :]] for x in prompts]
    ids = pad([*rows, [START] * 2])[:-1]  # the model takes at least two columns
    found = engine.search(ids, [DESCRIPTION["max_length"]] * len(rows), temperature)
    return [TOKENS.join(own).strip() for own in found]


if __name__ == "__main__":
    for line in sys.stdin:
        print(*generate([line], *map(float, sys.argv[1:])), flush=True)
