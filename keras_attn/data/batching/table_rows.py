"""Batches of a table's rows in which rare categories are well represented (Xu et al. 2019)."""

import keras
import numpy as np
import pandas as pd

from keras_attn.data.preprocessing.table_modes import TableModes
from keras_attn.errors import InputError, check_positive


class TableBatches(keras.utils.PyDataset):
    """`(conditions, samples)`, where a condition is the mode that its row has in one column.

    The column is drawn uniformly, its mode by the logarithm of its count, and then any row that has
    that mode. `epoch` is the number of the next epoch, and with `seed` fixes the batches.
    """

    def __init__(
        self, table: TableModes, frame: pd.DataFrame, batch_size: int, least_batches: int, seed: int
    ) -> None:
        super().__init__()
        check_positive(batch_size=batch_size, least_batches=least_batches)
        self.table, self.batch_size, self.seed, self.epoch = table, batch_size, seed, 0
        self.modes, self.scores = table.encode(frame) if len(frame) else (np.zeros(0, int),) * 2
        self._counts = table.count(self.modes)
        if not self._counts.any():
            raise InputError("The table has no rows to train on.")
        self.length = max(least_batches, len(frame) // batch_size)
        self._chances = condition_chances(table.sizes, np.log1p(self._counts))
        cells = np.argsort(self.modes, axis=None, kind="stable")[(self.modes < 0).sum() :]
        self._rows_by_mode = cells // len(table.sizes)
        self._first_rows = np.cumsum(self._counts) - self._counts

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        generator = np.random.default_rng([self.seed, self.epoch, index])
        modes = generator.choice(len(self._chances), self.batch_size, p=self._chances)
        places = self._first_rows[modes] + generator.integers(self._counts[modes])
        rows = self._rows_by_mode[places]
        return modes.astype("int32"), self.table.as_samples(self.modes[rows], self.scores[rows])


def condition_chances(sizes: list[int], weights: np.ndarray) -> np.ndarray:
    """Give each column that has several modes the same chance, and share it out by `weights`."""
    parts = np.split(weights, np.cumsum(sizes)[:-1])
    is_varied = [len(part) > 1 or max(sizes) == 1 for part in parts]
    chances = np.concatenate(
        [x * part / max(part.sum(), 1e-30) for part, x in zip(parts, is_varied, strict=True)]
    )
    return chances / chances.sum()
