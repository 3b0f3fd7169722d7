"""A recurrent decoder that attends to a memory at each step."""

from itertools import compress
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from keras_attn import backend, registry
from keras_attn._core.plugin import config_of
from keras_attn._core.random import split_seed
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.errors import InputError, check_choice
from keras_attn.layers.attention.arguments import with_first_mask
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import Memory
from keras_attn.layers.attention.inspection import is_recording, record, recording
from keras_attn.layers.attention.masks import carried_mask, combine_masks, masked_fill
from keras_attn.layers.recurrent import cells
from keras_attn.layers.recurrent.cells import Advance
from keras_attn.layers.recurrent.roll_out import RollOut, roll_out
from keras_attn.layers.symbolic import MethodCall, is_symbolic


class DecoderState(NamedTuple):
    """All that a decoder carries from one step to the next, as batch-first tensors.

    Attributes:
        cell: The cell's states.
        previous: The last step's result that the next one needs. It is the query in Bahdanau's
            wiring, and the vector for input feeding in Luong's.
        position: How many steps each row has taken, (B,).
        memory: The prepared memory, which never changes.
    """

    cell: Nest
    previous: Tensor
    position: Tensor
    memory: Nest


@registry.register("layer", "attention_decoder")
class AttentionDecoder(keras.Layer):
    """Runs any RNN cell with any attention layer, over a whole sequence or a step at a time.

    In Luong's wiring the cell steps first, and its output is the query. In Bahdanau's, its previous
    output is the query, and the context joins its input. The output is `[cell's output; context]`,
    or just the attentional state for `LuongAttention` in Luong's wiring.

    ```python
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(16), ka.LuongAttention())
    inputs, memory = keras.random.normal((2, 3, 8)), keras.random.normal((2, 5, 12))
    assert decoder(inputs, memory).shape == (2, 3, 16)
    output, state, weights = decoder.step(inputs[:, 0], decoder.start(memory))
    ```

    Args:
        cell: An RNN cell, or a list of them to stack.
        attention: A layer called as `Attention` is, `"luong"`, `"bahdanau"`, or `None` to ignore
            the memory.
        wiring: `"luong"` to attend after the cell's step, or `"bahdanau"` to attend before it.
        input_feeding: In Luong's wiring, concatenate the attention's last output to the next input.
            Without it all steps attend at once, which is faster.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `wiring` is unknown, `cell` is not an RNN cell, or `attention` is unknown, is
            Keras' own `Attention`, or has `return_sequences=False`.
    """

    def __init__(
        self,
        cell: Any,
        attention: keras.Layer | str | None,
        wiring: str = "luong",
        input_feeding: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("wiring", wiring, ("luong", "bahdanau"))
        if isinstance(cell, list | tuple):
            cell = keras.layers.StackedRNNCells(cell) if len(cell) > 1 else cell[0]
        self.cell = registry.get("layer", cell)
        if not hasattr(self.cell, "state_size") or isinstance(self.cell, keras.layers.RNN):
            raise InputError(f"Expected an RNN cell such as `LSTMCell`. Received: {cell!r}")
        if attention in ("luong", "bahdanau"):
            attention = f"{attention}_attention"
        self.attention: Any = None if attention is None else registry.get("layer", attention)
        if isinstance(self.attention, keras.layers.Attention):
            raise InputError(
                f"Keras' {type(self.attention).__name__} is called in another way than a decoder "
                "needs. Use `Attention`, `BahdanauAttention` or `MultiHead` from keras_attn."
            )
        if not getattr(self.attention, "return_sequences", True):
            raise InputError("A decoder's attention layer must have `return_sequences=True`.")
        self.wiring = wiring
        self.input_feeding = input_feeding
        self._attends_first = attention is not None and wiring == "bahdanau"
        self._feeds_back = attention is not None and (self._attends_first or input_feeding)
        self._adds_query = attention is not None and (
            self._attends_first or not getattr(self.attention, "includes_query", False)
        )
        self.supports_masking = True

    def build(self, inputs_shape: Shape, memory_shape: Shape) -> None:
        if len(inputs_shape) != 3:
            raise InputError(f"Expected inputs of (batch, steps, width). Received: {inputs_shape}")
        width = self.output_width = cells.output_width(self.cell)
        self._fed_width = 0
        if self.attention is not None:
            query = keras.KerasTensor((None, None, width), self.compute_dtype)
            memory = keras.KerasTensor((None, *memory_shape[1:]), self.compute_dtype)
            attended = self.attention(query, memory).shape[-1]
            self.output_width = attended + width if self._adds_query else attended
            self._fed_width = attended if self._feeds_back else 0
        self._cell_input_width = inputs_shape[-1] + self._fed_width
        if not self.cell.built:
            self.cell.build((None, self._cell_input_width))

    def call(
        self,
        inputs: Tensor,
        memory: Tensor,
        initial_state: Nest = None,
        *,
        mask: Tensor = None,
        inputs_mask: Tensor = None,
        memory_mask: Tensor = None,
        return_attention_scores: bool = False,
        return_probabilities: bool = False,
        return_state: bool = False,
        training: bool | None = None,
    ) -> Tensor:
        """Decode a whole sequence, as in teacher forcing.

        Args:
            inputs: The input of each step, (B, T, D).
            memory: The encoder's outputs, (B, Tv, Dv) or a grid (B, H, W, Dv).
            initial_state: The cell's first states, each (B, size). By default they are the cell's
                own initial states, or zeros. A whole `DecoderState` goes on where it left off.
            mask: True at real steps, (B, T). A masked step outputs zeros and keeps the state.
            inputs_mask: (B, T). It is combined with `mask`.
            memory_mask: True at the memory's real positions, (B, Tv) or (B, H, W). By default it is
                the mask that Keras propagates.
            return_attention_scores: Also return the attention weights, (B, T, Tv), or
                (B, heads, T, Tv) from a multi-head layer.
            return_probabilities: Also return the distribution that the weights were sampled from,
                in the same shape.
            return_state: Also return the `DecoderState` after each row's last real step.
            training: Whether to sample and to apply dropout.

        Returns:
            The outputs, (B, T, output_width). If more is asked for, a tuple of the outputs, then
                any weights, then any probabilities, then any state.

        Raises:
            InputError: If weights are asked of a decoder without attention, or a shape is wrong.
        """
        asked = (return_attention_scores, return_probabilities)
        need_weights = any(asked) or is_recording()
        if any(asked) and self.attention is None:
            raise InputError("This decoder has no attention, so it has no weights to return.")
        state = self._start(memory, memory_mask, initial_state)
        mask = combine_masks(mask, inputs_mask)
        batch, length = ops.shape(inputs)[:2]
        cell_inputs, run_cell = cells.unroll(self.cell, ops.swapaxes(inputs, 0, 1), training)
        steps = {"inputs": cell_inputs}
        if mask is not None:
            steps["mask"] = ops.swapaxes(mask, 0, 1)
        if training and self._feeds_back and getattr(self.attention, "seed_generator", None):
            steps["seed"] = split_seed(self.attention.seed_generator, length)

        def advance(carry: Nest, step: dict[str, Tensor]) -> tuple[Nest, Nest]:
            old = DecoderState._make((*carry, state.memory))
            if self._feeds_back:
                output, new, maps = self._step(
                    run_cell, step["inputs"], old, step.get("seed"), training
                )
            else:
                output, states = run_cell(step["inputs"], None, old.cell)
                new, maps = old._replace(cell=states, position=old.position + 1), ()
            kept = new[:3] if mask is None else cells.select(step["mask"], new[:3], old[:3])
            return kept, ((output, *maps) if need_weights else (output,))

        with recording(None):
            with cells.dropout_masks(self.cell, batch, self._cell_input_width, training):
                last, stacked = backend.scan(advance, state[:3], steps)
            output = ops.swapaxes(stacked[0], 0, 1)
            maps = [ops.moveaxis(x, 0, x.ndim - memory.ndim + 1) for x in stacked[1:]]
            if self.attention is not None and not self._feeds_back:
                real = ops.ones((batch, length), "int32") if mask is None else mask
                positions = state.position[:, None] + ops.cumsum(ops.cast(real, "int32"), 1) - 1
                attended, *maps = self._attend(output, state.memory, positions, None, training)
                output = self._join(output, attended)

        if need_weights and maps:
            has_heads = maps[0].ndim > memory.ndim
            real = mask[:, None] if has_heads and mask is not None else mask
            maps = [masked_fill(x, real) for x in maps]
            record(self.attention, maps[0])
        found = (masked_fill(output, mask), *compress(maps, asked))
        if return_state:
            found += (DecoderState._make((*last, state.memory)),)
        return found if found[1:] else found[0]

    def start(
        self, memory: Tensor, memory_mask: Tensor = None, initial_state: Nest = None
    ) -> DecoderState:
        """Create the state for decoding step by step.

        Args:
            memory: The encoder's outputs, (B, Tv, Dv) or a grid (B, H, W, Dv).
            memory_mask: True at the memory's real positions, (B, Tv) or (B, H, W). By default it is
                the mask that Keras propagates.
            initial_state: The cell's first states, each (B, size). By default they are the cell's
                own initial states, or zeros.

        Returns:
            The `DecoderState` before the first step.

        Raises:
            InputError: If the decoder is not built, or `initial_state` has the wrong sizes.
        """
        if not self.built:
            raise InputError(
                f"{self.name} does not know the width of its inputs yet. "
                "Call it once, or call `build(inputs_shape, memory_shape)`, before `start`."
            )
        if is_symbolic(memory):
            given = {"memory": memory, "memory_mask": memory_mask, "initial_state": initial_state}
            return self._unflatten(MethodCall(self, "start")(given))
        mask = carried_mask(memory) if memory_mask is None else memory_mask
        return self._start(memory, mask, initial_state)

    def _start(self, memory: Tensor, memory_mask: Tensor, initial_state: Nest) -> DecoderState:
        batch = ops.shape(memory)[0]
        states = cells.initial_states(self.cell, batch)
        if self._is_whole_state(initial_state):
            whole = self._unflatten(tree.flatten(initial_state))
            return whole._replace(memory=self._prepare(memory, memory_mask))
        if initial_state is not None:
            given = [ops.cast(x, self.compute_dtype) for x in tree.flatten(initial_state)]
            shapes = [[tuple(x.shape[1:]) for x in xs] for xs in (tree.flatten(states), given)]
            if shapes[0] != shapes[1]:
                raise InputError(f"Expected states of sizes {shapes[0]}. Received: {shapes[1]}")
            states = tree.pack_sequence_as(states, given)
        if self._attends_first:
            previous = cells.last_output(self.cell, states)
        else:
            previous = ops.zeros((batch, self._fed_width), self.compute_dtype)
        prepared = self._prepare(memory, memory_mask)
        return DecoderState(states, previous, ops.zeros((batch,), "int32"), prepared)

    def step(
        self, inputs: Tensor, state: DecoderState, seed: Any = None, training: bool | None = None
    ) -> tuple[Tensor, DecoderState, Tensor]:
        """Decode one step.

        Args:
            inputs: This step's input, (B, D).
            state: The state from `start` or from the previous step.
            seed: A (2,) tensor, to use in place of the attention layer's own random state.
            training: Whether to sample and to apply dropout.

        Returns:
            The output (B, output_width), the new state, and the attention weights (B, Tv). The
                weights are (B, heads, Tv) from a multi-head layer, and `None` without attention.

        Raises:
            InputError: If `inputs` does not have two axes.
        """
        if len(inputs.shape) != 2:
            raise InputError(f"Expected one step, of (batch, width). Received: {inputs.shape}")
        if is_symbolic(inputs, state):
            given = {"inputs": inputs, "state": state, "seed": seed}
            output, *rest = MethodCall(self, "step")(given, training=training)
            weights = None if self.attention is None else rest.pop()
            return output, self._unflatten(rest), weights
        state = state if isinstance(state, DecoderState) else self._unflatten(tree.flatten(state))
        inputs = ops.cast(inputs, self.compute_dtype)
        with cells.dropout_masks(self.cell, ops.shape(inputs)[0], self._cell_input_width, training):
            run_cell = cells.stepper(self.cell, training)
            output, state, maps = self._step(run_cell, inputs, state, seed, training)
        return output, state, maps[0] if maps else None

    def roll_out(
        self,
        first: Tensor,
        memory: Tensor,
        steps: int,
        head: keras.Layer,
        initial_state: Nest = None,
        *,
        known: Tensor = None,
        memory_mask: Tensor = None,
        training: bool | None = None,
    ) -> Tensor:
        """Decode numbers, feeding each output back as the next input.

        It takes tensors, or the Functional API's symbolic ones. Gradients pass through every step.

        ```python
        past = keras.Input((20, 1))
        memory, state = keras.layers.GRU(8, return_sequences=True, return_state=True)(past)
        decoder = ka.AttentionDecoder(keras.layers.GRUCell(8), "luong")
        future = decoder.roll_out(past[:, -1], memory, 5, keras.layers.Dense(1), state)
        assert keras.Model(past, future)(np.zeros((2, 20, 1))).shape == (2, 5, 1)
        ```

        Args:
            first: The input of the first step, (B, D), such as the last observed value.
            memory: As for `call`.
            steps: How many steps to decode.
            head: A layer from the decoder's output to the next input, of width D.
            initial_state: As for `call`.
            known: What is known of each step ahead, (B, steps, Dk). It follows the fed-back input.
            memory_mask: As for `call`.
            training: Whether to sample and to apply dropout.

        Returns:
            The head's outputs, (B, steps, D).

        Raises:
            InputError: If `steps` is not positive, or a shape does not fit.
        """
        if not is_symbolic(first, memory):
            return roll_out(
                self, head, steps, first, memory, initial_state, known, memory_mask, training
            )
        given = {"first": first, "memory": memory, "known": known, "memory_mask": memory_mask}
        given["initial_state"] = None if initial_state is None else tree.flatten(initial_state)
        inputs = {name: x for name, x in given.items() if x is not None}
        return RollOut(self, head, steps)(
            inputs, **({} if training is None else {"training": training})
        )

    def _is_whole_state(self, state: Nest) -> bool:
        """Tell a `DecoderState` by its position, since a saved model gives it as a plain tuple."""
        tensors, count = tree.flatten(state), len(tree.flatten(self.cell.state_size))
        return len(tensors) >= count + 2 and len(tensors[count + 1].shape) == 1

    def _unflatten(self, tensors: list[Tensor]) -> DecoderState:
        """Rebuild a state from the flat list of its tensors."""
        nesting = cells.initial_states(self.cell, 1)
        count = len(tree.flatten(nesting))
        previous, position, *memory = tensors[count:]
        prepared = Memory(*memory) if isinstance(self.attention, Attention) else tuple(memory)
        states = tree.pack_sequence_as(nesting, tensors[:count])
        return DecoderState(states, previous, position, prepared)

    def _step(
        self,
        run_cell: Advance,
        inputs: Tensor,
        state: DecoderState,
        seed: Any,
        training: bool | None,
    ) -> tuple[Tensor, DecoderState, Nest]:
        context = (state.memory, state.position, seed, training)
        attended = previous = state.previous
        maps: list[Tensor] = []
        if self._attends_first:
            attended, *maps = self._attend(state.previous, *context)
        output, states = run_cell(inputs, attended if self._feeds_back else None, state.cell)
        if self._attends_first:
            previous = output
        elif self.attention is not None:
            attended, *maps = self._attend(output, *context)
            previous = attended if self._feeds_back else previous
        if self.attention is not None:
            output = self._join(output, attended)
        return output, DecoderState(states, previous, state.position + 1, state.memory), maps

    def _join(self, output: Tensor, attended: Tensor) -> Tensor:
        return ops.concatenate([output, attended], axis=-1) if self._adds_query else attended

    def _prepare(self, memory: Tensor, mask: Tensor) -> Nest:
        if self.attention is None:
            return ()
        if isinstance(self.attention, Attention):
            return self.attention.prepare(memory, value_mask=mask)
        mask = ops.ones(ops.shape(memory)[:-1], "bool") if mask is None else combine_masks(mask)
        return memory, mask

    def _attend(
        self, query: Tensor, memory: Nest, positions: Tensor, seed: Any, training: bool | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        if isinstance(self.attention, Attention):
            return self.attention.attend(query, memory, None, positions, seed, training)
        # A layer from elsewhere has only its call, and wants a sequence of queries.
        values, mask = memory
        output, weights = self.attention(
            query if query.ndim == 3 else query[:, None],
            values,
            value_mask=mask,
            return_attention_scores=True,
            training=training,
        )
        if query.ndim != 3:
            output, weights = output[:, 0], ops.squeeze(weights, axis=weights.ndim - mask.ndim)
        return output, weights, weights

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) == 1 and isinstance(args[0], list | tuple):
            args = tuple(args[0])  # `decoder([inputs, memory])`, as the attention layers allow
        return super().__call__(*args, **with_first_mask(kwargs, "inputs_mask"))

    def compute_output_spec(
        self, inputs: Tensor, memory: Tensor, initial_state: Nest = None, **options: Any
    ) -> Tensor:
        if options.get("return_state"):  # whose parts depend on the cell and on the attention
            return super().compute_output_spec(inputs, memory, initial_state, **options)
        output = keras.KerasTensor((*inputs.shape[:2], self.output_width), self.compute_dtype)
        asked = [x for x in ("return_attention_scores", "return_probabilities") if options.get(x)]
        if not asked:
            return output
        query = keras.KerasTensor((*inputs.shape[:2], cells.output_width(self.cell)))
        weights = self.attention.compute_output_spec(query, memory, return_attention_scores=True)[1]
        return output, *(keras.KerasTensor(weights.shape, weights.dtype) for _ in asked)

    def get_config(self) -> Config:
        names = ("cell", "attention", "wiring", "input_feeding")
        return {**super().get_config(), **config_of(self, *names)}
