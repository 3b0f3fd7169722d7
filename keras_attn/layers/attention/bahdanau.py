"""Bahdanau, Cho and Bengio (2015), "NMT by Jointly Learning to Align and Translate"."""

from typing import Any

from keras_attn._core.types import Config
from keras_attn.errors import InputError
from keras_attn.layers.attention.base import Attention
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
