"""How every recipe starts and trains: with a progress bar, and a record on disk."""

import json
import math
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeVar

from keras_attn_recipes import cluster, flags
from keras_attn_recipes.folder import CHECKSUM, Row, RunFolder
from keras_attn_recipes.options import Run
from keras_attn_recipes.program import announce, load_model, say

import keras
import numpy as np
from tqdm import tqdm

from keras_attn import InputError, plotting, schedules
from keras_attn.distributing import check_same, is_first
from keras_attn.saving import check_whole

Options = TypeVar("Options", bound=Run)

TRAINING_OUTPUTS = ("model.keras", "history.csv", "metrics.json", "checkpoint-*", "curves.png")
# Flags that a resumed run may change.
_FREE: tuple[str, ...] = ("out", "resume", "test", "input", "distribute")
_FREE += ("beam_size", "length_penalty", "regions", "count", "features", "paths", "cache", "images")
_FREE += ("test_length", "temperature", "top_k", "top_p")


def begin(name: str, options: Run, results: Sequence[str], given: Run | None = None) -> RunFolder:
    """Check the flags, seed, and give the folder, which must not hold the `results` yet.

    `given` is the options as they were parsed, if the recipe has filled in defaults since.
    """
    options.check()
    flags.refuse_idle(given or options, (given or options).idle())
    keras.utils.set_random_seed(options.seed)
    keras.config.set_dtype_policy(options.precision)
    outputs = ("metrics.json",) if options.model else TRAINING_OUTPUTS
    return open_folder(name, options, (*outputs, *results))


def open_folder(name: str, options: Any, outputs: Sequence[str]) -> RunFolder:
    names = ("data", "validation", "test", "input", "images", "model", "backbone", "features")
    return RunFolder(options.out, name, outputs, options.resume, flags.sources(options, names))


