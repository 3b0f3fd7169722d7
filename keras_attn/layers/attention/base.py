"""The attention layer that all the others extend."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import keras
from keras import ops

from keras_attn import registry
from keras_attn._core.plugin import Part, config_of, copy_initializer, full_precision
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.alignments import Alignment
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.attention import arguments, blocks
from keras_attn.layers.attention import cache as caching
from keras_attn.layers.attention.arguments import Arguments, Request
from keras_attn.layers.attention.cache import KeyValueCache
from keras_attn.layers.attention.head import AttentionOutput, Memory, attend_one_head
from keras_attn.layers.attention.inspection import is_recording, record
from keras_attn.layers.attention.masks import (
    AttentionMasks,
    carried_mask,
    combine_masks,
    first_true,
    flatten_steps,
    keep_last_query,
    make_masks,
    masked_fill,
)
from keras_attn.layers.dense import Dense
from keras_attn.layers.symbolic import MethodCall, is_symbolic
from keras_attn.scores import Score


@registry.register("layer", "attention")
class Attention(keras.Layer):
    """Computes each query's context vector: the values, weighted by how well their keys match.

    ```python
    query, value = keras.random.normal((2, 3, 8)), keras.random.normal((2, 5, 8))
    context, weights = ka.Attention()(query, value, return_attention_scores=True)
    assert context.shape == (2, 3, 8) and weights.shape == (2, 3, 5)
    ```

    Args:
        score: The score function, as a registered name or a `Score`.
        alignment: What turns scores into weights, as a registered name or an `Alignment`.
        return_sequences: If false, each row's last unmasked step is its only query, and the output
            has no time axis.
        dropout: The fraction of the attention weights that is dropped in training.
        seed: The seed for dropout and for alignments that sample.
        kernel_initializer: The initializer of every kernel, including the score's and the
            alignment's.
        kernel_regularizer: The regularizer of those kernels.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If the score or the alignment is unknown, or `dropout` is outside [0, 1).
    """

    includes_query = False
    """Whether the output already carries the query, so that a decoder need not add it."""

    causal = False
    """Whether every call is as if with `use_causal_mask=True`."""

    sliding_window: int | None = None
    """If set, a query sees one position fewer than this each way."""

    def __init__(
        self,
        score: str | Score = "dot",
        alignment: str | Alignment = "soft",
        *,
        return_sequences: bool = True,
        dropout: float = 0.0,
        seed: int | None = None,
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_rate(dropout=dropout)
        self.score = self._get_part("score", score)
        self.alignment = self._get_part("alignment", alignment)
        self._score_name = score if isinstance(score, str) else None
        self._alignment_name = alignment if isinstance(alignment, str) else None
        self.return_sequences = return_sequences
        self.dropout = dropout
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        is_random = dropout > 0 or self.alignment.samples
        self.seed = integer_seed(seed) if is_random else seed
        self.seed_generator = keras.random.SeedGenerator(self.seed) if is_random else None

    def build(
        self, query_shape: Shape, value_shape: Shape | None = None, key_shape: Shape | None = None
    ) -> None:
        query, value, key = arguments.unpack(query_shape, value_shape, key_shape)
        value = value or query
        arguments.check_shapes(query, value, key or value)
        self._refuse_window_on_grid(max(len(query), len(value)))
        self._input_widths = query[-1], value[-1], (key or value)[-1]
        self.output_width = self._build_weights(*self._input_widths)

    def call(
        self,
        query: Tensor,
        value: Tensor = None,
        key: Tensor = None,
        *,
        mask: Tensor = None,
        query_mask: Tensor = None,
        value_mask: Tensor = None,
        key_mask: Tensor = None,
        attention_mask: Tensor = None,
        attention_bias: Tensor = None,
        query_positions: Tensor = None,
        use_causal_mask: bool = False,
        return_attention_scores: bool = False,
        seed: Any = None,
        training: bool | None = None,
    ) -> Tensor:
        """Attend from the queries to the values.

        Masks are true at real positions. Those that Keras propagates are picked up automatically.

        Args:
            query: (B, Tq, Dq), (B, Dq) for one query a row, or the list `[query, value, key]`.
            value: (B, Tv, Dv) or a grid (B, H, W, Dv). Without it the query attends to itself.
            key: The keys, (B, Tv, Dk) or a grid. By default the values are the keys.
            mask: The query's mask, or a list of masks for a list of inputs.
            query_mask: (B, Tq). A masked query gets zeros.
            value_mask: (B, Tv). A masked value gets weight 0.
            key_mask: (B, Tv). It is combined with `value_mask`.
            attention_mask: Broadcasts to (B, Tq, Tv), and is combined with the other masks. For
                several heads it may be (B, heads, Tq, Tv), or any four axes that broadcast to that.
            attention_bias: Is added to the scores, and is shaped as `attention_mask` is.
            query_positions: (B, Tq), counted from the first real value. By default 0, 1, 2...
            use_causal_mask: Hide from each query the values after its position.
            return_attention_scores: Also return the weights, (B, Tq, Tv), before dropout.
            seed: A (2,) tensor, to use in place of the layer's own random state.
            training: Whether to sample and to apply dropout.

        Returns:
            The output, (B, Tq, D), where D is Dv unless a subclass says otherwise. With
                `return_attention_scores`, the pair of it and the weights. Neither has the Tq axis
                for a query of (B, Dq) or with `return_sequences=False`. Over a grid, the weights
                have (H, W) in place of Tv.

        Raises:
            InputError: If the shapes of the tensors and masks do not fit together, or a mask is
                additive.
        """
        given = arguments.sort_arguments(
            query, value, key, (mask, query_mask), value_mask, key_mask
        )
        causal = use_causal_mask or self.causal
        needs_weights = return_attention_scores or is_recording()
        request = Request(
            attention_mask, attention_bias, query_positions, causal, needs_weights, seed, training
        )
        output, weights = self._run(given, request)
        if needs_weights:
            record(self, weights)
        return (output, weights) if return_attention_scores else output

    def _run(self, given: Arguments, request: Request) -> tuple[Tensor, Tensor]:
        """Return the output of a call, and its weights if they are needed."""
        query, query_mask = masked_fill(given.query, given.query_mask), given.query_mask
        memory = self._prepare(given.value, given.key, given.value_mask)
        self._check_query(query, memory, request.query_positions, request.causal)
        masks = self._masks(given, memory.mask, request)
        if not self.return_sequences and query.ndim > 2:
            query, masks = keep_last_query(query, masks, given.real_queries)
            if query_mask is not None:
                query_mask = ops.any(query_mask, axis=tuple(range(1, query_mask.ndim)))

        options = request.seed, request.training, request.needs_weights
        output, weights, _ = self._attend(query, memory, masks, *options)
        if request.needs_weights and query_mask is not None:
            weights = masked_fill(weights, query_mask[:, None] if self._head_axes else query_mask)
        return masked_fill(output, query_mask), weights

    def _masks(self, given: Arguments, value_mask: Tensor, request: Request) -> AttentionMasks:
        return make_masks(
            given.query,
            value_mask,
            query_mask=given.real_queries,
            attention_mask=request.attention_mask,
            attention_bias=request.attention_bias,
            query_positions=request.query_positions,
            causal=request.causal,
            window=self.sliding_window,
            head_axes=self._head_axes,
        )

    def prepare(self, value: Tensor, key: Tensor = None, value_mask: Tensor = None) -> Memory:
        """Project the keys and values once, for any number of calls to `attend`.

        Args:
            value: The values, (B, Tv, Dv) or a grid (B, H, W, Dv).
            key: The keys, (B, Tv, Dk) or a grid. By default the values are the keys.
            value_mask: True at real positions, (B, Tv) or (B, H, W). By default it is the mask that
                Keras propagates with `value`.

        Returns:
            The memory: a named tuple of batch-first `keys`, `values` and `mask`.

        Raises:
            InputError: If the layer is not built, or the shapes do not fit together.
        """
        if not self.built:
            raise InputError(
                f"{self.name} does not know the query's width yet. "
                "Call it once, or call `build(query_shape, value_shape)`, before `prepare`."
            )
        if is_symbolic(value):
            given = {"value": value, "key": key, "value_mask": value_mask}
            return Memory(*MethodCall(self, "prepare")(given))
        if value_mask is None:
            value_mask = carried_mask(value)
        return self._prepare(value, key, value_mask)

    def _prepare(
        self, value: Tensor, key: Tensor, value_mask: Tensor, positions: Tensor = None
    ) -> Memory:
        mask = combine_masks(value_mask)
        value, key = arguments.clean_memory(value, key, mask, self.compute_dtype)
        self._refuse_window_on_grid(value.ndim)
        if mask is None:
            mask = ops.ones(ops.shape(value)[:-1], "bool")
        if positions is None and value.ndim == 3:
            positions = ops.arange(ops.shape(mask)[1], dtype="int32") - first_true(mask)[:, None]
        projected = self._project_memory(flatten_steps(key), flatten_steps(value), positions)
        return Memory(*projected, mask)

    def attend(
        self,
        query: Tensor,
        memory: Memory,
        attention_mask: Tensor = None,
        query_positions: Tensor = None,
        seed: Any = None,
        training: bool | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Attend to a prepared memory. Inside a loop, pass `query_positions` and `seed`.

        Args:
            query: (B, Tq, Dq), or (B, Dq) for one query a row.
            memory: The result of `prepare`.
            attention_mask: Broadcasts to (B, Tq, Tv), and is combined with the memory's mask.
            query_positions: (B, Tq), or (B,) for one query a row, counted from the first real
                value. By default 0, 1, 2...
            seed: A (2,) tensor, to use in place of the layer's own random state.
            training: Whether to sample and to apply dropout.

        Returns:
            The output (B, Tq, D), the weights (B, Tq, Tv), and the probabilities, which are the
                weights before any sampling. For a query of (B, Dq) they have no Tq axis.

        Raises:
            InputError: If the batch sizes differ, or `attention_mask` does not broadcast.
        """
        if is_symbolic(query, memory):
            given = {"query": query, "memory": memory, "attention_mask": attention_mask}
            given |= {"query_positions": query_positions, "seed": seed}
            return tuple(MethodCall(self, "attend")(given, training=training))
        query, memory = ops.cast(query, self.compute_dtype), Memory(*memory)
        self._check_query(query, memory, query_positions, self.causal)
        request = Request(attention_mask, None, query_positions, self.causal, True, seed, training)
        masks = self._masks(Arguments(query, None, None, None, None), memory.mask, request)
        output, *maps = self._attend(query, memory, masks, seed, training, return_weights=True)
        record(self, maps[0])
        return self._shape_output(output), maps[0], maps[1]

    def init_cache(self, batch_size: int, max_length: int) -> KeyValueCache:
        """Make an empty key-value cache (KV cache) for `step`.

        Args:
            batch_size: The number of rows.
            max_length: How many tokens a row can hold. Under a shorter `sliding_window` the cache
                holds only the window, and never fills up.

        Returns:
            The cache: a named tuple of batch-first `keys`, `values`, `mask` and `position`.

        Raises:
            InputError: If the layer is not built for self-attention.
        """
        sizes = {"batch_size": batch_size, "max_length": max_length}
        check_positive(**{name: size for name, size in sizes.items() if not ops.is_tensor(size)})
        if not self.built or len({*self._input_widths}) > 1:
            raise InputError(
                f"{self.name} is not built for self-attention. Call it once on one sequence, "
                "or call `build(query_shape)`, before `init_cache`."
            )
        slots = self.sliding_window or max_length
        slots = slots if ops.is_tensor(max_length) else min(slots, max_length)
        token = self._prepare(ops.zeros((1, 1, self._input_widths[0])), None, None)
        keys, values = (
            ops.zeros((batch_size, *x.shape[1:-2], slots, x.shape[-1]), x.dtype) for x in token[:2]
        )
        mask, position = ops.zeros((batch_size, slots), "bool"), ops.zeros((batch_size,), "int32")
        return KeyValueCache(keys, values, mask, position)

    def step(
        self, query: Tensor, cache: KeyValueCache, mask: Tensor = None
    ) -> tuple[Tensor, KeyValueCache]:
        """Do causal self-attention for new tokens, from each row's own position in a cache.

        Args:
            query: One token or a whole prompt for each row, (B, n, D).
            cache: From `init_cache`, or from the last step.
            mask: True at the real tokens, (B, n). Padding on either side takes no room. For
                several tokens it is by default the mask that Keras propagates.

        Returns:
            The output, (B, n, D), and the new cache.

        Raises:
            InputError: If a shape does not fit, or the cache is full. A compiled function cannot
                raise, so there the output of a full row is NaN.
        """
        cache, mask = caching.checked(cache), caching.step_mask(query, mask)
        query = ops.cast(query, self.compute_dtype)
        arguments.check_step(query.shape, mask, cache.mask.shape, self._input_widths[0])
        query, tokens = masked_fill(query, mask), caching.find_new_tokens(query, mask)
        positions = cache.position[:, None] + tokens.offsets
        memory, slot, is_full = caching.append(
            cache, self._prepare(query, None, mask, positions), tokens, self.sliding_window
        )
        slots, window = slot[:, None] + tokens.offsets, self.sliding_window
        masks = make_masks(query, memory.mask, causal=True, window=window)
        masks = replace(masks, positions=positions, aligned=slots, indices=slots, is_diagonal=False)
        output = masked_fill(self._attend(query, memory, masks, None, False, False)[0], mask)
        output = ops.where(is_full[:, None, None], ops.cast(float("nan"), output.dtype), output)
        return self._shape_output(output), caching.advance(cache, memory, slot, tokens)

    def _attend(
        self,
        query: Tensor,
        memory: Memory,
        masks: AttentionMasks,
        seed: Any,
        training: bool | None,
        return_weights: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not training or self.seed_generator is None:
            seed = None
        elif seed is None:
            seed = self.seed_generator
        output, *maps = self._compute_attention(
            flatten_steps(query), memory, masks, seed, return_weights
        )
        batch, *steps, _ = ops.shape(query)
        if query.ndim != 3:
            output = ops.reshape(output, (batch, *steps, self.output_width))
        if not return_weights:
            return output, None, None
        shape = (batch, *self._head_axes, *steps, *ops.shape(memory.mask)[1:])
        return output, ops.reshape(maps[0], shape), ops.reshape(maps[1], shape)

    # What a subclass overrides: its weights, its projection of the memory, and its attention.

    @property
    def _head_axes(self) -> tuple[int, ...]:
        return ()

    @property
    def _uses_positions(self) -> bool:
        return self.alignment.follows_query

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        """Create the weights, and return the width of the output."""
        self._build_head(self.score, self.alignment, query_width, key_width)
        return value_width

    def _project_memory(
        self, key: Tensor, value: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.score.project_keys(ops.cast(key, self.score.compute_dtype)), value

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        parts = self.score, self.alignment
        attend = partial(attend_one_head, *parts, self.dropout, return_weights=return_weights)
        return blocks.run(attend, query, memory, masks, seed, return_weights, self.alignment)

    def _shape_output(self, output: Tensor) -> Tensor:
        return output

    def _get_part(self, kind: str, identifier: Any) -> Any:
        part = registry.get(kind, identifier)
        if not part.built:
            part.dtype_policy = full_precision(self.compute_dtype)
        return part

    def _build_head(
        self, score: Score, alignment: Alignment, query_width: int, key_width: int
    ) -> None:
        query, key = (None, None, query_width), (None, None, key_width)
        self._build_part(score, query, key)
        self._build_part(alignment, query)
        score.check_widths(query_width, key_width)

    def _build_part(self, part: Part, *shapes: Shape) -> None:
        if not part.built:
            part.kernel_initializer = self.kernel_initializer
            part.kernel_regularizer = self.kernel_regularizer
            part.build(*shapes)

    def _dense(self, name: str, inputs: int, outputs: int, **options: Any) -> Dense:
        dense = Dense(
            outputs,
            kernel_initializer=copy_initializer(self.kernel_initializer),
            kernel_regularizer=self.kernel_regularizer,
            dtype=self.dtype_policy,
            name=name,
            **options,
        )
        dense.build((None, inputs))
        return dense

    def _check_query(self, query: Tensor, memory: Memory, positions: Tensor, causal: bool) -> None:
        arguments.check_rows(query.shape, memory.values.shape)
        if positions is None and query.ndim == 2 and (causal or self._uses_positions):
            warnings.warn(
                f"{self.name} got one query a row and no `query_positions`, so it takes each "
                "query to stand at position 0.",
                stacklevel=2,
            )

    def _refuse_window_on_grid(self, rank: int) -> None:
        if rank == 4 and self.alignment.window is not None:
            raise InputError(
                f"The {type(self.alignment).__name__} alignment is a window along a sequence, "
                "and has no meaning on a grid. Use 'soft', 'sparsemax' or 'hard'."
            )

    # Keras' bookkeeping.

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(*args, **arguments.with_first_mask(kwargs, "query_mask"))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor = None) -> Tensor:
        if not self.return_sequences:
            return None
        return previous_mask[0] if isinstance(previous_mask, list | tuple) else previous_mask

    def compute_output_shape(self, query_shape: Shape, *_: Shape, **__: Shape) -> Shape:
        query = arguments.unpack(query_shape, None, None)[0]
        return (*(query[:-1] if self.return_sequences else query[:1]), self.output_width)

    def compute_output_spec(
        self, query: Tensor, value: Tensor = None, key: Tensor = None, **options: Any
    ) -> Tensor:
        query, value, _ = arguments.unpack(query, value, key)
        output = keras.KerasTensor(self.compute_output_shape(query.shape), self.compute_dtype)
        if not options.get("return_attention_scores"):
            return output
        shape = self._weights_shape(query.shape, (query if value is None else value).shape)
        return output, keras.KerasTensor(shape, self.score.compute_dtype)

    def _weights_shape(self, query: Shape, value: Shape) -> Shape:
        steps = query[1:-1] if self.return_sequences else ()
        return (query[0], *self._head_axes, *steps, *value[1:-1])

    def get_config(self) -> Config:
        save = keras.saving.serialize_keras_object
        return {
            **super().get_config(),
            "score": self._score_name or save(self.score),
            "alignment": self._alignment_name or save(self.alignment),
            **config_of(self, "return_sequences", "dropout", "seed"),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }
