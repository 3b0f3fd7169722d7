"""Parsing numbers and missing values in the cells of a table."""

import re
from collections.abc import Iterable

NO_VALUE = {"", "na", "n/a", "n.a.", "#n/a", "#na", "nan", "-nan", "null", "<na>", "?", "\\n"}
NO_VALUE |= {"#div/0!", "#value!", "#num!", "#ref!", "#nv", "#wert!"}
"""What stands for a missing value in a column of any kind, in lower case."""
# Among numbers these do too. Elsewhere they may well be categories.
MISSING = NO_VALUE | {"none", "nil", "missing", "-", "--", "\u2013", "\u2014", ".", ".."}
_DIGITS = r"\d++[.,]?+\d*+|[.,]\d+|\d{1,3}(?:,\d{3})+(?:\.\d*)?|\d{1,3}(?:\.\d{3})+(?:,\d*)?"
_NUMBER = re.compile(rf"[-+]?(?:(?:{_DIGITS})(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_GROUP_SPACE = re.compile(r"(?<=\d)[ \u00a0\u2009\u202f'\u2019](?=\d{3}(?!\d))")
# The minus sign, and the full-width forms that Chinese and Japanese keyboards type.
_PLAIN = {0x2212: ord("-"), **{0xFEE0 + code: code for code in b"0123456789.,+-%"}}
_USUAL = re.compile(r"-?(?:0\.[0-9]+|[0-9]+(?:\.(?![0-9]{3}$)[0-9]+)?)")  # a short cut, for speed
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with a decimal point or comma and any grouping."""
    return bool(_USUAL.fullmatch(cell) or _NUMBER.fullmatch(_bare(cell)))


def is_ambiguous(cell: str) -> bool:
    """Return whether a number's one mark may be a decimal or a thousands separator: 1,234."""
    return not _USUAL.fullmatch(cell) and bool(_EITHER_WAY.fullmatch(_bare(cell)))


def decimal_mark(cell: str) -> str | None:
    """Return the decimal mark that a cell implies, or `None` if it implies none."""
    if _USUAL.fullmatch(cell):
        return "." if "." in cell else None
    marks = re.findall("[.,]", cell)
    if not marks or not is_number(cell) or is_ambiguous(cell):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else _other(marks[-1])


def as_number(cell: str, decimal: str, percent: int = 100) -> float:
    """Read a cell that `is_number`. `decimal` is for one that does not show its own mark."""
    if _USUAL.fullmatch(cell):
        return float(cell)
    decimal = decimal_mark(cell) or decimal
    value = float(_bare(cell).replace(_other(decimal), "").replace(decimal, "."))
    return float(f"{value / percent:.15g}") if cell.endswith(("%", "％")) else value


def are_numbers(cells: Iterable[str]) -> bool:
    """Return whether more than half of the cells that are not missing are numbers."""
    found = [is_number(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(found) > len(found)


def class_name(cell: str) -> str:
    """Tidy a class. pandas writes 1 as 1.0 once a label is missing, and fastText adds a prefix."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(cell.split()).removeprefix("__label__"))


def is_na_a_class(names: Iterable[str]) -> bool:
    """Return whether `NA` stands among codes such as `EU` and `APAC`, and so is one of them."""
    others = {name for name in names if name.lower() not in NO_VALUE}
    are_codes = all(re.fullmatch("[A-Z]{2,5}", name) for name in others)
    return are_codes and not others <= {"YES", "NO", "TRUE", "FALSE", "MALE"}


def _bare(cell: str) -> str:
    """Strip a tied rank's leading =, a per cent sign, and spaces between thousands."""
    cell = cell if cell.isascii() else cell.translate(_PLAIN)
    cell = cell.removeprefix("'=").removeprefix("=").removesuffix("%").rstrip()
    return _GROUP_SPACE.sub("", cell)


def _other(mark: str) -> str:
    return "," if mark == "." else "."
