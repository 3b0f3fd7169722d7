"""Yang et al. (2016), "Hierarchical Attention Networks for Document Classification"."""

from typing import Any

from keras import ops

from keras_attn._core.types import Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.masks import AttentionMasks
from keras_attn.registry import register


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
