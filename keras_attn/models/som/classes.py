"""The methods of a map that set its cells beside the rows' classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from keras_attn.errors import InputError
from keras_attn.models.som import search

if TYPE_CHECKING:
    from keras_attn.models.som.base import PrototypeModel


def label_map(self: "PrototypeModel", x: Any, y: Any) -> np.ndarray:
    """Find the commonest class in each cell.

    Args:
        x: The rows.
        y: The class of each row, (n,).

    Returns:
        The classes, shaped like the map, with None for a cell that has no row.
    """
    labels = np.full(self.map.cells, None)
    for cell, counts in _count_classes(self._search(search.nearest, x), y).items():
        labels[cell] = counts.most_common(1)[0][0]
    return labels.reshape(self._cell_axes)


def purity(self: "PrototypeModel", x: Any, y: Any) -> float:
    """Measure how well the cells separate the classes.

    Args:
        x: The rows.
        y: The class of each row, (n,).

    Returns:
        The share of rows that have the commonest class of their cell.
    """
    cells = _count_classes(self._search(search.nearest, x), y).values()
    return sum(max(counts.values()) for counts in cells) / sum(c.total() for c in cells)


def calibrate(self: "PrototypeModel", x: Any, y: Any) -> None:
    """Remember `label_map(x, y)` for `classify`. It is saved with the model.

    Args:
        x: The rows.
        y: The class of each row, (n,).
    """
    self.labels = self.label_map(x, y).ravel().tolist()


def classify(self: "PrototypeModel", x: Any) -> np.ndarray:
    """Find for each row the class of the nearest prototype that has one.

    Args:
        x: The rows.

    Returns:
        (n,) classes, with None for a row that has no BMU.

    Raises:
        InputError: If `calibrate` has not been called.
    """
    if self.labels is None:
        raise InputError("The cells have no classes yet. Call `calibrate(x, y)` first.")
    blocks = self._rows(x).blocks(self._block_size)
    return _nearest_classes((self.distances(b.values) for b in blocks), self.labels)


def _count_classes(nearest: Sequence[np.ndarray], y: Any) -> dict[int, Counter]:
    """Count the classes of the rows of each best matching unit."""
    units, errors = nearest
    y = ops.convert_to_numpy(y) if ops.is_tensor(y) else np.asarray(y, dtype=object)
    if y.shape not in ((len(units),), (len(units), 1)):
        raise InputError(f"Expected a class for each of {len(units)} rows. Received: {y.shape}")
    cells: dict[int, Counter] = defaultdict(Counter)
    for cell, error, label in zip(units.tolist(), errors, y.ravel().tolist(), strict=True):
        if label is not None and label == label and not np.isnan(error):  # a NaN is no class
            cells[cell][label.item() if isinstance(label, np.generic) else label] += 1
    if not cells:
        raise InputError("No row has both a value and a class.")
    return cells


def _nearest_classes(distances: Iterable[np.ndarray], labels: list[Any]) -> np.ndarray:
    """Return the class of each row's nearest labelled cell, from blocks of (rows, cells)."""
    cells = [cell for cell, label in enumerate(labels) if label is not None]
    found = [np.where(np.isnan(x[:, 0]), -1, x[:, cells].argmin(axis=1)) for x in distances]
    nearest = np.concatenate(found)
    classes = np.array([labels[cell] for cell in cells])[nearest]
    return np.where(nearest < 0, np.array(None), classes) if (nearest < 0).any() else classes
