"""One replica's rows of a batch, under `tf.distribute`."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, cast

import keras
import tensorflow as tf

from keras_attn._core.types import Nest, Tensor, Variables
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
