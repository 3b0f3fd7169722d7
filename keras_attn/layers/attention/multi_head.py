"""Vaswani et al. (2017), "Attention Is All You Need", with any score and alignment."""

from collections.abc import Sequence
from math import prod
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.plugin import config_of, copy_initializer
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.alignments import Soft
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.attention import axes, blocks
from keras_attn.layers.attention.arguments import (
    Arguments,
    Request,
    check_rows,
    clean_memory,
    unpack,
)
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.heads import Heads, attend_heads, project_keys, repeat_heads
from keras_attn.layers.attention.masks import AttentionMasks, first_true, masked_fill
from keras_attn.layers.dense import Dense
from keras_attn.positions import Position
from keras_attn.registry import register
from keras_attn.scores import Dot, ScaledDot, Score

_WEIGHT_OPTIONS = ("bias_initializer", "bias_regularizer", "kernel_constraint", "bias_constraint")


@register("layer", "multi_head")
class MultiHead(Attention):
    """Multi-head and grouped-query attention, with any score, alignment and position.

    Each head has its own projections of the query, key and value, and an output projection combines
    the heads. The weights are (B, heads, Tq, Tv). An argument that Keras' `MultiHeadAttention` or
    `GroupQueryAttention` has means the same here.

    ```python
    x = keras.random.normal((2, 5, 8))
    layer = ka.MultiHead(4, score="concat", position="alibi")
    output, weights = layer(x, return_attention_scores=True)
    assert output.shape == (2, 5, 8) and weights.shape == (2, 4, 5, 5)
    ```

    Args:
        num_heads: How many heads. Each has its own copy of any score or alignment with weights.
        key_dim: Width of a head; `None` divides the query's width evenly among the heads.
        score: A registered name or a `Score`.
        value_dim: Width of a head's values; `None` means that of its keys.
        output_shape: The output's width, or its last axes; `None` means the query's width.
        use_bias: Whether the projections have biases.
        num_key_value_heads: Fewer than `num_heads` gives grouped-query attention (GQA), and 1
            multi-query attention (MQA). The cache is that much smaller.
        position: A registered name, such as `"rotary"`, `"alibi"` or `"relative"`, or a `Position`.
        sliding_window: A query sees one position fewer than this each way.
        use_gate: Multiply each head's context by a sigmoid of the query (Qiu et al. 2025).
        attention_axes: For inputs with more than one axis of steps, those to attend along, for
            each index of the others. By default all.
        flash_attention: Whether to use the backend's fused kernel. By default it is used wherever
            it is faster. If true, a call that it cannot serve is refused.
        bias_initializer: The initializer of the projections' biases.
        bias_regularizer: Their regularizer.
        kernel_constraint: The constraint on the projections' kernels.
        bias_constraint: The constraint on their biases.
        **kwargs: Arguments of `Attention`.

    Raises:
        InputError: If a size is not a positive integer, or `num_key_value_heads` does not divide
            `num_heads`. Without `key_dim`, building raises it if `num_heads` does not divide the
            query's width.
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int | None = None,
        score: str | Score = "scaled_dot",
        *,
        value_dim: int | None = None,
        output_shape: int | Sequence[int] | None = None,
        use_bias: bool = True,
        num_key_value_heads: int | None = None,
        position: str | Position | None = None,
        sliding_window: int | None = None,
        use_gate: bool = False,
        attention_axes: int | Sequence[int] | None = None,
        flash_attention: bool | None = None,
        bias_initializer: Any = "zeros",
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(score, **kwargs)
        check_positive(num_heads=num_heads, key_dim=key_dim, value_dim=value_dim)
        check_positive(num_key_value_heads=num_key_value_heads, sliding_window=sliding_window)
        if num_heads % (num_key_value_heads or 1):
            raise InputError(
                f"{num_heads} heads do not divide among {num_key_value_heads} key-value heads. "
                "Choose a `num_key_value_heads` that divides `num_heads`."
            )
        self.num_heads, self.num_key_value_heads = num_heads, num_key_value_heads
        self.key_dim, self.value_dim = key_dim, value_dim
        self._output_axes, self.attention_axes = _as_tuple(output_shape), _as_tuple(attention_axes)
        for size in self._output_axes or ():
            check_positive(output_shape=size)
        if self.attention_axes and not self.return_sequences:
            raise InputError("`attention_axes` keeps every query, so it needs `return_sequences`.")
        self.use_bias, self.use_gate, self.flash_attention = use_bias, use_gate, flash_attention
        if isinstance(position, str) and position == "sinusoidal":
            raise InputError(
                "Sinusoidal positions are added to the inputs, and not inside attention. Use a "
                "`TransformerEncoder` or `TransformerDecoder`, or add `ka.positions.sinusoids`."
            )
        self.position = None if position is None else self._get_part("position", position)
        self.sliding_window = sliding_window
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)

    def build(
        self, query_shape: Shape, value_shape: Shape | None = None, key_shape: Shape | None = None
    ) -> None:
        shapes: Sequence[Any] = unpack(query_shape, value_shape, key_shape)
        if self._is_axial(rank := len(shapes[0])):
            self._refuse_window_on_grid(
                2 + min(2, len(axes.split_axes(rank, self.attention_axes)[1]))
            )
            shapes = tuple(shape and (None, None, shape[-1]) for shape in shapes)
        super().build(*shapes)

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        heads, groups = self.num_heads, self.num_key_value_heads or self.num_heads
        if self.key_dim is None and query_width % heads:
            raise InputError(
                f"A query of width {query_width} does not divide among {heads} heads. "
                "Choose a number of heads that divides it, or give the layer a `key_dim`."
            )
        width = self.key_dim or query_width // heads
        value_dim, output_width = self.value_dim or width, prod(self._output_axes or [query_width])
        self.query_dense = self._projection("query", query_width, heads * width)
        self.key_dense = self._projection("key", key_width, groups * width)
        self.value_dense = self._projection("value", value_width, groups * value_dim)
        self.output_dense = self._projection("output", heads * value_dim, output_width)
        if self.use_gate:
            self.gate_dense = self._projection("gate", query_width, heads * value_dim)

        # Heads without weights of their own share one score and alignment, and run as one batch.
        self._build_head(self.score, self.alignment, width, width)
        others = range(heads - 1 if self.score.weights or self.alignment.weights else 0)
        self.other_scores = [self.score.unbuilt_copy() for _ in others]
        self.other_alignments = [self.alignment.unbuilt_copy() for _ in others]
        for score, alignment in zip(self.other_scores, self.other_alignments, strict=True):
            self._build_head(score, alignment, width, width)
        if self.position is not None:
            self._build_part(self.position, (None, heads, None, width))
        return output_width

    def _projection(self, name: str, inputs: int, outputs: int) -> Dense:
        options = {option: copy_initializer(getattr(self, option)) for option in _WEIGHT_OPTIONS}
        return self._dense(name, inputs, outputs, use_bias=self.use_bias, **options)

    def _run(self, given: Arguments, request: Request) -> tuple[Tensor, Tensor]:
        if self._is_axial(given.query.ndim):
            along = self.num_heads, self.attention_axes
            output, weights = axes.attend_along(self._run_flat, given, request, *along)
        else:
            output, weights = self._run_flat(given, request)
        return self._shape_output(output), weights

    def _run_flat(self, given: Arguments, request: Request) -> tuple[Tensor, Tensor]:
        if self._should_fuse(given, request):
            return masked_fill(self._fused(given, request), given.query_mask), None
        return super()._run(given, request)

    def _project_memory(
        self, key: Tensor, value: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        groups = self.num_key_value_heads or self.num_heads
        keys = self._placed(_project_heads(self.key_dense, key, groups), positions)
        keys = project_keys([self.score, *self.other_scores], keys)
        return keys, _project_heads(self.value_dense, value, groups)

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        parts = [self.score, *self.other_scores], [self.alignment, *self.other_alignments]
        heads = Heads(*parts, self.position, self.dropout)
        queries = _project_heads(self.query_dense, query, self.num_heads)
        queries = self._placed(queries, masks.positions)
        found = attend_heads(heads, queries, memory, masks, seed, return_weights)
        context = ops.transpose(found.context, (0, 2, 1, 3))
        joined = ops.reshape(context, (*ops.shape(query)[:2], self.num_heads * context.shape[-1]))
        if self.use_gate:
            joined = joined * ops.sigmoid(self.gate_dense(query))
        return found._replace(context=self.output_dense(joined))

    def _placed(self, x: Tensor, positions: Tensor) -> Tensor:
        """Bring queries or keys to the score's precision, and rotate them by their positions."""
        x = ops.cast(x, self.score.compute_dtype)
        return x if self.position is None else self.position.rotate(x, positions)

    def _should_fuse(self, given: Arguments, request: Request) -> bool:
        projections = (self.query_dense, self.key_dense, self.value_dense, self.output_dense)
        has_bias = request.attention_bias is not None or (self.position and self.position.adds_bias)
        groups = self.num_key_value_heads or self.num_heads
        can_fuse = (
            type(self.score) in (Dot, ScaledDot)
            and type(self.alignment) is Soft
            and not (request.needs_weights or has_bias or (request.training and self.dropout))
            and request.query_positions is None
            and self.return_sequences
            and self.value_dense.units // groups == self.query_dense.units // self.num_heads
            and not any(dense.quantization_mode for dense in projections)
            and given.query.ndim == given.value.ndim == 3
            and self.compute_dtype in backend.fused_dtypes()
        )
        if self.flash_attention and not can_fuse:
            raise InputError(
                "`flash_attention=True` needs sequences, a dot score, the soft alignment, keys and "
                f"values of one width, and a backend with a kernel for {self.compute_dtype}. It "
                "cannot add a bias, or return or drop weights. Leave it out, and the layer chooses."
            )
        if self.flash_attention is not None or not can_fuse:
            return bool(self.flash_attention)
        if not blocks.is_worthwhile(
            given.query.shape[1], given.value.shape[1], self.sliding_window
        ):
            return True
        return self.sliding_window is None and backend.has_flash_attention(self.compute_dtype)

    def _fused(self, given: Arguments, request: Request) -> Tensor:
        check_rows(given.query.shape, given.value.shape)
        mask = given.value_mask
        value, key = clean_memory(given.value, given.key, mask, self.compute_dtype)
        attends_to_itself = given.query is given.value and given.query_mask is mask
        query = value if attends_to_itself else masked_fill(given.query, given.query_mask)
        groups = self.num_key_value_heads or self.num_heads

        def project(dense: Dense, x: Tensor, count: int) -> Tensor:
            # Straight into heads, for XLA then picks better layouts than after a reshape.
            x = ops.einsum("btc,chd->bthd", x, ops.reshape(dense.kernel, (x.shape[-1], count, -1)))
            return x + ops.reshape(dense.bias, (count, -1)) if self.use_bias else x

        def rotated(x: Tensor, real: Tensor) -> Tensor:
            if self.position is None:
                return x
            first = ops.zeros(ops.shape(x)[:1], "int32") if real is None else first_true(real)
            positions = ops.arange(ops.shape(x)[1], dtype="int32") - first[:, None]
            placed = self._placed(ops.swapaxes(x, 1, 2), positions)
            return ops.cast(ops.swapaxes(placed, 1, 2), x.dtype)

        queries = rotated(project(self.query_dense, query, self.num_heads), given.real_queries)
        keys = rotated(project(self.key_dense, key, groups), mask)
        values = project(self.value_dense, value, groups)
        if self.sliding_window or mask is not None or request.attention_mask is not None:
            real = ops.ones(ops.shape(value)[:2], "bool") if mask is None else mask
            mask = self._masks(given, real, request).dense()
            # In 16 bits, a GPU's kernels give NaN gradients if a query sees nothing. So such a
            # query sees every value here, and its context is discarded.
            sees_any = ops.any(mask, axis=-1, keepdims=True)
            mask = ops.logical_or(mask, ops.logical_not(sees_any))
        context = backend.fused_attention(
            queries,
            repeat_heads(keys, self.num_heads, axis=2),
            repeat_heads(values, self.num_heads, axis=2),
            mask=mask,
            scale=1.0 if type(self.score) is Dot else None,
            is_causal=request.causal and mask is None,
        )
        # In self-attention only padding can see nothing, and its output is masked anyway.
        if mask is not None and not (attends_to_itself and request.attention_mask is None):
            context = masked_fill(context, ops.swapaxes(sees_any[..., 0], 1, 2))
        if self.use_gate:
            context = context * ops.sigmoid(project(self.gate_dense, query, self.num_heads))
        kernel = ops.reshape(self.output_dense.kernel, (self.num_heads, -1, self.output_width))
        output = ops.einsum("bthd,hdc->btc", context, kernel)
        return output + self.output_dense.bias if self.use_bias else output

    def _shape_output(self, output: Tensor) -> Tensor:
        if len(self._output_axes or ()) < 2:
            return output
        return ops.reshape(output, (*ops.shape(output)[:-1], *(self._output_axes or ())))

    @property
    def _head_axes(self) -> tuple[int, ...]:
        return (self.num_heads,)

    @property
    def _uses_positions(self) -> bool:
        return super()._uses_positions or bool(self.position or self.sliding_window)

    def _is_axial(self, rank: int) -> bool:
        return self.attention_axes is not None or (rank > 4 and self.return_sequences)

    def _get_part(self, kind: str, identifier: Any) -> Any:
        part = super()._get_part(kind, identifier)
        return part.unbuilt_copy() if part is identifier else part

    def _refuse_window_on_grid(self, rank: int) -> None:
        super()._refuse_window_on_grid(rank)
        if rank == 4 and (self.position or self.sliding_window):
            raise InputError(
                "A `position` or a `sliding_window` lies along a sequence, and has no meaning on "
                "a grid. Flatten the grid, or attend along one of its axes with `attention_axes`."
            )

    def compute_output_shape(self, query_shape: Shape, *_: Shape, **__: Shape) -> Shape:
        *steps, width = super().compute_output_shape(query_shape)
        return (*steps, *(self._output_axes or (width,)))

    def _weights_shape(self, query: Shape, value: Shape) -> Shape:
        if self._is_axial(len(query)):
            return axes.weights_shape(query, value, self.num_heads, self.attention_axes)
        return super()._weights_shape(query, value)

    def get_config(self) -> Config:
        names = ("num_heads", "key_dim", "value_dim", "use_bias", "num_key_value_heads", "position")
        others = ("sliding_window", "use_gate", "flash_attention", *_WEIGHT_OPTIONS)
        shapes = {"output_shape": self._output_axes, "attention_axes": self.attention_axes}
        return {**super().get_config(), **config_of(self, *names, *others), **shapes}


