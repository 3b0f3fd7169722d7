"""What every map can do once it is trained, and how it scales its data."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from keras import ops

from keras_attn import registry
from keras_attn._core.arrays import GrowingArray
from keras_attn._core.plugin import config_of
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.batching.rows import Rows, as_numbers
from keras_attn.data.preprocessing.scaling import Scaler
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.tfidf import TfIdf
from keras_attn.errors import InputError, check_choice
from keras_attn.lattices import Grid, Lattice
from keras_attn.layers.som import SOMLayer, add_array
from keras_attn.models.base import Model, input_spec
from keras_attn.models.fit_arguments import refuse
from keras_attn.models.som import (
    analysis,
    anomaly,
    classes,
    initialization,
    inputs,
    profiles,
    search,
    segmentation,
)
from keras_attn.models.som.embedder import Embedder
from keras_attn.models.som.initialization import ColumnStatistics


class _NoLattice(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` tells a map from competitive learning."""


class PrototypeModel(Model):
    """Assigns each row to its best matching unit (BMU), the cell with the nearest prototype.

    Rows `x` come in any form that `fit` takes, with NaN for missing values. A row has no BMU if it
    has no value, or only zeros under the cosine distance. Every query raises `InputError` if the
    model is not trained yet, or the rows do not have its columns.

    Attributes:
        labels: After `calibrate`, each cell's class, as a flat list with None for no class.
        segments: After `segment`, each cell's segment, as a flat list.
        table_encoder: The `TableEncoder`, if the map has one. Its features are then the columns of
            `codebook`, and of rows that are given as arrays.
    """

    label_map, purity = classes.label_map, classes.purity
    calibrate, classify = classes.calibrate, classes.classify
    segment, assign, profile = segmentation.segment, segmentation.assign, profiles.profile
    calibrate_anomalies, anomalies = anomaly.calibrate_anomalies, anomaly.anomalies

    _has_lattice = True
    _needs_shape = False  # until it sees its data
    _refused_by_compile: tuple[str, ...] = ("loss", "loss_weights", "metrics", "weighted_metrics")

    def __init__(
        self,
        layer: SOMLayer,
        standardize: bool | str = False,
        columns: Sequence[str] | None = None,
        vectorizer: TfIdf | None = None,
        table_width: int | None = None,
        labels: list[Any] | None = None,
        table_encoder: TableEncoder | None = None,
        *,
        column_weights: Mapping[Any, float] | None = None,
        embedder: Embedder | None = None,
        segments: list[int] | None = None,
        training_hits: list[float] | None = None,
        anomaly_reference: Config | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.map, self.seed, self.standardize = layer, layer.seed, standardize
        self.columns = None if columns is None else list(columns)
        self.vectorizer, self.labels = vectorizer, labels
        self.table_width = table_width  # lets the recipe check a new table that has no header
        if isinstance(standardize, str):
            check_choice("standardize", standardize, (False, True, "robust"))
        self.column_weights = initialization.check_weights(column_weights)
        self.embedder, self.segments = embedder, segments
        self.training_hits, self.anomaly_reference = training_hits, anomaly_reference
        self._use_encoder(table_encoder)

    def _use_encoder(self, encoder: TableEncoder | None) -> None:
        self.table_encoder = encoder
        if encoder is not None:
            self.columns, self.standardize = encoder.scaling.names, self.standardize or True

    def _set_shape(self, shape: Grid) -> None:
        self.map._set_shape(shape)
        self._needs_shape = False

    def _forget_analysis(self) -> None:
        """Drop what was measured on the prototypes, which are about to move."""
        self.segments = self.training_hits = self.anomaly_reference = None

    def build(self, input_shape: Shape) -> None:
        if self.built:
            return
        if self._needs_shape:
            self._require_training()
        self.row_shape = tuple(input_shape[1:])
        self.width = prod(self.row_shape)
        if self.columns is not None and len(self.columns) != self.width:
            raise InputError(f"`columns` has {len(self.columns)} names for {self.width} columns.")
        self.offset = add_array(self, "offset", np.zeros((3, self.width), "float32"))
        self.scale = add_array(self, "scale", np.ones(self.width, "float32"))
        self.adapted = add_array(self, "adapted", np.zeros((), "float32"))
        self._build_map()

    def adapt(self, x: Any, sample_weight: Any = None) -> None:
        """Set the scaling and the initial prototypes from the data. The first `fit` does this.

        Args:
            x: The rows.
            sample_weight: The weight of each row.
        """
        initialization.adapt(self, self._rows(x, sample_weight))

    @property
    def codebook(self) -> np.ndarray:
        """The prototypes, in the data's units."""
        self._require_training()
        return self._decode(ops.convert_to_numpy(self.map.prototypes)).reshape(*self._cell_axes, -1)

    def set_codebook(self, values: Any) -> None:
        """Set the prototypes. Under `standardize`, call `adapt` first.

        Args:
            values: Shaped like `codebook`, in the data's units.

        Raises:
            InputError: If there is not one for each cell.
        """
        values = as_numbers(values)
        if self._needs_shape and values.ndim == 3:
            self._set_shape(values.shape[:2])
        if values.shape[:-1] != self._cell_axes:
            raise InputError(
                f"Expected a codebook of {self._cell_axes} rows. Received: {values.shape}"
            )
        flat = values.reshape(self.map.cells, -1)
        if not self._is_adapted:
            self.adapt(flat)
        self._forget_analysis()
        codes = self._encode(ops.convert_to_tensor(self._scale(flat)))
        self.map.codebook.assign(ops.reshape(codes, self.map.codebook.shape))

    def call(self, x: Tensor) -> Tensor:
        """Find the BMUs inside a graph, in float32.

        Args:
            x: A batch of rows.

        Returns:
            As from `predict`.
        """
        match = search.compare(self.map, self._encode, True, self._scale_tensor(x))
        return search.coordinates(match.costs, match.has_no_bmu, self._cell_axes)

    def predict(self, x: Any, batch_size: Any = None, verbose: Any = 0, steps: Any = None) -> Any:
        """Find each row's BMU.

        Args:
            x: The rows.
            batch_size: Unused, since the model sizes its own blocks.
            verbose: Unused, since it shows no progress.
            steps: How many batches to take from a data set.

        Returns:
            (n, 2) as (row, column) on a lattice, and otherwise (n,). A row with no BMU gets -1.
        """
        units, errors = self._search(search.nearest, self._rows(x, steps=steps))
        places = np.stack(np.unravel_index(units, self._cell_axes), axis=-1)
        places[np.isnan(errors)] = -1
        return places if len(self._cell_axes) > 1 else places[:, 0]

    def distances(self, x: Any) -> np.ndarray:
        """Compute the distance from each row to each prototype.

        Args:
            x: The rows.

        Returns:
            (n, cells), with the cells row by row of the map.
        """
        return self._search(search.distances, x)[0]

    def quantization_error(self, x: Any, per_row: bool = False) -> Any:
        """Compute the distance to the BMU, in scaled units under `standardize`.

        Args:
            x: The rows.
            per_row: Return each row's distance, which is NaN if it has no BMU.

        Returns:
            The mean distance, or (n,) distances.
        """
        errors = self._search(search.nearest, x)[1]
        return errors if per_row else float(np.nanmean(errors, dtype="float64"))

    def anomaly_scores(self, x: Any, reference: Any = None) -> np.ndarray:
        """Score how unusual each row is. `anomalies` also allows for gaps, and names the causes.

        Args:
            x: The rows.
            reference: Usual rows to compare with, such as the training data.

        Returns:
            (n,) distances to the BMU or, with `reference`, the share of its rows that are nearer.
        """
        errors = self.quantization_error(x, per_row=True)
        if reference is None:
            return errors
        return analysis.ranks_among(errors, self.quantization_error(reference, per_row=True))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Replace each row by its BMU's prototype, as in vector quantization.

        Args:
            x: The rows.

        Returns:
            An array shaped like `x`, with NaN for a row that has no BMU.
        """
        units, errors = self._search(search.nearest, x)
        rows = self.codebook.reshape(-1, *self.row_shape)[units]
        rows[np.isnan(errors)] = np.nan
        return rows

    def impute(self, x: Any) -> Any:
        """Fill each missing value from the row's BMU, or with the mean if it has none.

        Args:
            x: The rows.

        Returns:
            An array shaped like `x`, or a DataFrame if `x` is one.
        """
        values = self._rows(x).as_array()
        filled = self.reconstruct(values).reshape(values.shape)
        filled = analysis.fill_missing(values, filled, self.codebook, self._learns_directions)
        if not hasattr(x, "columns"):
            return filled
        if self.table_encoder is not None:
            return analysis.fill_frame(x, self.table_encoder.from_features(filled, clip=True))
        return analysis.fill_frame(x, pd.DataFrame(filled, columns=self.columns or x.columns))

    def hits(self, x: Any) -> np.ndarray:
        """Count the rows of which each cell is the BMU.

        Args:
            x: The rows.

        Returns:
            The counts, shaped like the map.
        """
        units, errors = self._search(search.nearest, x)
        counts = np.bincount(units[~np.isnan(errors)], minlength=self.map.cells)
        return counts.reshape(self._cell_axes)

    def cluster(self, k: int) -> np.ndarray:
        """Group the prototypes by Ward's method. On a lattice, each group is connected.

        Args:
            k: The number of groups, at most that of the cells.

        Returns:
            Each cell's group, from 0 to k - 1, shaped like the map.

        Raises:
            InputError: If `k` is out of range.
        """
        self._require_training()
        connectivity = analysis.adjacency(self.map) if self._has_lattice else None
        return analysis.ward_clusters(self.map, k, connectivity).reshape(self._cell_axes)

    # On a lattice.

    @property
    def shape(self) -> Grid:
        """The map's rows and columns."""
        return self._on_lattice().shape

    @property
    def lattice(self) -> Lattice:
        """How the cells are arranged."""
        return self._on_lattice().lattice

    @property
    def positions(self) -> np.ndarray:
        """Where each cell lies, (rows, columns, 2), as (down, across)."""
        return self.lattice.positions(self.shape)

    def topographic_error(self, x: Any, neighbors: int | None = None) -> float:
        """Measure how well the lattice preserves the data's neighbourhoods.

        Args:
            x: The rows.
            neighbors: On a rectangular lattice 8 cells are adjacent. With 4, the corners are not.

        Returns:
            The share of rows whose nearest two prototypes are not adjacent.
        """
        if self._on_lattice().cells == 1:
            return 0.0
        two_best, has_no_bmu = self._search(search.two_nearest, x)
        return analysis.topographic_error(self.map, two_best[~has_no_bmu], neighbors)

    def u_matrix(self, neighbors: int | None = None) -> np.ndarray:
        """Compute the unified distance matrix (U-matrix).

        Args:
            neighbors: On a rectangular lattice 8 cells are adjacent. With 4, the corners are not.

        Returns:
            Each prototype's mean distance to those of the adjacent cells, (rows, columns).
        """
        self._require_training()
        return analysis.u_matrix(self._on_lattice(), neighbors)

    def top_words(self, count: int = 3, regions: Any = None) -> dict[int, list[str]]:
        """On a map of documents, find the words that set each region apart from the rest.

        Args:
            count: How many words.
            regions: A number for each cell, as from `cluster`. By default each cell is a region.

        Returns:
            The words, by the number of the region.

        Raises:
            InputError: If the map has no `vectorizer`.
        """
        if self.vectorizer is None:
            raise InputError("Only a map with a `vectorizer` has words.")
        weights = self.codebook.reshape(self.map.cells, -1)
        return analysis.top_words(weights, self.vectorizer.words, regions, count)

    def _on_lattice(self) -> SOMLayer:
        if not self._has_lattice:
            raise _NoLattice(f"{type(self).__name__} has no lattice. Use `SOM`.")
        if self._needs_shape:
            self._require_training()
        return self.map

    # Keras' arguments.

    def _prepare_compile(self, options: Config) -> Config:
        reason = "it has no targets, and logs its own loss."
        refuse(self, reason, **{name: options.get(name) for name in self._refused_by_compile})
        return options

    def compile_from_config(self, config: Config) -> None:  # a saved file may have any of those
        super().compile_from_config(config | dict.fromkeys(self._refused_by_compile))

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Quantize the dense layers of a `DeepSOM`, as in Keras. The other maps refuse.

        Args:
            *args: Keras' arguments, starting with the mode, such as `"int8"`.
            **kwargs: The same arguments, by name.
        """
        if all(layer in (self.map, self.embedder) for layer in self.layers):
            name = type(self).__name__
            raise InputError(f"{name} has no dense layer to quantize. Its distances need float32.")
        super().quantize(*args, **kwargs)

    def _input_specs(self) -> list[keras.InputSpec]:
        return [input_spec("rows", self.row_shape)]

    # What `DeepSOM` changes.

    def _build_map(self) -> None:
        self.map.build((None, self.width))

    def _initial_prototypes(self, found: ColumnStatistics, generator: np.random.Generator) -> Any:
        sample = self._scale(np.where(np.isnan(found.sample), found.mean, found.sample))
        sample = inputs.unit_rows(sample) if self._learns_directions else sample
        if self.init == "pca":
            return initialization.principal_plane(sample, found.weights, self.map.points, generator)
        return initialization.distinct_rows(sample, self.map.cells)

    def _encode(self, scaled: Tensor) -> Tensor:
        return scaled

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        return self._scaler().inverse_transform(codes)

    @property
    def _centres(self) -> bool:
        # A shift changes cosines.
        return bool(self.standardize) or self.map.distance == "euclidean"

    @property
    def _learns_directions(self) -> bool:
        """Whether rows are scaled to length 1. Standardized rows are not, to keep their units."""
        return self.map.distance == "cosine" and not self.standardize

    # From the data to the prototypes.

    @property
    def _cell_axes(self) -> tuple[int, ...]:
        return self.map.shape if self._has_lattice else (self.map.cells,)

    @property
    def _is_adapted(self) -> bool:
        return self.built and bool(ops.convert_to_numpy(self.adapted))

    @property
    def _block_size(self) -> int:
        """Keep a block, and its table of distances, to some tens of megabytes."""
        widest = max(self.map.cells, self.width if self.built else 1024)
        return 1 << max(4, min(12, (2**23 // widest).bit_length() - 1))

    def _rows(self, x: Any, weights: Any = None, steps: int | None = None) -> Rows:
        return Rows(x, weights, steps, self._numbers)

    def _numbers(self, x: Any) -> Any:
        if self.vectorizer is not None and inputs.is_text(x):
            return self.vectorizer(x)
        if self.embedder is not None and self.embedder.takes(x):
            return self.embedder.embed(x)
        if not hasattr(x, "columns") or (self.columns is None and self.built):
            return x
        if self.table_encoder is None and not self.built:
            self._use_encoder(inputs.make_encoder(x, self.columns))
        if self.table_encoder is not None:
            return self.table_encoder.features(x)
        values, self.columns = inputs.select_columns(x, self.columns)
        return values

    def _feature_columns(self) -> list[Any]:
        """Name the user's column from which each feature comes. An array's are numbers from 0."""
        if self.table_encoder is not None:
            return self.table_encoder.feature_columns
        return [*(self.vectorizer.words if self.vectorizer else self.columns or range(self.width))]

    def _scaler(self) -> Scaler:
        is_scaled = self.standardize or self.column_weights
        mean = ops.convert_to_numpy(self.offset).sum(axis=0, dtype="float64")
        return Scaler(mean, ops.convert_to_numpy(self.scale) if is_scaled else None)

    def _scale(self, values: np.ndarray) -> np.ndarray:
        return self._scaler().transform(inputs.flatten(values, self.width, self.columns))

    def _scale_tensor(self, x: Tensor) -> Tensor:
        flat = ops.reshape(ops.cast(x, "float32"), (-1, self.width))
        return (flat - self.offset[0] - self.offset[1]) / self.scale

    def _search(self, function: Callable[..., Nest], x: Any) -> Nest:
        """Run a function of `search.py` over all the rows, and concatenate its results."""
        self._require_training()
        rows = x if isinstance(x, Rows) else self._rows(x)
        results: dict[int, GrowingArray] = defaultdict(GrowingArray)
        blocks = inputs.scale_blocks(rows.blocks(self._block_size), self._scaler(), self.columns)
        for block, scaled, has_missing in blocks:
            bound = partial(function, self.map, self._encode, has_missing)
            found = self._compiled((function.__name__, has_missing), bound)(scaled.values)
            for index, part in enumerate(found):
                results[index].extend(part, len(block.weights))
        return [column.result() for column in results.values()]

    def _require_training(self) -> None:
        if not self._is_adapted:
            raise InputError(f"This {type(self).__name__} has no prototypes yet. Call `fit` first.")

    def get_config(self) -> Config:
        config, layer = super().get_config(), self.map.get_config()
        of_the_map = ("shape", "lattice", "neighborhood") if self._has_lattice else ()
        own = ["standardize", "columns", "table_width", "vectorizer", "seed", "labels"]
        own += ["table_encoder", "column_weights", "embedder", "segments", "training_hits"]
        return {
            **{name: config[name] for name in ("name", "trainable", "schema")},
            **{name: layer[name] for name in ("distance", *of_the_map)},
            **config_of(self, *own, "anomaly_reference"),
            **({"shape": None} if self._needs_shape else {}),
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        parts = {
            name: registry.restore(name, x)
            for name, x in config.items()
            if type(x) is dict and "class_name" in x
        }
        return super().from_config(config | parts)
