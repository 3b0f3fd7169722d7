"""The `fit` and `evaluate` of `SOM` and `CompetitiveLearning`, which learn by `rules.py`.

`fit` is a loop of its own, with Keras' callbacks: the batch rule updates once an epoch, epochs may
differ in length, and the rows must be centred before they are rounded to float32.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any, TypeAlias

import keras
import numpy as np
from keras import ops

from keras_attn._core.arrays import GrowingArray
from keras_attn._core.types import Logs, Nest, Tensor
from keras_attn.backend import distributed, keras_internals
from keras_attn.data.batching.rows import Block, Rows
from keras_attn.data.preprocessing.scaling import Scaler
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.models.fit_arguments import list_callbacks, refuse, set_monitor_modes
from keras_attn.models.som import initialization, projection, rules
from keras_attn.models.som.decay import check_decay, decayed
from keras_attn.models.som.inputs import scale_blocks
from keras_attn.models.som.reseeding import Reseeder

if TYPE_CHECKING:
    from keras_attn.models.som.som import SOM, CompetitiveLearning

    CompetitiveModel: TypeAlias = SOM | CompetitiveLearning


Report: TypeAlias = Callable[[Block, rules.EpochStatistics, Tensor], None]
"""Receives each block, the statistics so far, and the distance of each row from its BMU."""

_ALPHA = (0.5, 0.01)

_FOR_OPTIMIZERS = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)


class _Stopped(Exception):
    """A callback has set `stop_training` within an epoch."""


def check_options(algorithm: str, init: str, alpha: Any, schedule_steps: int | None) -> Any:
    """Check the options that both models have, and return `alpha` in the form that is saved."""
    check_choice("algorithm", algorithm, ("batch", "online"))
    check_choice("init", init, ("pca", "samples"))
    check_positive(schedule_steps=schedule_steps)
    checked = check_decay("alpha", alpha)
    if not callable(alpha) and np.max(checked or 0) > 1:
        raise InputError(f"`alpha` must be at most 1. Received: {alpha}")
    return checked


def fit(
    self: "CompetitiveModel",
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
        x: Rows of numbers with NaN for missing values: an array, a DataFrame or a sparse matrix. Or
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

    Returns:
        The `History` of the logs.

    Raises:
        InputError: If the rows do not suit the map, or a callback needs an optimizer.
    """
    refuse(self, "it learns without classes. Give `sample_weight`.", class_weight=class_weight)
    for callback in list_callbacks(callbacks):
        if isinstance(callback, _FOR_OPTIMIZERS):
            raise InputError(
                f"{type(callback).__name__} acts on an optimizer, and {type(self).__name__} "
                "learns without one. Its learning rate is `alpha`, which may be a Keras schedule."
            )
    set_monitor_modes(callbacks)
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
    if validation_split and validation_data is None:  # as in Keras
        rows, validation_data = rows.split(validation_split)
    if not isinstance(validation_data, tuple):
        validation_data = (validation_data,)
    validation, _, validation_weights = keras.utils.unpack_x_y_sample_weight(validation_data)
    if not self._is_adapted:
        initialization.adapt(self, rows)
    if self.schedule_steps is None and self.algorithm == "batch":
        self.schedule_steps = epochs
    elif self.schedule_steps is None:
        self.schedule_steps = epochs * (rows.count or sum(len(b[1]) for b in rows.peek(4096)))

    size = batch_size or self._block_size
    steps = steps_per_epoch if rows.streams else ceil((rows.count or 0) / size)
    hooks = keras.callbacks.CallbackList(
        callbacks, True, verbose != 0, self, verbose=verbose, epochs=epochs, steps=steps
    )
    if not self.compiled:  # Keras' callbacks expect it
        self.compile()
    self._forget_analysis()
    self.stop_training, logs = False, {}
    restored_epoch = keras_internals.begin_training(self, hooks)
    projected = None
    if self._projects:
        projected = projection.project(rows, self._scaler(), self.map.cells, size, self.seed)
    is_watched = bool(list_callbacks(callbacks)) or validation is not None
    for epoch in range(restored_epoch or initial_epoch, epochs):
        hooks.on_epoch_begin(epoch)
        is_seen = is_watched or epoch == epochs - 1
        logs = _train_epoch(self, rows, size, shuffle, hooks, projected, is_seen)
        if validation is not None:
            hooks.on_test_begin()
            error = _mean_error(self, self._rows(validation, validation_weights))
            hooks.on_test_end({"loss": error, "quantization_error": error})
            logs |= {"val_loss": error, "val_quantization_error": error}
        hooks.on_epoch_end(epoch, logs)
        if self.stop_training:
            break
    hooks.on_train_end(logs)
    return self.history


