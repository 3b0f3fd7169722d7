"""Training prototypes by competition, with no gradients."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Config, Logs, Tensor
from keras_attn.backend import distributed
from keras_attn.data.batching.rows import Block, Rows
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.som import SOMLayer
from keras_attn.models.fit_arguments import list_callbacks, refuse, set_monitor_modes
from keras_attn.models.maps import rules
from keras_attn.models.maps.decay import check_decay, decayed
from keras_attn.models.maps.prototypes import Prototypes
from keras_attn.models.maps.survey import Survey, distinct_rows, principal_plane

_ALPHA = (0.5, 0.01)
_FOR_OPTIMIZERS = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)


class _Stopped(Exception):
    """A callback has set `stop_training` within an epoch."""


class Competition(Prototypes):
    """`fit` for the batch rule and the online rule.

    It has a loop of its own, with Keras' callbacks: the batch rule updates once an epoch, epochs
    may differ in length, and the rows must be centred before they are rounded to float32.
    """

    def __init__(
        self,
        layer: SOMLayer,
        algorithm: str,
        init: str,
        alpha: Any,
        schedule_steps: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(layer, **kwargs)
        check_choice("algorithm", algorithm, ("batch", "online"))
        check_choice("init", init, ("pca", "samples"))
        check_positive(schedule_steps=schedule_steps)
        layer.trainable = False
        self.algorithm, self.init = algorithm, init
        self.alpha = check_decay("alpha", alpha)
        if not callable(alpha) and np.max(self.alpha or 0) > 1:
            raise InputError(f"`alpha` must be at most 1. Received: {alpha}")
        self.schedule_steps = schedule_steps

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 10,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        *,
        class_weight: Any = None,
    ) -> keras.callbacks.History:
        """Train. A later `fit` goes on where this one ends. It logs `quantization_error` as `loss`.

        Args:
            x: Rows of numbers with NaN for gaps: an array, a DataFrame or a sparse matrix. Or
                batches of them: a `tf.data.Dataset`, a `PyDataset`, a `DataLoader` or a generator.
            y: Ignored.
            batch_size: The most rows to handle at once. It changes the speed, not the result.
            epochs: Passes over the data.
            verbose: As in Keras.
            callbacks: As in Keras. If one stops training within an epoch of the batch rule, that
                epoch changes nothing.
            validation_split: The share of an array's last rows to validate on.
            validation_data: Rows like `x`, or a tuple that starts with them.
            shuffle: For the online rule, take an array's rows in a new order each epoch.
            sample_weight: One for each row. The online rule multiplies alpha by it, up to 1.
            initial_epoch: As in Keras.
            steps_per_epoch: The batches in an epoch, for a generator or an endless data set.
            class_weight: Refused, since the classes take no part in training.
        """
        refuse(self, "it learns without classes. Give `sample_weight`.", class_weight=class_weight)
        self._check_callbacks(callbacks)
        check_positive(batch_size=batch_size, epochs=epochs, steps_per_epoch=steps_per_epoch)
        if isinstance(x, Iterator) and steps_per_epoch is None:
            raise InputError(
                "A generator can be read only once, and each epoch reads the data again. "
                "Make it repeat, as `itertools.cycle` does, and give `steps_per_epoch`."
            )
        if self.algorithm == "online" and distributed.cluster().devices > 1:
            warnings.warn(
                "The online rule takes one row after another, so more devices do not speed it up. "
                "The batch rule shares its rows among them.",
                stacklevel=2,
            )
        rows = self._rows(x, sample_weight, steps_per_epoch)
        if validation_split:
            rows, validation_data = rows.split(validation_split)
        if not isinstance(validation_data, tuple):
            validation_data = (validation_data,)
        validation, _, validation_weights = keras.utils.unpack_x_y_sample_weight(validation_data)
        if not self._is_adapted:
            self._adapt(rows)
        if self.schedule_steps is None and self.algorithm == "batch":
            self.schedule_steps = epochs
        elif self.schedule_steps is None:
            self.schedule_steps = epochs * (rows.count or sum(len(b[1]) for b in rows.peek(4096)))

        size = batch_size or self._block_size
        steps = steps_per_epoch if rows.streams else -(-(rows.count or 0) // size)
        hooks = keras.callbacks.CallbackList(
            callbacks, True, verbose != 0, self, verbose=verbose, epochs=epochs, steps=steps
        )
        if not self.compiled:  # Keras' callbacks expect it
            self.compile()
        self.stop_training, logs = False, {}
        self._initial_epoch: int | None = None
        hooks.on_train_begin()
        # `BackupAndRestore` names the epoch to go on from.
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            hooks.on_epoch_begin(epoch)
            logs = self._train_epoch(rows, size, shuffle, hooks)
            if validation is not None:
                hooks.on_test_begin()
                error = self._mean_error(self._rows(validation, validation_weights))
                hooks.on_test_end({"loss": error, "quantization_error": error})
                logs |= {"val_loss": error, "val_quantization_error": error}
            hooks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        hooks.on_train_end(logs)
        return self.history

    def _check_callbacks(self, callbacks: Any) -> None:
        for callback in list_callbacks(callbacks):
            if isinstance(callback, _FOR_OPTIMIZERS):
                raise InputError(
                    f"{type(callback).__name__} acts on an optimizer, and {type(self).__name__} "
                    "learns without one. Its rate is `alpha`, which may be a Keras schedule."
                )
        set_monitor_modes(callbacks)

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Refuse: Keras quantizes dense layers, and this model has none."""
        raise InputError(
            f"{type(self).__name__} has no dense layer to quantize. Its distances need float32."
        )

    def _train_epoch(self, rows: Rows, size: int, shuffle: bool, hooks: Any) -> dict[str, float]:
        step = int(ops.convert_to_numpy(self.map.step))
        generator = np.random.default_rng([self.seed, step])  # so that a resumed run repeats it
        order = None
        if rows.count and not rows.streams:
            if self.algorithm == "online" and shuffle:
                order = generator.permutation(rows.count)
            elif self.algorithm == "batch" and (wanted := self._rows_needed(rows.count, step)):
                order = rows.draw(wanted, generator)
        logs: Logs = {}

        def blocks() -> Iterator[Block]:
            for index, block in enumerate(rows.blocks(size, order)):
                if self.stop_training:
                    raise _Stopped
                hooks.on_train_batch_begin(index)
                yield block
                hooks.on_train_batch_end(index, dict(logs))

        def report(block: Block, tally: rules.Tally, errors: Tensor) -> None:
            logs.update(loss=tally.error, quantization_error=tally.error)
            self._note_errors(block, errors)

        rule = self._batch_epoch if self.algorithm == "batch" else self._online_epoch
        with suppress(_Stopped):
            self._end_epoch(ops.convert_to_numpy(rule(blocks(), step, report).wins))
        return {name: float(value) for name, value in logs.items()}

    def _batch_epoch(self, blocks: Iterator[Block], step: int, report: Callable) -> rules.Tally:
        cells, tally = self.map.cells, rules.Tally.empty(self.map.cells)
        sums = [np.zeros((cells, self.width), "float32")] * 2
        for block, padded, has_gaps in self._padded(blocks):
            sums, tally, errors = self._run(
                rules.gather, has_gaps, padded, sums, tally, divides=True
            )
            report(block, tally, errors)
        # A few cells at a time: a table of all pairs is 400 MB for a map of 100x100.
        parts = np.array_split(np.arange(cells, dtype="int32"), -(-(cells**2) // 2**22))
        sigma = self._sigmas(np.array([step]))[0]
        means = [self._run(rules.spread, False, part, sums, sigma) for part in parts]
        self._assign(np.concatenate([ops.convert_to_numpy(part) for part in means]), step + 1)
        return tally

    def _online_epoch(self, blocks: Iterator[Block], step: int, report: Callable) -> rules.Tally:
        tally = rules.Tally.empty(self.map.cells)
        for block, (x, weights), has_gaps in self._padded(blocks):
            steps = step + np.arange(len(x))
            alphas = np.minimum(1, weights * decayed(self.alpha, _ALPHA, steps, self._length))
            inputs = x, weights, alphas, self._sigmas(steps), tally
            codebook, tally, errors = self._run(rules.online, has_gaps, *inputs, loops=True)
            step += len(block.weights)
            self._assign(codebook, step)
            report(block, tally, errors)
        return tally

    def _assign(self, prototypes: Any, step: int) -> None:
        shape = tuple(self.map.codebook.shape)
        self.map.codebook.assign(
            prototypes.reshape(shape) if len(prototypes.shape) == 2 else prototypes
        )
        self.map.step.assign(step)

    @property
    def _length(self) -> int:
        return self.schedule_steps or 1

    def _start(self, found: Survey, generator: np.random.Generator) -> None:
        scaled = self._scaler()
        sample = scaled(np.where(np.isnan(found.sample), found.mean, found.sample))
        if self._learns_directions:
            sample /= np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-12)
        if self.init == "pca":
            first = principal_plane(sample, found.weights, self.map.points, generator)
        else:
            first = distinct_rows(sample, self.map.cells)
        self._assign(first.astype("float32"), 0)

    # What a subclass changes.

    def _sigmas(self, steps: np.ndarray) -> np.ndarray:
        return np.zeros(len(steps), "float32")

    def _rows_needed(self, count: int, step: int) -> int | None:
        """Give how many rows a step of the batch rule should see, if not all."""
        return None

    def _note_errors(self, block: Block, errors: Tensor) -> None:
        """Hear how far each row of a block was from its winner."""

    def _end_epoch(self, wins: np.ndarray) -> None:
        """Hear the weight that each cell won in the epoch."""

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "algorithm": self.algorithm,
            "init": self.init,
            "alpha": keras.saving.serialize_keras_object(self.alpha),
            "schedule_steps": self.schedule_steps,
        }
