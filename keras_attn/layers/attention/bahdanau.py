"""Additive attention, and the two layers that are built on it.

Bahdanau, Cho and Bengio (2015), "NMT by Jointly Learning to Align and Translate". The gate is from
Xu et al. (2015), "Show, Attend and Tell", and the pooling from Yang et al. (2016), "Hierarchical
Attention Networks for Document Classification".
"""

from typing import Any

from keras import ops

from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.masks import AttentionMasks
from keras_attn.registry import register
from keras_attn.scores import Concat


@register("layer", "bahdanau_attention")
class BahdanauAttention(Attention):
    """Additive attention: returns the context vector under the score v' tanh(W [key; query]).

    ```python
    state, annotations = keras.random.normal((2, 4)), keras.random.normal((2, 5, 6))
    assert ka.BahdanauAttention(16)(state, annotations).shape == (2, 6)
    ```

    Args:
        units: Width of the score's hidden layer; `None` means the query's.
        **kwargs: Arguments of `Attention`, except `score`.

    Raises:
        InputError: If `score` is given, or `units` is not a positive integer.
    """

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        if "score" in kwargs:
            raise InputError(
                f"{type(self).__name__} always has the score 'concat'. "
                "For another, use `Attention(score=...)`."
            )
        super().__init__(Concat(units), **kwargs)
        self.units = units

    def get_config(self) -> Config:
        config = super().get_config()
        del config["score"]
        return {**config, "units": self.units}


@register("layer", "gated_attention")
class GatedAttention(BahdanauAttention):
    """Additive attention whose context vector is scaled by a gate, sigmoid(w' query + b).

    The gate lets a query ignore the values.

    ```python
    state, grid = keras.random.normal((2, 4)), keras.random.normal((2, 7, 7, 6))
    assert ka.GatedAttention(16)(state, grid).shape == (2, 6)
    ```

    Args:
        units: Width of the score's hidden layer; `None` means the query's.
        **kwargs: Arguments of `Attention`, except `score`.

    Raises:
        InputError: If `score` is given, or `units` is not a positive integer.
    """

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        self.gate = self._dense("gate", query_width, 1, activation="sigmoid")
        return super()._build_weights(query_width, value_width, key_width)

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        output = super()._compute_attention(query, memory, masks, seed, return_weights)
        return output._replace(context=self.gate(query) * output.context)


@register("layer", "attention_pooling")
class AttentionPooling(BahdanauAttention):
    """Pools a sequence (B, T, D) or a grid into (B, D), scoring each step by v' tanh(W x + b).

    ```python
    x = keras.random.normal((2, 5, 8))
    pooled, weights = ka.AttentionPooling()(x, return_attention_scores=True)
    assert pooled.shape == (2, 8) and weights.shape == (2, 5)
    ```

    Args:
        units: Width of the score's hidden layer; `None` means the input's.
        **kwargs: Arguments of `Attention`, except `score`. `return_sequences` is always false.

    Raises:
        InputError: If `return_sequences` is true, `score` is given, or the alignment is a local
            one.
    """

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        if kwargs.get("return_sequences"):
            raise InputError("Pooling gives one vector a row. For a sequence, use `SelfAttention`.")
        super().__init__(units, **{**kwargs, "return_sequences": False})
        if self.alignment.window is not None:
            raise InputError(
                f"The {type(self.alignment).__name__} alignment places a window for each query, "
                "and pooling has no query. Use 'soft', 'sparsemax' or 'hard'."
            )

    # This is the concat score with the constant query 1, whose kernel is then the bias b.

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        self.score.units = self.units or key_width
        return super()._build_weights(1, value_width, key_width)

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        constant = ops.ones_like(query[..., :1])
        return super()._compute_attention(constant, memory, masks, seed, return_weights)
