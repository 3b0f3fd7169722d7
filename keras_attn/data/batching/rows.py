"""Rows of numbers, from an array or from a data set that streams, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_attn._core.arrays import as_array
from keras_attn.data.io.image_store import StoredImages
from keras_attn.errors import InputError

_MOST_PEEKED = 20_000


class Block(NamedTuple):
    values: np.ndarray  # (n, ...), in their own dtype
    weights: np.ndarray  # (n,)


class Rows:
    """Reads an array, a sparse matrix, or an iterable of batches.

    A batch is `x`, `(x, y)` or `(x, y, sample_weight)`; `y` is ignored.

    Args:
        x: The data.
        weights: One for each row of an array.
        steps: How many batches make a pass over a stream, which then goes on where it stopped.
        convert: Turns an array or a batch into numbers.

    Attributes:
        count: The number of rows in a pass. For a stream it is known after `peek`.
    """

    def __init__(
        self,
        x: Any,
        weights: Any = None,
        steps: int | None = None,
        convert: Callable[[Any], Any] = lambda x: x,
    ) -> None:
        self.convert, self.steps = convert, steps
        self.streams = not (hasattr(x, "shape") or isinstance(x, list | tuple | str))
        self.count: int | None = None
        if not self.streams:
            self._array, self._weights = self._check(x, weights)
            self.count = len(self._weights)
            if not self.count:
                raise InputError("The data are empty: there are no rows.")
        elif weights is not None:
            raise InputError("A data set gives its weights in each batch: (x, y, sample_weight).")
        elif not isinstance(x, Iterable | keras.utils.PyDataset):
            raise InputError(f"Expected an array or batches of them. Received: {type(x).__name__}")
        else:
            self._source, self._endless = x, self._cycle()

    def blocks(self, size: int, order: np.ndarray | None = None) -> Iterator[Block]:
        """Make one pass, in blocks of at most `size` rows. `order` picks rows of an array."""
        if self.streams:
            whole = islice(self._endless, self.steps) if self.steps else self._read()
        else:
            whole = iter([Block(self._array, self._weights)])
        for values, weights in whole:
            for start in range(0, len(weights if order is None else order), size):
                rows = slice(start, start + size) if order is None else order[start : start + size]
                part = values[rows]
                yield Block(part.toarray() if hasattr(part, "toarray") else part, weights[rows])

    def as_array(self) -> np.ndarray:
        return np.concatenate([block.values for block in self.blocks(2**20)])

    def peek(self, size: int) -> Iterator[Block]:
        """Make a pass that training will not miss: of a stream with `steps`, only its start."""
        if self.streams and self.steps:
            start = [next(self._endless)]
            self.count = self.steps * len(start[0].weights)
            further = min(self.steps - 1, _MOST_PEEKED // len(start[0].weights))
            start += islice(self._endless, further)
            self._endless = chain(start, self._endless)
            for block in start:
                yield from Rows(*block).blocks(size)
            return
        count = 0
        for block in self.blocks(size):
            count += len(block.weights)
            yield block
        self.count = count

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Pick up to `count` rows of an array that have some weight, in their own order."""
        rows = np.flatnonzero(self._weights)
        return np.sort(generator.choice(rows, count, replace=False)) if count < len(rows) else rows

    def split(self, share: float) -> tuple["Rows", tuple[Any, None, np.ndarray]]:
        """Hold out an array's last rows, in the form of Keras' `validation_data`."""
        cut = int((self.count or 0) * (1 - share))
        if self.streams or not 0 < cut < len(self._weights):
            raise InputError(f"`validation_split={share}` needs an array with rows for both parts.")
        held = (self._array[cut:], None, self._weights[cut:])
        return Rows(self._array[:cut], self._weights[:cut]), held

    def _cycle(self) -> Iterator[Block]:
        while True:
            yield from self._read()

    def _read(self) -> Iterator[Block]:
        source, empty = self._source, True
        for batch in _batches(source) if isinstance(source, keras.utils.PyDataset) else source:
            is_packed = isinstance(batch, list | tuple) and hasattr(batch[0], "shape")
            x, _, weights = keras.utils.unpack_x_y_sample_weight(batch if is_packed else (batch,))
            block = Block(*self._check(x, weights))
            if len(block.weights):
                empty = False
                yield block
        if empty:
            raise InputError("The data set is empty, or is a generator that has run out.")

    def _check(self, x: Any, weights: Any) -> tuple[Any, np.ndarray]:
        values = self.convert(x)
        if not isinstance(values, StoredImages):
            values = values.tocsr() if hasattr(values, "tocsr") else as_numbers(values)
        if values.ndim < 2 and values.shape != (0,):
            raise InputError(
                f"Expected rows of numbers, (rows, columns). Received the shape {values.shape}. "
                "For one row, give `[x]`; a data set must be batched."
            )
        count = values.shape[0]
        weights = np.ones(count, "float32") if weights is None else as_numbers(weights)
        if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(f"Expected {count} sample weights, all finite and none negative.")
        return values, weights.astype("float32")


def as_numbers(x: Any) -> np.ndarray:
    """Make an array, in which None and masked values are NaN, without rounding to float32."""
    try:
        if np.ma.is_masked(x):
            return (x if x.dtype.kind == "f" else x.astype("float64")).filled(np.nan)
        array = as_array(x)
        return array if array.dtype.kind in "biuf" else array.astype("float64")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Expected an array of numbers, with NaN for missing values: {error}"
        ) from error


def _batches(dataset: keras.utils.PyDataset) -> Iterator[Any]:
    dataset.on_epoch_begin()
    yield from dataset
    dataset.on_epoch_end()
