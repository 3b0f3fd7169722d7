"""Pairs of sentences, from two files, one file of pairs, or TensorFlow Datasets."""

import random
import re
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.table_files import is_table
from keras_attn.data.io.text import read_some_lines, read_text
from keras_attn.data.readers.schema import Schema
from keras_attn.data.readers.table import Table
from keras_attn.errors import InputError

Pairs: TypeAlias = tuple[list[str], list[str]]


def read_parallel(
    source: FilePath,
    target: FilePath | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    split: str = "train",
    header: bool | None = None,
    schema: Schema | None = None,
) -> Pairs:
    """Read a parallel corpus: sentences and their translations.

    Args:
        source: A file with one sentence a line. Without `target`: a file with a pair on each line,
            separated by a tab; a table, as for `read_frame`; or `tfds:NAME`.
        target: The translations, line for line.
        columns: Which columns of a file of pairs are the source and the target: numbers from 1, or
            names in its header. By default those named like `source` and `target`, or else the
            first two that hold no ids. For `tfds:NAME`, the names of two features.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` that names none.
        header: Whether a file of pairs starts with its columns' names. By default it does if
            `columns` has names, or if its first row looks like names.
        schema: Records how a table is read, or holds a model's record to read it by.

    Returns:
        The list of source sentences, and the equally long list of target sentences.

    Raises:
        InputError: If a file cannot be read or is empty, the files or columns do not line up, or
            `columns` does not name two columns.
    """
    if columns is not None and (len(columns) != 2 or columns[0] == columns[1]):
        raise InputError(f"Expected two columns, the source and the target. Received: {columns}")
    schema = schema or Schema()
    if target is not None:
        sources, targets = (read_some_lines(path, encoding) for path in (source, target))
        sources, targets = _line_up(sources, targets, (source, target))
        schema.report.append(f"read {source} and {target}: {len(sources):,} pairs")
    elif tfds.is_tfds(source):
        sources, targets = _read_tfds(tfds.Dataset(str(source), split), columns, schema)
    else:
        sources, targets = _read_pairs(source, columns, encoding, header, schema)
    if not sources:
        raise InputError(f"{source} is empty: it has no pairs of sentences.")
    return [line.strip() for line in sources], [line.strip() for line in targets]


def hold_out(source: Sequence[str], target: Sequence[str], count: int, seed: int) -> list[Pairs]:
    """Hold out the pairs of randomly chosen source sentences.

    All translations of a sentence stay on one side, so that none leaks into the other.

    Args:
        source: The source sentences.
        target: Their translations.
        count: The number of distinct source sentences to hold out.
        seed: The seed for the choice.

    Returns:
        The remaining pairs and the held-out ones, each as `(sources, targets)`.
    """
    held = set(random.Random(seed).sample(sorted(set(source)), count))
    parts: list[Pairs] = [([], []), ([], [])]
    for sentence, translation in zip(source, target, strict=True):
        sources, targets = parts[sentence in held]
        sources.append(sentence)
        targets.append(translation)
    return parts


def _line_up(sources: list[str], targets: list[str], names: tuple[FilePath, FilePath]) -> Pairs:
    shorter = min(len(sources), len(targets))
    if any(line.strip() for line in sources[shorter:] + targets[shorter:]):
        raise InputError(
            f"{names[0]} has {len(sources)} lines but {names[1]} has {len(targets)}. "
            "Parallel files need the same number of lines."
        )
    while not (sources[shorter - 1].strip() or targets[shorter - 1].strip()):
        shorter -= 1
    return sources[:shorter], targets[:shorter]


def _read_pairs(
    path: FilePath,
    columns: Sequence[str | int] | None,
    encoding: str | None,
    header: bool | None,
    schema: Schema,
) -> Pairs:
    text = None if is_table(path) else _without_settings(read_text(path, encoding))
    roles = dict(zip(("source", "target"), columns or (None, None), strict=True))
    table, found = schema.read(
        path, roles, header=header, encoding=encoding, text=text, is_bare=None
    )
    if not (columns or table.has_header or [*found.values()] == [0, 1]):
        warnings.warn(
            f"{path}: pairing columns {found['source'] + 1} and {found['target'] + 1}, as the "
            "others before them hold only ids. Choose others with `columns`.",
            stacklevel=3,
        )
    return table.texts(found["source"]), table.texts(found["target"])


def _without_settings(text: str) -> str:
    """Blank the lines such as `#html:false` that Anki writes above its cards."""
    settings = re.match(r"(?:#[\w ]+:[^\t\r\n]*\r?\n(?=.))*", text)
    return "\n" * settings[0].count("\n") + text[settings.end() :] if settings else text


def _read_tfds(dataset: tfds.Dataset, columns: Sequence[str | int] | None, schema: Schema) -> Pairs:
    texts, saved = dataset.features("Text"), [*schema.roles.values()]
    keys: Any = columns or (saved if {*saved} <= {*texts} else None) or dataset.supervised or texts
    if len(keys) != 2 or not all(key in texts for key in keys):
        raise InputError(
            f"{dataset.source} has the text features {texts}. "
            "Name the source and the target with `columns`."
        )
    pairs = [[dataset.spell(key, example[key]) for key in keys] for example in dataset]
    table = Table(dataset.source, [*keys], pairs, [])
    schema.assign(table, {"source": keys[0], "target": keys[1]})
    schema.describe(table, {"source": keys[:1], "target": keys[1:]})
    return table.texts(0), table.texts(1)
