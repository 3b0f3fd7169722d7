"""Giving a new place to the units of competitive learning that match no row."""

from collections.abc import Callable

import numpy as np
from keras import ops

from keras_attn._core.types import Tensor
from keras_attn.layers.som import SOMLayer


class Reseeder:
    """Moves dead units, which are no row's BMU, to the rows that an epoch served worst."""

    def __init__(self, layer: SOMLayer) -> None:
        self.layer = layer
        self.rows: list[np.ndarray] = []
        self.errors = np.zeros(0, "float32")

    def note(self, rows: np.ndarray, errors: Tensor) -> None:
        errors = np.concatenate([ops.convert_to_numpy(errors)[: len(rows)], self.errors])
        # Rows with equal errors are mostly repeats, which would crowd out other candidates.
        worst = np.unique(-errors, return_index=True)[1][: 256 + self.layer.cells]
        self.rows, self.errors = [np.concatenate([rows, *self.rows])[worst]], errors[worst]

    def move_dead_units(self, hits: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]) -> None:
        if not self.rows or hits.all():
            return
        layer, rows, errors = self.layer, np.nan_to_num(scale(self.rows[0])), self.errors
        candidates = ops.convert_to_tensor(rows)
        apart = ops.convert_to_numpy(layer.to_distances(layer.costs(candidates, None, candidates)))
        prototypes = np.array(ops.convert_to_numpy(layer.prototypes))
        for unit in np.flatnonzero(hits == 0):
            if errors.any():
                chosen = errors.argmax()
                prototypes[unit] = rows[chosen]
                errors = np.minimum(errors, apart[chosen])  # so the next unit goes elsewhere
                errors[chosen] = 0
        layer.codebook.assign(prototypes[None])
