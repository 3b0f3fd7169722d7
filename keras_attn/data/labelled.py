"""Texts with a class each, from a table, lines, a folder or TensorFlow Datasets."""

import re
import warnings
from pathlib import Path

from keras_attn.data import tfds
from keras_attn.data.examples import Examples, Reader
from keras_attn.data.table import Table, is_number, is_table, read_table, split_at_tabs
from keras_attn.data.text import read_some_lines
from keras_attn.errors import InputError
from keras_attn.types import FilePath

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
    """Read texts and their labels, as two lists. Those with no label are left out, with a warning.

    Args:
        source: A `.csv`, `.xlsx` or tab-separated table; a file with a label, a space and a text
            on each line; a folder with a folder of `.txt` files for each class; or `tfds:NAME`.
        label: A table's column of classes, by name or by number from 1. By default the one that is
            named like `label` or `category`, or else the only one whose values repeat.
        text: Its column of texts. By default the one that is named like `text`, else the longest.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: Needed unless it is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.
        fine: Where every label is like `LOC:city`, keep it whole, not just what precedes the colon.
    """
    if tfds.is_tfds(source) or Path(source).is_dir():
        found = Reader(label, text=text, encoding=encoding, kind="documents")(source, split)
    else:
        names = [*filter(None, (label, text)), *_LABEL_NAMES, *_TEXT_NAMES]
        found = _from_table(_read(source, names, header, encoding), label, text)
    if found.labels is None or not found.class_names:
        raise InputError(f"{source} has no classes. Give a folder for each, or name the --label.")
    rows = [row for row in zip(found.values, found.labels, strict=True) if row[1] is not None]
    if missing := len(found.values) - len(rows):
        warnings.warn(f"Leaving out {missing:,} text(s) of {source} with no label.", stacklevel=2)
    labels = [name for _, name in rows]
    if not fine and all(re.fullmatch(r"[A-Za-z]+:[A-Za-z]+", name) for name in {*labels}):
        labels = [name.partition(":")[0] for name in labels]
    return [value for value, _ in rows], labels


def _read(path: FilePath, names: list[str], header: bool | None, encoding: str | None) -> Table:
    if is_table(path):
        return read_table(path, header, encoding, names)
    lines = read_some_lines(path, encoding)
    numbered = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    if 2 * sum("\t" in line for line in numbered.values()) > len(numbered):
        table = split_at_tabs(path, lines, False)
        first = [cell.strip().lower() for cell in table.rows[0]]
        is_named = any(name.lower() in first for name in names if not is_number(name))
        table = split_at_tabs(path, lines, is_named if header is None else header)
        usual = sorted(map(len, table.rows))[len(table.rows) // 2] if table.rows else 0
        for number, row in zip(table.lines, table.rows, strict=True):
            if len(row) != usual:
                raise InputError(
                    f"{path}, line {number}: expected {usual} cells between tabs, found {len(row)}."
                )
        return table
    rows = [
        [*line.strip().removeprefix(_FASTTEXT).split(maxsplit=1), ""][:2]
        for line in numbered.values()
    ]
    for number, (_, rest) in zip(numbered, rows, strict=True):
        if rest.startswith(_FASTTEXT):
            raise InputError(f"{path}, line {number}: a text can have only one label.")
    if len(rows) > 20 and 4 * (count := len({row[0] for row in rows})) > len(rows) + 200:
        raise InputError(
            f"{path} has {count:,} different first words on {len(rows):,} lines, so they are not "
            "labels. Start each line with its label and a space, or name a table's file .csv."
        )
    return Table(str(path), ["label", "text"], rows, [*numbered])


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
            raise InputError(f"{table.source}: the class may be in {shown}. Name it with --label.")
        labels = candidates[0]
    if labels == texts:
        raise InputError(f"{table.source}: the label and the text are one column. Name the other.")
    rows = [[row[labels], row[texts]] for row in table.rows]
    return Reader("1", text="2").from_table(Table(table.source, ["1", "2"], rows, table.lines))


def _named(table: Table, names: tuple[str, ...]) -> int | None:
    found = [i for i, name in enumerate(table.columns) if name.strip().lower() in names]
    return found[0] if len(found) == 1 else None
