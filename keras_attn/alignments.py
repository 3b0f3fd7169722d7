"""Alignment functions, which turn attention scores into attention weights."""

from typing import Any, NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.plugin import Part
from keras_attn._core.random import draw_index, draw_uniform, split_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.errors import check_choice, check_positive, check_rate
from keras_attn.registry import contract, register

__all__ = ["Alignment", "Focus", "Hard", "LocalM", "LocalP", "Soft", "Sparsemax", "masked_softmax"]

_EXCLUDED = -1e30


class Focus(NamedTuple):
    """What an alignment may use besides the scores.

    Attributes:
        query: The queries, (B, Tq, Dq).
        positions: The index among the values that lines up with each query, (B, Tq).
        offsets: For local attention, each scored position minus the window's centre, shaped like
            the scores. Otherwise `None`.
    """

    query: Tensor
    positions: Tensor
    offsets: Tensor = None


@contract("alignment")
class Alignment(Part):
    """Base class of alignments. A subclass must implement `call`.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Attributes:
        window: If set, attention is local: only this many positions on either side of `centres` are
            scored.
        samples: Whether `choose` draws at random in training.
    """

    window: int | None = None
    samples: bool = False

    @property
    def follows_query(self) -> bool:
        """Whether attention is local, with the window centred on the query's own position."""
        return self.window is not None and type(self).centres is Alignment.centres

    def build(self, query_shape: Shape) -> None:
        """Create any weights, preferably with `add_kernel`.

        Args:
            query_shape: The shape of the queries. Rely only on its last axis.
        """

    def centres(self, focus: Focus, first: Tensor, length: Tensor) -> Tensor:
        """Place the window of each query. By default it lies at the query's own position.

        Args:
            focus: The queries and their positions.
            first: The index of the first value that each query can see. It broadcasts to (B, Tq).
            length: The number of positions from there to the last visible value, in the same shape.

        Returns:
            The centre of each window as a float index among the values, (B, Tq).
        """
        return focus.positions

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        """Turn scores into attention probabilities.

        The mask broadcasts against the scores, and a row of it may be all false.

        Args:
            scores: The scores, (B, Tq, Tv). With a window they are (B, Tq, 2 * window + 1).
            mask: True where a query may attend. It broadcasts against the scores, and a row of it
                may be all false.
            focus: The queries and their positions, which an attention layer always supplies.

        Returns:
            Probabilities shaped like the scores, which are 0 wherever `mask` is false.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `call(scores, mask, focus)`.")

    def choose(self, probabilities: Tensor, seed: Tensor = None) -> Tensor:
        """Turn probabilities into the weights that sum the values. By default they are the same.

        Args:
            probabilities: The result of `call`, (B, Tq, Tv).
            seed: A seed for sampling. It is `None` outside training.

        Returns:
            The attention weights, in the same shape.
        """
        return probabilities


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Compute a softmax over the last axis that leaves out masked positions.

    Args:
        scores: The logits, (..., T).
        mask: True at the positions to keep. It broadcasts against `scores`.

    Returns:
        Weights of (..., T) that are exactly 0 where `mask` is false, even if that is a whole row.
    """
    mask = ops.cast(mask, "bool")
    scores = ops.where(mask, scores, _EXCLUDED)
    # `ops.softmax` warns about an axis of length 1. An exporter's length of 1 may stand for any.
    is_single = isinstance(length := scores.shape[-1], int) and length == 1
    weights = ops.exp(scores - scores) if is_single else ops.softmax(scores)
    return weights * ops.cast(mask, weights.dtype)


@register("alignment", "soft")
class Soft(Alignment):
    """Soft (global) attention: a softmax over all positions.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        return masked_softmax(scores, mask)


@register("alignment", "sparsemax")
class Sparsemax(Alignment):
    """Sparsemax: the projection of the scores onto the simplex (Martins and Astudillo 2016).

    Unlike a softmax, it gives weights of exactly 0 to positions with low scores.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        mask = ops.cast(mask, "bool")
        scores = ops.where(mask, scores, _EXCLUDED)
        # Whatever lies 1 below the top gets no weight, so a floor is free and keeps sums finite.
        scores = ops.maximum(scores - ops.stop_gradient(ops.max(scores, -1, keepdims=True)), -2.0)
        descending = -ops.sort(-ops.stop_gradient(scores), axis=-1)
        ranks = ops.cumsum(ops.ones_like(descending), axis=-1)
        cutoff = ops.max((ops.cumsum(descending, axis=-1) - 1) / ranks, axis=-1, keepdims=True)
        # The cutoff again, from the support, so that no gradient has to pass through the sort.
        support = ops.cast(scores > cutoff, scores.dtype)
        total = ops.sum(scores * support, axis=-1, keepdims=True)
        cutoff = (total - 1) / ops.sum(support, axis=-1, keepdims=True)
        return ops.relu(scores - cutoff) * ops.cast(mask, scores.dtype)


