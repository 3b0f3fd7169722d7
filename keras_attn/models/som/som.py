"""Kohonen's self-organizing map, and competitive learning, which is one with no neighbours."""

import warnings
from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config
from keras_attn.errors import InputError, check_positive
from keras_attn.lattices import Grid, Lattice
from keras_attn.layers.som import SOMLayer
from keras_attn.models.som import training
from keras_attn.models.som.base import PrototypeModel
from keras_attn.models.som.decay import check_decay, decayed
from keras_attn.neighborhoods import Neighborhood
from keras_attn.registry import register

# The share of the rows that an epoch sees, by how far the schedule has gone.
_PROGRESS, _SHARE = (0.45, 0.55, 0.67, 0.78, 0.88), (0.1, 0.2, 0.2, 0.4, 1.0)


@register("model", "som")
class SOM(PrototypeModel):
    """A self-organizing map: prototypes on a lattice, which keeps neighbours alike as they learn.

    ```python
    x = np.random.default_rng(0).random((500, 3))
    som = ka.SOM((6, 8), lattice="hexagonal", seed=0)
    som.compile()
    som.fit(x, epochs=10, verbose=0)
    assert som.predict(x).shape == (500, 2) and som.codebook.shape == (6, 8, 3)
    ```

    Args:
        shape: The map's rows and columns. With `None` the first `fit` makes it a square of about
            5 sqrt(n) cells for n rows, and at most 20x20.
        lattice: A registered name or a `Lattice`.
        neighborhood: A registered name or a `Neighborhood`.
        algorithm: `"batch"`, which updates once an epoch, or `"online"`, once a row.
        seed: For the first prototypes, the order of the rows and the samples.
        sigma: The neighbourhood's width: its first value, a pair of (first, last), or a Keras
            schedule over steps. It falls geometrically, to the neighbourhood's `final_sigma`.
        alpha: The online rule's learning rate, in the same forms. By default from 0.5 to 0.01.
        schedule_steps: How many updates the fall takes; by default, those of the first `fit`.
        distance: `"euclidean"` or `"cosine"`.
        init: `"pca"` lays the map on two principal components; `"samples"` takes random rows.
        subsample: Show the batch rule's early, wide epochs only a sample of a large array.
        project: Let the batch rule find the best matching units of a large, wide array in its
            leading principal components. By default it does whenever `subsample` is on.
        standardize: Scale each column to unit variance. `"robust"` scales numbers by their
            interquartile range, which outliers do not stretch. The scale is saved with the model.
        **kwargs: `columns=` names the columns, as a DataFrame does by itself. With
            `vectorizer=`, a `TfIdf`, the rows may be strings. With `table_encoder=`, a
            `TableEncoder`, a DataFrame may hold categories, dates and text, and is always
            standardized. The first `fit` makes one for a DataFrame that needs it. With
            `embedder=`, an `Embedder`, the rows may be texts or photos. `column_weights=`, such as
            `{"spend": 2}`, multiplies those columns' squared differences in every distance.
    """

    fit, evaluate = training.fit, training.evaluate

    def __init__(
        self,
        shape: Grid | None = None,
        lattice: str | Lattice = "rectangular",
        neighborhood: str | Neighborhood = "gaussian",
        algorithm: str = "batch",
        seed: int | None = None,
        *,
        sigma: Any = None,
        alpha: Any = None,
        schedule_steps: int | None = None,
        distance: str = "euclidean",
        init: str = "pca",
        subsample: bool = True,
        project: bool | None = None,
        standardize: bool | str = False,
        **kwargs: Any,
    ) -> None:
        options: Config = {"loss_weight": 0.0, "distance": distance, "seed": seed, "name": "map"}
        layer = SOMLayer((2, 2) if shape is None else shape, lattice, neighborhood, **options)
        super().__init__(layer, standardize, **kwargs)
        self._needs_shape = shape is None
        self.map.trainable = False
        self.alpha = training.check_options(algorithm, init, alpha, schedule_steps)
        self.algorithm, self.init, self.schedule_steps = algorithm, init, schedule_steps
        if alpha is not None and algorithm == "batch":
            warnings.warn("The batch rule has no `alpha`. Give `algorithm='online'`.", stacklevel=2)
        self.sigma = check_decay("sigma", sigma)
        self.subsample, self.project = subsample, project
        if project and (algorithm, distance) != ("batch", "euclidean"):
            raise InputError("`project=True` needs the batch rule and the Euclidean distance.")

    @property
    def _projects(self) -> bool:
        """Whether the next epoch may work in a projection. Those after the schedule are exact."""
        is_wanted = self.subsample if self.project is None else self.project
        is_suited = (self.algorithm, self.map.distance) == ("batch", "euclidean")
        return is_wanted and is_suited and ops.convert_to_numpy(self.map.step) < self.schedule_steps

    def _sigmas(self, steps: np.ndarray) -> np.ndarray:
        # Principal components have put the map in order already, so it can start narrower.
        last = self.map.neighborhood.final_sigma
        first = max(self.shape) / (5 if self.init == "pca" else 2.5) * last / 0.65
        return decayed(self.sigma, (max(first, 2 * last), last), steps, self.schedule_steps or 1)

    def _sample_size(self, count: int, step: int) -> int | None:
        """Return how many rows a step of the batch rule should see, if not all."""
        progress = (step + 1e-9) / max(1e-9, (self.schedule_steps or 1) - 1)
        wanted = max(int(np.interp(progress, _PROGRESS, _SHARE) * count), 10 * self.map.cells, 5000)
        return wanted if self.subsample and wanted < count else None

    def get_config(self) -> Config:
        names = ("algorithm", "init", "alpha", "schedule_steps", "sigma", "subsample", "project")
        return {**super().get_config(), **config_of(self, *names)}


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
        **kwargs: `standardize=` and the further arguments of `SOM`, such as `columns=`.
    """

    fit, evaluate = training.fit, training.evaluate
    _has_lattice = _projects = False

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
        return {**super().get_config(), **config_of(self, *names)}
