"""Graves et al. (2014), "Neural Turing Machines"."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend, registry
from keras_attn._core.plugin import full_precision
from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError, check_choice, check_positive
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent.cells import CELLS
from keras_attn.scores import Cosine

_INITIAL_MEMORY = 1e-6  # a constant learns faster than random values (Collier and Beel 2018)


def address(similarity: Tensor, previous: Tensor, controls: Tensor) -> Tensor:
    """Update the heads' (B, heads, rows) weights by content-based, then location-based addressing.

    `controls` holds each head's key strength, interpolation gate and sharpening exponent, and then
    a logit for each shift, all before their activations.
    """
    strength, gate, sharpness, shifts = ops.split(controls, [1, 2, 3], axis=-1)
    content = ops.softmax(ops.softplus(strength) * similarity)
    gated = previous + ops.sigmoid(gate) * (content - previous)
    shifts, reach = ops.softmax(shifts), shifts.shape[-1] // 2
    shifted = sum(
        shifts[..., index, None] * ops.roll(gated, index - reach, axis=-1)
        for index in range(2 * reach + 1)
    )
    return ops.softmax((1 + ops.softplus(sharpness)) * ops.log(shifted + 1e-12))


@registry.register("layer", "ntm_cell")
@stored_as(aim="addressing_dense", pen="write_dense")
class NTMCell(keras.Layer):
    """A neural Turing machine (NTM), as a cell for `keras.layers.RNN`.

    A controller reads and writes an external memory through attention. A step runs the controller
    on the input and the last read vectors, moves the heads, reads, and writes. Its output is
    `[controller's output; read vectors]`. The heads start on the first row, and no weight depends
    on the number of rows.

    ```python
    layer = keras.layers.RNN(ka.NTMCell(16, (32, 4)), return_sequences=True)
    x = keras.random.normal((2, 5, 3))
    assert layer(x).shape == (2, 5, 20)
    reads, writes = layer.cell.trace(x)
    assert reads.shape == writes.shape == (2, 5, 1, 32)
    ```

    Args:
        units: Width of the controller.
        memory_shape: The number of rows, and their width.
        controller: `"lstm"`, `"gru"`, `"rnn"`, or `"dense"`, which has no state of its own.
        read_heads: How many heads read.
        write_heads: How many heads write.
        max_shift: The most rows that a head moves by location in one step.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `controller` is unknown, `memory_shape` is not a pair, or a size is not a
            positive integer.
    """

    def __init__(
        self,
        units: int,
        memory_shape: Sequence[int] = (128, 20),
        controller: str = "lstm",
        read_heads: int = 1,
        write_heads: int = 1,
        max_shift: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if np.shape(memory_shape) != (2,):
            raise InputError(f"`memory_shape` must be (rows, width). Received: {memory_shape!r}")
        rows, width = self.memory_shape = tuple(memory_shape)
        check_positive(units=units, memory_rows=rows, memory_width=width, max_shift=max_shift)
        check_positive(read_heads=read_heads, write_heads=write_heads)
        check_choice("controller", controller, (*CELLS, "dense"))
        self.units, self.controller, self.max_shift = units, controller, max_shift
        self.read_heads, self.write_heads = read_heads, write_heads
        self.heads = read_heads + write_heads
        if controller == "dense":
            self.core, own = Dense(units, "tanh", dtype=self.dtype_policy), []
        else:
            self.core = CELLS[controller](units, seed=0, dtype=self.dtype_policy)
            own = keras.tree.flatten(self.core.state_size)
        self.output_size = units + read_heads * width
        # Under a mask, Keras' RNN needs flat states, of which the first is the output.
        self.state_size = [self.output_size, *own[1:], rows * width, self.heads * rows]
        precise = full_precision(self.compute_dtype)
        self.score = Cosine(dtype=precise)
        self.addressing_dense = Dense(self.heads * (width + 4 + 2 * max_shift), dtype=precise)
        self.write_dense = Dense(write_heads * 2 * width, dtype=precise)

    def build(self, inputs_shape: Shape) -> None:
        width = self.memory_shape[1]
        self.core.build((None, inputs_shape[-1] + self.read_heads * width))
        self.score.build((None, None, width), (None, None, width))
        self.addressing_dense.build((None, self.units))
        self.write_dense.build((None, self.units))

    def get_initial_state(self, batch_size: Tensor = None) -> list[Tensor]:
        """Create the states before the first step: a constant memory, with every head on row 0.

        Args:
            batch_size: The number of sequences, B.

        Returns:
            A list of (B, size) tensors, one for each entry of `state_size`.
        """
        *own, memory, weights = (np.zeros(size) for size in self.state_size)
        weights[:: self.memory_shape[0]] = 1
        return [
            ops.tile(ops.convert_to_tensor(x[None], self.compute_dtype), (batch_size, 1))
            for x in (*own, memory + _INITIAL_MEMORY, weights)
        ]

    def call(
        self, inputs: Tensor, states: Sequence[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Run one step.

        Args:
            inputs: This step's input, (B, D).
            states: The previous output, any further state of the controller, the flattened memory,
                and the flattened weights of the heads.
            training: Unused. `keras.layers.RNN` passes it.

        Returns:
            The output, (B, units + read_heads * memory width), and the new states.
        """
        output, *own, memory, weights = states
        controller_input = ops.concatenate([inputs, output[:, self.units :]], axis=-1)
        if self.controller == "dense":
            hidden = self.core(controller_input)
        else:
            hidden, (_, *own) = self.core(controller_input, [output[:, : self.units], *own])

        rows, width = self.memory_shape
        memory = ops.reshape(ops.cast(memory, self.score.compute_dtype), (-1, rows, width))
        weights = ops.reshape(ops.cast(weights, memory.dtype), (-1, self.heads, rows))
        per_head = self.addressing_dense.units // self.heads
        addressing = ops.reshape(self.addressing_dense(hidden), (-1, self.heads, per_head))
        similarity = self.score(ops.tanh(addressing[..., :width]), self.score.project_keys(memory))
        weights = address(similarity, weights, addressing[..., width:])

        read_vectors = ops.matmul(weights[:, : self.read_heads], memory)
        write_vectors = ops.reshape(self.write_dense(hidden), (-1, self.write_heads, 2 * width))
        erase, add = ops.sigmoid(write_vectors[..., :width]), ops.tanh(write_vectors[..., width:])
        writes = [weights[:, head, :, None] for head in range(self.read_heads, self.heads)]
        for head, write in enumerate(writes):  # all heads erase first, so order has no effect
            memory = memory * (1 - write * erase[:, head, None])
        memory = sum((write * add[:, head, None] for head, write in enumerate(writes)), memory)

        read_vectors, memory, weights = (
            ops.cast(ops.reshape(x, (-1, x.shape[1] * x.shape[2])), self.compute_dtype)
            for x in (read_vectors, memory, weights)
        )
        output = ops.concatenate([hidden, read_vectors], axis=-1)
        return output, [output, *own, memory, weights]

    def trace(self, inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Run the cell over sequences, and record where its heads read and write.

        Args:
            inputs: The sequences, (B, T, D).

        Returns:
            The read weights and the write weights, as arrays of (B, T, heads, rows).
        """
        inputs = ops.convert_to_tensor(inputs, self.compute_dtype)

        def advance(states: list[Tensor], step: Tensor) -> tuple[list[Tensor], Tensor]:
            states = self(step, states)[1]
            return states, states[-1]

        first = self.get_initial_state(len(inputs))
        weights = backend.scan(advance, first, ops.swapaxes(inputs, 0, 1))[1]
        weights = ops.convert_to_numpy(ops.cast(ops.swapaxes(weights, 0, 1), "float32"))
        weights = weights.reshape(*weights.shape[:2], self.heads, -1)
        return weights[:, :, : self.read_heads], weights[:, :, self.read_heads :]

    def get_config(self) -> Config:
        names = ("units", "memory_shape", "controller", "read_heads", "write_heads", "max_shift")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
