"""Stacks of Transformer blocks (Vaswani et al. 2017), with any score, alignment and position."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_attn import registry
from keras_attn._core.plugin import settings_from
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.alignments import Alignment
from keras_attn.errors import InputError, check_choice, check_positive, check_rate
from keras_attn.layers.attention.arguments import with_first_mask
from keras_attn.layers.attention.cache import KeyValueCache, find_new_tokens, step_mask
from keras_attn.layers.attention.head import Memory
from keras_attn.layers.attention.masks import carried_mask, combine_masks, masked_fill
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.layers.dense import Dense
from keras_attn.layers.protocols import Encoded
from keras_attn.layers.transformer.block import TransformerBlock, layer_norm
from keras_attn.positions import Position, sinusoids
from keras_attn.scores import Score

SINUSOIDAL = "sinusoidal"


class TransformerStack(keras.Layer):
    """What `TransformerEncoder` and `TransformerDecoder` share: their arguments and their blocks.

    Args:
        num_layers: How many blocks.
        units: Their width. Inputs of another width are projected to it.
        num_heads: The heads of each attention layer.
        score: A registered name or a `Score`, of which every attention layer gets a copy.
        alignment: A registered name or an `Alignment`, likewise.
        position: `"sinusoidal"` adds absolute encodings to the inputs. A registered name, such as
            `"rotary"`, or a `Position` goes to each self-attention. `None` gives no positions.
        feed_forward_dim: Width of the feed-forward network; `None` means four times `units`.
        activation: That network's activation.
        dropout: Of each residual branch.
        attention_dropout: Of the attention weights.
        norm_first: Normalize each branch's input, and the stack's output (pre-norm). If false,
            normalize each sum, as the paper does (post-norm).
        key_dim: Width of a head; `None` divides `units` evenly among the heads.
        num_key_value_heads: Fewer than `num_heads` gives grouped-query attention.
        sliding_window: In self-attention, a query sees one position fewer than this each way.
        seed: For dropout, and for alignments that sample.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If a size is not a positive integer, the heads do not divide `units`, or a name
            is not registered.
    """

    _is_causal: bool

    def __init__(
        self,
        num_layers: int,
        units: int,
        num_heads: int,
        *,
        score: str | Score = "scaled_dot",
        alignment: str | Alignment = "soft",
        position: str | Position | None = SINUSOIDAL,
        feed_forward_dim: int | None = None,
        activation: Any = "gelu",
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        norm_first: bool = True,
        key_dim: int | None = None,
        num_key_value_heads: int | None = None,
        sliding_window: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        given = settings_from(locals())
        super().__init__(**kwargs)
        check_positive(num_layers=num_layers, units=units, num_heads=num_heads)
        check_positive(feed_forward_dim=feed_forward_dim)
        check_rate(dropout=dropout, attention_dropout=attention_dropout)
        if key_dim is None and units % num_heads:
            raise InputError(
                f"{units} units do not divide among {num_heads} heads. "
                "Choose a `num_heads` that divides `units`."
            )
        if isinstance(position, str):
            check_choice("position", position, (SINUSOIDAL, *registry.available("position"), None))
        self.units = self.output_width = units
        self.seed = integer_seed(seed)
        self._saved = keras.saving.serialize_keras_object(given | {"seed": self.seed})
        self.adds_sinusoids = isinstance(position, str) and position == SINUSOIDAL
        options = {"dtype": self.dtype_policy}
        of_heads: Config = {"score": score, "alignment": alignment, "dropout": attention_dropout}
        of_heads |= {"key_dim": key_dim, "num_key_value_heads": num_key_value_heads, **options}
        of_heads |= {"position": None if self.adds_sinusoids else position}
        of_heads |= {"sliding_window": sliding_window, "name": "self_attention"}
        seeds = np.random.default_rng(self.seed).integers(2**30, size=(num_layers, 2)).tolist()
        self.blocks = [
            TransformerBlock(
                MultiHead(num_heads, seed=own, **of_heads),
                units,
                feed_forward_dim or 4 * units,
                dropout,
                block_seed,
                causal=self._is_causal,
                activation=activation,
                norm_first=norm_first,
                name=f"block_{depth}",
                **options,
            )
            for depth, (own, block_seed) in enumerate(seeds, 1)
        ]
        self.norm = layer_norm(**options) if norm_first else None
        self.input_projection: Any = None

    def _build_blocks(self, inputs_shape: Shape) -> None:
        _check_sequence("inputs", inputs_shape)
        self.input_width = inputs_shape[-1]
        if self.input_width != self.units:
            self.input_projection = Dense(self.units, dtype=self.dtype_policy, name="input")
            self.input_projection.build(inputs_shape)
        for layer in filter(None, (*self.blocks, self.norm)):
            layer.build((None, None, self.units))

    def _embed(self, inputs: Tensor, mask: Tensor, start: Tensor = 0) -> tuple[Tensor, Tensor]:
        """Return the first block's inputs, and their positions."""
        _check_sequence("inputs", inputs.shape, self.input_width)
        x = masked_fill(ops.cast(inputs, self.compute_dtype), mask)
        x = x if self.input_projection is None else self.input_projection(x)
        positions = start + find_new_tokens(x, mask).offsets
        if self.adds_sinusoids:
            x = x + ops.cast(sinusoids(positions, self.units), x.dtype)
        return x, positions

    def _run_blocks(
        self, inputs: Tensor, mask: Tensor, return_weights: bool, **options: Any
    ) -> tuple[Tensor, ...]:
        x, weights = self._embed(inputs, mask)[0], []
        for block in self.blocks:
            x, *own = block(x, mask=mask, return_weights=return_weights, **options)
            weights += own
        x = self._finish(x, mask)
        return (x, ops.stack(weights, axis=1)) if return_weights else (x,)

    def _finish(self, x: Tensor, mask: Tensor) -> Tensor:
        return masked_fill(x if self.norm is None else self.norm(x), mask)

    def _specs(self, inputs: Tensor, attended: Tensor) -> tuple[Tensor, Tensor]:
        """Return the symbolic outputs and attention weights."""
        batch, steps = inputs.shape[:2]
        shape = (batch, len(self.blocks), self.blocks[0].attention.num_heads, steps)
        outputs = keras.KerasTensor((batch, steps, self.units), self.compute_dtype)
        return outputs, keras.KerasTensor((*shape, attended.shape[1]), "float32")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 and args[-1] is None:  # Keras fills in a missing mask by its name
            args = args[:-1]
        return super().__call__(*args, **kwargs)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        return previous_mask

    def get_config(self) -> Config:
        return {**super().get_config(), **self._saved}

    @classmethod
    def from_config(cls, config: Config) -> Any:
        return cls(
            **{**config, "activation": keras.saving.deserialize_keras_object(config["activation"])}
        )


