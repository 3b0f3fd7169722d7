"""The self-organizing map as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from keras_attn.data.batching.rows import as_numbers
from keras_attn.errors import InputError, check_positive
from keras_attn.models import som
from keras_attn.models.warm_start import warm_start

__all__ = ["SOM"]


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A self-organizing map with the interface of `KMeans`. NaN marks a missing value.

    The rows may be an array, a DataFrame of numbers or a sparse matrix. A label is a cell's number,
    `row * columns + column`. A cell may be the best matching unit (BMU) of no row, so labels need
    not be consecutive, as a `ClusterMixin`'s must.

    ```python
    x = np.random.default_rng(0).random((100, 3))
    assert ka.sklearn.SOM((4, 4), random_state=0).fit_transform(x).shape == (100, 16)
    ```

    Args:
        shape: The map's rows and columns, or `None` to size it from the data.
        epochs: Passes over the data.
        random_state: An integer seed, a `RandomState` or `None`, as in scikit-learn.
        lattice: The layout of the cells, as a registered name or a `Lattice`.
        neighborhood: The neighbourhood function, as a registered name or a `Neighborhood`.
        algorithm: `"batch"`, which updates once an epoch, or `"online"`, once a row.
        sigma: The neighbourhood's radius: its first value, a pair of (first, last), or a Keras
            schedule, as for `keras_attn.SOM`.
        distance: `"euclidean"` or `"cosine"`.
        partial_rows: Over how many rows `partial_fit` lowers the radius and the learning rate: at
            best, about as many as it will see. By default, 100 for each cell.

    Attributes:
        som_: The trained `keras_attn.SOM`, which has a DataFrame's column names.
        cluster_centers_: The prototypes, (cells, features).
        labels_: The BMU of each training row, (n,).
        inertia_: The sum of the squared distances from the training rows to their BMUs.
    """

    distance, partial_rows = "euclidean", None  # of a pickle that has neither

    def __init__(
        self,
        shape: tuple[int, int] | None = (8, 8),
        epochs: int = 10,
        random_state: Any = None,
        *,
        lattice: Any = "rectangular",
        neighborhood: Any = "gaussian",
        algorithm: str = "batch",
        sigma: Any = None,
        distance: str = "euclidean",
        partial_rows: int | None = None,
    ) -> None:
        self.shape = shape
        self.epochs = epochs
        self.random_state = random_state
        self.lattice = lattice
        self.neighborhood = neighborhood
        self.algorithm = algorithm
        self.sigma = sigma
        self.distance = distance
        self.partial_rows = partial_rows

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train a new map.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.
            sample_weight: The weight of each row.

        Returns:
            This estimator.

        Raises:
            InputError: If a setting is not valid for `keras_attn.SOM`.
        """
        X = self._validate(X, reset=True)
        weights = _weights(sample_weight, X)
        self.som_ = self._new_map(self.algorithm)
        self.som_.fit(X, epochs=self.epochs, verbose=0, sample_weight=weights)
        return self._describe(X, weights)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on more rows by the online rule, since the batch rule would forget the others.

        The first call lays out the map on its rows, so they should be typical. After `fit`, the map
        goes on at a small radius and learning rate.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.
            sample_weight: The weight of each row, which multiplies the learning rate.

        Returns:
            This estimator. Its `labels_` and `inertia_` are of these rows.

        Raises:
            InputError: If a setting is not valid for `keras_attn.SOM`.
        """
        X = self._validate(X, reset=not hasattr(self, "som_"))
        weights = _weights(sample_weight, X)
        check_positive(partial_rows=self.partial_rows)
        if not hasattr(self, "som_"):
            new = self._new_map("online")
            new.adapt(X, weights)
            self.som_ = new
        elif self.som_.algorithm == "batch":
            self.som_ = warm_start(self.som_, algorithm="online", alpha=(0.05, 0.01))
        if self.som_.schedule_steps is None:
            self.som_.schedule_steps = self.partial_rows or 100 * self.som_.map.cells
        self.som_.fit(X, epochs=1, verbose=0, sample_weight=weights)
        return self._describe(X, weights)

    def _new_map(self, algorithm: str) -> som.SOM:
        seed = int(check_random_state(self.random_state).randint(2**30))
        names = getattr(self, "feature_names_in_", None)
        options = {"sigma": self.sigma, "distance": self.distance, "columns": names}
        return som.SOM(self.shape, self.lattice, self.neighborhood, algorithm, seed, **options)

    def _describe(self, X: Any, weights: np.ndarray) -> Self:
        self.cluster_centers_ = self.som_.codebook.reshape(-1, X.shape[1])
        self._n_features_out = len(self.cluster_centers_)
        self.labels_, errors = self._nearest(X)
        self.inertia_ = float(np.square(errors) @ weights)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Compute the distance from each row to each cell's prototype.

        Args:
            X: The rows, (n, features), with NaN for missing values.

        Returns:
            The distances, (n, cells). They are NaN for a row that has no BMU.
        """
        return np.concatenate([*self._distances(self._validate(X))])

    def predict(self, X: Any) -> np.ndarray:
        """Find the best matching unit of each row.

        Args:
            X: The rows, (n, features), with NaN for missing values.

        Returns:
            The cells' numbers, (n,), with -1 for a row that has no value, or only zeros under the
                cosine distance.
        """
        return self._nearest(self._validate(X))[0]

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Train a new map, and find the best matching unit of each training row.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.
            sample_weight: The weight of each row.

        Returns:
            The cells' numbers, (n,), as from `predict`.

        Raises:
            InputError: If a setting is not valid for `keras_attn.SOM`.
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the map fits the rows. Higher is better.

        Args:
            X: The rows, (n, features), with NaN for missing values.
            y: Ignored. It is there for scikit-learn's pipelines.
            sample_weight: The weight of each row.

        Returns:
            Minus the sum of the squared distances to the nearest prototypes.
        """
        X = self._validate(X)
        return -float(np.square(self._nearest(X)[1]) @ _weights(sample_weight, X))

    def _validate(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        X = as_numbers(X) if np.ma.is_masked(X) else X
        options = {"dtype": "float64", "ensure_all_finite": "allow-nan", "accept_sparse": "csr"}
        return validate_data(self, X, reset=reset, **options)

    def _distances(self, X: Any) -> Iterator[np.ndarray]:
        """Yield blocks in float64, since scikit-learn wants a row's the same in any batch."""
        centres = self.cluster_centers_
        for start in range(0, X.shape[0], 1024):
            rows = X[start : start + 1024]
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
            if self.som_.map.distance == "cosine":  # over the values that a row has
                known = np.nan_to_num(rows)
                squares = np.square(known).sum(axis=1)[:, None] * (~np.isnan(rows) @ centres.T**2)
                found = (1 - known @ centres.T / np.sqrt(np.maximum(squares, 1e-300))).clip(0)
                has_no_bmu = ~known.any(axis=1)
            else:
                middle = centres.mean(axis=0)
                found = np.nan_to_num(nan_euclidean_distances(rows - middle, centres - middle))
                has_no_bmu = np.isnan(rows).all(axis=1)
            yield np.where(has_no_bmu[:, None], np.nan, found)

    def _nearest(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        found = ((table.argmin(axis=1), table.min(axis=1)) for table in self._distances(X))
        cells, errors = map(np.concatenate, zip(*found, strict=True))
        return np.where(np.isnan(errors), -1, cells), np.nan_to_num(errors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _weights(given: Any, X: Any) -> np.ndarray:
    if given is None:
        return np.ones(X.shape[0])
    weights = check_array(given, ensure_2d=False, input_name="sample_weight")
    if weights.shape != X.shape[:1] or not weights.any():
        raise InputError(f"Expected a weight for each of {X.shape[0]} rows, and not all zero.")
    return weights
