"""Callbacks for `fit`."""

import csv
import json
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_attn._core.owned_folder import OwnedFolder
from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts, get_tokenizer
from keras_attn.distributing import is_first
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.metrics.samples import extract, frechet_distance, kernel_distance
from keras_attn.metrics.tags import entity_scores
from keras_attn.metrics.text import translation_scores
from keras_attn.plotting.samples import check_images, image_grid
from keras_attn.saving import check_whole

__all__ = [
    "Checkpoint",
    "SampleDistances",
    "SampleGrid",
    "StopOnNaN",
    "TagScores",
    "TranslationScores",
]

_MINIMIZED = ("loss", "perplexity", "error", "distance")
_NAMES_OF_IDS = ("labels", "tags", "classes", "tokenizer", "source_tokenizer", "target_tokenizer")


class Checkpoint(keras.callbacks.Callback):
    """Saves after each epoch all that a run needs to resume exactly, and keeps the best model.

    It writes a row of `history.csv`, the best model so far as `model.keras`, and last of all
    `checkpoint-N.keras`, with the optimizer. So a run that is killed at any moment repeats a whole
    epoch. No file that it did not write is replaced. If a training loss is not finite, nothing is
    saved and `InputError` is raised.

    The package's models also save their random state. Keras' own models do not, and the state of
    other callbacks, such as `ReduceLROnPlateau`, is not saved.

    ```python
    texts, labels = ["a fine film", "a dull film"] * 4, ["good", "bad"] * 4
    model = ka.TextClassifier(ka.Tokenizer.from_texts(texts), labels, units=4, seed=0)
    model.compile("adam")
    batches, checkpoint = model.batches(texts, labels, 4), ka.callbacks.Checkpoint("run", "loss")
    done = checkpoint.restore(model, batches)  # 0 the first time
    model.fit(batches, epochs=2, initial_epoch=done, shuffle=False, callbacks=[checkpoint])
    ```

    Args:
        folder: Where to write. It is made if it is missing.
        monitor: The log that ranks the epochs, or several, of which the later ones break ties. By
            default the latest model is the best.
        mode: Whether the `"min"` or the `"max"` is best. With `"auto"`, a name that ends in
            `loss`, `perplexity`, `error` or `distance` is minimized, and any other maximized.

    Attributes:
        history: The logs of each epoch so far, with its number from 1 as `epoch`.
    """

    def __init__(
        self,
        folder: FilePath | OwnedFolder,
        monitor: str | Sequence[str] | None = None,
        mode: str = "auto",
    ) -> None:
        super().__init__()
        check_choice("mode", mode, ("auto", "min", "max"))
        self.folder = folder if isinstance(folder, OwnedFolder) else OwnedFolder(Path(folder))
        names = [monitor] if isinstance(monitor, str) else monitor or []
        self._signs = {
            name: -1 if mode == "min" or (mode == "auto" and name.endswith(_MINIMIZED)) else 1
            for name in names
        } or {"epoch": 1}
        self.history: list[dict[str, float]] = []

    @property
    def best(self) -> dict[str, float]:
        """The logs of the best epoch so far."""

        def rank(row: dict[str, float]) -> list[float]:  # NaN is the worst
            return [np.fmax(row[name] * sign, -np.inf) for name, sign in self._signs.items()]

        return max(self.history, key=rank)

    def restore(self, model: keras.Model, batches: Any = None) -> int:
        """Load the latest checkpoint, if there is one. Call this before `fit`.

        Args:
            model: Built and compiled as in the run that is resumed.
            batches: One of the package's data sets, which then goes on with the right epoch's
                order. Give `fit` `shuffle=False`, since Keras' own shuffling cannot be resumed.

        Returns:
            The number of epochs that are done, for `fit`'s `initial_epoch`.

        Raises:
            InputError: If the model is not built, or a file of the run is damaged or does not fit.
        """
        if not model.built:  # also the first time, so that it does not show only after a crash
            raise InputError(
                "Build the model before restoring it: give a Sequential an `Input`, call `adapt` "
                "on a map, or call the model on a batch."
            )
        checkpoints = self.folder.checkpoints()
        if epoch := max(checkpoints, default=0):
            with self.folder.resuming_from(checkpoints[epoch]) as path:
                check_whole(path)
            _load_checkpoint(model, path)
            with self.folder.resuming_from("history.csv") as path, path.open(newline="") as file:
                rows = (
                    {k: float(v) for k, v in x.items() if v != ""} for x in csv.DictReader(file)
                )
                by_epoch = {row["epoch"]: row for row in rows}
                self.history = [{**by_epoch[n], "epoch": n} for n in range(1, epoch + 1)]
        if hasattr(batches, "epoch"):
            batches.epoch = epoch
        return epoch

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        done = max(len(self.history), max(self.folder.checkpoints(), default=0))
        if not epoch == done == len(self.history):
            raise InputError(
                f"{self.folder.path} holds {done} epochs, and `fit` would start after {epoch}. "
                "Give it `initial_epoch=checkpoint.restore(model)`, or use another folder."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        row = {name: float(value) for name, value in sorted(logs.items()) if not np.ndim(value)}
        if self._has_diverged(row):
            kept = f" model.keras is from epoch {self.best['epoch']}." if self.history else ""
            raise InputError(
                f"The loss became NaN or infinite in epoch {epoch + 1}.{kept} "
                "Try a lower `learning_rate`, with another `folder`."
            )
        row = {"epoch": epoch + 1, **row}
        if missing := [name for name in self._signs if name not in row]:
            raise InputError(f"`monitor` names {missing[0]!r}, but the logs are {', '.join(row)}.")
        self.history.append(row)
        if is_first():
            self._save(epoch + 1)

    def _has_diverged(self, logs: dict[str, float]) -> bool:
        return not np.isfinite(_training_losses(logs)).all()

    def _save(self, epoch: int) -> None:
        with self.folder.writing("history.csv") as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(chain(*self.history))))
            writer.writeheader()
            writer.writerows(self.history)
        older = self.folder.checkpoints()
        best = ["model.keras"] if self.best is self.history[-1] else []
        for name in (*best, f"checkpoint-{epoch}.keras"):
            # Not `save_weights`: HDF5 would write to the disk itself, and may crash if it is full.
            with self.folder.writing(name) as path:
                self.model.save(path)
        for name in older.values():
            self.folder.remove(name)