def _project_heads(dense: Dense, x: Tensor, count: int) -> Tensor:
    """(B, T, any width) -> (B, heads, T, D)."""
    # These sizes are the input's. With the projection's, onnxruntime fuses two reshapes wrongly.
    shape = (*ops.shape(x)[:2], count, dense.units // count)
    return ops.transpose(ops.reshape(dense(x), shape), (0, 2, 1, 3))


def _as_tuple(sizes: int | Sequence[int] | None) -> tuple[int, ...] | None:
    return None if sizes is None else tuple(keras.tree.flatten(sizes))


@register("layer", "self_attention")
class SelfAttention(MultiHead):
    """Multi-head self-attention: (B, T, D) -> (B, T, D).

    It adds no residual connection or normalization: `TransformerEncoder` has those.

    ```python
    assert ka.SelfAttention(2, causal=True)(keras.random.normal((2, 5, 8))).shape == (2, 5, 8)
    ```

    Args:
        num_heads: How many heads.
        score: A registered name or a `Score`.
        causal: Apply a causal mask, which hides from each step those after it.
        **kwargs: Arguments of `MultiHead`.

    Raises:
        InputError: If `score` is unknown, or `num_heads` is not a positive integer.
    """

    def __init__(
        self,
        num_heads: int = 1,
        score: str | Score = "scaled_dot",
        causal: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_heads, score=score, **kwargs)
        self.causal = causal

    def get_config(self) -> Config:
        return {**super().get_config(), "causal": self.causal}
