"""A linear-chain conditional random field (Lafferty et al. 2001)."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Config, Nest, Shape, Tensor
from keras_attn.data.preprocessing.tag_schemes import (
    SCHEMES,
    are_span_tags,
    is_legal,
    possible_schemes,
)
from keras_attn.errors import InputError, check_choice, listed
from keras_attn.registry import register

_IMPOSSIBLE = -1e9  # finite, since the gradient of a log-sum-exp of infinities is NaN


@register("layer", "crf")
class CRF(keras.Layer):
    """Scores whole sequences of tags, and gives no probability to an illegal one.

    For the emission scores e and the learned transition scores A,

        p(y) = exp(A[edge, y_1] + sum_t e_t[y_t] + sum_t A[y_t, y_t+1] + A[y_T, edge]) / Z

    Called on emissions of (B, T, tags), it gives each tag's marginal log-probability, in the same
    shape. Positions that a (B, T) mask hides are skipped. It computes in float32.

    ```python
    crf, emissions = ka.CRF(["O", "B-PER", "I-PER"]), np.array([[[0.0, 1.0, 5.0]] * 2], "float32")
    assert crf(emissions).shape == (1, 2, 3)
    assert keras.ops.convert_to_numpy(crf.decode(emissions)).tolist() == [[1, 2]]  # not I-PER first
    ```

    Args:
        tags: The name of each tag.
        scheme: What makes a sequence legal: `"IOB2"` (also called BIO), `"IOB1"`, `"IOE2"`,
            `"IOE1"`, `"IOBES"`, `"BILOU"` or `"IO"`, or `None` to allow all. `"auto"` goes by the
            tags' prefixes, and allows all where they have none.
        **kwargs: Arguments of `keras.Layer`.

    Attributes:
        transitions: A, of (1 + tags, 1 + tags), by earlier and later tag. Index 0 is the edge of
            the sentence.
        scheme: The scheme that `"auto"` came to.

    Raises:
        InputError: If the tags do not belong to the scheme.
    """

    def __init__(self, tags: Iterable[Any], scheme: str | None = "auto", **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        check_choice("scheme", scheme, ("auto", None, *SCHEMES))
        self.tags, self.supports_masking = list(tags), True
        possible = possible_schemes(self.tags) if are_span_tags(self.tags) else []
        self.scheme = next(iter(possible), None) if scheme == "auto" else scheme
        if self.scheme not in (None, *possible):
            raise InputError(f"The tags {listed(self.tags, 8)} are not those of {scheme}.")
        states = ["O", *self.tags]
        self._is_legal = np.array(
            [[not self.scheme or is_legal(x, y, self.scheme) for y in states] for x in states]
        )
        self.transitions = self.add_weight(self._is_legal.shape, "zeros", name="transitions")
        self.build((None, None, len(self.tags)))

    def build(self, emissions_shape: Shape) -> None:
        pass

    def call(self, emissions: Tensor, mask: Tensor = None) -> Tensor:
        """Compute each tag's marginal log-probability, by the forward-backward algorithm.

        Args:
            emissions: The score of each tag at each position, (B, T, tags).
            mask: True at the real positions, (B, T).

        Returns:
            log p(y_t), of (B, T, tags).
        """
        emissions, is_real = self._by_time(emissions, mask)
        after, _ = self._backward(emissions, is_real, ops.logsumexp)
        transitions = self._legal_transitions()

        def step(before: Tensor, given: Nest) -> tuple[Tensor, Tensor]:
            scores = ops.logsumexp(before[:, :, None] + transitions, axis=1) + given[0]
            return ops.where(given[1][:, None], scores, before), scores

        at_edge = ops.where(ops.equal(ops.arange(len(self._is_legal)), 0), 0.0, _IMPOSSIBLE)
        _, up_to = backend.scan(step, ops.zeros_like(after[0]) + at_edge, (emissions, is_real))
        return ops.swapaxes(ops.log_softmax((up_to + after)[..., 1:]), 0, 1)

    def log_likelihood(self, emissions: Tensor, tags: Tensor, mask: Tensor = None) -> Tensor:
        """Compute log p(y) of given sequences.

        Args:
            emissions: (B, T, tags).
            tags: The number of each position's tag, (B, T).
            mask: Which positions are real, (B, T).

        Returns:
            (B,). An illegal sequence gets about -1e9.
        """
        return ops.sum(self.conditionals(emissions, tags, mask), axis=1)

    def conditionals(self, emissions: Tensor, tags: Tensor, mask: Tensor = None) -> Tensor:
        """Split log p(y) by the chain rule, so that each position can have its own weight.

        Args:
            emissions: (B, T, tags).
            tags: The number of each position's tag, (B, T).
            mask: Which positions are real, (B, T).

        Returns:
            log p(y_t | the tags before it), (B, T), which is 0 at a masked position.
        """
        emissions, is_real = self._by_time(emissions, mask)
        after, from_here = self._backward(emissions, is_real, ops.logsumexp)
        states = ops.swapaxes(ops.cast(tags, "int32"), 0, 1) + 1

        def step(last: Tensor, given: Nest) -> tuple[Tensor, Tensor]:
            return ops.where(given[1], given[0], last), last

        _, previous = backend.scan(step, ops.zeros_like(states[0]), (states, is_real))
        scores = ops.take(self._legal_transitions(), previous, axis=0) + emissions + after
        logs = _pick(scores, states) - _pick(from_here, previous)
        return ops.swapaxes(ops.where(is_real, logs, 0.0), 0, 1)

    def decode(self, emissions: Tensor, mask: Tensor = None) -> Tensor:
        """Find the likeliest legal sequence, by Viterbi's algorithm.

        Args:
            emissions: (B, T, tags).
            mask: Which positions are real, (B, T).

        Returns:
            The number of each position's tag, (B, T), which is -1 at a masked position.
        """
        emissions, is_real = self._by_time(emissions, mask)
        after, _ = self._backward(emissions, is_real, ops.max)
        transitions = self._legal_transitions()

        def step(last: Tensor, given: Nest) -> tuple[Tensor, Tensor]:
            best = backend.argmax(ops.take(transitions, last, axis=0) + given[0])
            return ops.where(given[1], best, last), best

        edge = ops.zeros_like(is_real[0], "int32")
        _, states = backend.scan(step, edge, (emissions + after, is_real))
        return ops.swapaxes(ops.where(is_real, states - 1, -1), 0, 1)

    def _legal_transitions(self) -> Tensor:
        return ops.where(self._is_legal, ops.convert_to_tensor(self.transitions), _IMPOSSIBLE)

    def _by_time(self, emissions: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Put time first, and add the edge as a state that no word can have."""
        emissions = ops.cast(emissions, "float32")
        if emissions.ndim != 3 or emissions.shape[-1] != len(self.tags):
            raise InputError(
                f"Expected emissions of (B, T, {len(self.tags)}). Received: {emissions.shape}"
            )
        mask = ops.ones_like(emissions[..., 0], "bool") if mask is None else ops.cast(mask, "bool")
        emissions = ops.where(mask[..., None], emissions, 0.0)
        edge = ops.zeros_like(emissions[..., :1]) + _IMPOSSIBLE
        return ops.swapaxes(ops.concatenate([edge, emissions], -1), 0, 1), ops.swapaxes(mask, 0, 1)

    def _backward(
        self, emissions: Tensor, is_real: Tensor, reduce: Callable[..., Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Score the rest of the sentence: after each position given its tag, and from each
        position on given the tag before it. `reduce` sums over the paths, or takes the best.
        """
        transitions = self._legal_transitions()

        def step(after: Tensor, given: Nest) -> tuple[Tensor, Nest]:
            from_here = reduce(transitions + (given[0] + after)[:, None], axis=2)
            # Only differences matter, and these would lose their digits in a long sentence.
            shift = ops.stop_gradient(ops.max(from_here, axis=1, keepdims=True))
            return ops.where(given[1][:, None], from_here - shift, after), (after, from_here)

        to_edge = ops.zeros_like(emissions[0]) + transitions[:, 0]
        _, scores = backend.scan(step, to_edge, (ops.flip(emissions, 0), ops.flip(is_real, 0)))
        return ops.flip(scores[0], 0), ops.flip(scores[1], 0)

    def compute_output_shape(self, emissions_shape: Shape) -> Shape:
        return emissions_shape

    def get_config(self) -> Config:
        return {**super().get_config(), "tags": list(self.tags), "scheme": self.scheme}


def _pick(scores: Tensor, states: Tensor) -> Tensor:
    is_chosen = ops.equal(ops.arange(scores.shape[-1]), states[..., None])
    return ops.sum(ops.where(is_chosen, scores, 0.0), axis=-1)
