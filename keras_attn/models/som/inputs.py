"""From a user's rows to the scaled, padded blocks that a map computes on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_attn.data.batching.buckets import power_of_two
from keras_attn.data.batching.rows import Block
from keras_attn.data.preprocessing.scaling import Scaler
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.errors import InputError

_FLOAT32_MAX = float(np.finfo("float32").max)


def make_encoder(frame: Any, columns: list[str] | None) -> TableEncoder | None:
    """Return an encoder for a DataFrame's columns, by default for all, unless they are numbers."""
    used = [name for name in frame.columns if columns is None or str(name) in columns]
    if all(dtype.kind in "biuf" for dtype in frame[used].dtypes):
        return None
    if columns is not None and len(used) < len(columns):
        return None  # `select_columns` names the one that is missing
    return TableEncoder.from_frame(frame[used])


def select_columns(frame: Any, columns: list[str] | None) -> tuple[np.ndarray, list[str]]:
    """Return the numbers of a pandas DataFrame's columns, by default of all, and their names."""
    given = {str(name): name for name in frame.columns}
    columns = columns or list(given)
    for name in columns:
        if name not in given:
            raise InputError(f"The data lack the model's column {name!r}.")
        if (cells := frame[given[name]]).dtype.kind not in "biuf":
            wrong = cells[pd.to_numeric(cells, errors="coerce").isna()].dropna()
            found = f"holds {wrong.iloc[0]!r}" if len(wrong) else f"has the dtype {cells.dtype}"
            raise InputError(f"Column {name!r} does not hold numbers: it {found}.")
    return frame[[given[name] for name in columns]].to_numpy("float64", na_value=np.nan), columns


def flatten(values: np.ndarray, width: int, columns: list[str] | None) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    if flat.shape[1] != width:
        names = f": {', '.join(columns)}" if columns else ""
        raise InputError(f"Expected rows of {width} values{names}. Received: {flat.shape[1]}")
    return flat


def scale_blocks(
    blocks: Iterable[Block], scaler: Scaler, columns: list[str] | None
) -> Iterator[tuple[Block, Block, bool]]:
    """Yield each block, the same scaled and padded to one of few sizes, and if it has any NaN."""
    width, size = len(scaler.mean), 1
    for block in blocks:
        x, weights = scaler.transform(flatten(block.values, width, columns)), block.weights
        has_missing = False
        # One quick pass clears most blocks, since NaN and huge values both spoil this sum.
        if not np.einsum("ij,ij->", x, x) < 1e37 / width:
            refuse_overflow(x, columns)
            missing = np.isnan(x)
            has_missing, weights = bool(missing.any()), weights * ~missing.all(axis=1)
        size = max(size, power_of_two(len(x)))
        if spare := size - len(x):
            x, weights = np.pad(x, ((0, spare), (0, 0))), np.pad(weights, (0, spare))
        yield block, Block(x, weights), has_missing


def refuse_overflow(scaled: np.ndarray, columns: list[str] | None) -> None:
    """Refuse a value with which a squared distance could overflow float32."""
    refuse_huge(scaled, columns, 4e18 / scaled.shape[1] ** 0.5)


def refuse_huge(x: np.ndarray, names: list[str] | None, limit: float = _FLOAT32_MAX) -> None:
    """Refuse infinity, and any value beyond a limit."""
    if (is_huge := (np.abs(x) > limit).any(axis=0)).any():
        column = int(is_huge.argmax())
        raise InputError(
            f"Column {names[column] if names else column!r} holds an infinite value, or one "
            "too large for distances in float32. Use NaN for a missing one, or rescale the column."
        )


def is_text(x: Any) -> bool:
    return isinstance(x, str) or isinstance(next(iter(x), None), str)


def index_of(x: Any) -> pd.Index | None:
    return x.index if isinstance(x, pd.DataFrame | pd.Series) else None


def float32_terms(values: np.ndarray) -> np.ndarray:
    """Split float64 values into three float32 terms, since not every backend has float64."""
    terms = []
    for _ in range(3):
        terms.append(values.astype("float32"))
        values = values - terms[-1]
    return np.stack(terms)


def unit_rows(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
