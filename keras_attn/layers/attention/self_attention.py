"""A sequence that attends to itself."""

from typing import Any

from keras_attn._core.types import Config
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.registry import register
from keras_attn.scores import Score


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
