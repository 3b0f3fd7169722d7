"""Batches of windows, which are read from one array as they are needed."""

from math import ceil

import keras
import numpy as np

from keras_attn.data.series.encoder import Grid

Window = tuple[tuple[np.ndarray, np.ndarray], np.ndarray]


class Windows:
    """The windows of a grid at some origins. An origin is the first step that is forecast.

    A window is `((past, future), targets)`. `past` is (context, features), `future` has only the
    features that are known ahead, (horizon, known), and `targets` is (horizon, targets). Gaps, and
    steps outside the series, are NaN.
    """

    def __init__(
        self, grid: Grid, origins: np.ndarray, context: int, horizon: int, known_width: int
    ) -> None:
        self.grid, self.origins = grid, origins
        self.context, self.horizon, self.known_width = context, horizon, known_width
        self.target_count = grid.scaling.shape[-1]

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, rows: slice | np.ndarray) -> Window:
        origins = self.origins[rows]
        later = self.around(origins, np.arange(self.horizon))
        future = later[..., later.shape[-1] - self.known_width :]
        past = self.around(origins, np.arange(-self.context, 0))
        return (past, future), later[..., : self.target_count]

    @property
    def series(self) -> np.ndarray:
        return self.grid.series_of(self.origins)

    @property
    def positions(self) -> np.ndarray:
        """The origins, in steps from the start of their series."""
        return self.origins - self.grid.starts[self.series]

    @property
    def scaling(self) -> np.ndarray:
        """The targets' means and deviations in each window's series, (2, windows, 1, targets)."""
        return self.grid.scaling[self.series].swapaxes(0, 1)[:, :, None]

    def around(self, origins: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the steps at some offsets from each origin, (origins, offsets, features)."""
        steps, series = origins[:, None] + offsets, self.grid.series_of(origins)[:, None]
        found = self.grid.values.take(steps, axis=0, mode="clip")
        found[(steps < self.grid.starts[series]) | (steps >= self.grid.starts[series + 1])] = np.nan
        return found

    def at(self, origins: np.ndarray) -> "Windows":
        return Windows(self.grid, origins, self.context, self.horizon, self.known_width)

    def at_most(self, count: int) -> "Windows":
        """Return a sample, in order. An even stride could fall on one time of day."""
        rows = np.random.default_rng(0).permutation(len(self))[:count]
        return self.at(self.origins[np.sort(rows)])

    def at_most_sequences(self, count: int) -> "Windows":
        """Do `at_most`, counting each target of a window."""
        return self.at_most(max(1, count // self.target_count))

    def chunks(self, size: int) -> list["Windows"]:
        return [self.at(self.origins[start : start + size]) for start in range(0, len(self), size)]


class WindowBatches(keras.utils.PyDataset):
    """Windows in batches. `epoch` is the number of the next epoch, and with `seed` fixes the order.

    With `steps`, an epoch is that many batches, and the next goes on through the same shuffle.
    """

    def __init__(
        self, windows: Windows, batch_size: int, shuffle: bool, steps: int | None, seed: int
    ) -> None:
        super().__init__()
        self.windows, self.batch_size = windows, min(batch_size, len(windows))
        self.shuffle, self.steps, self.seed, self.epoch = shuffle, steps, seed, 0
        self._order: tuple[int, np.ndarray] = (-1, np.zeros(0, int))

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return self.steps or ceil(len(self.windows) / self.batch_size)

    def __getitem__(self, index: int) -> Window:
        if not 0 <= index < len(self):
            raise IndexError(index)
        count, size = len(self.windows), self.batch_size
        sweep = self.epoch
        if self.steps:  # whose batches are all whole
            sweep, index = divmod(self.epoch * self.steps + index, count // size)
        rows = slice(index * size, (index + 1) * size)
        if not self.shuffle:
            return self.windows[rows]
        if (order := self._order)[0] != sweep:
            order = self._order = (
                sweep,
                np.random.default_rng([self.seed, sweep]).permutation(count),
            )
        return self.windows[order[1][rows]]
