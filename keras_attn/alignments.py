"""Alignments: how scores become weights."""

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
    """What an alignment may know besides the scores.

    Attributes:
        query: The queries, (B, Tq, Dq).
        positions: The index among the values that lines up with each query, (B, Tq).
        offsets: In a window, each scored position less the centre, shaped like the scores.
    """

    query: Tensor
    positions: Tensor
    offsets: Tensor = None


@contract("alignment")
class Alignment(Part):
    """Base class of alignments. Only `call` must be written.

    Attributes:
        window: If set, only this many positions either side of `centres` are scored.
        samples: Whether `choose` draws at random in training.
    """

    window: int | None = None
    samples: bool = False

    @property
    def follows_query(self) -> bool:
        """Whether there is a window, and it lies at the query's own position."""
        return self.window is not None and type(self).centres is Alignment.centres

    def build(self, query_shape: Shape) -> None:
        """Make any weights, best with `add_kernel`. Rely on the shape's last axis alone."""

    def centres(self, focus: Focus, first: Tensor, length: Tensor) -> Tensor:
        """Place the windows, (B, Tq). Each query sees `length` positions from `first` on."""
        return focus.positions

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        """Turn scores (B, Tq, Tv) into probabilities that are 0 wherever `mask` is false.

        The mask broadcasts against the scores, and a row of it may be all false.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `call(scores, mask, focus)`.")

    def choose(self, probabilities: Tensor, seed: Tensor = None) -> Tensor:
        """Turn probabilities into the weights that are used. `seed` is given only in training."""
        return probabilities


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis: exactly 0 where `mask` is false, even on a whole row."""
    mask = ops.cast(mask, "bool")
    scores = ops.where(mask, scores, _EXCLUDED)
    # `ops.softmax` warns about an axis of length 1. An exporter's length of 1 may stand for any.
    is_single = isinstance(length := scores.shape[-1], int) and length == 1
    weights = ops.exp(scores - scores) if is_single else ops.softmax(scores)
    return weights * ops.cast(mask, weights.dtype)


@register("alignment", "soft")
class Soft(Alignment):
    """A softmax over all positions."""

    def call(self, scores: Tensor, mask: Tensor, focus: Focus | None = None) -> Tensor:
        return masked_softmax(scores, mask)


@register("alignment", "sparsemax")
class Sparsemax(Alignment):
    """The nearest point of the simplex, which has exact zeros (Martins and Astudillo 2016)."""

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
    """One position: drawn from the softmax in training, the likeliest otherwise (Xu et al. 2015).

    Args:
        estimator: `"straight_through"` passes the softmax's gradient back. `"reinforce"` passes
            none: the model adds its own term, from the probabilities that `attend` returns.
        soft_share: The share of the queries that keep their soft weights in training. The paper
            has a half, which lowers the variance.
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
    """A softmax over a window around the query's own position (Luong et al. 2015).

    Args:
        window: Positions on either side of the centre.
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
    """A window around p = S sigmoid(v' tanh(W q)), damped by a Gaussian (Luong et al. 2015).

    S is the length that the query can see. The Gaussian's sigma is half of `window`. As in the
    paper, the weights are not normalised again, so they sum to less than 1.

    Args:
        window: Positions on either side of the centre.
        units: Width of the hidden layer that predicts the centre; `None` means the query's.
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
