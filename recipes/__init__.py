"""The `keras-attn` command and its recipes. Importing this package does not import Keras."""

import ctypes
import os
import platform

# Standard error is for progress and for one clear message, not for a backend's start-up notes.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's buffers back, which costs a page fault for each page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for setting, value in ((mmap_max, 0), (arena_max, 1), (trim_threshold, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(setting, value)


_keep_freed_memory()  # now, for a backend's threads get arenas of their own as it is imported
