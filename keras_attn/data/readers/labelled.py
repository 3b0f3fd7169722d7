"""Texts with a class each, from a table, lines, a folder or TensorFlow Datasets."""

import re
import warnings
from pathlib import Path

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.cell_values import is_number
from keras_attn.data.io.text import read_some_lines
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.data.readers.headers import has_header
from keras_attn.data.readers.table import Table, is_table, read_table, split_at_tabs
from keras_attn.errors import InputError

_LABEL_NAMES = ("label", "class", "category", "sentiment", "target", "intent", "topic")
_TEXT_NAMES = ("text", "sentence", "review", "question", "message", "content", "tweet")
_FASTTEXT = "__label__"


def read_labelled(
    source: FilePath,
    *,
    label: str | None = None,
    text: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    split: str = "train",
    fine: bool = False,
) -> tuple[list[str], list[str]]:
    """Read texts and their labels. Texts with no label are left out, with a warning.

    Args:
        source: A `.csv`, `.xlsx` or tab-separated table; a file with a label, a space and a text on
            each line; a folder with a folder of `.txt` files for each class; or `tfds:NAME`.
        label: A table's column of classes, by name or by number from 1. By default the one that is
            named like `label` or `category`, or else the only one whose values repeat.
        text: Its column of texts. By default the one that is named like `text`, else the longest.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.
        fine: Where every label is like `LOC:city`, keep it whole, not just what precedes the colon.

    Returns:
        The list of texts, and the list of their labels.

    Raises:
        InputError: If the source cannot be read, has no labels or only empty texts, or does not
            show which column holds the labels.
    """
    if tfds.is_tfds(source) or Path(source).is_dir():
        found = Reader(label, text=text, encoding=encoding, kind="documents")(source, split)
    else:
        names = [*filter(None, (label, text)), *_LABEL_NAMES, *_TEXT_NAMES]
        found = _from_table(_read(source, names, header, encoding), label, text)
    if found.labels is None or not found.class_names:
        raise InputError(f"{source} has no classes. Give a folder for each, or name the `label`.")
    rows = [row for row in zip(found.values, found.labels, strict=True) if row[1] is not None]
    if missing := len(found.values) - len(rows):
        warnings.warn(f"Leaving out {missing:,} text(s) of {source} with no label.", stacklevel=2)
    labels = [name for _, name in rows]
    if not fine and all(re.fullmatch(r"[A-Za-z]+:[A-Za-z]+", name) for name in {*labels}):
        labels = [name.partition(":")[0] for name in labels]
    spellings: dict[str, str] = {}
    for name in sorted({*labels}):
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            warnings.warn(f"{source} has two classes, {other!r} and {name!r}.", stacklevel=2)
    if not any(value.strip() for value, _ in rows):
        raise InputError(f"{source} has labels, but all its texts are empty.")
    return [value for value, _ in rows], labels


def _read(path: FilePath, names: list[str], header: bool | None, encoding: str | None) -> Table:
    if is_table(path):
        return read_table(path, header, encoding, names)
    lines = read_some_lines(path, encoding)
    filled = [line for line in lines if line.strip()]
    if filled[0].startswith(('{"', "[{")):
        raise InputError(f"{path} holds JSON, which is not read. Save it as a .csv table.")
    if 2 * sum("\t" in line for line in filled) > len(filled):
        return _from_tabbed(path, lines, names, header)
    if re.match(r"\S*[,;]", filled[0]):  # no label has these, so it is a table by another name
        return read_table(path, header, encoding, names)
    return _from_lines(path, lines)


def _from_tabbed(path: FilePath, lines: list[str], names: list[str], header: bool | None) -> Table:
    start = next((index for index, line in enumerate(lines) if "\t" in line.strip()), 0)
    first = [cell.strip(' "').lower() for cell in lines[start].split("\t")]
    is_named = any(name.lower() in first for name in names if not is_number(name))
    below = [""] * start + lines[start:]
    table = split_at_tabs(path, below if header or is_named else lines, False)
    width = len(table.rows[0])
    for number, row in zip(table.lines, table.rows, strict=True):
        if len(row) != width:
            raise InputError(
                f"{path}, line {number}: expected {width} cells between tabs, not {len(row)}. "
                "If a cell holds a line break, save the table as .csv or .xlsx."
            )
    if header is None:
        header = is_named or has_header(path, [*zip(table.lines, table.rows, strict=True)])
    return split_at_tabs(path, below, True) if header else table


def _from_lines(path: FilePath, lines: list[str]) -> Table:
    rows = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            rows[number] = [*line.strip().removeprefix(_FASTTEXT).split(maxsplit=1), "", ""][:2]
            if _FASTTEXT in rows[number][1]:
                raise InputError(f"{path}, line {number}: give only one label, ahead of the text.")
    if (count := len({label for label, _ in rows.values()})) > max(10, len(rows) // 4):
        raise InputError(
            f"{path} has {count:,} different first words on {len(rows):,} lines, so they are not "
            "labels. Start each line with its label and a space, or put a tab between the two."
        )
    return Table(str(path), ["label", "text"], [*rows.values()], [*rows])


def _from_table(table: Table, label: str | None, text: str | None) -> Examples:
    if len(table.columns) < 2 or not table.rows:
        raise InputError(f"{table.source} needs a column of texts and one of labels, with rows.")
    labels = table.find(label) if label else _named(table, _LABEL_NAMES)
    texts = table.find(text) if text else _named(table, _TEXT_NAMES)
    others = [index for index in range(len(table.columns)) if index not in (labels, texts)]
    if texts is None:
        texts = max(others, key=lambda index: sum(map(len, table.texts(index))))
        others.remove(texts)
    if labels is None:
        repeat = [i for i in others if 1 < len({*table.texts(i)}) <= len(table.rows) / 2]
        if len(candidates := repeat or others) > 1:
            shown = ", ".join(table.columns[index] for index in candidates)
            raise InputError(f"{table.source}: the class may be in {shown}. Name it with `label`.")
        labels = candidates[0]
    if labels == texts:
        raise InputError(f"{table.source}: the label and the text are one column. Name the other.")
    rows = [[row[labels], row[texts]] for row in table.rows]
    return Reader("1", text="2").from_table(Table(table.source, ["1", "2"], rows, table.lines))


def _named(table: Table, names: tuple[str, ...]) -> int | None:
    found = [i for i, name in enumerate(table.columns) if name.strip().lower() in names]
    return found[0] if len(found) == 1 else None
