"""A model's own step, run on each replica so that together they do what one device would."""

import threading
from collections import UserList
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, cast

import keras
import tensorflow as tf

from keras_attn._core.types import Logs, Nest, Tensor, Variables
from keras_attn.backend import keras_internals
from keras_attn.backend.distributed.whole import CURRENT, Whole


class Part(Whole):
    """A run of the batch's rows.

    If there are too few to go round, each replica has them all, and only the first has a vote.
    """

    def __init__(self, rows: Tensor, draws_by_xla: bool) -> None:
        context = tf.distribute.get_replica_context()
        self.count, self.rows = context.num_replicas_in_sync, rows
        self.index = tf.cast(context.replica_id_in_sync_group, "int32")
        self.draws_by_xla = draws_by_xla
        is_short = rows < self.count
        self.start = tf.where(is_short, 0, rows * self.index // self.count)
        self.stop = tf.where(is_short, rows, rows * (self.index + 1) // self.count)
        self.vote = tf.cast(~is_short | (self.index == 0), "float32")
        self.fraction = tf.cast((self.stop - self.start) / rows, "float32")

    def own(self, x: Tensor, axis: int = 0) -> Tensor:
        return x[(*[slice(None)] * axis, slice(self.start, self.stop))]

    def total(self, x: Tensor) -> Tensor:
        return tf.cast(add_up(tf.cast(x, "float32") * self.vote), x.dtype)

    def mean(self, x: Tensor) -> Tensor:
        return self.total(x * tf.cast(self.fraction, x.dtype))

    def divisor(self, weight: Tensor, least: float) -> Tensor:
        return tf.maximum(self.total(weight), least) * tf.cast(self.fraction, weight.dtype)

    def joined(self, x: Tensor) -> Tensor:
        # A sum of padded parts, because the gradient of `all_gather` expects equal ones.
        margins = [(self.start, self.rows - self.stop)] + [(0, 0)] * (x.ndim - 1)
        joined = self.total(tf.pad(x, margins))
        return tf.ensure_shape(joined, (None, *x.shape[1:]))

    def roll(self, x: Tensor, shift: int) -> Tensor:
        return self.own(tf.roll(self.joined(x), shift, axis=0)) if shift else x

    def draw(self, sample: Callable[..., Tensor], shape: Any, seed: Any, axis: int = 0) -> Tensor:
        def whole(rows: Tensor) -> Tensor:
            return sample((*shape[:axis], rows, *shape[axis + 1 :]), seed=seed)

        if self.draws_by_xla:  # which gives other numbers from the same seed
            whole = tf.function(whole, jit_compile=True, autograph=False)
        self.toggle([seed.state])
        drawn = whole(self.rows)
        self.toggle([seed.state])
        return self.own(drawn, axis)

    def toggle(self, states: Variables) -> None:
        """Switch seed generators from the stream that replicas share to this one's, or back."""
        for state in states:
            key = tf.cast(tf.stack([self.index * 1_000_003, 0]), state.dtype)
            state.assign(tf.bitwise.bitwise_xor(state.value, key))

    def when(self, condition: Tensor, function: Callable[[], None], state: Variables) -> None:
        # Replicas cannot meet inside a branch of their own, so they take one branch together.
        def together(strategy: Any, conditions: Any, functions: Any) -> None:
            def run() -> None:
                strategy.extended.call_for_each_replica(lambda own: own(), (functions,))

            tf.cond(strategy.experimental_local_results(conditions)[0], run, lambda: None)

        own = partial(copy_context().run, function)
        tf.distribute.get_replica_context().merge_call(together, (condition, own))


def current() -> Part:
    return cast(Part, CURRENT.get())


def add_up(values: Nest) -> Nest:
    return tf.distribute.get_replica_context().all_reduce("sum", values)


def run_parts(
    function: Callable[[Part, Nest], Nest], data: Nest, draws_by_xla: bool = False
) -> Nest:
    """Run `function` on each replica's rows of `data`, and give the first local result."""

    def replica() -> Nest:
        first = next(x for x in keras.tree.flatten(data) if x is not None)
        part = Part(tf.shape(first)[0], draws_by_xla)
        CURRENT.set(part)
        return function(part, keras.tree.map_structure(part.own, data, none_is_leaf=False))

    strategy = tf.distribute.get_strategy()
    found = strategy.run(lambda: copy_context().run(replica))
    return strategy.experimental_local_results(found)[0]


def run_step(
    model: keras.Model, step: Callable[[Nest], Logs], data: Nest, draws_by_xla: bool
) -> Logs:
    seeds = keras_internals.random_states(model)

    def replica(own: Part, rows: Nest) -> Logs:
        own.toggle(seeds)
        with _pooling(model.metrics_variables, own):
            logs = step(rows)
        own.toggle(seeds)
        return logs

    with ExitStack() as changes:
        for owner, attributes in _adjustments(model):
            changes.enter_context(_replacing(owner, attributes))
        logs = run_parts(replica, data, draws_by_xla)
    return {**logs, **model.get_metrics_result()}


@contextmanager
def _pooling(variables: list[keras.Variable], own: Part) -> Iterator[None]:
    """Count each row once in the metrics' sums, on whichever replicas it was."""
    before = [tf.identity(variable.value) for variable in variables]
    yield
    for variable, old in zip(variables, before, strict=True):
        gain = variable.value - old
        if variable.value.synchronization == tf.VariableSynchronization.ON_READ:
            variable.assign(old + gain * tf.cast(own.vote, gain.dtype))
        else:
            variable.assign(old + own.total(gain))


class _OwnList(threading.local, UserList):
    """A list for each replica. They are traced in threads, which take turns within a step."""


def _adjustments(model: keras.Model) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Return the objects that Keras would get wrong on replicas, and what to change in each."""
    if getattr(model, "_returns_undivided_loss", False):
        yield model, {"_compute_loss": partial(_divided_loss, model._compute_loss)}
    for layer in model._flatten_layers():
        yield layer, {"_losses": _OwnList()}
        if isinstance(layer, keras.layers.BatchNormalization):
            yield layer, {"synchronized": True}  # which, if saved, would load only on TensorFlow
        if type(layer) is keras.layers.Dropout and layer.rate and layer.noise_shape is None:
            yield layer, {"call": partial(_drop, layer)}
    if (outer := model.optimizer) is not None:
        # A GAN's pair holds two optimizers, and Keras' `MultiOptimizer` any number.
        for optimizer in getattr(outer, "both", None) or getattr(outer, "optimizers", [outer]):
            yield optimizer, _summing_first(optimizer, not hasattr(model, "stateful_step"))
            inner = getattr(optimizer, "inner_optimizer", optimizer)
            yield inner, {"_all_reduce_sum_gradients": list}


def _divided_loss(compute_loss: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Keras' step expects a replica's loss to be divided by the number of replicas."""
    return compute_loss(*args, **kwargs) / current().count


def _drop(layer: keras.layers.Dropout, inputs: Tensor, training: bool = False) -> Tensor:
    """Drop what one device would, if the layer's `batch_axis`, by default 0, holds the rows."""

    def factors(shape: Any, seed: Any) -> Tensor:
        return keras.random.dropout(tf.ones(shape, inputs.dtype), layer.rate, seed=seed)

    if not training:
        return inputs
    own, shape, seed = current(), keras.ops.shape(inputs), layer.seed_generator
    axis = getattr(layer, "batch_axis", 0)
    drawn = tf.cond(
        tf.equal(shape[axis], own.stop - own.start),
        lambda: own.draw(factors, shape, seed, axis),
        lambda: factors(shape, seed),
    )
    return inputs * tf.ensure_shape(drawn, inputs.shape)


def _summing_first(optimizer: keras.Optimizer, is_divided: bool) -> dict[str, Any]:
    """Weigh each replica by its rows, and sum the gradients before they are clipped, not after.

    `is_divided` says that the loss is divided by the number of replicas, as in Keras' own step.
    """
    scale, apply = optimizer.scale_loss, optimizer.apply

    def scale_loss(loss: Tensor) -> Tensor:
        own = current()
        share = own.vote * own.fraction * (own.count if is_divided else 1)
        return scale(loss) * tf.cast(share, loss.dtype)

    def apply_sums(gradients: list[Tensor], variables: Any = None) -> None:
        sums = iter(add_up([gradient for gradient in gradients if gradient is not None]))
        apply([None if gradient is None else next(sums) for gradient in gradients], variables)

    return {"scale_loss": scale_loss, "apply": apply_sums}


@contextmanager
def _replacing(owner: Any, attributes: dict[str, Any]) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)