@register("alignment", "hard")
class Hard(Soft):
    """Hard attention, which puts all the weight on one position (Xu et al. 2015).

    The position is sampled from the softmax in training, and is the most likely one otherwise.

    Args:
        estimator: The gradient estimator. `"straight_through"` passes the softmax's gradient back.
            `"reinforce"` passes none: the model adds a REINFORCE term, from the probabilities that
            `attend` returns.
        soft_share: The fraction of the queries that keep their soft weights in training. The paper
            uses a half, which lowers the variance.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `estimator` is unknown, or `soft_share` is outside [0, 1).
    """

    samples = True

    def __init__(
        self, estimator: str = "straight_through", soft_share: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_choice("estimator", estimator, ("straight_through", "reinforce"))
        check_rate(soft_share=soft_share)
        self.estimator, self.soft_share = estimator, soft_share

    def choose(self, probabilities: Tensor, seed: Tensor = None) -> Tensor:
        fixed = ops.stop_gradient(probabilities)
        index = backend.argmax(fixed) if seed is None else draw_index(ops.log(fixed), seed)
        chosen = ops.equal(ops.arange(ops.shape(fixed)[-1]), index[..., None])
        weights = ops.cast(ops.logical_and(chosen, fixed > 0), fixed.dtype)
        if self.estimator == "straight_through":
            weights += probabilities - fixed
        if self.soft_share and seed is not None:
            is_soft = draw_uniform(fixed[..., :1], split_seed(seed, 2)[1]) < self.soft_share
            weights = ops.where(is_soft, probabilities, weights)
        return weights

    def get_config(self) -> Config:
        return {**super().get_config(), "estimator": self.estimator, "soft_share": self.soft_share}


@register("alignment", "local_m")
class LocalM(Soft):
    """Monotonic local attention (local-m) of Luong et al. (2015).

    It takes a softmax over a window around the query's own position.

    Args:
        window: The number of positions on either side of the centre.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `window` is not a positive integer.
    """

    window: int

    def __init__(self, window: int = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_positive(window=window)
        self.window = window

    def get_config(self) -> Config:
        return {**super().get_config(), "window": self.window}


@register("alignment", "local_p")
class LocalP(LocalM):
    """Predictive local attention (local-p) of Luong et al. (2015).

    The window is centred on p = S sigmoid(v' tanh(W q)), where S is the length that the query can
    see. Its softmax is multiplied by a Gaussian around p, whose sigma is half of `window`. As in
    the paper, the weights are not normalised again, so they sum to less than 1.

    Args:
        window: The number of positions on either side of the centre.
        units: Width of the hidden layer that predicts the centre; `None` means the query's.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        InputError: If `window` or `units` is not a positive integer.
    """

    def __init__(self, window: int = 10, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(window, **kwargs)
        check_positive(units=units)
        self.units = units

    def build(self, query_shape: Shape) -> None:
        units = self.units or query_shape[-1]
        self.kernel = self.add_kernel("kernel", (query_shape[-1], units))
        self.vector = self.add_kernel("vector", (units, 1))

    def centres(self, focus: Focus, first: Tensor, length: Tensor) -> Tensor:
        hidden = ops.tanh(ops.matmul(focus.query, self.kernel))
        return first + length * ops.sigmoid(ops.matmul(hidden, self.vector)[..., 0])

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        if focus is None:
            raise TypeError("LocalP needs `focus`, which an attention layer supplies.")
        gaussian = ops.exp(-0.5 * ops.square(focus.offsets / (self.window / 2)))
        return masked_softmax(scores, mask) * gaussian

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units}
