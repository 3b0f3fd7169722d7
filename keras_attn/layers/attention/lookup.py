"""Resolving a model's `attention=` argument to a layer."""

from typing import Any

import keras

from keras_attn import registry
from keras_attn.errors import InputError
from keras_attn.layers.attention.bahdanau import BahdanauAttention
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.luong import LuongAttention
from keras_attn.layers.attention.multi_head import SelfAttention
from keras_attn.scores import General


def get_attention(attention: Any, scale: float, **options: Any) -> keras.Layer | None:
    """Return a decoder's attention layer.

    The name of a score or an alignment selects `LuongAttention` with it. `scale` applies to the
    general score.
    """
    if not isinstance(attention, str):
        return attention if attention is None else registry.get("layer", attention)
    if attention == "bahdanau":
        return BahdanauAttention(name="attention", **options)
    parts = {} if attention == "luong" else _parts(attention)
    if parts.get("score", "general") == "general":
        parts["score"] = General(scale)
    return LuongAttention(**parts, name="attention", **options)


def get_self_attention(
    attention: Any, units: int, num_heads: int, *others: str, **options: Any
) -> Attention:
    """Return a self-attention layer. `others` are further names to list in an error message."""
    if isinstance(attention, str) and attention not in ("luong", "bahdanau"):
        parts = {} if attention == "multi_head" else _parts(attention, "multi_head", *others)
        return SelfAttention(num_heads, **parts, name="attention", **options)
    layer = get_attention(attention, units**-0.5, **options)
    if not isinstance(layer, Attention):
        raise InputError(f"Expected an attention layer of keras_attn. Received: {layer!r}")
    if getattr(layer.alignment, "estimator", None) == "reinforce":
        raise InputError("This model gives hard attention no reward. Use 'straight_through'.")
    return layer


def _parts(name: str, *others: str) -> dict[str, Any]:
    kinds = {kind: registry.available(kind) for kind in ("score", "alignment")}
    if name not in (known := [*kinds["score"], *kinds["alignment"]]):
        listed = ", ".join([*others, "luong", "bahdanau", *known])
        raise InputError(
            f"Unknown attention {name!r}. Known: {listed}. "
            "For no attention give `None`, and for another layer an instance."
        )
    return {kind: name for kind, names in kinds.items() if name in names}
