"""Texts with a class each, from a table, lines, a folder or TensorFlow Datasets."""

import re
import warnings
from pathlib import Path

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.table_files import is_json, is_table
from keras_attn.data.io.text import read_text, split_lines, with_newlines
from keras_attn.data.readers.examples import Reader
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError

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
) -> tuple[list[str], list[str]]:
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

    Returns:
        The list of texts, and the list of their labels.

    Raises:
        InputError: If the source cannot be read, has no labels or only empty texts, or does not
            show which column holds the labels.
    """
    schema, is_lines = schema or Schema(), False
    if tfds.is_tfds(source) or Path(source).is_dir():
        reader = Reader(label, text=text, encoding=encoding, kind="documents", schema=schema)
        found = reader(source, split)
        texts, classes = found.values, found.labels
    else:
        content = None if is_table(source) else read_text(source, encoding)
        if is_lines := content is not None and not _is_delimited(content):
            table, columns = (
                _from_lines(source, split_lines(source, content or "")),
                {"label": 0, "text": 1},
            )
            columns |= {role: table.find(x) for role, x in (("label", label), ("text", text)) if x}
            schema.describe(table, {})
        else:
            options = {"header": header, "encoding": encoding, "text": content}
            table, columns = schema.read(source, {"text": text, "label": label}, **options)
        texts, classes = table.texts(columns["text"]), schema.labels(table, columns["label"])
    if classes is None or not any(classes):
        raise InputError(f"{source} has no classes. Give a folder for each, or name the `label`.")
    rows = [row for row in zip(texts, classes, strict=True) if row[1] is not None]
    if missing := len(texts) - len(rows):
        warnings.warn(f"Leaving out {missing:,} text(s) of {source} with no label.", stacklevel=2)
    labels = [name for _, name in rows]
    has_levels = all(re.fullmatch(r"[A-Za-z]+:[A-Za-z]+", name) for name in {*labels})
    if schema.is_coarse is None:
        schema.is_coarse = has_levels and not fine and (is_lines or schema.version == 1)
    if schema.is_coarse and has_levels:
        labels = [name.partition(":")[0] for name in labels]
    if not tfds.is_tfds(source) and not Path(source).is_dir():
        schema.count_classes(labels)
    spellings: dict[str, str] = {}
    for name in sorted({*labels}):
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            warnings.warn(f"{source} has two classes, {other!r} and {name!r}.", stacklevel=2)
    if not any(value.strip() for value, _ in rows):
        raise InputError(f"{source} has labels, but all its texts are empty.")
    return [value for value, _ in rows], labels


def _is_delimited(text: str) -> bool:
    """Tell a table under another name from lines that start with a label and a space."""
    lines = [line for line in with_newlines(text[:100_000]).split("\n") if line.strip()]
    if not lines or is_json(text) or re.match(r"\S*[,;]", lines[0]):
        return True
    return 2 * sum("\t" in line for line in lines) > len(lines)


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
