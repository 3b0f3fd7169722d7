"""Pairs of sentences, from two files, one file of pairs, or TensorFlow Datasets."""

import csv
import io
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from keras_attn.data import tfds
from keras_attn.data.text import read_lines, read_text
from keras_attn.errors import InputError
from keras_attn.types import FilePath

Pairs: TypeAlias = tuple[list[str], list[str]]


def read_parallel(
    source: FilePath,
    target: FilePath | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    split: str = "train",
) -> Pairs:
    """Read sentences and their translations, as two lists of equal length.

    Args:
        source: A file with one sentence a line. Without `target`: a file with a pair on each
            line, separated by a tab; a `.csv` file; or `tfds:NAME`.
        target: The translations, line for line.
        columns: Which columns of a file of pairs are the source and the target: numbers from 1,
            or names in its header. For `tfds:NAME`, the names of two features.
        encoding: Needed unless it is UTF-8, UTF-16 or Windows-1252.
        split: The split of a `tfds:NAME` that names none.
    """
    if columns is not None and len(columns) != 2:
        raise InputError(f"Expected two columns, the source and the target. Received: {columns}")
    if target is not None:
        sides = [_read_side(path, encoding) for path in (source, target)]
        sources, targets = _line_up(*sides, names=(source, target))
    elif tfds.is_tfds(source):
        sources, targets = _read_tfds(tfds.Dataset(str(source), split), columns)
    else:
        sources, targets = _read_pairs(source, columns, encoding)
    if not sources:
        raise InputError(f"{source} is empty: it has no pairs of sentences.")
    return [line.strip() for line in sources], [line.strip() for line in targets]


def hold_out(source: Sequence[str], target: Sequence[str], count: int, seed: int) -> list[Pairs]:
    """Split off the pairs of `count` source sentences. Gives the rest, then those.

    All translations of a sentence stay on one side, so that none leaks into the other.
    """
    held = set(random.Random(seed).sample(sorted(set(source)), count))
    parts: list[Pairs] = [([], []), ([], [])]
    for sentence, translation in zip(source, target, strict=True):
        sources, targets = parts[sentence in held]
        sources.append(sentence)
        targets.append(translation)
    return parts


def _read_side(path: FilePath, encoding: str | None) -> list[str]:
    lines = read_lines(path, encoding)
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    return lines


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


def _read_pairs(path: FilePath, columns: Sequence[str | int] | None, encoding: str | None) -> Pairs:
    is_csv = ".csv" in [suffix.lower() for suffix in Path(path).suffixes]
    if is_csv:
        reader = csv.reader(io.StringIO(read_text(path, encoding), newline=""), strict=True)
        try:
            rows = [(reader.line_num, row) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    else:
        rows = list(enumerate((line.split("\t") for line in read_lines(path, encoding)), 1))
    rows = [(number, row) for number, row in rows if "".join(row).strip()]
    if not rows:
        return [], []

    wanted = [str(column).strip().lower() for column in columns or (1, 2)]
    if all(column.isdigit() and int(column) > 0 for column in wanted):
        first, second = (int(column) - 1 for column in wanted)
    else:
        header = [name.strip().lower() for name in rows.pop(0)[1]]
        if not set(wanted) <= set(header):
            raise InputError(f"{path} has the columns {header}, not {wanted}.")
        first, second = (header.index(column) for column in wanted)
    for number, row in rows:
        if len(row) <= max(first, second):
            raise InputError(
                f"{path}, line {number}: expected {max(first, second) + 1} columns separated by "
                f"{'commas' if is_csv else 'tabs'}, found {len(row)}. "
                "For one sentence a line, give two files."
            )
    return [row[first] for _, row in rows], [row[second] for _, row in rows]


def _read_tfds(dataset: tfds.Dataset, columns: Sequence[str | int] | None) -> Pairs:
    texts = dataset.features("Text")
    keys: Any = columns or dataset.info.supervised_keys or texts
    if len(keys) != 2 or not all(key in texts for key in keys):
        raise InputError(
            f"{dataset.source} has the text features {texts}. "
            "Name the source and the target with --columns."
        )
    pairs = [[example[key].decode() for key in keys] for example in dataset]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
