"""A model's way from the user's data to the space of its prototypes, and back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from operator import itemgetter
from typing import Any, Self

import keras
import numpy as np
from keras import ops, tree

from keras_attn import registry
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.backend import distributed
from keras_attn.data.batching.buckets import power_of_two
from keras_attn.data.batching.rows import Block, Rows, as_numbers
from keras_attn.data.preprocessing.tfidf import TfIdf
from keras_attn.errors import InputError
from keras_attn.layers.som import SOMLayer, add_array, split_missing
from keras_attn.models.maps.survey import Survey, refuse_huge, survey
from keras_attn.models.model import Model

SURVEYED = 4000


class Coded(Model):
    """Holds the prototypes, and how the data are named, centred and scaled to meet them.

    Keras would round the data to float32, in which timestamps a minute apart are equal. So blocks
    of rows are centred here first, in their own precision.
    """

    def __init__(
        self,
        layer: SOMLayer,
        standardize: bool = False,
        columns: Sequence[str] | None = None,
        vectorizer: TfIdf | None = None,
        table_width: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.map = layer
        self.seed = layer.seed
        self.standardize = standardize
        self.columns = None if columns is None else list(columns)
        self.vectorizer = vectorizer
        self.table_width = table_width  # lets the recipe check a new table that has no header

    def build(self, input_shape: Shape) -> None:
        if self.built:
            return
        self.row_shape = tuple(input_shape[1:])
        self.width = prod(self.row_shape)
        if self.columns is not None and len(self.columns) != self.width:
            raise InputError(f"`columns` has {len(self.columns)} names for {self.width} columns.")
        # Three float32 terms hold a float64, which not every backend has.
        self.offset = add_array(self, "offset", np.zeros((3, self.width), "float32"))
        self.scale = add_array(self, "scale", np.ones(self.width, "float32"))
        self.adapted = add_array(self, "adapted", np.zeros((), "float32"))
        self._build_map()

    def adapt(self, x: Any, sample_weight: Any = None) -> None:
        """Set the scale and the first prototypes from the data. The first `fit` does this."""
        self._adapt(self._rows(x, sample_weight))

    @property
    def codebook(self) -> np.ndarray:
        """The prototypes, in the data's units."""
        self._require_training()
        return self._decode(_numpy(self.map.prototypes)).reshape(*self._cell_axes, -1)

    def set_codebook(self, values: Any) -> None:
        """Set the prototypes, in the data's units. Under `standardize`, call `adapt` first."""
        values = as_numbers(values)
        if values.shape[:-1] != self._cell_axes:
            raise InputError(f"Expected a codebook of {self._cell_axes} rows: {values.shape}")
        flat = values.reshape(self.map.cells, -1)
        if not self._is_adapted:
            self.adapt(flat)
        codes = self._encode(ops.convert_to_tensor(self._scaler()(flat)))
        self.map.codebook.assign(ops.reshape(codes, self.map.codebook.shape))

    # What a subclass changes.

    @property
    def _cell_axes(self) -> tuple[int, ...]:
        return self.map.shape

    def _build_map(self) -> None:
        self.map.build((None, self.width))

    def _start(self, found: Survey, generator: np.random.Generator) -> None:
        """Place the first prototypes."""

    def _encode(self, scaled: Tensor) -> Tensor:
        return scaled

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        return codes * _numpy(self.scale) + _numpy(self.offset).sum(axis=0, dtype="float64")

    @property
    def _centres(self) -> bool:
        return self.standardize or self.map.distance == "euclidean"  # a shift changes cosines

    @property
    def _learns_directions(self) -> bool:
        """Whether rows are scaled to length 1. Standardized rows are not, to keep their units."""
        return self.map.distance == "cosine" and not self.standardize

    # The way in.

    @property
    def _is_adapted(self) -> bool:
        return self.built and bool(_numpy(self.adapted))

    @property
    def _block_size(self) -> int:
        """Keep a block, and its table of distances, to some tens of megabytes."""
        widest = max(self.map.cells, self.width if self.built else 1024)
        return 1 << max(4, min(12, (2**23 // widest).bit_length() - 1))

    def _rows(self, x: Any, weights: Any = None, steps: int | None = None) -> Rows:
        return Rows(x, weights, steps, self._numbers)

    def _numbers(self, x: Any) -> Any:
        if self.vectorizer is not None and (
            isinstance(x, str) or isinstance(next(iter(x), None), str)
        ):
            return self.vectorizer(x)
        if not hasattr(x, "columns"):
            return x
        given = {str(name): name for name in x.columns}  # a pandas DataFrame
        if self.columns is None and self.built:
            return x
        columns = self.columns or list(given)
        for name in columns:
            if name not in given:
                raise InputError(f"The data lack the model's column {name!r}.")
            if x[given[name]].dtype.kind not in "biuf":
                raise InputError(f"Column {name!r} does not hold numbers. Leave it out.")
        self.columns = columns
        return x[[given[name] for name in columns]].to_numpy("float64", na_value=np.nan)

    def _adapt(self, rows: Rows) -> None:
        generator = np.random.default_rng(self.seed)
        size = max(SURVEYED, self.map.cells)
        blocks = rows.peek(self._block_size)
        if not (rows.streams or self.standardize):  # any offset near the mean will do
            blocks = rows.blocks(self._block_size, rows.draw(size, generator))
        found = survey(blocks, size, generator, self.columns)
        self.build((None, *found.row_shape))
        self._check_width(found.sample)
        rest, terms = found.mean * self._centres, []
        for _ in range(3):
            terms.append(rest.astype("float32"))
            rest = rest - terms[-1]
        self.offset.assign(np.stack(terms))
        varies = self.standardize & (found.deviation > 1e-30)
        self.scale.assign(np.where(varies, found.deviation, 1).astype("float32"))
        self._refuse_huge(self._scaler()(found.sample))
        self._start(found, generator)
        self.adapted.assign(1.0)

    def _refuse_huge(self, scaled: np.ndarray) -> None:
        """Refuse a value with which a squared distance could overflow float32."""
        refuse_huge(scaled, self.columns, 4e18 / self.width**0.5)

    def _check_width(self, flat: np.ndarray) -> None:
        if flat.shape[1] != self.width:
            named = f": {', '.join(self.columns)}" if self.columns else ""
            raise InputError(
                f"Expected rows of {self.width} values{named}. Received: {flat.shape[1]}"
            )

    def _scaler(self) -> Callable[[np.ndarray], np.ndarray]:
        offset, scale = _numpy(self.offset).sum(axis=0, dtype="float64"), _numpy(self.scale)

        def scaled(values: np.ndarray) -> np.ndarray:
            flat = values.reshape(len(values), -1)
            self._check_width(flat)
            centred = flat - offset.astype(np.result_type(flat, "float32"))
            return (centred / scale if self.standardize else centred).astype("float32", copy=False)

        return scaled

    def _padded(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, Block, bool]]:
        """Give each block, its scaled rows and weights in a few fixed shapes, and any gaps."""
        scaled, size = self._scaler(), 1
        for block in blocks:
            x, weights = scaled(block.values), block.weights
            has_gaps = False
            # One quick pass clears most blocks, since NaN and huge values both spoil this sum.
            if not np.einsum("ij,ij->", x, x) < 1e37 / self.width:
                self._refuse_huge(x)
                missing = np.isnan(x)
                has_gaps, weights = bool(missing.any()), weights * ~missing.all(axis=1)
            size = max(size, power_of_two(len(x)))
            if spare := size - len(x):
                x, weights = np.pad(x, ((0, spare), (0, 0))), np.pad(weights, (0, spare))
            yield block, Block(x, weights), has_gaps

    def _costs(self, scaled: Tensor, has_gaps: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Give the costs (B, cells), the codes with 0 for a gap, and where they have values."""
        codes = self._encode(scaled)
        codes, seen = split_missing(codes) if has_gaps else (codes, None)
        return self.map.costs(codes, seen, self.map.prototypes), codes, seen

    def _run(
        self,
        function: Callable[..., Nest],
        has_gaps: bool,
        *inputs: Tensor,
        loops: bool = False,
        divides: bool = False,
    ) -> Nest:
        """Call `function(self, has_gaps, *inputs)`, compiled. If it `divides`, devices share it."""
        key, bound = (function, has_gaps), partial(function, self, has_gaps)
        if divides and distributed.cluster().devices > 1:
            compile = partial(distributed.compile_divided, bound, self)
            return self._compile_cache.get((*key, "divided"), compile)(*inputs)
        return self._compiled(key, bound, loops)(*inputs)

    def _apply(self, function: Callable[..., Nest], x: Any) -> Nest:
        """Run a function of scaled rows over all the data, and join what it gives for each."""
        self._require_training()
        parts = []
        rows = x if isinstance(x, Rows) else self._rows(x)
        for block, (scaled, _), has_gaps in self._padded(rows.blocks(self._block_size)):
            results = _numpy(self._run(function, has_gaps, scaled))
            parts.append(tree.map_structure(itemgetter(slice(len(block.weights))), results))
        return tree.map_structure(lambda *ys: np.concatenate(ys), *parts)

    def _require_training(self) -> None:
        if not self._is_adapted:
            raise InputError(f"{self.name} has no prototypes yet. Call `fit` first.")

    def get_config(self) -> Config:
        config = super().get_config()
        return {
            **{name: config[name] for name in ("name", "trainable")},
            "standardize": self.standardize,
            "columns": None if self.columns is None else list(self.columns),
            "table_width": self.table_width,
            "vectorizer": keras.saving.serialize_keras_object(self.vectorizer),
            "distance": self.map.distance,
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config = {
            name: registry.restore(name, value) if isinstance(value, dict) else value
            for name, value in config.items()
        }
        return cls(**config)


def _numpy(nest: Nest) -> Any:
    return tree.map_structure(ops.convert_to_numpy, nest)