def sized_for(options: Options, examples: int, folder: RunFolder, updates: int) -> Options:
    """Fit the default batch size and epochs to small data, so that there are enough updates.

    Batches shrink until an epoch has 25, but not below 8 examples. Then the epochs grow until
    there are `updates` in all, but at most fivefold. A resumed run keeps the sizes that it had.
    """
    defaults = {"batch_size", "epochs"}
    defaults -= {name for name in defaults if flags.is_given(options, name)}
    if folder.checkpoints() and folder.recorded:
        kept: dict[str, Any] = {n: folder.recorded[n] for n in defaults if n in folder.recorded}
        return replace(options, **kept)
    size, epochs = options.batch_size, options.epochs
    if "batch_size" in defaults:
        size = min(size, max(8, examples // 25))
    if "epochs" in defaults:
        epochs = min(5 * epochs, max(epochs, math.ceil(updates / max(1, examples // size))))
    if (size, epochs) != (options.batch_size, options.epochs):
        say(f"the data are small, so training takes {epochs} epochs in batches of {size}")
    return replace(options, batch_size=size, epochs=epochs)


def chosen_rows(count: int, limit: int | None, seed: int) -> np.ndarray:
    """Draw at most `limit` of `count` indices, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def rows_in_memory(
    values: Any, seed: int, limit: int | None = None, megabytes: int = 64
) -> np.ndarray:
    """Draw at most `limit` rows, and fewer of images that would take more than `megabytes`."""
    fitting = (
        max(64, 2**18 * megabytes // math.prod(values.shape[1:]))
        if values.ndim == 4
        else len(values)
    )
    return chosen_rows(len(values), min(fitting, limit or fitting), seed)


def adamw(peak: float, steps: int, weight_decay: float) -> keras.Optimizer:
    """Give the text models' optimizer, whose rate rises briefly and falls over the last 70%."""
    rate = schedules.Trapezoid(peak, steps, min(200, 1 + steps // 10), 1 + int(0.7 * steps))
    optimizer = keras.optimizers.AdamW(rate, weight_decay, beta_2=0.98, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer


def report(metrics: dict[str, float], folder: RunFolder, has_other_output: bool) -> None:
    folder.write_json("metrics.json", metrics)
    (say if has_other_output else print)(json.dumps(metrics))


def settings_of(options: Any, **data: Sequence[Any] | None) -> dict[str, Any]:
    """Give what decides a run's result: its flags, with the columns of the data for file names."""
    settings = {name: value for name, value in asdict(options).items() if name not in _FREE}
    checksums = {name: f"{CHECKSUM}{_checksum(parts):08x}" for name, parts in data.items()}
    return {**settings, **checksums, "backend": keras.backend.backend()}


def _checksum(parts: Sequence[Any] | None) -> int:
    """Sum up arrays, stored images and lists, a few rows at a time."""
    total = 0
    for part in (part for part in parts or () if part is not None):
        for start in range(0, len(part), 256):
            rows = part[start : start + 256]
            is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
            total = zlib.crc32(
                rows.tobytes() if is_numeric else json.dumps([*rows]).encode(), total
            )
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


class Record(keras.callbacks.Callback):
    """After each epoch: a row of `history.csv`, the best model so far, and a checkpoint.

    The checkpoint is written last, so a run that is killed at any moment repeats a whole epoch.

    Args:
        folder: Where to write.
        merit: Ranks a row of the history. By default the latest model is the best.
    """

    def __init__(self, folder: RunFolder, merit: Callable[[Row], Any] | None = None) -> None:
        super().__init__()
        self.folder = folder
        self.merit = merit or (lambda row: row["epoch"])
        self.rows: list[Row] = []
        self._was_shared = False

    @property
    def best(self) -> Row:
        return max(self.rows, key=self.merit)

    def fit(
        self,
        model: keras.Model,
        batches: Any,
        validation: Any,
        epochs: int,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        validation_batch_size: int | None = None,
    ) -> None:
        """Train for the epochs that are left. The `callbacks` run first, and may add logs."""
        check_same([epochs, len(batches)], "differ in their --epochs, or in the batches of one.")
        batches.epoch = self.restore(model)
        announce(model)
        if batches.epoch < epochs:
            model.fit(
                batches,
                validation_data=validation,
                validation_batch_size=validation_batch_size,
                epochs=epochs,
                initial_epoch=batches.epoch,
                shuffle=False,  # the batches deal themselves, in a way that can be resumed
                callbacks=[*callbacks, Progress(), self],
                verbose=0,
            )
        self.finish()

    def finish(self) -> None:
        """Under `--distribute`, leave the rest to the first process."""
        self._was_shared = cluster.leave()

    def last_model(self, latest: keras.Model) -> Any:
        """Give the trained model of a record that has no `merit`, on one device."""
        file = self.folder.path / "model.keras"
        return keras.saving.load_model(file) if self._was_shared else latest

    def best_model(self, latest: keras.Model) -> Any:
        say(f"keeping the model of epoch {self.best['epoch']}")
        is_latest = self.best is self.rows[-1] and not self._was_shared
        return latest if is_latest else load_model(self.folder.path / "model.keras", keras.Model)

    def restore(self, model: keras.Model) -> int:
        """Under `--resume`, load the last checkpoint. Gives the number of epochs done."""
        checkpoints = self.folder.checkpoints() if self.folder.resume else {}
        epoch = max(checkpoints, default=0)
        check_same(
            epoch,
            f"would start from different epochs. Here {epoch} are done, in {self.folder.path}. "
            "Give each --resume, and process 0's --out folder or a copy of it.",
        )
        if not self.folder.resume:
            return 0
        if not checkpoints:
            say(f"{self.folder.path} holds no finished epoch to resume, so starting from the first")
            return 0
        model.optimizer.build(model.trainable_variables)
        with self.folder.resuming_from(checkpoints[epoch]) as path:
            check_whole(path)
            model.load_weights(path)
        self.rows = self.folder.read_history(epoch)
        say(f"resuming after epoch {epoch}")
        return epoch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not math.isfinite(logs.get("loss", 0)) or self.model.stop_training:  # by `StopOnNaN`
            kept = f" model.keras is from epoch {self.best['epoch']}." if self.rows else ""
            raise InputError(
                f"The loss became NaN or infinite in epoch {epoch + 1}.{kept} "
                "Try a lower --learning-rate, with another --out."
            )
        self.rows.append({"epoch": epoch + 1, **{k: float(v) for k, v in sorted(logs.items())}})
        if is_first():
            self._write(epoch)

    def _write(self, epoch: int) -> None:
        self.folder.write_history(self.rows)
        if self.best is self.rows[-1]:
            with self.folder.writing("model.keras") as path:
                self.model.save(path)
        older = self.folder.checkpoints()
        # Not `save_weights`: HDF5 would write to the disk itself, and may crash if that is full.
        with self.folder.writing(f"checkpoint-{epoch + 1}.keras") as path:
            self.model.save(path)
        for name in older.values():
            self.folder.remove(name)

    def draw(self, *metrics: str) -> None:
        history = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        with self.folder.writing("curves.png") as path:
            plotting.learning_curves(history, metrics, path=path)
