"""The `keras-attn` command and its recipes. Importing this package does not import Keras."""

import ctypes
import os
import platform
import shutil

# Standard error is for progress and for one clear message, not for a backend's start-up notes.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's buffers back, which costs a page fault for each page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        settings = {mmap_max: 0, trim_threshold: 2**31 - 1}
        # A GPU's buffers are not glibc's, and its compiler's threads would queue for one arena.
        if not shutil.which("nvidia-smi"):
            settings[arena_max] = 1
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)


_keep_freed_memory()  # now, for a backend's threads get arenas of their own as it is imported
