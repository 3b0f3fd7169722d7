"""Finding the best matching unit (BMU) of each scaled row. `encode` gives what the map compares."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from keras import ops

from keras_attn._core.types import Nest, Tensor
from keras_attn.layers.som import SOMLayer, best_matching_units, split_missing

Encode: TypeAlias = Callable[[Tensor], Tensor]


class Comparison(NamedTuple):
    costs: Tensor  # (B, cells)
    codes: Tensor  # what was compared, with 0 for a missing value
    seen: Tensor  # 1 wherever the codes had a value; None if all had
    has_no_bmu: Tensor  # marks the rows that are no nearer to one prototype than to another


def compare(layer: SOMLayer, encode: Encode, has_missing: bool, scaled: Tensor) -> Comparison:
    codes, seen = split_missing(encode(scaled)) if has_missing else (encode(scaled), None)
    has_no_bmu = ops.all(ops.isnan(scaled), axis=-1)
    if layer.distance == "cosine":
        has_no_bmu = ops.logical_or(has_no_bmu, ops.all(ops.equal(codes, 0), axis=-1))
    return Comparison(layer.costs(codes, seen, layer.prototypes), codes, seen, has_no_bmu)


def distances(layer: SOMLayer, encode: Encode, has_missing: bool, scaled: Tensor) -> Nest:
    found = compare(layer, encode, has_missing, scaled)
    return [ops.where(found.has_no_bmu[:, None], float("nan"), layer.to_distances(found.costs))]


def nearest(layer: SOMLayer, encode: Encode, has_missing: bool, scaled: Tensor) -> Nest:
    """Return each row's BMU, and its distance from it."""
    costs, codes, seen, has_no_bmu = compare(layer, encode, has_missing, scaled)
    units, errors = best_matching_units(costs)
    if layer.distance != "cosine":  # from the difference itself, which keeps its precision near 0
        delta = codes - ops.take(layer.prototypes, units, axis=0)
        errors = ops.sqrt(ops.sum(delta * (delta if seen is None else delta * seen), axis=-1))
    return units, ops.where(has_no_bmu, float("nan"), errors)


def two_nearest(layer: SOMLayer, encode: Encode, has_missing: bool, scaled: Tensor) -> Nest:
    found = compare(layer, encode, has_missing, scaled)
    first = ops.argmin(found.costs, axis=-1)
    rest = ops.where(ops.equal(ops.arange(layer.cells), first[:, None]), float("inf"), found.costs)
    return ops.stack([first, ops.argmin(rest, axis=-1)], axis=-1), found.has_no_bmu


def coordinates(costs: Tensor, has_no_bmu: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return each BMU's number or, on a lattice, its row and column. Without one it is -1."""
    units = best_matching_units(costs)[0]
    if len(shape) == 1:
        return ops.where(has_no_bmu, -1, units)
    return ops.where(has_no_bmu[:, None], -1, ops.stack([units // shape[1], units % shape[1]], -1))
