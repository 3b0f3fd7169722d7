"""What one asks of trained prototypes, with or without a lattice."""

from collections import Counter, defaultdict
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Config, Tensor
from keras_attn.data.batching.rows import Rows
from keras_attn.errors import InputError
from keras_attn.layers.som import SOMLayer, best_matching_units
from keras_attn.models.fit_arguments import by_name, list_callbacks, refuse
from keras_attn.models.maps.coded import Coded
from keras_attn.models.model import batch_of


class Prototypes(Coded):
    """A model that gives each row its nearest prototype, the winner.

    Attributes:
        labels: After `calibrate`, each cell's class, as a flat list with None for no class.
    """

    _refused_by_compile: tuple[str, ...] = ("loss", "loss_weights", "metrics", "weighted_metrics")

    def __init__(self, layer: SOMLayer, labels: list[Any] | None = None, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.labels = labels

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """As in Keras, but the model has its own loss and takes no metrics."""
        options = by_name(keras.Model.compile, args, kwargs)
        reason = "it has no targets, and logs its own loss."
        refuse(self, reason, **{name: options.get(name) for name in self._refused_by_compile})
        super().compile(**options)

    def compile_from_config(self, config: Config) -> None:  # Keras' skips a custom `compile`
        config = {**config, **dict.fromkeys(self._refused_by_compile)}  # a saved file may have any
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None and self.built:
            self.optimizer.build(self.trainable_variables)

    def call(self, x: Tensor) -> Tensor:
        """Give the winners as `predict` does, for use inside a graph, in float32."""
        costs, codes, _ = self._costs(scaled := self._scale_tensor(x), True)
        return self._places(costs, is_blank(self, scaled, codes))

    def _served_inputs(self) -> list[keras.InputSpec]:
        return [batch_of("rows", self.row_shape)]

    def _places(self, distances: Tensor, blank: Tensor) -> Tensor:
        winners = best_matching_units(distances)[0]
        if len(self._cell_axes) == 1:
            return ops.where(blank, -1, winners)
        places = ops.stack([winners // self.map.shape[1], winners % self.map.shape[1]], axis=-1)
        return ops.where(blank[:, None], -1, places)

    def _scale_tensor(self, x: Tensor) -> Tensor:
        flat = ops.reshape(ops.cast(x, "float32"), (-1, self.width))
        return (flat - self.offset[0] - self.offset[1]) / self.scale

    def predict(self, x: Any, batch_size: Any = None, verbose: Any = 0, steps: Any = None) -> Any:
        """Give each row's winner: (n, 2) as (row, column) on a map, and otherwise (n,).

        A row with nothing to go on gets -1: one with no value, or only zeros under the cosine.
        """
        winners, errors = self._apply(_nearest, self._rows(x, steps=steps))
        places = np.stack(np.unravel_index(winners, self._cell_axes), axis=-1)
        places[np.isnan(errors)] = -1
        return places if len(self._cell_axes) > 1 else places[:, 0]

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Give the quantization error, weighted by any `sample_weight`. `y` is ignored.

        Of Keras' other arguments it takes `batch_size`, `steps`, `callbacks` and `verbose`.
        """
        if unknown := kwargs.keys() - {"batch_size", "steps", "callbacks", "verbose"}:
            raise TypeError(f"evaluate() got an unexpected keyword argument {unknown.pop()!r}")
        hooks = keras.callbacks.CallbackList(list_callbacks(kwargs.get("callbacks")), model=self)
        hooks.on_test_begin()
        rows = self._rows(x, sample_weight, kwargs.get("steps"))
        error = self._mean_error(rows, kwargs.get("batch_size"))
        hooks.on_test_end(logs := {"loss": error, "quantization_error": error})
        return logs if return_dict else error

    def _mean_error(self, rows: Rows, batch_size: int | None = None) -> float:
        self._require_training()
        total = weight = 0.0
        for block in rows.blocks(batch_size or self._block_size):
            errors = self.quantization_error(block.values, per_row=True).astype("float64")
            known = ~np.isnan(errors)
            total += errors[known] @ block.weights[known]
            weight += block.weights[known].sum(dtype="float64")
        return float(total / weight) if weight else float("nan")

    def distances(self, x: Any) -> np.ndarray:
        """Give the distance from each row to each prototype, (n, cells), row by row of the map."""
        return self._apply(_distances, x)

    def quantization_error(self, x: Any, per_row: bool = False) -> Any:
        """Give the mean distance to the winner, in scaled units under `standardize`.

        With `per_row`, give each row's, which is NaN for a row that has no winner.
        """
        errors = self._apply(_nearest, x)[1]
        return errors if per_row else float(np.nanmean(errors, dtype="float64"))

    def anomaly_scores(self, x: Any, reference: Any = None) -> np.ndarray:
        """Give each row's distance to its winner.

        With `reference`, such as the training data, give instead the share of its rows that lie
        nearer to their own winners: above 0.99 is stranger than 99% of them.
        """
        errors = self.quantization_error(x, per_row=True)
        if reference is None:
            return errors
        usual = np.sort(self.quantization_error(reference, per_row=True))
        shares = np.searchsorted(usual, errors) / np.count_nonzero(~np.isnan(usual))
        return np.where(np.isnan(errors), np.nan, shares)

    def reconstruct(self, x: Any) -> np.ndarray:
        """Replace each row by its winner's prototype, or by NaN if it has no winner."""
        winners, errors = self._apply(_nearest, x)
        rows = self.codebook.reshape(-1, *self.row_shape)[winners]
        rows[np.isnan(errors)] = np.nan
        return rows

    def impute(self, x: Any) -> Any:
        """Fill each missing value from the row's winner, or with the mean if it has no winner.

        A DataFrame comes back as one, with its own columns.
        """
        values = np.concatenate([block.values for block in self._rows(x).blocks(2**20)])
        filled = self.reconstruct(values).reshape(values.shape)
        if self._learns_directions:
            filled = _stretched(filled, values)
        mean = self.codebook.reshape(self.map.cells, *values.shape[1:]).mean(axis=0)
        filled = np.where(np.isnan(values), np.where(np.isnan(filled), mean, filled), values)
        if not hasattr(x, "columns"):
            return filled
        frame, names = x.copy(), {str(name): name for name in x.columns}
        for name, column, before in zip(self.columns or names, filled.T, values.T, strict=True):
            if np.isnan(before).any():
                frame[names[name]] = column
        return frame

    def hits(self, x: Any) -> np.ndarray:
        """Count the rows that each cell wins."""
        winners, errors = self._apply(_nearest, x)
        counts = np.bincount(winners[~np.isnan(errors)], minlength=self.map.cells)
        return counts.reshape(self._cell_axes)

    def label_map(self, x: Any, y: Any) -> np.ndarray:
        """Give the commonest class in each cell, and None for a cell that wins no row."""
        labels = np.full(self.map.cells, None)
        for cell, counts in self._count_classes(x, y).items():
            labels[cell] = counts.most_common(1)[0][0]
        return labels.reshape(self._cell_axes)

    def purity(self, x: Any, y: Any) -> float:
        """Give the share of rows that have the commonest class of their cell."""
        cells = self._count_classes(x, y).values()
        return sum(max(counts.values()) for counts in cells) / sum(c.total() for c in cells)

    def calibrate(self, x: Any, y: Any) -> None:
        """Remember `label_map(x, y)` for `classify`. It is saved with the model."""
        self.labels = self.label_map(x, y).ravel().tolist()

    def classify(self, x: Any) -> np.ndarray:
        """Give each row the class of the nearest prototype that has one. See `calibrate`.

        A row with no winner gets None.
        """
        if self.labels is None:
            raise InputError("The cells have no classes yet. Call `calibrate(x, y)` first.")
        cells = [cell for cell, label in enumerate(self.labels) if label is not None]
        tables = (
            self.distances(b.values)[:, cells] for b in self._rows(x).blocks(self._block_size)
        )
        nearest = np.concatenate(
            [np.where(np.isnan(t[:, 0]), -1, t.argmin(axis=1)) for t in tables]
        )
        classes = np.array([self.labels[cell] for cell in cells])[nearest]
        return np.where(nearest < 0, np.array(None), classes) if (nearest < 0).any() else classes

    def cluster(self, k: int) -> np.ndarray:
        """Group the prototypes by Ward's method, and give each cell's group, from 0 to k - 1."""
        from sklearn.cluster import AgglomerativeClustering
        from sklearn.preprocessing import normalize

        self._require_training()
        if not 1 <= k <= self.map.cells:
            raise InputError(f"`k` must be from 1 to the {self.map.cells} cells. Received: {k}")
        if k == 1:
            return np.zeros(self._cell_axes, int)
        points = ops.convert_to_numpy(self.map.prototypes)
        points = normalize(points) if self.map.distance == "cosine" else points
        grouping = AgglomerativeClustering(k, connectivity=self._adjacency())
        return grouping.fit_predict(points).reshape(self._cell_axes)

    def _adjacency(self) -> Any:
        """Give which cells may join a group, as a sparse matrix; None lets any."""
        return None

    def _count_classes(self, x: Any, y: Any) -> dict[int, Counter]:
        winners, errors = self._apply(_nearest, x)
        y = ops.convert_to_numpy(y) if ops.is_tensor(y) else np.asarray(y, dtype=object)
        if y.shape not in ((len(winners),), (len(winners), 1)):
            raise InputError(f"Expected a class for each of {len(winners)} rows: {y.shape}")
        cells: dict[int, Counter] = defaultdict(Counter)
        for cell, error, label in zip(winners.tolist(), errors, y.ravel().tolist(), strict=True):
            if label is not None and label == label and not np.isnan(error):  # a NaN is no class
                cells[cell][label.item() if isinstance(label, np.generic) else label] += 1
        if not cells:
            raise InputError("No row has both a value and a class.")
        return cells

    def get_config(self) -> Config:
        return {**super().get_config(), "labels": None if self.labels is None else [*self.labels]}


def _stretched(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Scale each direction to fit its row's known values, by least squares."""
    axes = tuple(range(1, rows.ndim))
    overlap = np.nansum(directions * rows, axes, keepdims=True)
    length = np.sum(np.square(directions) * ~np.isnan(rows), axes, keepdims=True)
    return directions * overlap / np.maximum(length, 1e-30)


def _distances(model: Coded, has_gaps: bool, scaled: Tensor) -> Tensor:
    costs, codes, _ = model._costs(scaled, has_gaps)
    blank = is_blank(model, scaled, codes)[:, None]
    return ops.where(blank, float("nan"), model.map.to_distances(costs))


def _nearest(model: Coded, has_gaps: bool, scaled: Tensor) -> tuple[Tensor, Tensor]:
    costs, codes, seen = model._costs(scaled, has_gaps)
    winners, errors = best_matching_units(costs)
    if (
        model.map.distance != "cosine"
    ):  # from the difference itself, which keeps its precision near 0
        gaps = codes - ops.take(model.map.prototypes, winners, axis=0)
        errors = ops.sqrt(ops.sum(gaps * (gaps if seen is None else gaps * seen), axis=-1))
    return winners, ops.where(is_blank(model, scaled, codes), float("nan"), errors)


def is_blank(model: Coded, scaled: Tensor, codes: Tensor) -> Tensor:
    """Mark the rows that are no nearer to one prototype than to another."""
    blank = ops.all(ops.isnan(scaled), axis=-1)
    if model.map.distance == "cosine":
        blank = ops.logical_or(blank, ops.all(ops.equal(codes, 0), axis=-1))
    return blank
