"""Luong, Pham and Manning (2015), "Effective Approaches to Attention-based NMT"."""

from typing import Any

from keras import ops

from keras_attn.errors import check_positive
from keras_attn.layers.attention import Attention
from keras_attn.layers.reading import Memory, Reading
from keras_attn.layers.view import View
from keras_attn.registry import register
from keras_attn.scores import Score
from keras_attn.types import Config, Tensor


@register("layer", "luong_attention")
class LuongAttention(Attention):
    """Gives the attentional state tanh(Wc [context; query]).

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
        **kwargs: As for `Attention`.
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

    def _read(
        self, query: Tensor, memory: Memory, view: View, seed: Any, return_weights: bool
    ) -> Reading:
        reading = super()._read(query, memory, view, seed, return_weights)
        return reading._replace(context=self.combine(ops.concatenate([reading.context, query], -1)))

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units}
