"""A model's own step, run on each replica so that together they do what one device would."""

import threading
from collections import UserList
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_attn._core.types import Logs, Nest, Tensor
from keras_attn.backend import keras_internals
from keras_attn.backend.distributed._tensorflow_part import Part, add_up, current, run_parts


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
    """Give the objects that Keras would get wrong on replicas, and what to change in each."""
    if getattr(model, "_returns_undivided_loss", False):
        yield model, {"_compute_loss": partial(_divided_loss, model._compute_loss)}
    for layer in model._flatten_layers():
        yield layer, {"_losses": _OwnList()}
        if isinstance(layer, keras.layers.BatchNormalization):
            yield layer, {"synchronized": True}  # which, if saved, would load only on TensorFlow
        if type(layer) is keras.layers.Dropout and layer.rate and layer.noise_shape is None:
            yield layer, {"call": partial(_drop, layer)}
    if model.optimizer is not None:
        for optimizer in getattr(model.optimizer, "optimizers", [model.optimizer]):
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
