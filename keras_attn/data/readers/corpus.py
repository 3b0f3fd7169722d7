"""Texts with no labels, from a file, a folder or TensorFlow Datasets."""

import re
import warnings
from pathlib import Path

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.files import suffix_of
from keras_attn.data.io.text import read_lines, read_text
from keras_attn.data.readers.examples import Reader
from keras_attn.data.readers.table import is_table
from keras_attn.errors import InputError, check_choice


def read_corpus(
    source: FilePath,
    unit: str | None = "line",
    *,
    text: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    split: str = "train",
) -> list[str]:
    """Read a corpus of unlabelled texts.

    Args:
        source: A text file, a folder of `.txt` files, a `.csv`, `.tsv` or `.xlsx` table, or
            `tfds:NAME`.
        unit: Cut what is read at each `"line"` or `"paragraph"`, and leave out what is blank.
            `None` gives a folder's files, a table's cells or a file's lines as they are.
        text: A table's column of texts. By default the longest.
        header: Whether a table's first row names its columns. By default it does if it looks so.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` or a folder that has several.

    Returns:
        The texts.

    Raises:
        InputError: If `unit` is unknown, the source cannot be read, or cutting it leaves no text.
    """
    check_choice("unit", unit, ("line", "paragraph", None))
    is_text = not (tfds.is_tfds(source) or Path(source).is_dir() or is_table(source) or text)
    if not is_text or suffix_of(source) == ".tsv":
        reader = Reader(text=text, header=header, encoding=encoding, kind="documents")
        found = reader(source, split)
        documents = found.values.tolist()
        if found.columns and text is None and len(found.table.columns) > 1:
            warnings.warn(f"Of {source}, only column {found.columns[0]!r} is read.", stacklevel=2)
    elif unit is None:
        documents = read_lines(source, encoding)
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
