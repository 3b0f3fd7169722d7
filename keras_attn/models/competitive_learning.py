"""Winner takes all: a self-organizing map with no neighbours."""

from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.types import Config, Tensor
from keras_attn.data.batching.rows import Block
from keras_attn.errors import check_positive
from keras_attn.layers.som import SOMLayer
from keras_attn.models.maps.competition import Competition
from keras_attn.registry import register


@register("model", "competitive_learning")
class CompetitiveLearning(Competition):
    """Prototypes of which only the winner learns. By the batch rule, this is k-means.

    It has the methods of `SOM` that need no lattice. `predict` gives (n,) numbers of units, and
    `codebook` is (units, D).

    ```python
    colours = np.random.default_rng(0).random((500, 3))
    palette = ka.CompetitiveLearning(8, reseed=True, seed=0)
    palette.fit(colours, verbose=0)
    assert len(np.unique(palette.reconstruct(colours), axis=0)) == 8
    ```

    Args:
        units: How many prototypes.
        reseed: After each epoch, move the units that won nothing to the rows served worst.
        algorithm: `"batch"` or `"online"`.
        seed: For the first prototypes and the order of the rows.
        alpha: As for `SOM`.
        schedule_steps: As for `SOM`.
        distance: `"euclidean"` or `"cosine"`.
        init: `"samples"` or `"pca"`.
        **kwargs: `standardize=`, `columns=` and `vectorizer=`, as for `SOM`.
    """

    def __init__(
        self,
        units: int,
        reseed: bool = False,
        algorithm: str = "batch",
        seed: int | None = None,
        *,
        alpha: Any = None,
        schedule_steps: int | None = None,
        distance: str = "euclidean",
        init: str = "samples",
        **kwargs: Any,
    ) -> None:
        check_positive(units=units)
        layer = SOMLayer((1, units), loss_weight=0.0, distance=distance, seed=seed, name="map")
        super().__init__(layer, algorithm, init, alpha, schedule_steps, **kwargs)
        self.units, self.reseed = units, reseed
        self._worst: Block | None = None  # rows, and their errors

    @property
    def _cell_axes(self) -> tuple[int, ...]:
        return (self.units,)

    def _note_errors(self, block: Block, errors: Tensor) -> None:
        if self.reseed:
            errors = ops.convert_to_numpy(errors)[: len(block.values)]
            parts = [Block(block.values, errors), *([self._worst] if self._worst else [])]
            values, errors = (np.concatenate(side) for side in zip(*parts, strict=True))
            # Rows with equal errors are mostly repeats, which would crowd out other candidates.
            worst = np.unique(-errors, return_index=True)[1][: 256 + self.units]
            self._worst = Block(values[worst], errors[worst])

    def _end_epoch(self, wins: np.ndarray) -> None:
        worst, self._worst = self._worst, None
        if worst is None or wins.all():
            return
        rows, errors = np.nan_to_num(self._scaler()(worst.values)), worst.weights
        candidates = ops.convert_to_tensor(rows)
        apart = ops.convert_to_numpy(
            self.map.to_distances(self.map.costs(candidates, None, candidates))
        )
        prototypes = np.array(ops.convert_to_numpy(self.map.prototypes))
        for unit in np.flatnonzero(wins == 0):
            if errors.any():
                chosen = errors.argmax()
                prototypes[unit] = rows[chosen]
                errors = np.minimum(errors, apart[chosen])  # so the next unit goes elsewhere
                errors[chosen] = 0
        self.map.codebook.assign(prototypes[None])

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "reseed": self.reseed}
