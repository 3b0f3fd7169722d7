"""Luong, Pham and Manning (2015), "Effective Approaches to Attention-based NMT"."""

from typing import Any

from keras import ops

from keras_attn._core.types import Config, Tensor
from keras_attn.errors import check_positive
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.head import AttentionOutput, Memory
from keras_attn.layers.attention.masks import AttentionMasks
from keras_attn.registry import register
from keras_attn.scores import Score


@register("layer", "luong_attention")
class LuongAttention(Attention):
    """Luong attention, multiplicative by default. It returns tanh(Wc [context; query]).

    The paper calls that output the attentional state.

    ```python
    forecaster = keras.Sequential([
        keras.Input((None, 1)),
        keras.layers.LSTM(64, return_sequences=True),
        ka.LuongAttention(return_sequences=False),
        keras.layers.Dense(1),
    ])
    ```

    Args:
        units: Width of the output; `None` means the query's.
        score: A registered name or a `Score`.
        **kwargs: Arguments of `Attention`.

    Raises:
        InputError: If `score` is unknown, or `units` is not a positive integer.
    """

    includes_query = True

    def __init__(
        self, units: int | None = None, score: str | Score = "general", **kwargs: Any
    ) -> None:
        super().__init__(score, **kwargs)
        check_positive(units=units)
        self.units = units

    def _build_weights(self, query_width: int, value_width: int, key_width: int) -> int:
        joined = super()._build_weights(query_width, value_width, key_width) + query_width
        units = self.units or query_width
        self.combine = self._dense("combine", joined, units, activation="tanh", use_bias=False)
        return units

    def _compute_attention(
        self, query: Tensor, memory: Memory, masks: AttentionMasks, seed: Any, return_weights: bool
    ) -> AttentionOutput:
        output = super()._compute_attention(query, memory, masks, seed, return_weights)
        return output._replace(context=self.combine(ops.concatenate([output.context, query], -1)))

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units}