@registry.register("layer", "transformer_encoder")
class TransformerEncoder(TransformerStack):
    """A stack of blocks in which every step attends to every other.

    ```python
    memory, mask = ka.TransformerEncoder(2, 16, 4, position="rotary")(np.ones((3, 5, 16)))
    assert memory.shape == (3, 5, 16) and mask.shape == (3, 5)
    ```

    Args:
        num_layers: How many blocks.
        units: Their width.
        num_heads: The heads of each attention layer.
        return_mask: If false, a call returns the memory alone, as `keras.Sequential` needs.
        **kwargs: Arguments of `TransformerStack`, such as `score`, `alignment` and `position`.
    """

    _is_causal = False

    def __init__(
        self,
        num_layers: int,
        units: int,
        num_heads: int,
        *,
        return_mask: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_layers, units, num_heads, **kwargs)
        self.return_mask = return_mask

    def build(self, inputs_shape: Shape) -> None:
        self._build_blocks(inputs_shape)

    def call(
        self,
        inputs: Tensor,
        mask: Tensor = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Any:
        """Encode a batch of sequences.

        Args:
            inputs: (B, T, D).
            mask: True at real steps, (B, T). By default it is the one that Keras propagates.
            return_attention_scores: Also return the weights, (B, layers, heads, T, T).
            training: Whether to apply dropout.

        Returns:
            The memory, (B, T, units), which is zero on padding, and then its mask, (B, T).

        Raises:
            InputError: If a shape does not fit.
        """
        mask = combine_masks(mask)
        memory, *weights = self._run_blocks(
            inputs, mask, return_attention_scores, training=training
        )
        mask = ops.ones(ops.shape(memory)[:2], "bool") if mask is None else mask
        return self._results(memory, mask, weights)

    def _results(self, memory: Tensor, mask: Tensor, weights: list[Tensor]) -> Any:
        found = (memory, mask, *weights) if self.return_mask else (memory, *weights)
        return found if len(found) > 1 else memory

    def compute_output_spec(self, inputs: Tensor, *_: Any, **options: Any) -> Any:
        memory, weights = self._specs(inputs, inputs)
        wanted = [weights] if options.get("return_attention_scores") else []
        return self._results(memory, keras.KerasTensor(inputs.shape[:2], "bool"), wanted)

    def get_config(self) -> Config:
        return {**super().get_config(), "return_mask": self.return_mask}


class TransformerState(NamedTuple):
    """What a `TransformerDecoder` carries from step to step. Every tensor is batch-first.

    Attributes:
        caches: Each block's key-value cache, with each row's position.
        memories: Each block's projection of the memory, if there is one.
    """

    caches: list[KeyValueCache]
    memories: list[Memory]


@registry.register("layer", "transformer_decoder")
class TransformerDecoder(TransformerStack):
    """A stack of causal blocks. If it is first called with a memory, each also attends to that.

    ```python
    memory, mask = ka.TransformerEncoder(2, 16, 4)(np.ones((3, 5, 16)))
    decoder = ka.TransformerDecoder(2, 16, 4)
    assert decoder(np.ones((3, 7, 16)), memory, mask).shape == (3, 7, 16)
    output, state, weights = decoder.step(np.ones((3, 16)), decoder.start(memory, mask))
    assert output.shape == (3, 16) and weights.shape == (3, 2, 4, 5)
    ```

    Args:
        num_layers: How many blocks.
        units: Their width.
        num_heads: The heads of each attention layer.
        **kwargs: Arguments of `TransformerStack`, such as `score`, `alignment` and `position`.
    """

    _is_causal = True

    @property
    def attention(self) -> MultiHead:
        """The last block's cross-attention or, with no memory, its self-attention."""
        return self.blocks[-1].cross_attention or self.blocks[-1].attention

    def build(self, inputs_shape: Shape, memory_shape: Shape | None = None) -> None:
        self.memory_width = None if memory_shape is None else memory_shape[-1]
        if memory_shape is not None:
            _check_sequence("a memory", memory_shape)
            for block in self.blocks:
                config: Config = block.attention.get_config() | {
                    "position": None,
                    "sliding_window": None,
                }
                config |= {"name": "cross_attention", "seed": integer_seed(config["seed"]) + 1}
                block.add_cross_attention(MultiHead.from_config(config), memory_shape[-1])
        self._build_blocks(inputs_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Tensor = None,
        memory_mask: Tensor = None,
        *,
        inputs_mask: Tensor = None,
        mask: Tensor = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Any:
        """Decode whole sequences, with teacher forcing.

        Args:
            inputs: (B, T, D).
            memory: What to attend to, such as an encoder's output, (B, Tv, Dv).
            memory_mask: True at its real steps, (B, Tv). By default the one that Keras propagates.
            inputs_mask: True at the inputs' real steps, (B, T), with the same default.
            mask: Another name for `inputs_mask`.
            return_attention_scores: Also return the weights over the memory, (B, layers, heads, T,
                Tv). With no memory, they are those of self-attention.
            training: Whether to apply dropout.

        Returns:
            The outputs, (B, T, units), or the pair of them and the weights.

        Raises:
            InputError: If a shape does not fit, or only some calls have a memory.
        """
        options = {
            "memory": self._checked(memory),
            "memory_mask": memory_mask,
            "training": training,
        }
        mask = combine_masks(inputs_mask, mask)
        found = self._run_blocks(inputs, mask, return_attention_scores, **options)
        return found if return_attention_scores else found[0]

    def start(
        self,
        memory: Tensor = None,
        mask: Tensor = None,
        max_length: int = 512,
        *,
        batch_size: int | None = None,
    ) -> TransformerState:
        """Make the state before the first step.

        Args:
            memory: As for a call.
            mask: True at its real steps, (B, Tv). By default the one that Keras propagates.
            max_length: How many steps the key-value caches have room for. Less room is faster.
            batch_size: The number of rows, if there is no memory.

        Returns:
            The state, a nest of batch-first tensors.

        Raises:
            InputError: If the decoder is not built, or nothing gives the number of rows.
        """
        if not self.built:
            raise InputError(
                f"{self.name} does not know its inputs' width yet. Call it once, or call "
                "`build(inputs_shape, memory_shape)`, before `start`."
            )
        memory, memories = self._checked(_as_sequence(memory)), []
        if (memory is None) == (batch_size is None):
            raise InputError("Give `start` either a memory or a `batch_size`.")
        if memory is not None:
            mask = carried_mask(memory) if mask is None else mask
            memories = [x.cross_attention.prepare(memory, value_mask=mask) for x in self.blocks]
        rows: Any = batch_size if memory is None else ops.shape(memory)[0]
        return TransformerState(
            [x.attention.init_cache(rows, max_length) for x in self.blocks], memories
        )

    def step(
        self, inputs: Tensor, state: TransformerState, mask: Tensor = None
    ) -> tuple[Tensor, TransformerState, Tensor]:
        """Decode one step of each row, or a whole prompt in one pass.

        Args:
            inputs: (B, D), or (B, n, D) for n steps.
            state: From `start`, or from the last step.
            mask: For n steps, true at the real ones, (B, n). By default it is the one that Keras
                propagates. Padding takes no room in the caches.

        Returns:
            The output (B, units), the new state, and the weights over the memory (B, layers,
                heads, Tv), which are `None` without one. For n steps, the output and the weights
                have an axis of n before their last.

        Raises:
            InputError: If a shape does not fit, or the caches are full. A compiled function cannot
                raise, so there the output of a full row is NaN.
        """
        if not (isinstance(state, tuple | list) and len(state) == 2):
            raise InputError(f"Expected a state from `start`. Received: {type(state).__name__}")
        mask, inputs = step_mask(inputs, mask), ops.convert_to_tensor(inputs)
        if inputs.ndim == 2:
            output, state, found = self.step(inputs[:, None], state, mask)
            return output[:, 0], state, None if found is None else found[:, :, :, 0]
        old_caches, memories = state
        x, positions = self._embed(inputs, mask, old_caches[0].position[:, None])
        caches, weights = [], []
        for depth, block in enumerate(self.blocks):
            memory = memories[depth] if memories else None
            x, cache, own = block.step(x, old_caches[depth], mask, memory, positions)
            caches.append(cache)
            weights.append(own)
        stacked = ops.stack(weights, axis=1) if memories else None
        return self._finish(x, mask), TransformerState(caches, memories), stacked

    def split_state(self, state: TransformerState) -> tuple[Nest, Nest]:
        """Separate what no step changes, which a search need not reorder.

        Args:
            state: From `start` or `step`.

        Returns:
            The constant part, and the rest.
        """
        return state.memories, state.caches

    def join_state(self, constant: Nest, changing: Nest) -> TransformerState:
        """Undo `split_state`.

        Args:
            constant: Its first result.
            changing: Its second.

        Returns:
            The state.
        """
        return TransformerState(changing, constant)

    def _checked(self, memory: Tensor) -> Tensor:
        if memory is None and self.memory_width is not None:
            raise InputError(f"{self.name} was built with a memory, so every call needs one.")
        if memory is not None and self.memory_width is None:
            raise InputError(f"{self.name} was built without a memory, so it cannot take one.")
        if memory is not None:
            _check_sequence("a memory", memory.shape, self.memory_width)
        return memory

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "memory" in kwargs:
            kwargs["memory"] = _as_sequence(kwargs["memory"])
        args = (*map(_as_sequence, args[:2]), *args[2:])
        return super().__call__(*args, **with_first_mask(kwargs, "inputs_mask"))

    def compute_output_spec(
        self, inputs: Tensor, memory: Tensor = None, *_: Any, **options: Any
    ) -> Any:
        found = self._specs(inputs, inputs if memory is None else memory)
        return found if options.get("return_attention_scores") else found[0]


def _as_sequence(given: Tensor | Encoded) -> Tensor:
    """Take the sequence out of a recurrent encoder's memory, and refuse a list of arguments."""
    if type(given) in (tuple, list):
        raise InputError(
            "Give the decoder its inputs, the memory and the memory's mask as separate arguments. "
            "An encoder returns two of them: `memory, mask = encoder(source)`."
        )
    return given.sequence if isinstance(given, Encoded) else given


def _check_sequence(what: str, shape: Shape, width: int | None = None) -> None:
    if len(shape) != 3 or width not in (None, shape[-1]):
        raise InputError(
            f"Expected {what} of (batch, steps, {width or 'width'}). Received: {tuple(shape)}"
        )
