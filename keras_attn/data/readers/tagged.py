"""Sentences with a tag for each word, from CoNLL-U or a file of columns."""

import csv
import io
import re
import statistics
import unicodedata
from collections.abc import Collection
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple, TypeAlias

from keras_attn._core.types import FilePath
from keras_attn.data.io.files import suffix_of
from keras_attn.data.io.table_files import has_quoting, is_table
from keras_attn.data.io.text import read_text, split_lines
from keras_attn.data.readers.headers import filled, say_left_out
from keras_attn.data.readers.schema import Roles, Schema
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError

Tagged: TypeAlias = tuple[list[list[str]], list[list[str]]]

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID = re.compile(r"\d+(?:[-.]\d+)?")


def read_tagged(
    path: FilePath,
    column: str | int | None = None,
    encoding: str | None = None,
    *,
    schema: Schema | None = None,
) -> Tagged:
    """Read sentences with a tag for each word, as for NER. An empty line ends a sentence.

    Args:
        path: CoNLL-U; a word and its tag on each line, between tabs or spaces; or a table,
            as for `read_frame`. A first row with `word` or `token` is a header. A column whose name
            starts with `sent` then numbers the sentences.
        column: The tags, by number from 1, or by name, such as `xpos`. By default one that is named
            like `tag` or `upos`, or else the last.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        schema: Records how a table is read, or holds a model's record to read it by.

    Returns:
        The words of each sentence, and the tags of each sentence.

    Raises:
        InputError: If the file cannot be read, has no column of tags, or has a row that lacks a
            word or a tag.
    """
    schema = schema or Schema()
    found = read_words(path, {"word": None, "tag": column}, encoding, schema)
    tags = found.sentences("tag")
    schema.count_classes((tag for own in tags for tag in own), "tags")
    return found.sentences("word"), tags


class Words(NamedTuple):
    """A table with a row for each word."""

    table: Table
    columns: dict[str, int]  # by role
    starts: list[int]  # the first row of each sentence

    def sentences(self, role: str) -> list[list[str]]:
        cells = self.table.texts(self.columns[role])
        if "" in cells:
            place = f"{self.table.source}, line {self.table.lines[cells.index('')]}"
            raise InputError(f"{place}: expected a word and its tag, and one is empty.")
        return [cells[start:stop] for start, stop in pairwise([*self.starts, len(cells)])]


def read_words(
    path: FilePath, roles: Roles, encoding: str | None, schema: Schema, text: str | None = None
) -> Words:
    """Read sentences that have a row for each word. `text` is the file's, if it has been read."""
    if is_table(path) and suffix_of(path) != ".tsv":
        table, found = schema.read(path, roles, encoding=encoding, is_bare=True)
        breaks = {line for before, line in pairwise(table.lines) if line > before + 1}
    else:
        lines = split_lines(path, read_text(path, encoding) if text is None else text)
        text, breaks, is_conllu = _as_tabbed(path, lines, least=len(roles))
        names = _CONLLU if is_conllu else None
        table, found = schema.read(
            path, roles, text=text, delimiter="\t", is_bare=True, columns=names
        )
    cells = zip(*map(table.texts, found.values()), strict=True)
    table = table.take([index for index, row in enumerate(cells) if any(row)])  # not one of units
    for index, name in enumerate(table.columns):
        if name.lower().startswith("sent") and index not in found.values():
            ids = (unicodedata.normalize("NFKC", cell) for cell in table.texts(index))
            numbers: Any = accumulate(ids, lambda above, cell: cell or above)
            changes = (now != before for before, now in pairwise(["", *numbers]))
            breaks = {*compress(table.lines, changes)}
    return Words(table, found, [i for i, line in enumerate(table.lines) if line in breaks or not i])


def has_tags(text: str, tags: Collection[str]) -> bool:
    """Tell lines of a word and its tags from lines that are sentences."""
    rows = [line.split() for line in text[:100_000].splitlines() if line.strip("#") == line]
    rows, known = [row for row in rows if row], {*tags}
    width = statistics.mode(map(len, rows or [[]]))
    return 4 * sum(len(x) == width and not known.isdisjoint(x[1:]) for x in rows) > 3 * len(rows)


def _as_tabbed(path: FilePath, lines: list[str], least: int) -> tuple[str, set[int], bool]:
    """Return a plain table, the lines that start a sentence, and whether the form is CoNLL-U."""
    if all(re.fullmatch(r".+/[^/]+", word) for word in " ".join(lines[:20]).split() or [""]):
        raise InputError(f"{path} has word/TAG pairs. Give a word and its tag on each line.")
    if (some := [x for x in lines[:50] if x.strip()]) and not any({" ", "\t"} & {*x} for x in some):
        delimiter = max(",;", key=lambda mark: sum(mark in line for line in some))
        lines = [_with_tab(line, delimiter) for line in lines] if least > 1 else lines
    is_quoted = has_quoting("\n".join(lines).encode(), "\t", in_one_line=True)
    rows = [_cells(line, is_quoted) for line in lines]
    words = [row for row in rows if row and not row[0].startswith("#")]
    if not words:
        raise InputError(f"{path} has no sentences.")
    width = max(least, statistics.mode(map(len, words)))
    is_numbered = width > 2 and 2 * sum(bool(_ID.fullmatch(x[0])) for x in words) > len(words)
    kept: list[list[str]] = []
    breaks, is_first, has_begun = set(), True, False
    for number, (line, row) in enumerate(zip(lines, rows, strict=True), 1):
        is_comment = (
            line.startswith("#") if is_numbered else re.match(r"# [\w.]+(?: \w+)? = ", line)
        )
        is_span = is_numbered and row and _ID.fullmatch(row[0]) and not row[0].isdigit()
        if not row or row[0] == "-DOCSTART-":
            row, is_first = [], True
        elif is_comment or is_span:  # alone, # is a word
            row = []
        elif len(row) != width and not has_begun and number <= 3 < len(words) + 1:
            say_left_out(path, number, [line])
            row = []
        elif len(row) != width:
            raise InputError(
                f"{path}, line {number}: expected {width} columns, and found {len(row)}."
            )
        elif is_first:
            breaks.add(number)
            is_first, has_begun = False, True
        kept.append(row)
    is_conllu = is_numbered and width == len(_CONLLU) and bool(_ID.fullmatch(words[0][0]))
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(kept)
    return text.getvalue(), breaks, is_conllu


def _with_tab(line: str, delimiter: str) -> str:
    """Put a tab after a line's word, which may be the delimiter itself, in quotes or bare."""
    if line.startswith('"') and len(cells := next(csv.reader([line], delimiter=delimiter))) > 1:
        return "\t".join(cells)
    return line[:1] + line[1:].replace(delimiter, "\t", 1) if line.strip(delimiter) else ""


def _cells(line: str, is_quoted: bool) -> list[str]:
    if "\t" not in line:
        return line.split()
    cells = next(csv.reader([line], delimiter="\t")) if is_quoted else line.split("\t")
    cells = [cell.strip() for cell in cells]
    return cells[: filled(cells)]
