"""Cells that hold several labels, and labels that do not look like classes."""

import re
from collections.abc import Collection, Sequence

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


def split_labels(cells: Sequence[str | None], known: Collection[str] = ()) -> list[list[str]]:
    """Read cells such as `a|b`, `a; b`, `a, b` or `["a", "b"]`. A `known` label is never split."""
    filled = [cell for cell in cells if cell]
    separator = next((mark for mark in "|;," if any(mark in cell for cell in filled)), "|")

    def split(cell: str) -> list[str]:
        if cell in known:
            return [cell]
        if cell.startswith("[") and cell.endswith("]"):
            quoted = re.findall(r""""([^"]*)"|'([^']*)'|([^\s,]+)""", cell[1:-1])
            return ["".join(groups) for groups in quoted]
        return [name.strip() for name in cell.split(separator)]

    return [[*dict.fromkeys(filter(None, split(cell or "")))] for cell in cells]


def likelier_task(labels: Sequence[str]) -> str | None:
    """Say why labels look like those of another task than choosing one class, if they do."""
    names = sorted({*labels})
    if len(names) > 10 and all(map(_NUMBER.fullmatch, names)):
        has_fractions = any(not name.lstrip("+-").isdigit() for name in names)
        if has_fractions or len(names) > len(labels) / 2:
            return f'{len(names):,} different numbers. To predict them, give `task="regression"`'
    lists = split_labels(names)
    shared = [own for own in lists if len(own) > 1 and sum(own[0] in x for x in lists) > 1]
    if shared:
        example = names[lists.index(shared[0])]
        return f'labels such as {example!r}. For several labels to a text, give `task="multi"`'
    return None
