"""From text to the inputs of a pretrained encoder."""

import numpy as np
from description import DESCRIPTION, FOLDER
from tokenizers import Tokenizer

TOKENIZER = Tokenizer.from_file(str(FOLDER / "tokenizer.json"))
TOKENIZER.no_padding()
TOKENIZER.no_truncation()
MARKS = DESCRIPTION["pretrained"]
ROOM = DESCRIPTION["window"] - len(MARKS["prefix"] + MARKS["suffix"])  # for a chunk's own tokens


def encode(text: str) -> list[int]:
    return TOKENIZER.encode(text, add_special_tokens=False).ids


def in_chunks(rows: list[list[int]]) -> np.ndarray:
    """Cut each row into chunks that have their own special tokens, and pad the rows."""
    framed = [
        [
            index
            for start in range(0, max(1, len(row)), ROOM)
            for index in (*MARKS["prefix"], *row[start : start + ROOM], *MARKS["suffix"])
        ]
        for row in rows
    ]
    longest = max(map(len, framed))
    return np.array([row + [MARKS["pad_id"]] * (longest - len(row)) for row in framed], "int32")
