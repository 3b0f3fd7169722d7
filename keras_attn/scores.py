"""Attention score functions, which measure how well each query matches each key."""

from math import prod
from typing import Any

from keras import ops

from keras_attn._core.plugin import Part
from keras_attn._core.sliced_concat import concat_in_slices
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn._core.vectors import unit_length
from keras_attn.errors import InputError, check_positive
from keras_attn.registry import contract, register

__all__ = ["Concat", "Cosine", "Dot", "General", "ScaledDot", "Score"]

_MOST_HIDDEN = 2**23
_LONG = 2**16  # pairs of a query and a key in a row


@contract("score")
class Score(Part):
    """Base class of scores. A subclass must implement `call`.

    A score is a Keras layer that computes in float32 under mixed precision. Its owner calls `build`
    once, `project_keys` once for each sequence of keys, and `call` for each query.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        """Create any weights, preferably with `add_kernel`.

        Args:
            query_shape: The shape of the queries. Rely only on its last axis.
            key_shape: The shape of the keys. Rely only on its last axis.
        """

    def check_widths(self, query_width: int, key_width: int) -> None:
        """Check that every layer that shares this score uses the widths it was built for.

        Args:
            query_width: The size of the queries' last axis.
            key_width: The size of the keys' last axis.

        Raises:
            InputError: If the score has weights, and an earlier call gave other widths.
        """
        first = self.__dict__.setdefault("_widths", (query_width, key_width))
        if self.weights and first != (query_width, key_width):
            raise InputError(
                f"This {type(self).__name__} score has weights for a query and keys of widths "
                f"{first}, not {(query_width, key_width)}. Give each layer its own."
            )

    def project_keys(self, key: Tensor) -> Tensor:
        """Precompute the part of the score that needs no query. By default there is none.

        Args:
            key: The keys, (B, Tv, Dk).

        Returns:
            The projected keys, (B, Tv, any width).
        """
        return key

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        """Score every query against every key.

        Args:
            query: The queries, (B, Tq, Dq).
            key: The result of `project_keys`, (B, Tv, any width).

        Returns:
            The scores, (B, Tq, Tv).
        """
        raise NotImplementedError(f"{type(self).__name__} must define `call(query, key)`.")


def _inner_products(query: Tensor, key: Tensor) -> Tensor:
    return ops.einsum("bqd,bkd->bqk", query, key)


@register("score", "dot")
class Dot(Score):
    """Dot-product attention: q' k (Luong et al. 2015). Query and key must be equally wide.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        if query_shape[-1] != key_shape[-1]:
            raise InputError(
                f"The {type(self).__name__} score needs a query and keys of one width, but the "
                f"query has width {query_shape[-1]} and the keys have width {key_shape[-1]}. "
                "The scores 'general' and 'concat' take any widths."
            )

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        return _inner_products(query, key)


@register("score", "scaled_dot")
class ScaledDot(Dot):
    """Scaled dot-product attention: q' k / sqrt(width) (Vaswani et al. 2017).

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def project_keys(self, key: Tensor) -> Tensor:
        return key * key.shape[-1] ** -0.5


@register("score", "cosine")
class Cosine(Dot):
    """Cosine similarity: scale * q' k / (|q| |k|) (Graves et al. 2014). A zero vector scores 0.

    Args:
        scale: An inverse temperature. It sharpens the weights, which scores within [-1, 1] leave
            rather flat.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def project_keys(self, key: Tensor) -> Tensor:
        return unit_length(key)

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        return _inner_products(self.scale * unit_length(query), key)

    def get_config(self) -> Config:
        return {**super().get_config(), "scale": self.scale}


@register("score", "general")
class General(Score):
    """Multiplicative (bilinear) attention: scale * q' W k (Luong et al. 2015).

    Args:
        scale: Multiplies the scores. Wide keys of unit variance, as after layer normalization,
            saturate the softmax, and then it stops learning. One over the square root of their
            width prevents that.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        self.kernel = self.add_kernel("kernel", (query_shape[-1], key_shape[-1]))

    def project_keys(self, key: Tensor) -> Tensor:
        return ops.matmul(key, self.scale * ops.transpose(self.kernel))

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        return _inner_products(query, key)

    def get_config(self) -> Config:
        return {**super().get_config(), "scale": self.scale}


@register("score", "concat")
class Concat(Score):
    """Additive attention: v' tanh(W [k; q]) (Bahdanau et al. 2015), with W kept as two halves.

    A large hidden layer, (B, Tq, Tv, units), is never held whole: it is computed a few units at a
    time, and again for the gradient.

    Args:
        units: Width of the hidden layer; `None` means the query's.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `units` is not a positive integer.
    """

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_positive(units=units)
        self.units = units

    def build(self, query_shape: Shape, key_shape: Shape) -> None:
        units = self.units or query_shape[-1]
        self.key_kernel = self.add_kernel("key_kernel", (key_shape[-1], units))
        self.query_kernel = self.add_kernel("query_kernel", (query_shape[-1], units))
        self.vector = self.add_kernel("vector", (units, 1))

    def project_keys(self, key: Tensor) -> Tensor:
        return ops.matmul(key, self.key_kernel)

    def call(self, query: Tensor, key: Tensor) -> Tensor:
        query, vector = ops.matmul(query, self.query_kernel), ops.convert_to_tensor(self.vector)
        # A graph may not know its sizes yet, so those are guessed.
        sizes = [n if isinstance(n, int) else 64 for n in (*query.shape, key.shape[1])]
        # A block of a long sequence gets less room, since the other heads run beside it.
        room = _MOST_HIDDEN // 16 if sizes[1] * sizes[3] >= _LONG else _MOST_HIDDEN
        if query.shape[1] != 1 and prod(sizes) > room:
            count = -(-4 * prod(sizes) // room)  # the gradient holds a few slices at once
            return concat_in_slices(query, key, vector, min(32, count))
        hidden = ops.tanh(query[:, :, None] + key[:, None])
        # Not `matmul`, whose oneDNN kernel in TensorFlow before 2.22 is wrong for a single query.
        return ops.squeeze(ops.tensordot(hidden, vector, axes=1), axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units}
