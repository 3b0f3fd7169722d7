"""The self-organizing map as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_attn.data.batching.rows import as_numbers
from keras_attn.models import som

__all__ = ["SOM"]


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A map with the interface of `KMeans`, for pipelines. NaN marks a missing value.

    A label is a cell's number, `row * columns + column`. A cell may win no row, so labels need
    not be consecutive, as a `ClusterMixin`'s must.

    ```python
    x = np.random.default_rng(0).random((100, 3))
    assert ka.sklearn.SOM((4, 4), random_state=0).fit_transform(x).shape == (100, 16)
    ```

    Args:
        shape: The map's rows and columns.
        epochs: Passes over the data.
        random_state: As in scikit-learn.
        lattice: As for `keras_attn.SOM`.
        neighborhood: Likewise.
        algorithm: Likewise.
        sigma: Likewise.

    Attributes:
        som_: The trained `keras_attn.SOM`.
        cluster_centers_: The prototypes, (cells, features).
        labels_: The cell of each training row.
        inertia_: The sum of their squared distances to it.
    """

    def __init__(
        self,
        shape: tuple[int, int] = (8, 8),
        epochs: int = 10,
        random_state: Any = None,
        *,
        lattice: Any = "rectangular",
        neighborhood: Any = "gaussian",
        algorithm: str = "batch",
        sigma: Any = None,
    ) -> None:
        self.shape = shape
        self.epochs = epochs
        self.random_state = random_state
        self.lattice = lattice
        self.neighborhood = neighborhood
        self.algorithm = algorithm
        self.sigma = sigma

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train a new map."""
        X = self._validate(X, reset=True)
        seed = int(check_random_state(self.random_state).randint(2**30))
        self.som_ = som.SOM(
            self.shape, self.lattice, self.neighborhood, self.algorithm, seed, sigma=self.sigma
        )
        self.som_.fit(X, epochs=self.epochs, verbose=0)
        self.cluster_centers_ = self.som_.codebook.reshape(-1, X.shape[1])
        self._n_features_out = len(self.cluster_centers_)
        self.labels_, errors = self._nearest(X)
        self.inertia_ = float(np.square(errors).sum())
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the distance from each row to each cell's prototype: NaN for a row with no value."""
        X = self._validate(X)
        return np.where(np.isnan(X).all(axis=1, keepdims=True), np.nan, self._distances(X))

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's cell, and -1 to a row with no value."""
        return self._nearest(self._validate(X))[0]

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Train, and give each row's cell."""
        return self.fit(X).labels_

    def score(self, X: Any, y: Any = None) -> float:
        """Give minus the sum of squared distances to the nearest prototypes."""
        return -float(np.square(self._nearest(self._validate(X))[1]).sum())

    def _validate(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        X = as_numbers(X) if np.ma.is_masked(X) else X
        return validate_data(self, X, reset=reset, dtype="float64", ensure_all_finite="allow-nan")

    def _distances(self, X: np.ndarray) -> np.ndarray:
        # In float64, since scikit-learn wants a row's result to be exactly the same in any batch.
        middle = self.cluster_centers_.mean(axis=0)
        return np.nan_to_num(nan_euclidean_distances(X - middle, self.cluster_centers_ - middle))

    def _nearest(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tables = (self._distances(X[start : start + 1024]) for start in range(0, len(X), 1024))
        cells, errors = zip(*((t.argmin(axis=1), t.min(axis=1)) for t in tables), strict=True)
        return np.where(np.isnan(X).all(axis=1), -1, np.concatenate(cells)), np.concatenate(errors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
