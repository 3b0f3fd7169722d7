"""The parts of a recipe's training: its schedule, settings, progress bar and checkpoints."""

import json
import math
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from keras_attn_recipes._runner.folder import CHECKSUM
from keras_attn_recipes._runner.generation import CONTROLS
from keras_attn_recipes._runner.program import say

import keras
import numpy as np
from tqdm import tqdm

import keras_attn as ka
from keras_attn._core.types import Config

# Flags that a resumed run may change.
_FREE = {"out", "resume", "test", "input", "distribute", "beam_size", "length_penalty", "regions"}
_FREE |= {"count", "features", "paths", "cache", "images", "test_length"}
_FREE |= {"temperature", "top_k", "top_p", "stop", "n_best", "score_pairs", *CONTROLS}


def schedule(
    peak: float, steps: int, warmup: float = 0.01, decay: float = 0.5, most_warmup: float = math.inf
) -> ka.schedules.Trapezoid:
    """Return a learning rate that warms up and decays linearly, each over a share of the steps."""
    warmup_steps = int(min(most_warmup, 1 + int(warmup * steps)))
    return ka.schedules.Trapezoid(peak, steps, warmup_steps, min(steps, 1 + int(decay * steps)))


def settings_of(options: Any, data: Mapping[str, Sequence[Any] | None]) -> Config:
    """Return what decides a run's result: its flags, and checksums in place of file names."""
    settings = {name: value for name, value in asdict(options).items() if name not in _FREE}
    checksums = {name: f"{CHECKSUM}{_checksum(parts):08x}" for name, parts in data.items()}
    return {**settings, **checksums, "backend": keras.backend.backend()}


def _checksum(parts: Sequence[Any] | None) -> int:
    """Checksum arrays, stored images and lists, a few rows at a time."""
    total = 0
    for part in (part for part in parts or () if part is not None):
        for start in range(0, len(part), 256):
            rows = part[start : start + 256]
            is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
            data = rows.tobytes() if is_numeric else json.dumps([*rows]).encode()
            total = zlib.crc32(data, total)
    return total


class Progress(keras.callbacks.Callback):
    """A bar for each epoch, on standard error. Keras' own writes to standard output."""

    async_safe = True  # or each step would wait for the device to give its loss

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.title = f"epoch {epoch + 1}/{self.params['epochs']}"
        self.bar = tqdm(desc=self.title, total=self.params["steps"], leave=False, disable=None)
        self.began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self.bar.update()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.bar.close()
        figures = "  ".join(f"{name} {value:.4g}" for name, value in logs.items())
        say(f"{self.title}  {time.monotonic() - self.began:.0f}s  {figures}")


class RunCheckpoint(ka.callbacks.Checkpoint):
    def _has_diverged(self, logs: dict[str, float]) -> bool:
        # In a recipe only `StopOnNaN` stops training, and it also looks at the weights.
        return super()._has_diverged(logs) or self.model.stop_training
