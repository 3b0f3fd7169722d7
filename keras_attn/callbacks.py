"""Callbacks for `fit`."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.preprocessing.tokenizer import as_texts
from keras_attn.distributing import is_first
from keras_attn.errors import InputError, check_positive
from keras_attn.metrics.text import translation_scores
from keras_attn.plotting.samples import check_images, image_grid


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
        losses = [v for k, v in logs.items() if k.endswith("loss") and not k.startswith("val_")]
        if all(np.isfinite(value).all() for value in losses + values):
            self._good = values
            return
        self.stopped = self.model.stop_training = True
        for variable, value in zip(self._variables(), self._good, strict=True):
            variable.assign(value)
        warnings.warn(
            f"A loss was not finite in epoch {epoch + 1}, so training stopped and the weights from "
            "before that epoch are kept. Look for NaN in the data, or lower the learning rate.",
            stacklevel=2,
        )

    def _variables(self) -> list[keras.Variable]:
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        return [*self.model.weights, *self.model.optimizer.variables]

    def _values(self) -> list[np.ndarray]:
        return [np.array(variable.numpy()) for variable in self._variables()]


class SampleGrid(keras.callbacks.Callback):
    """Draws what a GAN or a VAE makes of the same latents after each epoch, as `001.png` and on.

    Args:
        folder: Gets the pictures. It is made if it is missing.
        conditions: For a conditional model, one for each row. The columns share their latents.
        rows: For any other.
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
        if (self.conditions is None) == hasattr(self.model, "condition_shape"):
            raise InputError("Give SampleGrid `conditions` for a conditional model, and no other.")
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
