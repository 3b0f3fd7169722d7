"""Relative position encodings, which tell multi-head attention where its queries and keys stand."""

from math import log2
from typing import Any

import numpy as np
from keras import ops

from keras_attn._core.plugin import Part
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import InputError, check_positive
from keras_attn.registry import contract, register

__all__ = ["ALiBi", "Position", "Relative", "Rotary", "sinusoids"]


@contract("position")
class Position(Part):
    """Base class of position encodings. A subclass implements `rotate`, `score_bias` or both.

    Positions count from a row's first real token.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def build(self, heads_shape: Shape) -> None:
        """Create any weights, preferably with `add_kernel`.

        Args:
            heads_shape: That of the projected queries, (None, heads, None, D).
        """

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Transform queries or keys by their positions. By default they stay as they are.

        Args:
            x: The projected queries or keys, (B, heads, T, D). Keys may have fewer heads.
            positions: Integers, (B, T).

        Returns:
            A tensor of the same shape.
        """
        return x

    def score_bias(self, distances: Tensor) -> Tensor | None:
        """Compute a term to add to the scores. By default there is none.

        Args:
            distances: Each key's position minus its query's, as integers, (B, Tq, Tv).

        Returns:
            (B, heads, Tq, Tv), or `None`.
        """
        return None

    @property
    def adds_bias(self) -> bool:
        """Whether the subclass implements `score_bias`."""
        return type(self).score_bias is not Position.score_bias

    def call(self, x: Tensor, positions: Tensor) -> Tensor:
        """Do `rotate`.

        Args:
            x: (B, heads, T, D).
            positions: (B, T).

        Returns:
            A tensor shaped like `x`.
        """
        return self.rotate(x, positions)


@register("position", "rotary")
class Rotary(Position):
    """Rotary position embedding (RoPE) of Su et al. (2021).

    At position p, features i and i + D/2 of a head turn by the angle p / max_wavelength^(2i/D). The
    dot product of a query and a key then depends on their distance alone.

    Args:
        max_wavelength: The base of the angles, often called theta.
        scaling_factor: Divides the positions, to interpolate a longer context into a trained one.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If an argument is not above 0. Building raises it if a head's width is odd.
    """

    def __init__(
        self, max_wavelength: float = 10_000.0, scaling_factor: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not (max_wavelength > 0 and scaling_factor > 0):
            raise InputError(
                "`max_wavelength` and `scaling_factor` must be above 0. "
                f"Received: {max_wavelength} and {scaling_factor}"
            )
        self.max_wavelength, self.scaling_factor = max_wavelength, scaling_factor

    def build(self, heads_shape: Shape) -> None:
        if heads_shape[-1] % 2:
            raise InputError(
                "Rotary positions turn pairs of features, so the width of a head must be even. "
                f"Received: {heads_shape[-1]}"
            )

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        half = x.shape[-1] // 2
        frequencies = self.max_wavelength ** (-np.arange(half) / half) / self.scaling_factor
        angles = ops.cast(positions, self.compute_dtype)[:, None, :, None]
        angles = angles * ops.convert_to_tensor(frequencies.astype(self.compute_dtype))
        cos, sin = ops.cast(ops.cos(angles), x.dtype), ops.cast(ops.sin(angles), x.dtype)
        first, second = x[..., :half], x[..., half:]
        return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def get_config(self) -> Config:
        own = {"max_wavelength": self.max_wavelength, "scaling_factor": self.scaling_factor}
        return {**super().get_config(), **own}


@register("position", "alibi")
class ALiBi(Position):
    """Attention with linear biases (ALiBi) of Press et al. (2022): -slope * |distance|.

    Of H heads, head h has the slope 2^(-max_bias * h / H). If H is not a power of 2, the heads
    beyond the last power take every other slope of the next one.

    Args:
        max_bias: The last head's slope is 2 to the minus this.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def __init__(self, max_bias: float = 8.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_bias = max_bias

    def build(self, heads_shape: Shape) -> None:
        heads = heads_shape[1]
        power = 2 ** int(log2(heads))
        steps = np.append(np.arange(1, power + 1), np.arange(heads - power) + 0.5)
        self.slopes = 2 ** (-self.max_bias * steps / power)

    def score_bias(self, distances: Tensor) -> Tensor:
        slopes = ops.convert_to_tensor(-self.slopes[:, None, None].astype(self.compute_dtype))
        return slopes * ops.cast(ops.abs(distances), self.compute_dtype)[:, None]

    def get_config(self) -> Config:
        return {**super().get_config(), "max_bias": self.max_bias}


@register("position", "relative")
class Relative(Position):
    """T5's relative position bias (Raffel et al. 2020): a learned number by head and distance.

    Each direction has half of the buckets. Half of those hold one distance each, and the others
    grow logarithmically up to `max_distance`, beyond which all distances share the last.

    Args:
        num_buckets: How many numbers each head learns.
        max_distance: Where the last bucket starts at the latest.
        bidirectional: If false, all the buckets are for earlier keys, as suits causal attention.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If there are under 4 buckets, or `max_distance` is within the exact ones.
    """

    def __init__(
        self,
        num_buckets: int = 32,
        max_distance: int = 128,
        bidirectional: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(num_buckets=num_buckets, max_distance=max_distance)
        if num_buckets < 4 or max_distance <= num_buckets // (4 if bidirectional else 2):
            raise InputError(
                "Expected at least 4 buckets, and a `max_distance` beyond those that hold one "
                f"distance each. Received: {num_buckets} buckets and {max_distance}"
            )
        self.num_buckets, self.max_distance = num_buckets, max_distance
        self.bidirectional = bidirectional

    def build(self, heads_shape: Shape) -> None:
        self.table = self.add_kernel("table", (self.num_buckets, heads_shape[1]))

    def _buckets(self) -> np.ndarray:
        """Return the bucket of each distance from -max_distance to max_distance."""
        distances = np.arange(-self.max_distance, self.max_distance + 1)
        count = self.num_buckets // 2 if self.bidirectional else self.num_buckets
        size = np.abs(distances) if self.bidirectional else np.maximum(-distances, 0)
        exact = count // 2
        share = np.log(np.maximum(size, exact) / exact) / np.log(self.max_distance / exact)
        far = np.minimum(exact + (share * (count - exact) + 1e-9).astype(int), count - 1)
        later = count * (distances > 0) * self.bidirectional
        return (np.where(size < exact, size, far) + later).astype("int32")

    def score_bias(self, distances: Tensor) -> Tensor:
        by_distance = ops.take(self.table, ops.convert_to_tensor(self._buckets()), axis=0)
        rows = ops.clip(distances, -self.max_distance, self.max_distance) + self.max_distance
        return ops.transpose(ops.take(by_distance, rows, axis=0), (0, 3, 1, 2))

    def get_config(self) -> Config:
        names = ("num_buckets", "max_distance", "bidirectional")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Compute the absolute position encodings of Vaswani et al. (2017), to add to embeddings.

    Args:
        positions: Integers of any shape.
        width: The number of features. They are sines and cosines in turn, with wavelengths from
            2 pi to 10,000 times that.

    Returns:
        (..., width), in float32.
    """
    channels = np.arange(width, dtype="float32")
    frequencies, phases = 1e-4 ** (channels // 2 * 2 / width), channels % 2 * np.pi / 2
    frequencies, phases = (ops.convert_to_tensor(x, "float32") for x in (frequencies, phases))
    return ops.sin(ops.cast(positions, "float32")[..., None] * frequencies + phases)
