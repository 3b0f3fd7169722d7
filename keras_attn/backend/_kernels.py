"""A switch for the vendor's fused kernels, which have no second derivative and need a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ALLOWED = ContextVar("fused_kernels", default=True)


@contextmanager
def without_cudnn() -> Iterator[None]:
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def cudnn_is_allowed() -> bool:
    return _ALLOWED.get()
