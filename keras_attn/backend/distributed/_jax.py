"""`keras.distribution`. A step is one program for all devices, and the compiler divides it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from keras.distribution import DataParallel, TensorLayout

from keras_attn import backend
from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.backend.distributed.whole import CURRENT, Cluster, Whole
from keras_attn.errors import InputError

_NAMES = [f"KERAS_DISTRIBUTION_{end}" for end in ("JOB_ADDRESSES", "NUM_PROCESSES", "PROCESS_ID")]


@contextmanager
def scope() -> Iterator[None]:
    joins = any(map(os.environ.get, _NAMES)) and not jax.distributed.is_initialized()
    if joins:
        # Keras' own `initialize` lets JAX ask the machine's surroundings for a cluster.
        jax.distributed.initialize(*_address_book(), cluster_detection_method="deactivate")
    with DataParallel().scope():
        yield
    if joins:
        jax.distributed.shutdown()  # together, so that each may then take its own time


def _address_book() -> tuple[str, int, int]:
    addresses, count, index = given = [os.environ.get(name, "") for name in _NAMES]
    if not (":" in addresses and count.isdigit() and index.isdigit() and int(index) < int(count)):
        raise InputError(
            f"Expected HOST:PORT in {_NAMES[0]}, a count in {_NAMES[1]}, and a number below it "
            f"in {_NAMES[2]}. Received: {given}"
        )
    return addresses.split(",")[0], int(count), int(index)


def cluster() -> Cluster:
    if (distribution := keras.distribution.distribution()) is None:
        return Cluster()
    return Cluster(distribution.device_mesh.devices.size, jax.process_count(), jax.process_index())


def gather(number: int) -> list[int]:
    return multihost_utils.process_allgather(np.int32(number)).ravel().tolist()


class _WholeBatches(DataParallel):
    """Hands every device the whole batch: JAX divides unevenly only inside a compiled step."""

    def get_data_layout(self, data_shape: Shape) -> TensorLayout:
        return TensorLayout([None] * len(data_shape), self.device_mesh)


def adopt(model: keras.Model) -> None:
    given = keras.distribution.distribution()
    # Without `auto_shard_dataset`, each process brings rows of its own.
    if not (isinstance(given, DataParallel) and given.auto_shard_dataset):
        return
    whole = _WholeBatches(given.device_mesh, auto_shard_dataset=False)
    for name in ("fit", "evaluate", "predict"):
        setattr(model, name, whole.scope()(getattr(model, name)))
    for name in ("train_step", "test_step"):
        setattr(model, name, _dividing(getattr(model, name), given))


class _Divided(Whole):
    """Divides noise as well, or a generator, which reads nothing else, would run on every row."""

    def __init__(self, distribution: DataParallel) -> None:
        self._distribution = distribution

    def flat(self, x: Tensor) -> Tensor:
        return x

    def draw(self, sample: Callable[..., Tensor], shape: Any, seed: Any, axis: int = 0) -> Tensor:
        return _by_rows(self._distribution, sample(shape, seed=seed), axis)


def _dividing(step: Callable[[Nest, Nest], Nest], distribution: DataParallel) -> Any:
    @wraps(step)
    def divided(state: Nest, data: Nest) -> Nest:
        token = CURRENT.set(_Divided(distribution))
        try:
            return step(state, jax.tree.map(partial(_by_rows, distribution), data))
        finally:
            CURRENT.reset(token)

    return divided


def _by_rows(distribution: DataParallel, x: Tensor, axis: int = 0) -> Tensor:
    layout = TensorLayout([None] * axis + [distribution.batch_dim_name], distribution.device_mesh)
    return keras.distribution.distribute_tensor(x, layout) if backend.is_traced(x) else x


def compile_divided(function: Callable[..., Nest], layer: keras.Layer) -> Callable[..., Nest]:
    distribution = keras.distribution.distribution()
    everywhere = TensorLayout([], distribution.device_mesh).backend_layout

    def divided(rows: Nest, *others: Nest) -> Nest:
        found = function(jax.tree.map(partial(_by_rows, distribution), rows), *others)
        return jax.lax.with_sharding_constraint(found, everywhere)

    return backend.compile_inference(divided, layer)
