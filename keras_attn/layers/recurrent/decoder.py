"""The decoder of a text model: recurrent layers, of which one attends."""

from functools import partial
from typing import Any

import keras
from keras import ops, tree

from keras_attn._core.stored_names import stored_as
from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.layers.dense import Dense
from keras_attn.layers.protocols import Encoded
from keras_attn.layers.recurrent.add_and_norm import AddAndNorm
from keras_attn.layers.recurrent.attention_decoder import AttentionDecoder, DecoderState
from keras_attn.layers.recurrent.cells import CELLS


@stored_as(junctions="add_and_norms")
class RecurrentDecoder(keras.Layer):
    """`num_layers` recurrent layers, the last with attention, then `output_layers` more.

    Every layer starts from a learned function of the encoder's summary. Input feeding goes to
    the layer that attends, where Luong et al. feed the lowest: so each layer can run over the
    whole sequence in turn. It follows the `Decoder` protocol. The model that owns it saves its
    settings.
    """

    def __init__(
        self,
        units: int,
        cell: str,
        attention: keras.Layer | None,
        wiring: str,
        num_layers: int,
        residual: bool,
        dropout: float,
        seed: int,
        input_feeding: bool = True,
        output_layers: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options = {"dtype": self.dtype_policy}
        self.units = units
        self.attending = num_layers - 1
        self.decoders = [
            AttentionDecoder(
                CELLS[cell](units, seed=seed, **options),
                attention if depth == self.attending else None,
                wiring,
                input_feeding,
                name=f"layer_{depth + 1}",
                **options,
            )
            for depth in range(num_layers + output_layers)
        ]
        seeds = range(seed, seed + len(self.decoders))
        self.add_and_norms = [AddAndNorm(residual, dropout, own, **options) for own in seeds]
        self._states_per_layer = len(tree.flatten(self.decoders[0].cell.state_size))
        self.bridge = Dense(units * len(self.decoders), "tanh", **options)
        self.readout: Any = None

    @property
    def attention(self) -> Any:
        return self.decoders[self.attending].attention

    def build(self, inputs_shape: Shape, memory_shape: Shape, summary_shape: Shape) -> None:
        self.bridge.build(summary_shape)
        for decoder, add_and_norm in zip(self.decoders, self.add_and_norms, strict=True):
            decoder.build(inputs_shape, memory_shape)
            if decoder.output_width != self.units:  # the cell's output beside the context
                self.readout = Dense(self.units, "tanh", dtype=self.dtype_policy)
                self.readout.build((None, decoder.output_width))
            inputs_shape = (None, None, self.units)
            add_and_norm.build(inputs_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Encoded,
        mask: Tensor,
        inputs_mask: Tensor = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Any:
        """Return the outputs and, if asked for, the attention weights and probabilities."""
        options = {"inputs_mask": inputs_mask, "memory_mask": mask, "training": training}
        maps: list[Tensor] = []
        for depth, initial_state in enumerate(self._initial_states(memory.summary)):
            run = partial(self.decoders[depth], inputs, memory.sequence, initial_state, **options)
            if return_attention_scores and depth == self.attending:
                outputs, *maps = run(return_attention_scores=True, return_probabilities=True)
            else:
                outputs = run()
            inputs = self._layer_output(depth, outputs, inputs, training)
        return (inputs, *maps) if return_attention_scores else inputs

    def start(self, memory: Encoded, mask: Tensor, max_length: int = 0) -> list[DecoderState]:
        layers = zip(self.decoders, self._initial_states(memory.summary), strict=True)
        return [decoder.start(memory.sequence, mask, state) for decoder, state in layers]

    def step(
        self, inputs: Tensor, states: list[DecoderState]
    ) -> tuple[Tensor, list[DecoderState], Tensor]:
        """Decode one step. Return the output, the new states and the attention weights."""
        new_states, weights = [], []
        for depth, state in enumerate(states):
            outputs, state, layer_weights = self.decoders[depth].step(inputs, state)
            inputs = self._layer_output(depth, outputs[:, None], inputs[:, None], False)[:, 0]
            new_states.append(state)
            weights.append(layer_weights)
        return inputs, new_states, weights[self.attending]

    def split_state(self, states: list[DecoderState]) -> tuple[Nest, list[DecoderState]]:
        return [state.memory for state in states], [state._replace(memory=()) for state in states]

    def join_state(self, memories: Nest, states: list[DecoderState]) -> list[DecoderState]:
        return [state._replace(memory=x) for state, x in zip(states, memories, strict=True)]

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> None:
        return None

    def _initial_states(self, summary: Tensor) -> list[Nest]:
        states = ops.split(self.bridge(summary), len(self.decoders), axis=-1)
        return [[state] * self._states_per_layer for state in states]

    def _layer_output(
        self, depth: int, outputs: Tensor, inputs: Tensor, training: bool | None
    ) -> Tensor:
        if depth == self.attending and self.readout is not None:
            outputs = self.readout(outputs)
        return self.add_and_norms[depth](outputs, inputs, training=training)
