"""Detecting a table's header, and the titles, totals and notes around its rows."""

import re
import warnings
from collections import Counter
from itertools import pairwise, takewhile

from keras_attn._core.types import FilePath
from keras_attn.data.io.cell_values import as_number, is_missing, is_number
from keras_attn.data.io.table_files import Lines
from keras_attn.errors import InputError

_SUMMARY = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt|average|mean|all", re.IGNORECASE)


def without_surroundings(path: FilePath, lines: Lines) -> Lines:
    """Leave out a title or comments above a table, and totals and notes below it."""
    if not lines:
        raise InputError(f"{path} is empty.")
    comments = len([*takewhile(lambda line: line[1][0].startswith("# "), lines[:-2])])
    if not any(is_number(cell.strip()) for cell in lines[comments][1]):  # else the last is a header
        lines = lines[comments:]
    usual = Counter(filled(row) for _, row in lines).most_common(1)[0][0]

    def is_remark(row: list[str]) -> bool:
        return usual > 1 and filled(row) == 1 and not is_number(row[0].strip())

    while is_remark(lines[0][1]):
        lines.pop(0)
    while len(lines) > 2:
        (above, _), (number, row) = lines[-2:]
        if not (_is_summary(row) or (is_remark(row) and number > above + 1)):
            break
        _say_left_out(path, *lines.pop())
    return lines


def with_row_names(lines: Lines) -> Lines:
    """Add an empty header cell where R has numbered the rows without naming that column."""
    if len(lines) > 2 and all(
        len(row) == len(lines[0][1]) + 1 > 2 and row[0].isdigit() for _, row in lines[1:]
    ):
        return [(lines[0][0], ["", *lines[0][1]]), *lines[1:]]
    return lines


def with_one_header(path: FilePath, lines: Lines) -> Lines:
    """Of several rows of words above the numbers, such as groups or units, keep the fullest."""
    numeric = _numeric_columns([row for _, row in lines[2:1000]])

    def is_heading(line: tuple[int, list[str]]) -> bool:
        cells = [line[1][column].strip() for column in numeric]
        has_words = not all(map(is_missing, cells)) or {*map(str.strip, line[1])} <= {"", "-"}
        return has_words and not any(map(is_number, cells))

    headings = [*takewhile(is_heading, lines[:3])]
    if len(numeric) < 2 or len(headings) < 2:
        return lines
    header = max(headings, key=lambda line: len({*line[1]} - {""}))
    for line in headings:
        if line is not header:
            _say_left_out(path, *line)
    return [header, *lines[len(headings) :]]


def has_header(path: FilePath, lines: Lines) -> bool:
    """Return whether the first row is unlike the others, and warn where that is only a guess."""
    (line, first), rest = lines[0], [row for _, row in lines[1:1000]]
    cells = [cell.strip() for cell in first]
    numbers = [as_number(cell, ".") for cell in cells if is_number(cell)]
    words = [i for i in _numeric_columns(rest) if not (is_number(cells[i]) or is_missing(cells[i]))]
    if len(words) > len(numbers):
        return True
    if numbers:  # names such as years, wavelengths, or the 0, 1, 2 that pandas writes
        steps = [later - earlier for earlier, later in pairwise(numbers)]
        counts = len(steps) > 1 and {*steps} == {1} and all(x.is_integer() for x in numbers)
        is_named = counts or bool(words and all(step > 0 for step in steps))
    else:
        is_named = not any(
            len(cell.split()) > 3
            or re.search(r"^\d|[.?!]$", cell)
            or any(cell == row[index].strip() for row in rest)
            for index, cell in enumerate(cells)
        )
    if is_named and rest:
        warnings.warn(
            f"{path}, line {line}: taking {_shown(first)} for the columns' names. "
            "If it is data, give `header=False`.",
            stacklevel=3,
        )
    return is_named


def filled(row: list[str]) -> int:
    """Count the cells up to the last that holds something."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    counts = (sum(is_number(cell.strip()) for cell in column) for column in zip(*rows, strict=True))
    return [index for index, count in enumerate(counts) if 2 * count > len(rows)]


def _is_summary(row: list[str]) -> bool:
    name, *rest = filter(None, map(str.strip, row))
    return bool(_SUMMARY.fullmatch(name) and rest and all(map(is_number, rest)))


def _say_left_out(path: FilePath, line: int, row: list[str]) -> None:
    warnings.warn(f"{path}, line {line}: leaving out {_shown(row)}, as no data.", stacklevel=4)


def _shown(row: list[str]) -> str:
    return repr(", ".join(filter(None, row))[:40])
