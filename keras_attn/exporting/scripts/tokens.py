"""From text to token ids and back, as the model was trained."""

import unicodedata

import numpy as np
import regex
from description import DESCRIPTION, FOLDER

PAD, UNKNOWN, START, END = range(4)
JOINER, SPACE = "\uffed", "\u2581"  # mark a token that touched its neighbour, and a word's start


class Tokens:
    def __init__(self, side: str) -> None:
        self.own = DESCRIPTION[side]
        self.kind, self.vocabulary = self.own["tokens"], self.own["vocabulary"]
        self.ids = {token: index for index, token in enumerate(self.vocabulary) if index > END}
        if self.kind == "subword":
            from sentencepiece import SentencePieceProcessor

            self.subwords = SentencePieceProcessor(str(FOLDER / f"{side}.model"))

    def split(self, text: str) -> list[str]:
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if self.own["lowercase"]:
            parts = regex.split(r"(\L<kept>)", text, kept=self.own["reserved"] or ["\0"])
            text = "".join(x if x in self.own["reserved"] else x.lower() for x in parts)
        if self.kind == "subword":
            return self.subwords.encode(text, out_type=str)
        if self.kind == "space":
            return text.split()
        found = []
        for match in regex.finditer(self.own["pattern"], text):
            is_mark = self.kind == "word" and not (match[1] or match[0] in self.own["whole"])
            sides = text[: match.start()][-1:], text[match.end() :][:1]
            left, right = (JOINER * (is_mark and side not in " ") for side in sides)
            found.append(left + match[0] + right)
        return found

    def number(self, tokens: list[str]) -> list[int]:
        return [self.ids.get(token, UNKNOWN) for token in tokens]

    def join(self, ids: list[int], copied: list[str] | None = None) -> str:
        """An id past the vocabulary is a place among the tokens that may be `copied`."""
        size = len(self.vocabulary)
        tokens = [(copied or [])[x - size] if x >= size else self.vocabulary[x] for x in ids]
        if self.kind in ("word", "space"):
            return regex.sub(f" ?{JOINER}+(?: {JOINER}*)?", "", " ".join(tokens))
        parts = (
            bytes.fromhex(x[3:5]) if regex.fullmatch("<0x[0-9A-F]{2}>", x) else x.encode()
            for x in tokens
        )
        text = b"".join(parts).decode(errors="replace")
        return text if self.kind == "char" else " ".join(text.replace(SPACE, " ").split())


def pad(rows: list, value: int = PAD) -> np.ndarray:
    longest = max(1, *map(len, rows))
    return np.array([[*row, *[value] * (longest - len(row))] for row in rows], "int32")


def spell(rows: list[list[str]]) -> np.ndarray:
    """Return the character ids of each word, (rows, words, 16). A long word loses its middle."""
    found = np.zeros((len(rows), max(1, *map(len, rows)), 16), "int32")
    for own, words in zip(found, rows, strict=True):
        for slots, word in zip(own, words, strict=False):
            ids = [1022, *(1 + ord(character) % 1021 for character in word), 1023]
            slots[: len(ids)] = ids if len(ids) <= 16 else ids[:8] + ids[-8:]
    return found
