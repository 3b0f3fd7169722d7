"""Texts with a class each, from a table, lines, a folder or TensorFlow Datasets."""

import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn._core.types import Config, FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.table_files import is_json, is_table
from keras_attn.data.io.text import (
    first_lines,
    mostly_have_tabs,
    read_text,
    split_lines,
)
from keras_attn.data.readers.examples import Reader
from keras_attn.data.readers.label_cells import likelier_task, split_labels
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError, check_choice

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
    schema: Schema | None = None,
    task: str | None = None,
    pair: str | None = None,
) -> tuple[list[Any], list[Any]]:
    """Read texts and their labels. Texts with no label are left out, with a warning.

    Args:
        source: A table, as for `read_frame`; a file with a label, a space and a text on
            each line; a folder with a folder of `.txt` files for each class; or `tfds:NAME`.
        label: A table's column of classes, by name or by number from 1. By default the one that is
            named like `label` or `category`, or else the only one whose values repeat.
        text: Its column of texts. By default the one that is named like `text`, else the longest.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.
        fine: Where every line starts with a label like `LOC:city`, keep it whole, and not just what
            precedes the colon. A table's labels are always whole.
        schema: Records how a table is read, or holds a model's record to read it by.
        task: With `"multi"` each text gets a list of labels, which may be empty. They come from
            cells such as `a|b`, from several `__label__` words, or from columns of 0 and 1 that
            `label` names with commas between them. With `"regression"` each gets a float. The
            default is `"single"`, with a warning if the labels look like either.
        pair: A table's column of second texts. Each text is then a tuple of two.

    Returns:
        The list of texts, and the list of their labels.

    Raises:
        InputError: If the source cannot be read, has no labels or only empty texts, or does not
            show which column holds the labels.
    """
    check_choice("task", task, (None, "single", "multi", "regression"))
    schema = schema or Schema()
    is_file = not (tfds.is_tfds(source) or Path(source).is_dir())
    content = read_text(source, encoding) if is_file and not is_table(source) else None
    is_lines = content is not None and not _is_delimited(content)
    has_pairs = pair is not None or "pair" in schema.roles
    if has_pairs and (is_lines or not is_file):
        raise InputError(f"Pairs of texts come in a table, and {source} is none.")
    texts: Any
    cells: Any
    if not is_file:
        reader = Reader(label, text=text, encoding=encoding, kind="documents", schema=schema)
        found = reader(source, split)
        texts, cells = found.values, found.labels
        if task == "regression" and cells is not None:
            table = Table(str(source), ["label"], [[cell or ""] for cell in cells], [])
            cells = _read_labels(table, 0, task, schema)
    elif is_lines:
        table = _from_lines(source, split_lines(source, content or ""), task)
        columns = {"label": 0, "text": 1}
        columns |= {role: table.find(x) for role, x in (("label", label), ("text", text)) if x}
        schema.describe(table, {})
        texts, cells = (
            table.texts(columns["text"]),
            _read_labels(table, columns["label"], task, schema),
        )
    else:
        roles = {"text": text, **({"pair": pair} if has_pairs else {}), "label": label}
        options = {"header": header, "encoding": encoding, "text": content}
        texts, cells = _from_table(source, roles, task, schema, options)
    if cells is None or all(cell in (None, "", []) for cell in cells):
        raise InputError(f"{source} has no classes. Give a folder for each, or name the `label`.")
    if task == "multi" and not isinstance(cells[0], list):
        cells = split_labels(cells, schema.classes)
    rows = [row for row in zip(texts, cells, strict=True) if row[1] is not None]
    if missing := len(texts) - len(rows):
        warnings.warn(f"Leaving out {missing:,} text(s) of {source} with no label.", stacklevel=2)
    texts, labels = [value for value, _ in rows], [name for _, name in rows]
    if task == "multi":
        schema.count_classes(chain(*labels), "labels")
    elif task != "regression":
        labels = _as_classes(
            source, labels, schema, may_cut=not fine and (is_lines or schema.version == 1)
        )
        if task is None and not schema.classes and (reason := likelier_task(labels)):
            warnings.warn(
                f"Each label is taken as one class, but {source} has {reason}.", stacklevel=2
            )
        if is_file:
            schema.count_classes(labels)
    if not any("".join(value).strip() for value in texts):
        raise InputError(f"{source} has labels, but all its texts are empty.")
    return texts, labels


