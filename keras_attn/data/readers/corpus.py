"""Texts with no labels, from a file, a folder or TensorFlow Datasets."""

import re
import warnings
from pathlib import Path

import numpy as np

from keras_attn._core.types import Config, FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.table_files import NO_DELIMITER, is_binary, is_json, is_table
from keras_attn.data.io.text import (
    first_lines,
    mostly_have_tabs,
    read_text,
    split_lines,
)
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.data.readers.headers import fold
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError, check_choice


def read_corpus(
    source: FilePath,
    unit: str | None = "line",
    *,
    text: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    split: str = "train",
    schema: Schema | None = None,
) -> list[str]:
    """Read a corpus of unlabelled texts.

    Args:
        source: A text file, a folder of `.txt` files, a table as for `read_frame`, or
            `tfds:NAME`.
        unit: Cut what is read at each `"line"` or `"paragraph"`, and leave out what is blank.
            `None` gives a folder's files, a table's cells or a file's lines as they are.
        text: A table's column of texts. By default the one named like `text`, else the longest.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.
        schema: Records how a table is read, or holds a model's record to read it by.

    Returns:
        The texts.

    Raises:
        InputError: If `unit` is unknown, the source cannot be read, or cutting it leaves no text.
    """
    check_choice("unit", unit, ("line", "paragraph", None))
    schema = schema or Schema()
    if unit is None or text or tfds.is_tfds(source) or Path(source).is_dir() or is_table(source):
        options: Config = {"header": header, "encoding": encoding, "split": split}
        documents = read_inputs(source, schema, "text", text, **options).values.tolist()
    else:  # with no limit on a line, as a corpus may well be one
        documents = [read_text(source, encoding)]
    if unit is None:
        return documents
    separator = re.compile(r"\n" if unit == "line" else r"\n\s*\n")
    documents = [re.sub(r"\r\n?", "\n", document) for document in documents]
    texts = [part.strip() for document in documents for part in separator.split(document)]
    if not any(texts):
        raise InputError(f"{source} is empty.")
    return [*filter(None, texts)]


def read_inputs(
    source: FilePath,
    schema: Schema,
    role: str = "text",
    column: str | None = None,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    split: str = "train",
    content: str | None = None,
) -> Examples:
    """Read the texts to apply a model to, as its training table was read. Blank ones are kept.

    Args:
        source: A text on each line, a table as for `read_frame`, a folder or `tfds:NAME`.
        schema: The model's.
        role: Which of the training table's columns these are: `"text"` or `"source"`.
        column: The table's column, if it is not the one that training read.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.
        content: The text of the file, if it has been read already.

    Returns:
        The texts in their order, with the table that they are in. Plain lines have no `columns`.

    Raises:
        InputError: If the source cannot be read, or does not show which column holds the texts.
    """
    if tfds.is_tfds(source) or Path(source).is_dir():
        column = column or (schema.roles.get(role) if tfds.is_tfds(source) else None)
        own = Schema()
        found = Reader(text=column, encoding=encoding, kind="documents", schema=own)(source, split)
        schema.report += own.report
        return found
    if content is None and not is_binary(source):
        content = read_text(source, encoding)
    lines = first_lines(content or "")
    if not (column or is_table(source) or is_json(content or "") or _is_like(lines, schema)):
        return _from_lines(source, split_lines(source, content or ""), schema)
    options: Config = {"header": header, "encoding": encoding, "text": content, "keep_empty": True}
    options["is_bare"] = None if role == "source" else False
    if not column and _is_prose(lines, schema):
        options["delimiter"] = NO_DELIMITER
    table = schema.open(source, {role: column}, **options)
    is_recorded = column or schema.recorded(table, role) is not None
    index = schema.assign(table, {role: column})[role]
    name = table.columns[index]
    if table.width > 1 and not is_recorded:
        warnings.warn(f"Of {source}, only column {name!r} is read.", stacklevel=2)
    schema.describe(table, {role: [name]})
    return Examples("documents", np.array(table.texts(index), object), table, None, [name])


def _from_lines(source: FilePath, lines: list[str], schema: Schema) -> Examples:
    """Take each line as a text, but for a label ahead of it that no text would start with."""
    fasttext = r"(?:__label__\S+\s+)+"
    label = re.compile(rf"{fasttext}|[A-Z]+:[a-z]+\s+" if schema.is_coarse else fasttext)
    if all(label.match(line) for line in lines if line.strip()):
        lines = [label.sub("", line, count=1) for line in lines]
    table = Table(str(source), ["text"], [[line] for line in lines], [])
    schema.report.append(f"read {source}: {len(lines):,} lines")
    return Examples("documents", np.array(lines, object), table)


def _is_like(lines: list[str], schema: Schema) -> bool:
    """Tell whether lines are a table like the one that training read, whatever their suffix."""
    if not (lines and schema.delimiter and len(schema.columns) > 1):
        return False
    if schema.delimiter == "\t":
        return mostly_have_tabs(lines)
    first = {fold(cell.strip('"')) for cell in lines[0].split(schema.delimiter)}
    return schema.has_header and len(first & {*map(fold, schema.columns)}) > 1


def _is_prose(lines: list[str], schema: Schema) -> bool:
    """Tell one column of texts with no header, in which a space follows each comma or semicolon."""
    first = {fold(cell.strip('" ')) for cell in re.split("[,;]", lines[0])} if lines else set()
    is_named = first & {"text", *map(fold, schema.columns)}
    return not is_named and not any(re.search(r'[,;](?! [^"])|[\t|]', line) for line in lines)