def evaluate(
    self: "CompetitiveModel",
    x: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    return_dict: bool = False,
    **kwargs: Any,
) -> Any:
    """Compute the weighted quantization error.

    Args:
        x: The rows.
        y: Ignored.
        sample_weight: The weight of each row.
        return_dict: Return it under the names `loss` and `quantization_error`.
        **kwargs: Keras' `batch_size`, `steps`, `callbacks` and `verbose`.

    Returns:
        The weighted mean of the distances to the BMUs.
    """
    if unknown := kwargs.keys() - {"batch_size", "steps", "callbacks", "verbose"}:
        raise TypeError(f"evaluate() got an unexpected keyword argument {unknown.pop()!r}")
    hooks = keras.callbacks.CallbackList(list_callbacks(kwargs.get("callbacks")), model=self)
    hooks.on_test_begin()
    rows = self._rows(x, sample_weight, kwargs.get("steps"))
    error = _mean_error(self, rows, kwargs.get("batch_size"))
    hooks.on_test_end(logs := {"loss": error, "quantization_error": error})
    return logs if return_dict else error


def _mean_error(model: "CompetitiveModel", rows: Rows, batch_size: int | None = None) -> float:
    model._require_training()
    total = weight = 0.0
    for block in rows.blocks(batch_size or model._block_size):
        errors = model.quantization_error(block.values, per_row=True).astype("float64")
        known = ~np.isnan(errors)
        total += errors[known] @ block.weights[known]
        weight += block.weights[known].sum(dtype="float64")
    return float(total / weight) if weight else float("nan")


def _train_epoch(
    model: "CompetitiveModel",
    rows: Rows,
    size: int,
    shuffle: bool,
    hooks: keras.callbacks.CallbackList,
    projected: projection.Projection | None,
    is_seen: bool,
) -> dict[str, float]:
    """Train for an epoch. If its result `is_seen`, it must not be left in the projection."""
    step = int(ops.convert_to_numpy(model.map.step))
    generator = np.random.default_rng([model.seed, step])  # so that a resumed run repeats it
    order = None
    if rows.count and not rows.streams:
        if model.algorithm == "online" and shuffle:
            order = generator.permutation(rows.count)
        elif model.algorithm == "batch" and (count := model._sample_size(rows.count, step)):
            order = rows.draw(count, generator)
    logs: Logs = {}
    reseeder = Reseeder(model.map) if getattr(model, "reseed", False) else None

    def blocks(source: Rows) -> Iterator[Block]:
        for index, block in enumerate(source.blocks(size, order)):
            if model.stop_training:
                raise _Stopped
            hooks.on_train_batch_begin(index)
            yield block
            hooks.on_train_batch_end(index, dict(logs))

    def report(block: Block, statistics: rules.EpochStatistics, errors: Tensor) -> None:
        logs.update(loss=statistics.error, quantization_error=statistics.error)
        if reseeder:
            reseeder.note(block.values, errors)

    run_epoch = _batch_epoch if model.algorithm == "batch" else _online_epoch
    if projected and model._projects:
        whole = rows.blocks(size, order) if is_seen else None
        rows, run_epoch = projected.rows, partial(_projected_epoch, projected.basis, whole)
    empty = rules.EpochStatistics(np.zeros(model.map.cells, "float32"), np.zeros((), "float32"))
    with suppress(_Stopped):
        statistics = run_epoch(model, blocks(rows), step, empty, report)
        hits = ops.convert_to_numpy(statistics.hits)
        model.training_hits = hits.tolist()
        if reseeder:
            reseeder.move_dead_units(hits, model._scale)
    return {name: float(value) for name, value in logs.items()}