def _load_checkpoint(model: keras.Model, path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        saved = json.loads(archive.read("config.json"))["config"]
    # Weights of the right shapes would load whatever their rows and columns stand for.
    for name in _NAMES_OF_IDS:
        ours, theirs = getattr(model, name, None), saved.get(name)
        if isinstance(ours, Tokenizer) and theirs:
            ours, theirs = ours.vocabulary, get_tokenizer(theirs).vocabulary
        if ours is not None and theirs is not None and list(ours) != list(theirs):
            raise InputError(f"{path} was saved by a model that differs in its `{name}`.")
    if model.compiled:
        model.optimizer.build(model.trainable_variables)
    try:
        model.load_weights(path)
    except ValueError as error:
        raise InputError(
            f"{path} was saved by a model with other layers, sizes or optimizer."
        ) from error


def _training_losses(logs: dict[str, float]) -> list[float]:
    return [v for k, v in logs.items() if k.endswith("loss") and not k.startswith("val_")]


class TranslationScores(keras.callbacks.Callback):
    """Adds `val_bleu`, `val_chrf` and `val_exact_match` to the logs of each epoch.

    List it before the callbacks that monitor them, and give those `mode="max"`.

    Args:
        source: Validation sentences.
        target: Their translations.
        beam_size: 1 is greedy decoding.
    """

    def __init__(self, source: Iterable[str], target: Iterable[str], beam_size: int = 1) -> None:
        super().__init__()
        self.source, self.target, self.beam_size = as_texts(source), as_texts(target), beam_size

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        translations = self.model.translate(self.source, self.beam_size)
        lowercase = self.model.target_tokenizer.lowercase
        scores = translation_scores(translations, self.target, lowercase=lowercase)
        logs.update({f"val_{name}": value for name, value in scores.items()})


class TagScores(keras.callbacks.Callback):
    """Adds a tagger's entity-level `val_f1` to the logs of each epoch.

    List it before the callbacks that monitor it, and give those `mode="max"`.

    Args:
        sentences: Validation sentences, as `Tagger.tag` takes them.
        tags: Their tags, such as `B-PER`.
    """

    def __init__(self, sentences: Iterable[Any], tags: Iterable[Sequence[str]]) -> None:
        super().__init__()
        self.sentences = list(sentences)
        self.tags = [own.split() if isinstance(own, str) else own for own in tags]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        scores = entity_scores(self.model.tag(self.sentences), self.tags)
        logs["val_f1"] = float(scores.loc["micro average", "f1"])


class SampleDistances(keras.callbacks.Callback):
    """Adds the `frechet_distance` and `kernel_distance` of a GAN or a VAE to each epoch's logs.

    A GAN's losses do not say how good it is, and these do. List it before the callbacks that
    monitor them, and give those `mode="min"`.

    Args:
        real: Real samples, of which some hundreds are enough. As many are generated, always from
            the same latents.
        features: The feature extractor, as for `metrics.frechet_distance`.
        conditions: For a conditional model, the condition of each real sample.
        prefix: Goes before the names of the logs, such as `"val_"`.
        seed: For the latents.
    """

    def __init__(
        self,
        real: Any,
        features: Any = None,
        conditions: Any = None,
        *,
        prefix: str = "",
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.features, self.conditions, self.prefix, self.seed = features, conditions, prefix, seed
        self._real = extract(real, features)

    def on_train_begin(self, logs: Any = None) -> None:
        _check_conditions("SampleDistances", self.conditions, self.model)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        request = len(self._real) if self.conditions is None else self.conditions
        fake = extract(self.model.generate(request, self.seed), self.features)
        for measure in (frechet_distance, kernel_distance):
            is_finite = np.isfinite(fake).all()  # if not, `StopOnNaN` has the better message
            logs[self.prefix + measure.__name__] = (
                measure(self._real, fake) if is_finite else np.nan
            )


class StopOnNaN(keras.callbacks.Callback):
    """Stops `fit` after an epoch whose loss is not finite, and undoes that epoch.

    Keras' `TerminateOnNaN` watches only `loss`, which a GAN does not log, and keeps the ruined
    weights. The `fit` of a GAN or a VAE adds this callback itself.

    Attributes:
        stopped: Whether it stopped the last `fit`.
    """

    stopped = False

    def on_train_begin(self, logs: Any = None) -> None:
        self.stopped = False
        self._good: list[np.ndarray] = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self._good:  # not sooner, as another callback may restore a checkpoint
            self._good = self._values()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = self._values()
        # The last update comes after the last loss, so the weights are checked too.
        if all(np.isfinite(value).all() for value in _training_losses(logs) + values):
            self._good = values
            return
        self.stopped = self.model.stop_training = True
        for variable, value in zip(self._guarded_variables(), self._good, strict=True):
            variable.assign(value)
        warnings.warn(
            f"A loss was not finite in epoch {epoch + 1}, so training stopped and the weights from "
            "before that epoch are kept. Look for NaN in the data, or lower the learning rate.",
            stacklevel=2,
        )

    def _guarded_variables(self) -> list[keras.Variable]:
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        return [*self.model.weights, *self.model.optimizer.variables]

    def _values(self) -> list[np.ndarray]:
        return [np.array(variable.numpy()) for variable in self._guarded_variables()]


class SampleGrid(keras.callbacks.Callback):
    """Draws what a GAN or a VAE makes of the same latents after each epoch, as `001.png` and on.

    Args:
        folder: Gets the pictures. It is made if it is missing.
        conditions: For a conditional model, one for each row. The columns share their latents.
        rows: For an unconditional model, the number of rows.
        columns: How many samples a row has.
        seed: For the latents.
    """

    def __init__(
        self,
        folder: FilePath,
        conditions: Any = None,
        *,
        rows: int = 8,
        columns: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_positive(rows=rows, columns=columns)
        self.folder, self.conditions = Path(folder), conditions
        self.rows, self.columns, self.seed = rows, columns, seed

    def on_train_begin(self, logs: Any = None) -> None:
        _check_conditions("SampleGrid", self.conditions, self.model)
        check_images((1, *self.model.sample_shape))
        if is_first():
            self.folder.mkdir(parents=True, exist_ok=True)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        model, labels, columns = self.model, None, self.columns
        if self.conditions is None:
            samples = model.generate(self.rows * columns, self.seed)
        elif model.latent_dim is None:
            samples = model.generate(self.conditions)
        else:
            given = np.asarray(self.conditions)
            latents = np.tile(model.sample_latents(columns, self.seed), (len(given), 1))
            samples = model.generate(given.repeat(columns, axis=0), latents=latents)
            labels = given.tolist() if given.ndim == 1 else None
        if is_first():
            title = f"Epoch {epoch + 1}"
            with self._writing(f"{epoch + 1:03}.png") as path:
                image_grid(samples, columns, row_labels=labels, title=title, path=path)

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return nullcontext(self.folder / name)


def _check_conditions(name: str, conditions: Any, model: keras.Model) -> None:
    if (conditions is None) == hasattr(model, "condition_shape"):
        raise InputError(f"Give {name} `conditions` for a conditional model, and for no other.")
