"""`tf.distribute`. Each replica runs the step on its own rows, and they add up their gradients."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import keras
import tensorflow as tf

from keras_attn._core.types import Nest, Tensor
from keras_attn.backend.distributed._tensorflow_step import run_parts, run_step
from keras_attn.backend.distributed.whole import Cluster
from keras_attn.errors import InputError


@contextmanager
def scope() -> Iterator[None]:
    with _strategy().scope(), tf.variable_creator_scope(_mirrored):
        yield


@cache
def _strategy() -> tf.distribute.Strategy:
    if config := os.environ.get("TF_CONFIG"):
        _check(config)
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(devices)


def _check(config: str) -> None:
    try:
        jobs, task = (json.loads(config)[key] for key in ("cluster", "task"))
        is_right = {*jobs} <= {"chief", "worker"} and ":" in jobs[task["type"]][int(task["index"])]
    except (ValueError, LookupError, TypeError):
        is_right = False
    if not is_right:
        raise InputError(
            'Expected a TF_CONFIG like {"cluster": {"worker": ["HOST:PORT", "HOST:PORT"]}, '
            f'"task": {{"type": "worker", "index": 0}}}}. Received: {config}'
        )


def _mirrored(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Mirror metrics too. Were they summed when read, one process could not save a model alone."""
    if options.get("synchronization") == tf.VariableSynchronization.ON_READ:
        options["synchronization"] = tf.VariableSynchronization.ON_WRITE
        options["aggregation"] = tf.VariableAggregation.NONE
    return create(**options)


def cluster() -> Cluster:
    strategy = tf.distribute.get_strategy()
    resolver = strategy.cluster_resolver
    jobs = resolver.cluster_spec().as_dict() if resolver else {}
    tasks = [(job, index) for job in sorted(jobs) for index in range(len(jobs[job]))]
    if not tasks:
        return Cluster(strategy.num_replicas_in_sync)
    process = tasks.index((resolver.task_type, resolver.task_id))
    return Cluster(strategy.num_replicas_in_sync, len(tasks), process)


def gather(number: int) -> list[int]:
    devices, processes, _ = cluster()
    numbers = _gather(tf.distribute.get_strategy(), tf.constant([number], "int64"))
    return numbers.numpy()[:: devices // processes].tolist()


@tf.function(autograph=False)
def _gather(strategy: tf.distribute.Strategy, x: Tensor) -> Tensor:
    return strategy.gather(strategy.run(lambda: tf.identity(x)), axis=0)


class _WholeBatches:
    """Stands between Keras' trainer and a strategy, and leaves each batch whole until the step.

    Keras' own way fails on scalar logs with several workers, and on batches that split unevenly.
    """

    was_asked_for_xla = False

    def __init__(self, model: keras.Model, strategy: tf.distribute.Strategy) -> None:
        self._model, self._strategy, self.scope = model, strategy, strategy.scope

    def experimental_distribute_dataset(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return dataset

    def run(self, step: Callable[[Nest], Nest], args: tuple[Nest]) -> Nest:
        if step not in (self._model.train_step, self._model.test_step):
            return step(*args)  # each process predicts by itself
        with self.scope():
            return run_step(self._model, step, args[0], self.was_asked_for_xla)


def adopt(model: keras.Model) -> None:
    if not tf.distribute.has_strategy():
        return
    stand_in = model._distribute_strategy = _WholeBatches(model, tf.distribute.get_strategy())
    compile_as_asked = model.compile

    @wraps(compile_as_asked)
    def compile_without_xla(*args: Any, **kwargs: Any) -> None:  # which cannot span devices
        compile_as_asked(*args, **kwargs)
        stand_in.was_asked_for_xla, model.jit_compile = model.jit_compile, False

    model.compile, model.jit_compile = compile_without_xla, False


def compile_divided(function: Callable[..., Nest], layer: keras.Layer) -> Callable[..., Nest]:
    strategy = tf.distribute.get_strategy()

    def divided(rows: Nest, *others: Nest) -> Nest:
        with strategy.scope():
            return run_parts(lambda _, own: function(own, *others), rows)

    return tf.function(divided, autograph=False)
