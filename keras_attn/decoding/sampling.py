"""Sampling with temperature, top-k and nucleus (top-p) truncation (Holtzman et al. 2020)."""

from typing import Any

from keras import ops

from keras_attn._core.random import draw_index, integer_seed, split_seed
from keras_attn._core.types import Nest, Tensor
from keras_attn.decoding.beam import search
from keras_attn.decoding.hypotheses import Decoded, Step, drop_beam_axis
from keras_attn.decoding.options import check_sampling
from keras_attn.errors import check_positive


def sample(
    step: Step,
    state: Nest,
    start_id: Tensor,
    end_id: int,
    max_length: int,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: Any = None,
) -> Decoded:
    """Draw each token at random.

    Args:
        step: `(ids, state) -> (log-probabilities, state, extras)`.
        state: The state before the first step.
        start_id: The first input: one id, or one for each row.
        end_id: The token that ends a row.
        max_length: The most tokens to generate, the end token included.
        temperature: Divides the log-probabilities. At 0, decoding is greedy. Inside a compiled
            function, this and `top_p` may be scalar tensors above 0.
        top_k: Draw only among this many of the likeliest tokens.
        top_p: Nucleus sampling: then draw only among the fewest tokens whose probabilities reach
            this sum.
        seed: An integer, or a (2,) tensor inside a compiled function.

    Returns:
        `ids` (B, max_length), `scores` (B,) and `extras`. The scores are the model's own
            log-probabilities, whatever the temperature and the truncation.

    Raises:
        InputError: If an option is out of its range.
    """
    check_positive(max_length=max_length)
    check_sampling(temperature, top_k, top_p)
    seeds = split_seed(integer_seed(seed), max_length)

    def propose(log_probabilities: Tensor, time: Tensor) -> Tensor:
        if not ops.is_tensor(temperature) and temperature == 0:
            return ops.argmax(log_probabilities, axis=-1)[:, None]
        logits = _truncate(log_probabilities, temperature, top_k, top_p) / temperature
        return draw_index(logits, ops.take(seeds, time, axis=0))[:, None]

    return drop_beam_axis(search(step, state, start_id, end_id, max_length, propose))


def _truncate(logits: Tensor, temperature: float, top_k: int | None, top_p: float | None) -> Tensor:
    """Rule out all but the likeliest tokens. Ties with the last one kept are kept too."""
    if top_k is None and top_p is None:
        return logits
    size = logits.shape[-1]
    best = ops.top_k(logits, min(top_k or size, size))[0]
    if top_p is not None:
        tempered = best / temperature
        probabilities = ops.exp(tempered - ops.logsumexp(tempered, axis=-1, keepdims=True))
        needed = ops.cumsum(probabilities, axis=-1) - probabilities < top_p
        best = ops.where(needed, best, float("inf"))
    # The slack is for a compiler that computes the logits twice, and rounds them apart.
    return ops.where(logits >= ops.min(best, axis=-1, keepdims=True) - 1e-5, logits, float("-inf"))
