"""Loads Keras without the notes that a backend's native code prints ahead of any log level."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def redirected(stream: int, target: int) -> Iterator[None]:
    """Point one file descriptor at another, which also catches what native code writes."""
    kept = os.dup(stream)
    os.dup2(target, stream)
    try:
        yield
    finally:
        os.dup2(kept, stream)
        os.close(kept)


with open(os.devnull, "w") as nowhere, redirected(2, nowhere.fileno()):
    import keras  # noqa: F401

if "tensorflow" not in sys.modules:
    # Keras loads it later only to look at data, and then it announces these kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
