"""Data-parallel training on several devices and machines."""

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
        A named tuple with the numbers of `devices` and `processes`, and the index of this process,
            `process`, from 0.
    """
    with distributed.scope():
        if _differing_processes(random.getstate()):  # they must all start and shuffle alike
            keras.utils.set_random_seed(distributed.gather(random.randrange(2**30))[0])
        yield distributed.cluster()


def adopt(model: keras.Model) -> keras.Model:
    """Make any other Keras model split its batches among devices as this package's models do.

    Args:
        model: A model that was built inside `distribute`.

    Returns:
        The same model, changed in place.
    """
    distributed.adopt(model)
    if distributed.cluster().processes > 1:
        # Keras makes variables while it saves, and in the scope that would take every process.
        model.save = partial(outside, model.save)
        model.save_weights = partial(outside, model.save_weights)
    return model


def outside(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Call a function outside the `distribute` scope, for example to load a model on one device.

    Args:
        function: The function to call.
        *args: Its positional arguments.
        **kwargs: Its keyword arguments.

    Returns:
        What the function returns.
    """
    if distributed.cluster().devices == 1:
        return function(*args, **kwargs)
    with ThreadPoolExecutor(1) as pool:  # a scope holds only in the thread that opened it
        return pool.submit(function, *args, **kwargs).result()


def is_first() -> bool:
    """Check whether this is the chief process, which is the one that writes files.

    Returns:
        True in process 0, and when there is only one process.
    """
    return distributed.cluster().process == 0


def check_same(value: Any, problem: str) -> None:
    """Check that all processes hold the same value. Every process must call this.

    Args:
        value: The value to compare, by a checksum of its JSON form.
        problem: The end of the error message, which starts with "Process N and process 0".

    Raises:
        InputError: In every process, if the value of any differs from that of process 0.
    """
    if others := _differing_processes(value):
        raise InputError(f"Process {others[0]} and process 0 {problem}")


def _differing_processes(value: Any) -> list[int]:
    if distributed.cluster().processes == 1:
        return []
    checksums = distributed.gather(zlib.crc32(json.dumps(value, default=str).encode()) // 2)
    return [process for process, found in enumerate(checksums) if found != checksums[0]]