def _batch_epoch(
    model: "CompetitiveModel",
    blocks: Iterator[Block],
    step: int,
    statistics: rules.EpochStatistics,
    report: Report,
) -> rules.EpochStatistics:
    scaled = scale_blocks(blocks, model._scaler(), model.columns)
    sums, statistics = _sum_by_unit(model, scaled, _prototypes(model), statistics, report)
    _move_to_means(model, sums, step)
    return statistics


def _projected_epoch(
    basis: np.ndarray,
    whole: Iterator[Block] | None,
    model: "CompetitiveModel",
    blocks: Iterator[Block],
    step: int,
    statistics: rules.EpochStatistics,
    report: Report,
) -> rules.EpochStatistics:
    """Find the BMUs of projected rows, and average them, or if given the same rows `whole`."""
    padded = scale_blocks(blocks, Scaler(np.zeros(basis.shape[1]), None), None)
    prototypes = projection.small_product(_prototypes(model), basis)
    bmus = GrowingArray()
    keep = None if whole is None else bmus
    sums, statistics = _sum_by_unit(model, padded, prototypes, statistics, report, keep)
    values, weights = map(ops.convert_to_numpy, sums)
    if whole is None:
        values = projection.small_product(values, basis.T)
    else:
        values = projection.sum_whole_rows(whole, model._scaler(), bmus.result(), model.map.cells)
    _move_to_means(model, [values, weights[:, :1].repeat(model.width, axis=1)], step)
    return statistics


def _prototypes(model: "CompetitiveModel") -> np.ndarray:
    return ops.convert_to_numpy(model.map.codebook).reshape(model.map.cells, -1)


def _sum_by_unit(
    model: "CompetitiveModel",
    blocks: Iterator[tuple[Block, Block, bool]],
    prototypes: np.ndarray,
    statistics: rules.EpochStatistics,
    report: Report,
    bmus: GrowingArray | None = None,
) -> tuple[Nest, rules.EpochStatistics]:
    """Return the batch rule's sums and the statistics. Each row's BMU is added to any `bmus`."""
    sums = [np.zeros_like(prototypes)] * 2
    for block, scaled, has_missing in blocks:
        rule = partial(rules.batch_sums, model.map, model._learns_directions, has_missing)
        add = model._compiled(("sums", has_missing), rule, is_divided=True)
        sums, found, statistics, errors = add(scaled, prototypes, sums, statistics)
        if bmus is not None:
            bmus.extend(found, len(block.weights))
        report(block, statistics, errors)
    return sums, statistics


def _move_to_means(model: "CompetitiveModel", sums: Nest, step: int) -> None:
    layer = model.map
    # A few cells at a time: a table of all pairs is 400 MB for a map of 100x100.
    parts = np.array_split(np.arange(layer.cells, dtype="int32"), ceil(layer.cells**2 / 2**22))
    update = model._compiled("batch", partial(rules.batch_update, layer))
    sigma = model._sigmas(np.array([step]))[0]
    means = np.concatenate([ops.convert_to_numpy(update(part, sums, sigma)) for part in parts])
    layer.codebook.assign(means.reshape(layer.codebook.shape))
    layer.step.assign(step + 1)


def _online_epoch(
    model: "CompetitiveModel",
    blocks: Iterator[Block],
    step: int,
    statistics: rules.EpochStatistics,
    report: Report,
) -> rules.EpochStatistics:
    rings = rules.find_rings(model.map)
    for block, scaled, has_missing in scale_blocks(blocks, model._scaler(), model.columns):
        steps = step + np.arange(len(scaled.weights))
        alphas = scaled.weights * decayed(model.alpha, _ALPHA, steps, model.schedule_steps or 1)
        rule = partial(rules.online_update, model.map, model._learns_directions, has_missing, rings)
        update = model._compiled(("online", has_missing), rule, loops=True)
        sigmas = model._sigmas(steps)
        codebook, statistics, errors = update(scaled, np.minimum(1, alphas), sigmas, statistics)
        step += len(block.weights)
        model.map.codebook.assign(codebook)
        model.map.step.assign(step)
        report(block, statistics, errors)
    return statistics
