"""The attention of Xu et al. (2015), "Show, Attend and Tell"."""

from typing import Any

from keras_attn._core.types import Tensor
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.masks import AttentionMasks
from keras_attn.registry import register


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
