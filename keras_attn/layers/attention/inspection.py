"""Extracting the attention weights of a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.types import Tensor
from keras_attn.backend import keras_internals
from keras_attn.errors import InputError

_Records = list[tuple[keras.Layer, Tensor]]
_records: ContextVar[_Records | None] = ContextVar("attention_records", default=None)


def attention_weights(model: keras.Layer, x: Any) -> dict[str, np.ndarray]:
    """Run a model on one batch, and collect the weights of every attention layer in it.

    ```python
    model = keras.Sequential([keras.Input((5, 8)), ka.SelfAttention(2, name="look")])
    weights = ka.attention_weights(model, np.ones((1, 5, 8)))
    assert weights["look"].shape == (1, 2, 5, 5)
    ```

    Args:
        model: A model or layer that holds attention layers of this package.
        x: One batch of inputs, as the model takes them.

    Returns:
        The attention weights by layer name, each (B, Tq, Tv) or (B, heads, Tq, Tv) for sequences of
            queries and values. A layer inside others is `"outer/inner/layer"`; a layer's second and
            later calls are `"layer:2"` and so on.

    Raises:
        InputError: If the model calls no such layer outside a compiled loop.
    """
    records: _Records = []
    with recording(records):
        model(tree.map_structure(ops.convert_to_tensor, _as_arrays(x)), training=False)
    paths = {id(model): model.name, **dict(reversed(list(_paths(model))))}
    calls: dict[str, int] = {}
    found = {}
    for layer, weights in records:
        path = paths.get(id(layer), layer.name)
        calls[path] = calls.get(path, 0) + 1
        found[path if calls[path] == 1 else f"{path}:{calls[path]}"] = ops.convert_to_numpy(weights)
    if not found:
        raise InputError(
            f"{model.name} called no attention layer of keras_attn outside a compiled loop. "
            "Within one, return the weights that `step` gives. An `NTMCell` has its `trace`."
        )
    return found


@contextmanager
def recording(records: _Records | None) -> Iterator[None]:
    """Collect weights in `records`; with None, collect nothing, as inside a traced loop."""
    token = _records.set(records)
    try:
        yield
    finally:
        _records.reset(token)


def is_recording() -> bool:
    return _records.get() is not None


def record(layer: keras.Layer, weights: Tensor) -> None:
    # Weights cannot leave a compiled loop, such as `ops.scan` or `ops.while_loop` on JAX.
    if (records := _records.get()) is not None and not backend.is_traced(weights):
        records.append((layer, weights))


def _as_arrays(x: Any) -> Any:
    """Read a plain list of numbers as one input, not as many."""
    is_plain = isinstance(x, list) and all(isinstance(n, int | float) for n in tree.flatten(x))
    return np.asarray(x) if is_plain else x


def _paths(layer: keras.Layer, prefix: str = "") -> Iterator[tuple[int, str]]:
    children = getattr(layer, "layers", None) or keras_internals.sublayers(layer, recursive=False)
    for child in children:
        yield id(child), prefix + child.name
        yield from _paths(child, f"{prefix}{child.name}/")
