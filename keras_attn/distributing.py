"""Training on several devices and machines."""

import json
import random
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import keras

from keras_attn.backend import distributed
from keras_attn.backend.distributed.whole import Cluster
from keras_attn.errors import InputError

__all__ = ["Result", "adopt", "check_same", "distribute", "is_first", "outside"]

Result = TypeVar("Result")


@contextmanager
def distribute() -> Iterator[Cluster]:
    """Train on all local devices, and on the other machines that the environment names.

    Build, compile and `fit` inside it, with the same data in every process. Batch sizes stay those
    of the whole batch. Several processes must enter it before they compute anything.

    Yields:
        The numbers of `devices` and `processes`, and this one's number, `process`, from 0.
    """
    with distributed.scope():
        if _differing_processes(random.getstate()):  # they must all start and shuffle alike
            keras.utils.set_random_seed(distributed.gather(random.randrange(2**30))[0])
        yield distributed.cluster()


def adopt(model: keras.Model) -> keras.Model:
    """Make any other Keras model, built inside `distribute`, split batches as the package's do."""
    distributed.adopt(model)
    if distributed.cluster().processes > 1:
        # Keras makes variables while it saves, and in the scope that would take every process.
        model.save = partial(outside, model.save)
        model.save_weights = partial(outside, model.save_weights)
    return model


def outside(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Call a function as if `distribute` were not open, such as to load a model on one device."""
    if distributed.cluster().devices == 1:
        return function(*args, **kwargs)
    with ThreadPoolExecutor(1) as pool:  # a scope holds only in the thread that opened it
        return pool.submit(function, *args, **kwargs).result()


def is_first() -> bool:
    """Say whether this is the process that writes files: the first, or the only one."""
    return distributed.cluster().process == 0


def check_same(value: Any, problem: str) -> None:
    """Raise `InputError` in every process, unless they all give the same value."""
    if others := _differing_processes(value):
        raise InputError(f"Process {others[0]} and process 0 {problem}")


def _differing_processes(value: Any) -> list[int]:
    if distributed.cluster().processes == 1:
        return []
    checksums = distributed.gather(zlib.crc32(json.dumps(value, default=str).encode()) // 2)
    return [process for process, found in enumerate(checksums) if found != checksums[0]]