def _from_table(
    source: FilePath, roles: dict[str, Any], task: str | None, schema: Schema, options: Config
) -> tuple[list[Any], Any]:
    """Return a table's texts or pairs, and its cells of labels."""
    listed = roles["label"] or schema.roles.get("labels", "")
    indicators = [x.strip() for x in listed.split(",")] if task == "multi" and "," in listed else []
    if indicators:
        del roles["label"]
        table = schema.open(source, roles, indicators, **options)
        columns = [table.find(name) for name in indicators]
        found = schema.assign(table, roles, left_out=columns)
        schema.roles["labels"] = listed
        schema.describe(table, {role: [table.columns[i]] for role, i in found.items()})
        cells: Any = _read_indicators(table, columns)
    else:
        try:
            table, found = schema.read(source, roles, **options)
        except InputError as error:
            if "," not in listed:
                raise
            advice = 'Several columns of labels need `task="multi"`.'
            raise InputError(f"{str(error).rstrip('.')}. {advice}") from None
        cells = _read_labels(table, found["label"], task, schema)
    texts = table.texts(found["text"])
    if "pair" in found:
        return [*zip(texts, table.texts(found["pair"]), strict=True)], cells
    return texts, cells


def _read_labels(table: Table, column: int, task: str | None, schema: Schema) -> Any:
    if task == "regression":
        return [None if np.isnan(number) else float(number) for number in table.numbers(column)]
    return table.texts(column) if task == "multi" else schema.labels(table, column)


def _read_indicators(table: Table, columns: list[int]) -> list[list[str]]:
    """Read columns that each say whether a text has the label that is their name."""
    labels: list[list[str]] = [[] for _ in table.lines]
    for column in columns:
        name = table.columns[column]
        for own, line, cell in zip(labels, table.lines, table.texts(column), strict=True):
            if cell.lower() in ("1", "1.0", "true", "yes", "x"):
                own.append(name)
            elif cell.lower() not in ("0", "0.0", "false", "no", ""):
                raise InputError(
                    f"{table.source}, line {line}: {name} must be 0 or 1, not {cell!r}."
                )
    return labels


def _as_classes(source: FilePath, labels: list[str], schema: Schema, may_cut: bool) -> list[str]:
    """Shorten labels such as `LOC:city` as training did, and warn of one class in two spellings."""
    has_levels = all(re.fullmatch(r"[A-Za-z]+:[A-Za-z]+", name) for name in {*labels})
    if schema.is_coarse is None:
        schema.is_coarse = has_levels and may_cut
    if schema.is_coarse and has_levels:
        labels = [name.partition(":")[0] for name in labels]
    spellings: dict[str, str] = {}
    for name in sorted({*labels}):
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            warnings.warn(f"{source} has two classes, {other!r} and {name!r}.", stacklevel=3)
    return labels


def _is_delimited(text: str) -> bool:
    """Tell a table under another name from lines that start with a label and a space."""
    lines = first_lines(text)
    if not lines or is_json(text) or re.match(r"\S*[,;]", lines[0]):
        return True
    return mostly_have_tabs(lines)


def _from_lines(path: FilePath, lines: list[str], task: str | None) -> Table:
    rows = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            line = line.strip().removeprefix(_FASTTEXT)
            line = re.sub(rf"\s+{_FASTTEXT}", "|", line) if task == "multi" else line
            rows[number] = [*line.split(maxsplit=1), "", ""][:2]
            if _FASTTEXT in rows[number][1]:
                raise InputError(
                    f"{path}, line {number}: give only one label, ahead of the text. "
                    'For several, give `task="multi"`.'
                )
    count = len({label for label, _ in rows.values()})
    if count > max(10, len(rows) // 4) and task in (None, "single"):
        raise InputError(
            f"{path} has {count:,} different first words on {len(rows):,} lines, so they are not "
            "labels. Start each line with its label and a space, or put a tab between the two. "
            'For numbers, give `task="regression"`.'
        )
    return Table(str(path), ["label", "text"], [*rows.values()], [*rows])
