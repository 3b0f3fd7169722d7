"""The decoder of a text model: recurrent layers, of which one attends."""

from functools import partial
from typing import Any

import keras
from keras import ops, tree

from keras_attn.layers.attention_decoder import AttentionDecoder, DecoderState
from keras_attn.layers.dense import Dense
from keras_attn.layers.recurrent_encoder import CELLS, Junction
from keras_attn.types import Nest, Shape, Tensor


class DecoderStack(keras.Layer):
    """`num_layers` recurrent layers, the last with attention, then `output_layers` more.

    Every layer starts from a learned function of the encoder's summary. Input feeding goes to
    the layer that attends, where Luong et al. feed the lowest: so each layer can run over the
    whole sequence in turn. The model that owns it saves its settings.
    """

    def __init__(
        self,
        units: int,
        cell: str,
        attention: keras.Layer | None,
        wiring: str,
        input_feeding: bool,
        num_layers: int,
        output_layers: int,
        residual: bool,
        dropout: float,
        seed: int,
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
        self.junctions = [
            Junction(residual, dropout, seed + depth, **options)
            for depth in range(len(self.decoders))
        ]
        self._states_per_layer = len(tree.flatten(self.decoders[0].cell.state_size))
        self.bridge = Dense(units * len(self.decoders), "tanh", **options)
        self.readout: Any = None

    def build(self, inputs_shape: Shape, memory_shape: Shape, summary_shape: Shape) -> None:
        self.bridge.build(summary_shape)
        for decoder, junction in zip(self.decoders, self.junctions, strict=True):
            decoder.build(inputs_shape, memory_shape)
            if decoder.output_width != self.units:  # the cell's output beside the context
                self.readout = Dense(self.units, "tanh", dtype=self.dtype_policy)
                self.readout.build((None, decoder.output_width))
            inputs_shape = (None, None, self.units)
            junction.build(inputs_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Tensor,
        summary: Tensor,
        inputs_mask: Tensor = None,
        memory_mask: Tensor = None,
        return_maps: bool = False,
        training: bool | None = None,
    ) -> tuple[Tensor, ...]:
        """Give the outputs, then if asked the attention's weights and probabilities."""
        options = {"inputs_mask": inputs_mask, "memory_mask": memory_mask, "training": training}
        maps: list[Tensor] = []
        for depth, initial_state in enumerate(self._initial_states(summary)):
            run = partial(self.decoders[depth], inputs, memory, initial_state, **options)
            if return_maps and depth == self.attending:
                outputs, *maps = run(return_attention_scores=True, return_probabilities=True)
            else:
                outputs = run()
            inputs = self._leave(depth, outputs, inputs, training)
        return inputs, *maps

    def start(self, memory: Tensor, memory_mask: Tensor, summary: Tensor) -> list[DecoderState]:
        return [
            decoder.start(memory, memory_mask, initial_state)
            for decoder, initial_state in zip(
                self.decoders, self._initial_states(summary), strict=True
            )
        ]

    def step(
        self, inputs: Tensor, states: list[DecoderState]
    ) -> tuple[Tensor, list[DecoderState], Tensor]:
        """Take one step. Gives the output, the new states and the attention weights."""
        new_states, weights = [], []
        for depth, state in enumerate(states):
            outputs, state, layer_weights = self.decoders[depth].step(inputs, state)
            inputs = self._leave(depth, outputs[:, None], inputs[:, None], False)[:, 0]
            new_states.append(state)
            weights.append(layer_weights)
        return inputs, new_states, weights[self.attending]

    def _initial_states(self, summary: Tensor) -> list[Nest]:
        states = ops.split(self.bridge(summary), len(self.decoders), axis=-1)
        return [[state] * self._states_per_layer for state in states]

    def _leave(self, depth: int, outputs: Tensor, inputs: Tensor, training: bool | None) -> Tensor:
        if depth == self.attending and self.readout is not None:
            outputs = self.readout(outputs)
        return self.junctions[depth](outputs, inputs, training=training)
