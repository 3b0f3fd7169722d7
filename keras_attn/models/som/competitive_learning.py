"""Winner takes all: a self-organizing map with no neighbours."""

from typing import Any

import numpy as np

from keras_attn._core.types import Config
from keras_attn.errors import check_positive
from keras_attn.layers.som import SOMLayer
from keras_attn.models.som import training
from keras_attn.models.som.base import PrototypeModel
from keras_attn.registry import register


@register("model", "competitive_learning")
class CompetitiveLearning(PrototypeModel):
    """Prototypes of which only the best matching unit learns. By the batch rule, this is k-means.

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
        reseed: After each epoch, move the units that matched no row to the rows served worst.
        algorithm: `"batch"` or `"online"`.
        seed: For the first prototypes and the order of the rows.
        alpha: The online rule's learning rate: its first value, (first, last), or a Keras schedule.
        schedule_steps: How many updates its fall takes; by default, those of the first `fit`.
        distance: `"euclidean"` or `"cosine"`.
        init: `"samples"` or `"pca"`.
        **kwargs: `standardize=`, `columns=` and `vectorizer=`, as for `SOM`.
    """

    fit = training.fit
    _has_lattice = False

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
        super().__init__(layer, **kwargs)
        self.map.trainable = False
        self.alpha = training.check_options(algorithm, init, alpha, schedule_steps)
        self.algorithm, self.init, self.schedule_steps = algorithm, init, schedule_steps
        self.units, self.reseed = units, reseed

    def _sigmas(self, steps: np.ndarray) -> np.ndarray:
        return np.zeros(len(steps), "float32")

    def _sample_size(self, count: int, step: int) -> None:
        return None

    def get_config(self) -> Config:
        names = ("algorithm", "init", "alpha", "schedule_steps", "units", "reseed")
        return {**super().get_config(), **self._serialize(*names)}
