"""Every layer against the NumPy version of its paper's formula."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
import reference
from helpers import close, gradients_of, lengths_mask, normal, numpy

SCORES = ["dot", "scaled_dot", "general", "concat", "cosine"]
ALIGNMENTS = ["soft", "sparsemax", "hard", "local_m", "local_p"]
QUERY, KEY, VALUE = normal(3, 5, 4), normal(3, 7, 4), normal(3, 7, 6)
LENGTHS = [7, 3, 0]
MASK = lengths_mask(LENGTHS, 7)


def narrow(name):
    return ka.get("alignment", name, **({"window": 2} if "local" in name else {}))


def call(layer, *inputs, **options):
    return numpy(layer(*inputs, value_mask=MASK, return_attention_scores=True, **options))


@pytest.mark.parametrize("alignment", ALIGNMENTS)
@pytest.mark.parametrize("score", SCORES)
def test_each_score_with_each_alignment(score, alignment):
    layer = ka.Attention(score, narrow(alignment))
    for causal in (False, True):
        context, weights = call(layer, QUERY, VALUE, KEY, use_causal_mask=causal)
        parts = layer.score, layer.alignment
        expected = reference.attend((score, alignment), parts, QUERY, KEY, VALUE, LENGTHS, causal)
        close(context, expected[0])
        close(weights, expected[1])
        assert not weights[expected[1] == 0].any()


def test_luong():
    layer = ka.LuongAttention(units=9)
    output, _ = call(layer, QUERY, VALUE)
    parts = layer.score, layer.alignment
    context, _ = reference.attend(("general", "soft"), parts, QUERY, VALUE, VALUE, LENGTHS)
    close(output, np.tanh(np.concatenate([context, QUERY], -1) @ numpy(layer.combine.kernel)))
    assert output.shape == (3, 5, 9)
    assert ka.LuongAttention()(QUERY, VALUE).shape == QUERY.shape


def test_bahdanau():
    layer = ka.BahdanauAttention(11)
    context, _ = call(layer, QUERY, VALUE)
    parts = layer.score, layer.alignment
    close(context, reference.attend(("concat", "soft"), parts, QUERY, VALUE, VALUE, LENGTHS)[0])
    assert layer.count_params() == 11 * (4 + 6 + 1)


@pytest.mark.parametrize(
    "names",
    [("scaled_dot", "soft"), ("concat", "sparsemax"), ("dot", "local_p"), ("dot", "local_m")],
)
def test_multi_head(names):
    layer = ka.MultiHead(2, key_dim=3, score=names[0], alignment=narrow(names[1]))
    layer(QUERY, VALUE, KEY)
    layer.set_weights([normal(*w.shape, seed=i) / 2 for i, w in enumerate(layer.get_weights())])
    output, weights = call(layer, QUERY, VALUE, KEY)

    def dense(layer, x):
        return x @ numpy(layer.kernel) + numpy(layer.bias)

    projected = [
        dense(layer.query_dense, QUERY),
        dense(layer.key_dense, KEY),
        dense(layer.value_dense, VALUE),
    ]
    parts = [
        (layer.score, layer.alignment),
        *zip(layer.other_scores, layer.other_alignments, strict=True),
    ]
    heads = [
        reference.attend(names, part, *(x[..., 3 * h : 3 * h + 3] for x in projected), LENGTHS)
        for h, part in enumerate([parts[0], parts[-1]])
    ]
    close(weights, np.stack([head[1] for head in heads], axis=1))
    close(output, dense(layer.output_dense, np.concatenate([head[0] for head in heads], -1)))


def test_heads_get_their_own_parameters_from_one_instance():
    layer = ka.MultiHead(2, score=ka.scores.Concat(5), alignment=ka.alignments.LocalP(2))
    layer(QUERY)
    assert layer.other_scores[0].units == 5
    assert not np.allclose(layer.score.get_weights()[0], layer.other_scores[0].get_weights()[0])
    assert len(layer.weights) == 8 + 2 * (3 + 2)


def test_pooling():
    layer = ka.AttentionPooling(5)
    pooled, weights = numpy(layer(VALUE, mask=MASK, return_attention_scores=True))
    kernel, bias, vector = layer.score.get_weights()
    for row, length in enumerate(LENGTHS[:2]):
        expected = reference.softmax(np.tanh(VALUE[row, :length] @ kernel + bias[0]) @ vector[:, 0])
        close(weights[row, :length], expected)
        close(pooled[row], expected @ VALUE[row, :length])
    assert not pooled[2].any()


def test_causal_self_attention_cannot_see_ahead():
    layer = ka.SelfAttention(2, causal=True)
    close(layer(VALUE)[:, :4], layer(VALUE[:, :4]))
    free = ka.SelfAttention(2)
    assert not np.allclose(numpy(free(VALUE)[:, :4]), numpy(free(VALUE[:, :4])), atol=1e-3)


def test_hard_attention_samples_by_the_probabilities():
    layer = ka.Attention(alignment="hard", seed=1)
    query, value = np.ones((4000, 1), "f4"), np.tile(np.log([[[0.1], [0.6], [0.3]]]), (4000, 1, 1))
    layer(query, value)
    _, weights, probabilities = numpy(layer.attend(query, layer.prepare(value), training=True))
    assert set(np.unique(weights)) == {0, 1}
    close(weights.sum(-1), 1)
    close(weights.mean(0), np.array([0.1, 0.6, 0.3]), 0.025)
    close(probabilities[0], np.array([0.1, 0.6, 0.3]))


@pytest.mark.parametrize("alignment", ALIGNMENTS)
def test_gradient_at_the_query_matches_finite_differences(alignment):
    # Straight through, hard attention has the gradient of soft attention.
    layer = ka.Attention("dot", narrow(alignment))
    smooth = ka.Attention("dot") if alignment == "hard" else layer
    layer(QUERY, VALUE, KEY)
    # The same on every device: `local_p` jumps where its window moves on, so chance may not decide.
    layer.set_weights([normal(*weight.shape) for weight in layer.weights])
    query, direction = keras.Variable(QUERY), normal(3, 5, 4, seed=5)

    def total(layer, query):
        return ops.sum(layer(ops.convert_to_tensor(query), VALUE, KEY, value_mask=MASK))

    gradient = gradients_of(lambda: total(layer, query), [query])[0]
    change = total(smooth, QUERY + 1e-3 * direction) - total(smooth, QUERY - 1e-3 * direction)
    close(change / 2e-3, (gradient * direction).sum(), 0.02)


def test_reinforce_passes_no_gradient_to_the_scores():
    layer = ka.Attention("general", ka.alignments.Hard("reinforce"))
    layer(QUERY, VALUE)
    gradients = gradients_of(
        lambda: ops.sum(layer(QUERY, VALUE, training=True)) + 0 * ops.sum(layer.score.kernel),
        layer.trainable_variables,
    )
    assert not numpy(gradients[0]).any()
