"""Each position against its paper's formula in NumPy, and against KerasHub if that is installed."""

import math

import numpy as np
import pytest
from keras import ops

import keras_attn as ka
import reference
from helpers import close, normal, numpy

X = normal(2, 6, 12)


def turned(x, position):
    """RoPE, as a product of complex numbers."""
    half = len(x) // 2
    z = (x[:half] + 1j * x[half:]) * np.exp(1j * position / 10_000 ** (np.arange(half) / half))
    return np.concatenate([z.real, z.imag])


def t5_bucket(distance, count=16, longest=128):
    size, exact = abs(distance), count // 2
    if size >= exact:
        steps = math.log(size / exact, longest / exact) * (count - exact)
        size = min(count - 1, exact + int(round(steps, 6)))
    return size + count * (distance > 0)


@pytest.mark.parametrize("position", ["rotary", "alibi", "relative"])
def test_the_weights_follow_the_paper(position):
    layer, bias = ka.MultiHead(3, position=position, use_bias=False), normal(1, 3, 6, 6)
    found = layer(X, attention_bias=bias, return_attention_scores=True)[1]
    queries, keys = (
        (X @ dense.get_weights()[0]).reshape(2, 6, 3, 4)
        for dense in (layer.query_dense, layer.key_dense)
    )
    scores = np.zeros((2, 3, 6, 6))
    for row, head, i, j in np.ndindex(*scores.shape):
        q, k, term = queries[row, i, head], keys[row, j, head], 0
        if position == "rotary":
            q, k = turned(q, i), turned(k, j)
        elif position == "alibi":
            term = -[1 / 16, 1 / 256, 1 / 4][head] * abs(i - j)
        else:
            term = layer.position.get_weights()[0][t5_bucket(j - i), head]
        scores[row, head, i, j] = q @ k / 2 + term + bias[0, head, i, j]
    close(found, np.apply_along_axis(reference.softmax, -1, scores))


def test_t5_s_buckets_at_every_distance():
    position, distances = ka.positions.Relative(), np.arange(-300, 300, dtype="int32")
    position.build((None, 1, None, 4))
    position.table.assign(np.arange(32, dtype="float32")[:, None])
    found = numpy(position.score_bias(ops.convert_to_tensor(distances[None, None])))
    assert found.ravel().tolist() == [*map(t5_bucket, distances.tolist())]


def test_a_bias_of_minus_infinity_hides_a_key():
    layer, is_seen = ka.MultiHead(3), np.tril(np.ones((6, 6), bool))
    bias = np.where(is_seen, 0, -np.inf).astype("float32")
    close(layer(X, attention_bias=bias), layer(X, use_causal_mask=True))


def test_keras_hub_s_rotary_embedding():
    layers = pytest.importorskip("keras_hub").layers
    x, options = normal(2, 9, 3, 8), {"max_wavelength": 500, "scaling_factor": 2.0}
    expected = layers.RotaryEmbedding(**options)(x, start_index=4)
    positions = np.tile(np.arange(4, 13), (2, 1))
    close(ka.positions.Rotary(**options)(x.swapaxes(1, 2), positions), ops.swapaxes(expected, 1, 2))


@pytest.mark.parametrize("heads", [4, 6, 12])
def test_keras_hub_s_alibi(heads):
    """Theirs measures from the last key, which under a causal mask gives the same weights."""
    layers = pytest.importorskip("keras_hub").layers
    layer = ka.SelfAttention(heads, causal=True, position="alibi", kernel_initializer="zeros")
    scores = numpy(layers.AlibiBias()(np.zeros((2, heads, 6, 6), "float32")))
    expected = np.apply_along_axis(reference.softmax, -1, np.where(np.tri(6), scores, -np.inf))
    close(layer(X, return_attention_scores=True)[1], expected)
