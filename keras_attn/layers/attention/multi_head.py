"""Vaswani et al. (2017), "Attention Is All You Need", with any score and alignment."""

from typing import Any

from keras import ops

from keras_attn import backend
from keras_attn._core.random import split_seed
from keras_attn._core.types import Config, Tensor
from keras_attn.alignments import Soft
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.attention.arguments import Arguments, check_rows, clean_memory
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import AttentionOutput, Memory, attend_one_head
from keras_attn.layers.attention.masks import AttentionMasks, make_masks, masked_fill
from keras_attn.registry import register
from keras_attn.scores import Dot, ScaledDot, Score


@register("layer", "multi_head")
class MultiHead(Attention):
    """Multi-head attention, with any score and alignment.

    Each head has its own projections of the query, key and value, and an output projection combines
    the heads. The output is as wide as the query, and the weights are (B, heads, Tq, Tv). With a
    dot score and a softmax, a call that neither returns nor drops weights uses the backend's fused
    kernel.

    ```python
    x = keras.random.normal((2, 5, 8))
    output, weights = ka.MultiHead(4, score="concat")(x, return_attention_scores=True)
    assert output.shape == (2, 5, 8) and weights.shape == (2, 4, 5, 5)
    ```

    Args:
        num_heads: How many heads. Each has its own copy of any score or alignment with weights.
        key_dim: Width of a head; `None` divides the query's width evenly among the heads.
        score: A registered name or a `Score`.
        **kwargs: Arguments of `Attention`.

    Raises:
        InputError: If `num_heads` or `key_dim` is not a positive integer. Without `key_dim`,
            building raises it if `num_heads` does not divide the query's width.
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int | None = None,
        score: str | Score = "scaled_dot",
        **kwargs: Any,
    ) -> None:
        super().__init__(score, **kwargs)
        check_positive(num_heads=num_heads, key_dim=key_dim)
        self.num_heads = num_heads
        self.key_dim = key_dim

    @property
    def _head_axes(self) -> tuple[int, ...]:
        return (self.num_heads,)

    def _get_part(self, kind: str, identifier: Any) -> Any:
        part = super()._get_part(kind, identifier)
        return part.unbuilt_copy() if part is identifier else part

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        if self.key_dim is None and query_width % self.num_heads:
            raise InputError(
                f"A query of width {query_width} does not divide among {self.num_heads} heads. "
                "Choose a number of heads that divides it, or give the layer a `key_dim`."
            )
        width = self.key_dim or query_width // self.num_heads
        total = width * self.num_heads
        self.query_dense = self._dense("query", query_width, total)
        self.key_dense = self._dense("key", key_width, total)
        self.value_dense = self._dense("value", value_width, total)
        self.output_dense = self._dense("output", total, query_width)

        # Heads without weights of their own share one score and alignment, and run as one batch.
        self._build_head(self.score, self.alignment, width, width)
        others = range(self.num_heads - 1 if self.score.weights or self.alignment.weights else 0)
        self.other_scores = [self.score.unbuilt_copy() for _ in others]
        self.other_alignments = [self.alignment.unbuilt_copy() for _ in others]
        for score, alignment in zip(self.other_scores, self.other_alignments, strict=True):
            self._build_head(score, alignment, width, width)
        return query_width

    def _project_memory(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        scores = [self.score, *self.other_scores]
        keys = ops.cast(self._split_heads(self.key_dense(key)), self.score.compute_dtype)
        projected = [s.project_keys(k) for s, k in zip(scores, self._to_groups(keys), strict=True)]
        return self._from_groups(projected), self._split_heads(self.value_dense(value))

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        count = 1 + len(self.other_scores)
        if count < self.num_heads:
            masks = AttentionMasks(
                *(x if x is None else ops.repeat(x, self.num_heads, axis=0) for x in masks)
            )
        seeds = [None] * count if seed is None else split_seed(seed, count)
        groups = zip(
            [self.score, *self.other_scores],
            [self.alignment, *self.other_alignments],
            self._to_groups(self._split_heads(self.query_dense(query))),
            self._to_groups(memory.keys),
            self._to_groups(memory.values),
            strict=True,
        )
        outputs = [
            attend_one_head(
                *group, masks, dropout=self.dropout, seed=seeds[i], return_weights=return_weights
            )
            for i, group in enumerate(groups)
        ]
        contexts, weights, probabilities = zip(*outputs, strict=True)
        context = ops.transpose(self._from_groups(contexts), (0, 2, 1, 3))
        joined = ops.reshape(context, (*ops.shape(query)[:2], self.query_dense.units))
        if not return_weights:
            return AttentionOutput(self.output_dense(joined), None, None)
        output = self.output_dense(joined)
        return AttentionOutput(output, self._from_groups(weights), self._from_groups(probabilities))

    def _can_fuse(self, given: Arguments, training: bool | None) -> bool:
        projections = (self.query_dense, self.key_dense, self.value_dense, self.output_dense)
        return (
            type(self.score) in (Dot, ScaledDot)
            and type(self.alignment) is Soft
            and not (training and self.dropout)
            and self.return_sequences
            and not any(dense.quantization_mode for dense in projections)
            and given.query.ndim == given.value.ndim == 3
            and self.compute_dtype in backend.fused_dtypes()
        )

    def _fused(
        self, query: Tensor, given: Arguments, attention_mask: Tensor, causal: bool
    ) -> Tensor:
        check_rows(query.shape, given.value.shape)
        value, key = clean_memory(given.value, given.key, given.value_mask, self.compute_dtype)
        mask = given.value_mask
        if attention_mask is not None or mask is not None:
            real = ops.ones(ops.shape(value)[:2], "bool") if mask is None else mask
            mask = make_masks(query, real, None, attention_mask, None, causal).dense()

        def heads(dense: Any, x: Tensor) -> Tensor:
            # Straight into heads, for XLA then picks better layouts than after a reshape.
            kernel = ops.reshape(dense.kernel, (x.shape[-1], self.num_heads, -1))
            bias = ops.reshape(dense.bias, (self.num_heads, -1))
            return ops.einsum("btc,chd->bthd", x, kernel) + bias

        context = backend.fused_attention(
            heads(self.query_dense, query),
            heads(self.key_dense, key),
            heads(self.value_dense, value),
            mask=None if mask is None else mask[:, None],
            scale=1.0 if type(self.score) is Dot else None,
            is_causal=causal and mask is None,
        )
        # The kernel spreads the weight of a query that sees nothing over all the values.
        context = masked_fill(context, None if mask is None else ops.any(mask, axis=-1))
        kernel = ops.reshape(self.output_dense.kernel, (self.num_heads, -1, self.output_width))
        return ops.einsum("bthd,hdc->btc", context, kernel) + self.output_dense.bias

    def _split_heads(self, x: Tensor) -> Tensor:
        """(B, T, heads * D) -> (B, heads, T, D)."""
        shape = (*ops.shape(x)[:2], self.num_heads, x.shape[-1] // self.num_heads)
        return ops.transpose(ops.reshape(x, shape), (0, 2, 1, 3))

    def _to_groups(self, x: Tensor) -> list[Tensor]:
        """(B, heads, T, D) -> a (B, T, D) for each head, or one (B * heads, T, D) for all."""
        if self.other_scores:
            return ops.unstack(x, self.num_heads, axis=1)
        return [ops.reshape(x, (-1, *ops.shape(x)[2:]))]

    def _from_groups(self, groups: Any) -> Tensor:
        if self.other_scores:
            return ops.stack(list(groups), axis=1)
        return ops.reshape(groups[0], (-1, self.num_heads, *ops.shape(groups[0])[1:]))

    def get_config(self) -> Config:
        return {**super().get_config(), "num_heads": self.num_heads, "key_dim": self.key_dim}


@register("layer", "self_attention")
class SelfAttention(MultiHead):
    """Multi-head self-attention: (B, T, D) -> (B, T, D).

    It adds no positional encoding, residual connection or normalization.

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
