"""Pairs of sentences, from two files, one file of pairs, or TensorFlow Datasets."""

import random
import re
import warnings
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_high
from typing import Any, TypeAlias

from keras_attn._core.types import FilePath
from keras_attn.data.io import tfds
from keras_attn.data.io.text import read_some_lines
from keras_attn.data.readers.headers import filled
from keras_attn.data.readers.table import Table, is_table, read_table, split_at_tabs
from keras_attn.errors import InputError

Pairs: TypeAlias = tuple[list[str], list[str]]
_ID = re.compile(r"\s*(?:\w+[ _])?(?:id|index|key)\s*", re.IGNORECASE)
_NAMES = ["source", "target", "src", "tgt", "trg", "input", "output", "question", "answer", "mr"]
_NAMES += ["ref", "en", "de", "fr", "es", "english", "german", "french", "spanish"]


def read_parallel(
    source: FilePath,
    target: FilePath | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    split: str = "train",
    header: bool | None = None,
) -> Pairs:
    """Read a parallel corpus: sentences and their translations.

    Args:
        source: A file with one sentence a line. Without `target`: a file with a pair on each line,
            separated by a tab; a `.csv` or `.xlsx` table; or `tfds:NAME`.
        target: The translations, line for line.
        columns: Which columns of a file of pairs are the source and the target: numbers from 1, or
            names in its header. By default the first two, passing over columns of row numbers or
            ids. For `tfds:NAME`, the names of two features.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` that names none.
        header: Whether a file of pairs starts with its columns' names. By default it does if
            `columns` has names, or if its first row looks like names.

    Returns:
        The list of source sentences, and the equally long list of target sentences.

    Raises:
        InputError: If a file cannot be read or is empty, the files or columns do not line up, or
            `columns` does not name two columns.
    """
    if columns is not None and (len(columns) != 2 or columns[0] == columns[1]):
        raise InputError(f"Expected two columns, the source and the target. Received: {columns}")
    if target is not None:
        sources, targets = (read_some_lines(path, encoding) for path in (source, target))
        sources, targets = _line_up(sources, targets, (source, target))
    elif tfds.is_tfds(source):
        sources, targets = _read_tfds(tfds.Dataset(str(source), split), columns)
    else:
        sources, targets = _read_pairs(source, columns, encoding, header)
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
    path: FilePath, columns: Sequence[str | int] | None, encoding: str | None, header: bool | None
) -> Pairs:
    wanted = [str(column) for column in columns or (1, 2)]
    if is_table(path):
        table = read_table(path, header, encoding, [*wanted, *_NAMES])
    else:
        lines = read_some_lines(path, encoding)
        settings = len([*takewhile(re.compile(r"#[\w ]+:[^\t]*").fullmatch, lines[:-1])])  # Anki's
        lines[:settings] = [""] * settings
        start = next((n for n, line in enumerate(lines) if filled(line.split("\t")) > 1), 0)
        is_named = not all(map(str.isdigit, wanted)) or _names_two_columns(lines[start])
        header = is_named if header is None else header
        if header and is_named:  # what stands above the names is a title
            lines[:start] = [""] * start
        table = split_at_tabs(path, lines, header)
        _check_widths(table, max(map(table.find, wanted)) + 1)
    first, second = (not columns and _two_texts(table)) or map(table.find, wanted)
    return table.texts(first), table.texts(second)


def _names_two_columns(line: str) -> bool:
    cells = {frozenset(re.findall(r"\w+", cell)) for cell in line.lower().split("\t")}
    return sum(bool(words) and words <= {*_NAMES} for words in cells) > 1


def _check_widths(table: Table, needed: int) -> None:
    """Raise `InputError` for a line with too few or too many tabs, which would pair wrongly."""
    usual = max(needed, median_high([filled(row) for row in table.rows] or [0]))
    for number, row in zip(table.lines, table.rows, strict=True):
        if len(row) < needed:
            raise InputError(
                f"{table.source}, line {number}: expected {needed} columns separated by tabs, "
                f"found {len(row)}. For one sentence a line, give two files. A table with commas, "
                "semicolons or line breaks in its cells needs a name that ends in .csv."
            )
        if filled(row) > usual:
            raise InputError(
                f"{table.source}, line {number}: it has {filled(row)} columns, and most lines have "
                f"{usual}. Is there a tab inside a sentence?"
            )


def _two_texts(table: Table) -> list[int] | None:
    """Find the first two columns that hold more than ids, if there are two."""
    width = min(map(len, table.rows), default=0)
    texts = [
        index
        for index, name in enumerate(table.columns[:width])
        if not (_ID.fullmatch(name) or all(map(str.isdigit, table.texts(index))))
    ][:2]
    if len(texts) > 1 and texts != [0, 1] and not table.has_header:
        warnings.warn(
            f"{table.source}: pairing columns {texts[0] + 1} and {texts[1] + 1}, as the others "
            "before them hold only numbers. Choose others with `columns`.",
            stacklevel=4,
        )
    return texts if len(texts) > 1 else None


def _read_tfds(dataset: tfds.Dataset, columns: Sequence[str | int] | None) -> Pairs:
    texts = dataset.features("Text")
    keys: Any = columns or dataset.info.supervised_keys or texts
    if len(keys) != 2 or not all(key in texts for key in keys):
        raise InputError(
            f"{dataset.source} has the text features {texts}. "
            "Name the source and the target with `columns`."
        )
    pairs = [[example[key].decode() for key in keys] for example in dataset]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
