"""What holds for any inputs and any mask, under every score and alignment."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import keras_attn as ka
from helpers import close, normal, numpy


@cache
def layer_for(score, alignment):
    return ka.Attention(score, alignment)


@given(
    st.sampled_from(ka.available("score")),
    st.sampled_from(ka.available("alignment")),
    arrays(bool, (3, 5), fill=st.nothing()),
    st.sampled_from([0, 0.01, 1, 30]),
    st.integers(0, 2**16),
)
def test_weights_sum_to_one_and_ignore_padding(score, alignment, mask, scale, seed):
    query, value = scale * normal(3, 2, 4, seed=seed), scale * normal(3, 5, 4, seed=seed + 1)
    noisy = np.where(mask[..., None], value, 1e3 * normal(3, 5, 4, seed=seed + 2))
    plain, disturbed = (
        numpy(layer_for(score, alignment)(query, x, value_mask=mask, return_attention_scores=True))
        for x in (value, noisy)
    )
    for ours, theirs in zip(plain, disturbed, strict=True):
        close(ours, theirs)
    weights = plain[1]
    assert (weights >= 0).all() and not (weights * ~mask[:, None]).any()
    if alignment == "local_p":  # Luong's Gaussian only takes weight away
        assert (weights.sum(-1) <= 1 + 1e-5).all()
    else:
        close(weights.sum(-1), np.tile(mask.any(-1)[:, None], 2).astype(float), 1e-3)
