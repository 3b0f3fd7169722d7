"""`--distribute`: the processes train together, and the first then reports by itself."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from keras_attn_recipes._runner.backend_noise import redirected

import keras_attn as ka
from keras_attn.errors import InputError

_scope = ExitStack()
_LOST = "If another process was lost, start them all again with --resume."


@contextmanager
def joined(options: Any) -> Iterator[None]:
    """Under `--distribute`, use every device until `leave`."""
    if not getattr(options, "distribute", False):
        yield
        return
    if options.model:
        raise InputError("--model skips training, so it does not go with --distribute.")
    with _scope:
        # Standard output is for results, and JAX's library for CPUs reports connections there.
        _scope.enter_context(redirected(1, 2))
        cluster = _scope.enter_context(ka.distribute())
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            if cluster.processes > 1:
                # An orderly exit would wait for the others, which are waiting for this one.
                atexit.register(os._exit, 2 if isinstance(error, InputError) else 1)
                atexit.register(time.sleep, 1)  # lets them say the same, if they found it too
                if not isinstance(error, InputError | KeyboardInterrupt):
                    atexit.register(print, _LOST, file=sys.stderr, flush=True)
            raise


def leave() -> bool:
    """End every process but the first, which goes on with one device. Says if it had several."""
    is_first = ka.distributing.is_first()
    had_several = ka.backend.distributed.cluster().devices > 1
    _scope.close()
    if not is_first:
        sys.exit(0)
    return had_several


def describe() -> str:
    """Say where training runs."""
    (devices, processes, process), name = ka.backend.distributed.cluster(), ka.backend.device_name()
    shared = f", in {processes} processes, of which this is number {process}"
    return name if devices == 1 else f"{devices} devices ({name}){shared if processes > 1 else ''}"
