"""Sentences with a tag for each word, from CoNLL-U or a file of columns."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import TypeAlias

from keras_attn.data.text import read_some_lines
from keras_attn.errors import InputError
from keras_attn.types import FilePath

Tagged: TypeAlias = tuple[list[list[str]], list[list[str]]]

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID = re.compile(r"\d+(?:[-.]\d+)?")


def read_tagged(
    path: FilePath, column: str | int | None = None, encoding: str | None = None
) -> Tagged:
    """Read sentences as lists of words, and their tags. An empty line ends a sentence.

    Args:
        path: CoNLL-U, or a word and its tag on each line, between tabs or spaces.
        column: The tags, by number from 1, or in CoNLL-U by name, such as `xpos`. By default
            `upos`, or else the last column.
        encoding: Needed unless it is UTF-8, UTF-16 or Windows-1252.
    """
    lines = read_some_lines(path, encoding)
    first = next((line.split("\t") for line in lines if line.strip() and line[0] != "#"), [""])
    is_conllu = len(first) == len(_CONLLU) and bool(_ID.fullmatch(first[0]))
    blocks = groupby(_rows(lines, is_conllu), key=lambda row: bool(row[1]))
    sentences = [[*rows] for is_filled, rows in blocks if is_filled]
    if not sentences:
        raise InputError(f"{path} has no sentences.")
    start, cells = sentences[0][0]
    width = len(cells)
    for number, cells in (row for rows in sentences for row in rows):
        if len(cells) != width or width < 2:
            expected = f"{width} columns, as on line {start}" if width > 1 else "a word and its tag"
            raise InputError(f"{path}, line {number}: expected {expected}, and found {len(cells)}.")
    names = [str(number + 1) for number in range(width)] + [*_CONLLU] * is_conllu
    wanted = str(column or ("upos" if is_conllu else width)).lower()
    if wanted not in names:
        raise InputError(f"{path} has no column {column!r}, only {', '.join(names)}.")
    words, tags = (
        [[cells[index] for _, cells in rows] for rows in sentences]
        for index in (int(is_conllu), names.index(wanted) % width)
    )
    return words, tags


def _rows(lines: list[str], is_conllu: bool) -> Iterator[tuple[int, list[str]]]:
    """Give each line's number and cells, passing over comments and what is not a word."""
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
        if not line.strip() or cells[0] == "-DOCSTART-":
            yield number, []
        elif is_conllu:
            if line[0] != "#" and (cells[0].isdigit() or not _ID.fullmatch(cells[0])):
                yield number, cells
        elif not re.match(r"# [\w.]+(?: \w+)? = ", line):  # alone, # is a word
            yield number, cells
