"""What the recipes do alike with tables: the flags that read them, and results that join back."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

import keras_attn as ka
from keras_attn.data.io.cell_values import as_number, is_number
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.preprocessing.column_types import KINDS
from keras_attn.data.readers.headers import fold
from keras_attn.errors import InputError, listed

Columns = Mapping[str, Sequence[Any]]


def parse_types(given: Sequence[str]) -> dict[str, str]:
    """Read the values of `--type`."""
    types = {}
    for pair in given:
        name, _, kind = pair.rpartition("=")
        if not name or kind not in KINDS:
            kinds = ", ".join(KINDS)
            raise InputError(f"--type takes COLUMN=KIND, of the kinds {kinds}. Received: {pair}")
        types[name] = kind
    return types


def parse_weights(given: Sequence[str], columns: Sequence[str]) -> dict[str, float]:
    """Read the values of `--weight`, which name columns in any case."""
    names, weights = {fold(name): name for name in columns}, {}
    for pair in given:
        name, _, weight = pair.rpartition("=")
        if not (name and is_number(weight)):
            raise InputError(f"--weight takes COLUMN=WEIGHT, such as age=2. Received: {pair}")
        if fold(name) not in names:
            raise InputError(f"--weight names {name!r}, but training uses: {listed(columns, 30)}")
        weights[names[fold(name)]] = as_number(weight, ".")
    return weights


def apply_types(
    given: Sequence[str], encoder: ka.TableEncoder | None, numbers: Sequence[str] = ()
) -> None:
    """Give a saved model the order of any dates in `--type`, and refuse a change of kind."""
    known = encoder.types if encoder else dict.fromkeys(numbers, "number")
    names = {fold(name): name for name in known}
    for name, given_kind in parse_types(given).items():
        own_name, (kind, _, order) = names.get(fold(name)), given_kind.partition("-")
        if known.get(own_name, "id") != kind:
            raise InputError(f"--type cannot make the saved model's column {name!r} a {kind}.")
        if encoder and order:
            encoder.set_date_order(own_name, order == "dmy")


def as_frame(data: ka.data.Examples) -> pd.DataFrame:
    is_frame = data.kind == "table"
    return data.values if is_frame else pd.DataFrame(data.values, columns=data.columns, copy=False)


def results_last(table: ka.data.Table, results: Columns, prefix: str) -> str:
    """Return the user's rows as CSV, each with its results. `prefix` marks a name that is taken."""
    names = [f"{prefix}_{name}" if name in table.columns else name for name in results]
    rows = zip(_rows(table), *results.values(), strict=True)
    return as_csv(chain([[*table.columns, *names]], ([*own, *new] for own, *new in rows)))


def results_first(results: Columns, table: ka.data.Table, used: Sequence[str]) -> str:
    """Return results as CSV, each followed by those of the user's cells that were not used."""
    others = [index for index, name in enumerate(table.columns) if name not in used]
    names = [table.columns[index] for index in others]
    header = [*results, *(f"input_{name}" if name in results else name for name in names)]
    rows = zip(_rows(table), *results.values(), strict=True)
    return as_csv(chain([header], ([*new, *(own[i] for i in others)] for own, *new in rows)))


def _rows(table: ka.data.Table) -> Iterator[list[str]]:
    for start in range(0, len(table.cells), 20_000):  # since lists take many times the memory
        yield from table.take(slice(start, start + 20_000)).rows


def frame_as_csv(frame: pd.DataFrame, **options: Any) -> str:
    """Format a table as pandas does, and escape the cells that a spreadsheet would run."""
    return as_csv(csv.reader(io.StringIO(frame.to_csv(**options), newline="")))
