"""Finding the table in a file: its header, and the titles, totals and notes around it."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import dropwhile, pairwise, takewhile
from typing import TypeAlias

import numpy as np
import pandas as pd

from keras_attn._core.types import FilePath
from keras_attn.data.io.cell_values import are_numbers, as_number, is_missing, is_number
from keras_attn.errors import InputError

Lines: TypeAlias = list[tuple[int, list[str]]]
"""Some rows of a file, each with the number of its line."""

_SUMMARY = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt|average|mean|all", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")


def fold(name: object) -> str:
    return " ".join(str(name).replace("_", " ").casefold().split())


def filled(row: list[str]) -> int:
    """Return how many cells a row has up to its last one that is not empty."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def is_remark(row: list[str], width: int) -> bool:
    return width > 1 and filled(row) == 1 and not is_number(row[0])


def find_head(
    path: FilePath, lines: Lines, header: bool | None, is_bare: bool
) -> tuple[Lines, int]:
    """Return a table's first rows at one width, from any header on, and the usual row's width."""
    comments = len([*takewhile(lambda line: line[1][0].startswith("# "), lines[:-2])])
    if not any(map(is_number, lines[comments][1])):  # else the last is a header
        lines = lines[comments:]
    widths = Counter(filled(row) for _, row in lines)
    usual = max(sorted(widths, reverse=True), key=widths.__getitem__)
    (line, first), *rest = dropwhile(lambda line: is_remark(line[1], usual), lines)
    if len(rest) > 1 and all(len(x) == len(first) + 1 > 2 and x[0].isdigit() for _, x in rest):
        first = ["", *first]  # R names no column for its row names
    width = max(len(first), usual) if is_bare else len(first)
    head = [(number, (row + [""] * width)[:width]) for number, row in [(line, first), *rest]]
    return head if is_bare or header is False else _with_one_header(path, head), usual


def first_pair(path: FilePath, top: Lines, head: Lines) -> int:
    """Return the line at which a corpus starts. What seems a title may be a pair with one side."""
    for (line, row), (below, _) in pairwise(top):
        if line >= head[0][0]:
            break
        if len(row) > 1 and below == line + 1:
            warnings.warn(f"{path}, line {line}: {_shown(row)} has an empty side.", stacklevel=4)
            return line
        say_left_out(path, line, row)
    return head[0][0]


def last_data_line(path: FilePath, tail: Lines, cells: pd.DataFrame, width: int) -> int:
    """Return the last line above any totals and notes."""
    while len(tail) > 2:
        (above, _), (line, row) = tail[-2:]
        if not ((is_remark(row, width) and line > above + 1) or _is_total(row, cells.loc[:above])):
            break
        say_left_out(path, *tail.pop())
    return tail[-1][0]


def _with_one_header(path: FilePath, lines: Lines) -> Lines:
    """Of several rows of headings, such as groups or units, keep the one with most names."""
    numeric = _numeric_columns([row for _, row in lines[2:]])

    def is_heading(line: tuple[int, list[str]]) -> bool:
        cells = [line[1][column] for column in numeric]
        has_words = not all(map(is_missing, cells)) or {*line[1]} <= {"", "-"}
        return has_words and not any(map(is_number, cells))

    headings = [*takewhile(is_heading, lines[:3])]
    if len(numeric) < 2 or len(headings) < 2:
        return lines
    header = max(headings, key=lambda line: len({*line[1]} - {""}))
    for line in headings:
        if line is not header:
            say_left_out(path, *line)
    return [header, *lines[len(headings) :]]


def _is_total(row: list[str], above: pd.DataFrame) -> bool:
    """Tell whether a last row sums up the others. One named `All` must really be their sum."""
    name, *rest = filter(None, row)
    if not (_SUMMARY.fullmatch(name) and rest and all(map(is_number, rest))):
        return False
    if name.lower() != "all":
        return True
    column = next(index for index, cell in enumerate(row) if is_number(cell))
    values = [as_number(x, ".") for x in above.iloc[:, column].dropna() if is_number(x.strip())]
    total = as_number(row[column], ".")
    return len(values) > 1 and bool(np.isclose(total, sum(values), rtol=1e-3))


def has_header(
    path: FilePath, lines: Lines, given: Collection[str], known: Collection[str], guess: bool
) -> bool:
    """Decide whether the first row names the columns.

    Args:
        path: The file, for messages.
        lines: Its first rows.
        given: Names that a flag or a saved record expects. One of them settles it.
        known: Names that columns often have, such as `label`.
        guess: Whether a row with none of these may be a header, if it does not look like data.
    """
    (line, first), rest = lines[0], [row for _, row in lines[1:]]
    names = [fold(cell) for cell in first]
    is_indexed = len(first) > 1 and not first[0] and all(row[0].isdigit() for row in rest)
    if {*names} & {fold(name) for name in given if not is_number(name)} or (is_indexed and rest):
        return True
    hits = [x for x in names if x and set(re.findall(r"\w+", x) or [x]) <= {*known}]
    if len(hits) >= min(2, len(names)):
        return True
    numbers = [as_number(cell, ".") for cell in first if is_number(cell)]
    words = [i for i in _numeric_columns(rest) if not (is_number(first[i]) or is_missing(first[i]))]
    if len(words) > len(numbers):
        return guess or bool(hits)
    recurs = any(cell == row[index] for row in rest for index, cell in enumerate(first) if cell)
    is_prose = any(len(x.split()) > 3 or re.search(r"^\d|[.?!]$|; ", x) for x in first)
    # pandas numbers its columns from 0, and our results do from 1.
    is_numbered = any(first == [*map(str, range(n, n + len(first)))] for n in (0, 1))
    has_fractions = any("." in cell and is_number(cell) for row in rest for cell in row)
    if not (guess or (is_numbered and has_fractions and len(first) > 1)) or (
        recurs and not numbers
    ):
        return False
    if hits and not numbers:
        if is_prose and not {"label", "class"} & {*hits}:
            raise InputError(
                f"{path}, line {line}: {_shown(first)} may be the columns' names, or data. "
                "Say which, with `header=True` or `header=False`."
            )
        return True
    # Numbers may be names too: years, wavelengths, or the 0, 1, 2 that pandas writes.
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    is_counting = len(steps) > 1 and {*steps} == {1} and all(x.is_integer() for x in numbers)
    if first in (["0"], ["0", "1"]):
        is_named = has_fractions
    elif numbers:
        is_rising, are_years = min(steps, default=1) > 0, _are_years(first, rest)
        is_named = is_counting or not guess or bool(is_rising and (words or are_years))
    else:
        is_named = not is_prose
    if is_named and rest:
        warnings.warn(
            f"{path}, line {line}: taking {_shown(first)} for the columns' names. "
            "If it is data, give `header=False`.",
            stacklevel=3,
        )
    return is_named


def _are_years(first: list[str], rest: list[list[str]]) -> bool:
    """Tell whether the first row's numbers are years, above columns that hold none."""
    columns = [index for index, cell in enumerate(first) if is_number(cell)]
    are_years = [[bool(_YEAR.fullmatch(row[i])) for i in columns] for row in [first, *rest]]
    return len(columns) > 1 and all(are_years[0]) and not any(map(all, are_years[1:]))


def say_left_out(path: FilePath, line: int, row: list[str]) -> None:
    warnings.warn(
        f"{path}, line {line}: leaving out {_shown(row)}, which is not data.", stacklevel=4
    )


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    return [index for index, column in enumerate(zip(*rows, strict=True)) if are_numbers(column)]


def _shown(row: list[str]) -> str:
    return repr(", ".join(filter(None, row))[:40])
