import numpy as np
import pytest
from keras import ops
from scipy.special import expit, softmax

import keras_attn as ka
from helpers import close, normal, numpy
from keras_attn.metrics.perplexity import token_losses

QUERY, VALUE = normal(2, 3, 4), normal(2, 4, 4, seed=1)
IDS, MASK = np.array([[2, 6, 2, 0], [5, 1, 3, 8]]), np.array([[1, 1, 1, 0], [1, 1, 1, 1]], bool)


def call(layer, *arguments, **options):
    return numpy(layer(*map(ops.convert_to_tensor, arguments), **options))


def dense(layer, x):
    kernel, bias = layer.get_weights()
    return x @ kernel + bias


def added(generated, copied):
    total = np.pad(generated, [(0, 0), (0, 0), (0, 4)])
    for row, place in np.ndindex(2, 4):
        total[row, :, IDS[row, place]] += copied[row, :, place]
    return total


def test_shared_mode_is_one_softmax_whose_shares_add():
    layer = ka.CopyAttention(5, "dot")
    found = call(layer, QUERY, VALUE, IDS, MASK)
    scores = np.where(MASK[:, None], QUERY @ VALUE.swapaxes(1, 2), -np.inf)
    both = softmax(np.dstack([dense(layer.generator, QUERY), scores]), -1)
    close(np.exp(found), added(both[..., :5], both[..., 5:]))
    close(np.exp(found).sum(-1), 1)
    assert (found[0][:, [5, 7, 8]] == -1e9).all()

    losses, _ = token_losses(np.full((2, 3), 1), ops.convert_to_tensor(found), None, 0.5, True)
    close(losses[0], -(found[0, :, 1] + found[0][:, [0, 1, 2, 3, 4, 6]].mean(-1)) / 2)


def test_gate_mode_with_coverage_follows_the_paper():
    layer = ka.CopyAttention(5, "dot", "gate", coverage=2.0)
    layer.build(QUERY.shape, VALUE.shape)
    layer.coverage_weight.assign(-1.5)
    found = call(layer, QUERY, VALUE, IDS, MASK)
    scores = np.where(MASK[:, None], QUERY @ VALUE.swapaxes(1, 2), -np.inf)
    weights, overlap = np.zeros_like(scores), 0
    for step in range(3):
        covered = weights.sum(axis=1)
        weights[:, step] = softmax(scores[:, step] - 1.5 * covered, -1)
        overlap += np.minimum(weights[:, step], covered).sum()
    seen = np.dstack([QUERY, weights @ VALUE])
    gate = expit(dense(layer.gate, seen))
    generated = gate * softmax(dense(layer.generator, seen), -1)
    close(np.exp(found), added(generated, (1 - gate) * weights))
    close(layer.losses[0], 2 * overlap / 6)


def test_a_repeated_word_gets_the_sum_and_an_empty_source_generates():
    value = np.log(np.float32([[0.2, 0.5, 0.3, 9]] * 2))[..., None]
    ids, mask = np.array([[2, 3, 2, 0]] * 2), np.array([[1, 1, 1, 0], [0] * 4], bool)
    logits = ops.full((2, 1, 2), -50.0)
    found = call(ka.CopyAttention(2, "dot"), ops.ones((2, 1, 1)), value, ids, mask, logits=logits)
    close(np.exp(found[:, 0]), [[0, 0, 0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0, 0, 0]])


@pytest.mark.once
def test_misuse_is_named():
    with pytest.raises(ValueError, match="from 0 to 6"):
        call(ka.CopyAttention(3), QUERY, VALUE, IDS)
    with pytest.raises(ValueError, match=r"`source_ids` of \(2, 4\)"):
        call(ka.CopyAttention(5), QUERY, VALUE, IDS[:, :2])
    with pytest.raises(ValueError, match="gate mode"):
        ka.CopyAttention(5, coverage=1)
