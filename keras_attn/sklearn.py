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
    """A self-organizing map with the interface of `KMeans`. NaN marks a missing value.

    A label is a cell's number, `row * columns + column`. A cell may be the best matching unit (BMU)
    of no row, so labels need not be consecutive, as a `ClusterMixin`'s must.

    ```python
    x = np.random.default_rng(0).random((100, 3))
    assert ka.sklearn.SOM((4, 4), random_state=0).fit_transform(x).shape == (100, 16)
    ```

    Args:
        shape: The map's rows and columns.
        epochs: Passes over the data.
        random_state: An integer seed, a `RandomState` or `None`, as in scikit-learn.
        lattice: The layout of the cells, as a registered name or a `Lattice`.
        neighborhood: The neighbourhood function, as a registered name or a `Neighborhood`.
        algorithm: `"batch"`, which updates once an epoch, or `"online"`, once a row.
        sigma: The neighbourhood's radius: its first value, a pair of (first, last), or a Keras
            schedule, as for `keras_attn.SOM`.

    Attributes:
        som_: The trained `keras_attn.SOM`.
        cluster_centers_: The prototypes, (cells, features).
        labels_: The BMU of each training row, (n,).
        inertia_: The sum of the squared distances from the training rows to their BMUs.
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
        """Train a new map.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            This estimator.

        Raises:
            InputError: If a setting is not valid for `keras_attn.SOM`.
        """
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
        """Compute the distance from each row to each cell's prototype.

        Args:
            X: The rows, (n, features), with NaN for missing values.

        Returns:
            The Euclidean distances, (n, cells). They are NaN for a row whose values are all
                missing.
        """
        X = self._validate(X)
        return np.where(np.isnan(X).all(axis=1, keepdims=True), np.nan, self._distances(X))

    def predict(self, X: Any) -> np.ndarray:
        """Find the best matching unit of each row.

        Args:
            X: The rows, (n, features), with NaN for missing values.

        Returns:
            The cells' numbers, (n,), with -1 for a row whose values are all missing.
        """
        return self._nearest(self._validate(X))[0]

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Train a new map, and find the best matching unit of each training row.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            The cells' numbers, (n,), as from `predict`.

        Raises:
            InputError: If a setting is not valid for `keras_attn.SOM`.
        """
        return self.fit(X).labels_

    def score(self, X: Any, y: Any = None) -> float:
        """Measure how well the map fits the rows. Higher is better.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            Minus the sum of the squared distances to the nearest prototypes.
        """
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
