"""The parts of a recipe's training: its schedule, settings, progress bar and checkpoints."""

import json
import math
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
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
_FREE |= {
    "config",
    "segments",
    "tensorboard",
    "probabilities",
    "count",
    "future",
    "where",
    "truncation",
    "features",
    "paths",
    "cache",
    "images",
    "test_length",
}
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
    """A bar for each epoch, on standard error. Keras' own writes to standard output.

    Where standard error is redirected, there is a line every `interval` seconds instead.
    """

    interval = 30.0
    async_safe = True  # or each step would wait for the device to give its loss

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.title = f"epoch {epoch + 1}/{self.params['epochs']}"
        self.bar = tqdm(desc=self.title, total=self.params["steps"], leave=False, disable=None)
        self.began = self.last_line = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self.bar.update()
        if self.bar.disable and (now := time.monotonic()) - self.last_line >= self.interval:
            steps = f" of {self.params['steps']:,}" if self.params["steps"] else ""
            losses = "".join(f"  {k} {v:.4g}" for k, v in logs.items() if k.endswith("loss"))
            say(f"{self.title}  {now - self.began:.0f}s  batch {batch + 1:,}{steps}{losses}")
            self.last_line = now

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.bar.close()
        figures = "  ".join(f"{name} {value:.4g}" for name, value in logs.items())
        say(f"{self.title}  {time.monotonic() - self.began:.0f}s  {figures}")


def logging_also(measure: Callable[[], Config]) -> keras.callbacks.Callback:
    """Return a callback that adds figures to the logs of each epoch."""
    return keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(measure()))


class TensorBoard(keras.callbacks.Callback):
    """Logs each epoch, and the running losses now and then. Keras' own needs TensorFlow's ops."""

    async_safe = True

    def __init__(self, folder: Path) -> None:
        from tensorboard.summary import Writer

        super().__init__()
        self.writers = {name: Writer(str(folder / name)) for name in ("train", "validation")}

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.done = epoch * (self.params["steps"] or 0)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if batch % 20 == 0:
            for name in (name for name in logs if name.endswith("loss")):
                self.writers["train"].add_scalar(
                    f"batch_{name}", float(logs[name]), self.done + batch
                )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name, value in logs.items():
            writer = self.writers["validation" if name.startswith("val_") else "train"]
            writer.add_scalar(f"epoch_{name.removeprefix('val_')}", float(value), epoch + 1)
            writer.flush()

    def on_train_end(self, logs: Any = None) -> None:
        for writer in self.writers.values():
            writer.close()


class RunCheckpoint(ka.callbacks.Checkpoint):
    """Also stops early. Its history outlasts a resume, where Keras' `EarlyStopping` forgets."""

    patience: int | None = None

    @property
    def is_stalled(self) -> bool:
        if not (self.patience and self.history):
            return False
        return len(self.history) - self.best["epoch"] >= self.patience

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.is_stalled:
            self.model.stop_training = True

    def _has_diverged(self, logs: dict[str, float]) -> bool:
        # In a recipe only `StopOnNaN` stops training, and it also looks at the weights.
        return super()._has_diverged(logs) or self.model.stop_training
