from contextlib import AbstractContextManager

import keras

from keras_attn import backend
from keras_attn.backend.distributed.whole import Cluster
from keras_attn.errors import InputError

compile_divided = backend.compile_inference


def scope() -> AbstractContextManager[None]:
    raise InputError(
        "Keras cannot distribute training on PyTorch. Set KERAS_BACKEND to jax or tensorflow."
    )


def cluster() -> Cluster:
    return Cluster()


def adopt(model: keras.Model) -> None:
    pass


def gather(number: int) -> list[int]:
    return [number]
