"""What one asks of prototypes that lie on a lattice."""

from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError, check_choice
from keras_attn.lattices import Grid, Lattice
from keras_attn.models.maps.coded import Coded
from keras_attn.models.maps.prototypes import Prototypes, is_blank

_SLACK = 1e-3


class Topology(Prototypes):
    """Prototypes with neighbours."""

    @property
    def shape(self) -> Grid:
        """The map's rows and columns."""
        return self.map.shape

    @property
    def lattice(self) -> Lattice:
        return self.map.lattice

    @property
    def positions(self) -> np.ndarray:
        """Where each cell lies, (rows, columns, 2), as (down, across)."""
        return self.lattice.positions(self.shape)

    def topographic_error(self, x: Any, neighbors: int | None = None) -> float:
        """Give the share of rows whose nearest two prototypes are not adjacent.

        Args:
            x: The rows.
            neighbors: On a rectangular lattice, 8 cells are adjacent by default. With 4, those
                that touch only at a corner are not.
        """
        if self.map.cells == 1:
            return 0.0
        reach = self._reach(neighbors)
        best, known = self._apply(_nearest_two, x)
        first, second = (ops.convert_to_tensor(self.map.points[cells]) for cells in best[known].T)
        apart = ops.convert_to_numpy(self.lattice.distances(first, second, self.shape))
        return float(np.mean(apart > reach))

    def u_matrix(self, neighbors: int | None = None) -> np.ndarray:
        """Give each prototype's mean distance to those of adjacent cells, (rows, columns)."""
        self._require_training()
        prototypes = ops.convert_to_numpy(self.map.prototypes).astype("float64")
        if self.map.distance == "cosine":
            prototypes /= np.maximum(np.linalg.norm(prototypes, axis=1, keepdims=True), 1e-12)
        means = []
        for prototype, others in zip(prototypes, self._adjacency(neighbors).rows, strict=True):
            squares = np.square(prototypes[others] - prototype).sum(axis=1)
            distances = squares / 2 if self.map.distance == "cosine" else np.sqrt(squares)
            means.append(distances.sum() / max(1, len(others)))
        return np.reshape(means, self.shape)

    def _reach(self, neighbors: int | None) -> float:
        corners = len(self.lattice.outline)
        check_choice("neighbors", neighbors, (None, 4, 8) if corners == 4 else (None, corners))
        return (1 if neighbors == 4 else self.lattice.reach) + _SLACK

    def _adjacency(self, neighbors: int | None = None) -> Any:
        from scipy.spatial import KDTree

        points = self.positions.reshape(-1, 2)
        tree = KDTree(points - points.min(axis=0), boxsize=self.lattice.period(self.shape))
        near = tree.sparse_distance_matrix(tree, self._reach(neighbors), output_type="coo_matrix")
        return (near > 0).tolil()

    def top_words(self, count: int = 3, regions: Any = None) -> dict[int, list[str]]:
        """On a map of documents, give the words that set each region apart from the rest.

        Args:
            count: How many words.
            regions: A number for each cell, as from `cluster`. By default each cell is a region.
        """
        if self.vectorizer is None:
            raise InputError("Only a map with a `vectorizer` has words.")
        weights = self.codebook.reshape(self.map.cells, -1)
        regions = np.arange(self.map.cells) if regions is None else np.ravel(regions)
        usual = weights.mean(axis=0)
        return {
            int(region): [
                self.vectorizer.words[index]
                for index in np.argsort(usual - weights[regions == region].mean(axis=0))[:count]
            ]
            for region in np.unique(regions)
        }

    def get_config(self) -> Config:
        layer = self.map.get_config()
        return {
            **super().get_config(),
            **{n: layer[n] for n in ("shape", "lattice", "neighborhood")},
        }


def _nearest_two(model: Coded, has_gaps: bool, scaled: Tensor) -> tuple[Tensor, Tensor]:
    costs, codes, _ = model._costs(scaled, has_gaps)
    first = ops.argmin(costs, axis=-1)
    others = ops.where(ops.equal(ops.arange(model.map.cells), first[:, None]), float("inf"), costs)
    known = ops.logical_not(is_blank(model, scaled, codes))
    return ops.stack([first, ops.argmin(others, axis=-1)], axis=-1), known
