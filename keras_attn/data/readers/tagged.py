"""Sentences with a tag for each word, from CoNLL-U or a file of columns."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import TypeAlias

from keras_attn._core.types import FilePath
from keras_attn.data.io.text import read_some_lines
from keras_attn.data.readers.table import Table, is_table, read_table, split_at_tabs
from keras_attn.errors import InputError

Tagged: TypeAlias = tuple[list[list[str]], list[list[str]]]

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID = re.compile(r"\d+(?:[-.]\d+)?")
_WORDS = ("word", "words", "token", "tokens", "form")
_TAGS = ("tag", "tags", "label", "labels", "pos", "upos", "ner")


def read_tagged(
    path: FilePath, column: str | int | None = None, encoding: str | None = None
) -> Tagged:
    """Read sentences with a tag for each word, as for NER. An empty line ends a sentence.

    Args:
        path: CoNLL-U; a word and its tag on each line, between tabs or spaces; or a `.csv` or
            `.xlsx` table. A first row with `word` or `token` is a header. A column whose name
            starts with `sent` then numbers the sentences.
        column: The tags, by number from 1, or by name, such as `xpos`. By default one that is named
            like `tag` or `upos`, or else the last.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.

    Returns:
        The words of each sentence, and the tags of each sentence.

    Raises:
        InputError: If the file cannot be read, has no column of tags, or has a row that lacks a
            word or a tag.
    """
    if is_table(path):
        table = _with_header(read_table(path, False, encoding))
        starts = [now > before + 1 for before, now in pairwise([0, *table.lines])]
    else:
        table, starts = _from_lines(path, read_some_lines(path, encoding))
    names = [name.lower() for name in table.columns]
    is_numbered = len(names) > 2 and all(map(str.isdigit, table.texts(0)))
    words = next((index for index, name in enumerate(names) if name in _WORDS), int(is_numbered))
    named = [name for name in names if name in _TAGS]
    tags = table.find(column or (named[-1] if named else len(names)))
    if tags == words or not table.rows:
        raise InputError(f"{path} needs words, and their tags in another column. See `column`.")
    for index in (index for index, name in enumerate(names) if name.startswith("sent")):
        numbers = list(accumulate(table.texts(index), _filled_down))
        starts = [now != before for before, now in pairwise(["", *numbers])]
    pairs = [*zip(table.texts(words), table.texts(tags), strict=True)]
    if bad := [line for line, pair in zip(table.lines, pairs, strict=True) if not all(pair)]:
        raise InputError(f"{path}, line {bad[0]}: expected a word and its tag, and one is empty.")
    groups = groupby(zip(accumulate(map(int, starts)), pairs, strict=True), key=lambda row: row[0])
    sentences = [[pair for _, pair in rows] for _, rows in groups]
    return [[w for w, _ in own] for own in sentences], [[t for _, t in own] for own in sentences]


def _filled_down(above: str, cell: str) -> str:
    return cell or above


def _with_header(table: Table) -> Table:
    names = [cell.strip().lower() for cell in table.rows[0]]
    if not ({*names} & {*_WORDS} and {*names} & {*_TAGS}):
        return table
    return Table(table.source, names, table.rows[1:], table.lines[1:])


def _from_lines(path: FilePath, lines: list[str]) -> tuple[Table, list[bool]]:
    """Return the rows of words, and whether each starts a sentence."""
    first = next((line.split("\t") for line in lines if line.strip() and line[0] != "#"), [""])
    is_conllu = len(first) == len(_CONLLU) and bool(_ID.fullmatch(first[0]))
    if not is_conllu and all(
        re.fullmatch(r".+/[^/]+", word) for word in " ".join(lines[:20]).split() or [""]
    ):
        raise InputError(f"{path} has word/TAG pairs. Give a word and its tag on each line.")
    blocks = groupby(_rows(path, lines, is_conllu), key=lambda row: bool(row[1]))
    sentences = [[*rows] for is_filled, rows in blocks if is_filled]
    if not sentences:
        raise InputError(f"{path} has no sentences.")
    rows = [row for own in sentences for row in own]
    start, width = rows[0][0], len(rows[0][1])
    for number, cells in rows:
        if len(cells) != width or width < 2:
            expected = f"{width} columns, as on line {start}" if width > 1 else "a word and its tag"
            raise InputError(f"{path}, line {number}: expected {expected}, and found {len(cells)}.")
    names = [*_CONLLU] if is_conllu else [str(number + 1) for number in range(width)]
    table = Table(str(path), names, [row[1] for row in rows], [row[0] for row in rows], is_conllu)
    table = table if is_conllu else _with_header(table)
    firsts = {own[0][0] for own in sentences}
    return table, [number in firsts for number in table.lines]


def _rows(path: FilePath, lines: list[str], is_conllu: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells, skipping comments and rows that are not words."""
    tabbed = split_at_tabs(path, [line.rstrip() for line in lines], False)
    cells_of = dict(zip(tabbed.lines, tabbed.rows, strict=True))
    for number, line in enumerate(lines, 1):
        cells = [x.strip() for x in cells_of.get(number, ())] if "\t" in line else line.split()
        if not any(cells) or cells[0] == "-DOCSTART-":
            yield number, []
        elif is_conllu:
            if line[0] != "#" and (cells[0].isdigit() or not _ID.fullmatch(cells[0])):
                yield number, cells
        elif not re.match(r"# [\w.]+(?: \w+)? = ", line):  # alone, # is a word
            yield number, cells
