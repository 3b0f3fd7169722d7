"""Padding, empty rows and low precision, in every attention layer."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_attn as ka
from helpers import close, gradients_of, lengths_mask, normal, numpy

LAYERS = {
    "attention": lambda **options: ka.Attention(**options),
    "luong": lambda **options: ka.LuongAttention(**options),
    "bahdanau": lambda **options: ka.BahdanauAttention(5, **options),
    "multi_head": lambda **options: ka.MultiHead(2, **options),
    "self": lambda **options: ka.SelfAttention(2, causal=True, **options),
    "pooling": lambda **options: ka.AttentionPooling(**options),
    "local_m": lambda **options: ka.Attention(alignment=ka.alignments.LocalM(1), **options),
    "local_p": lambda **options: ka.Attention(alignment=ka.alignments.LocalP(1), **options),
    "sparsemax": lambda **options: ka.Attention("cosine", "sparsemax", **options),
    "hard": lambda **options: ka.Attention(alignment="hard", **options),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
QUERY, VALUE = normal(3, 5, 4), normal(3, 7, 4)


def test_keras_keeps_the_mask_after_recurrent_layers():
    ids = keras.Input((None,), dtype="int32")
    states = layers.Bidirectional(layers.GRU(2, return_sequences=True))(
        layers.LSTM(2, return_sequences=True)(layers.Embedding(9, 2, mask_zero=True)(ids))
    )
    model = keras.Model(ids, layers.GlobalAveragePooling1D()(states))
    close(model(np.array([[3, 4, 0, 0]])), model(np.array([[3, 4]])))


@every_layer
def test_padding_changes_nothing(make):
    embedding, lstm = layers.Embedding(9, 4, mask_zero=True), layers.LSTM(4, return_sequences=True)
    layer = make()
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, lstm, layer])
    plain = numpy(model(np.array([[3, 4, 5]])))
    padded = np.array([[3, 4, 5, 0, 0, 0], [0, 0, 0, 3, 4, 5]])
    for output in (numpy(model(padded)), model.predict(padded, verbose=0)):
        close(output[0, :3] if output.ndim == 3 else output[0], plain[0])
        close(output[1, 3:] if output.ndim == 3 else output[1], plain[0])
    weights = ka.attention_weights(model, padded)[layer.name]
    assert weights[0, ..., :3].any() and not weights[0, ..., 3:].any()
    assert weights[1, ..., 3:].any() and not weights[1, ..., :3].any()


@every_layer
def test_last_step_as_the_query(make):
    x = VALUE * lengths_mask([7, 3, 0], 7)[..., None]
    whole, last = make(), make(return_sequences=False)
    sequence = numpy(whole(layers.Masking()(x)))
    last(x)
    last.set_weights(whole.get_weights())
    output = last(layers.Masking()(x))
    close(output, sequence[[0, 1, 2], [6, 2, 0]] if sequence.ndim == 3 else sequence)
    assert getattr(output, "_keras_mask", None) is None


@every_layer
def test_an_attention_mask_does_not_unmask_padding(make):
    value = layers.Masking()(VALUE * lengths_mask([7, 3, 5], 7)[..., None])
    inputs = [ops.convert_to_tensor(QUERY), value]
    everything = np.ones((3, 5, 7), bool)
    weights = numpy(make()(inputs, attention_mask=everything, return_attention_scores=True)[1])
    assert weights[1, ..., :3].any() and not weights[1, ..., 3:].any()


@every_layer
def test_an_empty_row(make):
    layer, mask = make(), lengths_mask([7, 0, 4], 7)
    value = np.where(mask[..., None], VALUE, np.nan)
    output, weights = numpy(layer(QUERY, value, value_mask=mask, return_attention_scores=True))
    alone = layer(QUERY, value, value_mask=mask)
    close(alone[1], output[1], 0)
    close(alone, output, 2e-6)  # with no weights to return, a fused kernel rounds differently
    close(layer(QUERY[::2], VALUE[::2], value_mask=mask[::2]), output[::2])
    assert not weights[1].any()
    assert layer.includes_query or not output[1].any()

    inputs = [keras.Variable(QUERY), keras.Variable(value)]
    gradients = gradients_of(
        lambda: ops.sum(layer(*map(ops.convert_to_tensor, inputs), value_mask=mask, training=True)),
        inputs + layer.trainable_variables,
    )
    assert all(np.isfinite(gradient).all() for gradient in numpy(gradients))


def test_very_low_float16_scores_still_beat_a_masked_one():
    layer = ka.Attention(dtype="float16")
    key = np.array([[[-100], [-100], [5]]], "float16")
    _, weights = layer(
        np.ones((1, 1), "float16"),
        key,
        value_mask=np.array([[1, 1, 0]]),
        return_attention_scores=True,
    )
    assert numpy(weights).tolist() == [[0.5, 0.5, 0]]


@every_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_large_inputs_in_mixed_precision(make, policy):
    keras.config.set_dtype_policy(policy)
    x = np.full((2, 3, 64), 40, "float32")
    output = make()(x, x)
    assert keras.backend.standardize_dtype(output.dtype) == policy.removeprefix("mixed_")
    assert np.isfinite(numpy(ops.cast(output, "float32"))).all()


@pytest.mark.parametrize("position, seen", [(0, [0, 1, 2]), (4, [2, 3, 4]), (6, [4]), (9, [])])
def test_a_window_that_hangs_over_an_end(position, seen):
    _, weights = ka.Attention(alignment=ka.alignments.LocalM(2))(
        QUERY[:1, 0],
        VALUE[:1],
        value_mask=lengths_mask([5], 7),
        query_positions=np.array([position]),
        return_attention_scores=True,
    )
    assert np.flatnonzero(numpy(weights)).tolist() == seen
    close(ops.sum(weights), float(bool(seen)))


@every_layer
def test_every_way_to_give_a_mask_agrees(make):
    layer, mask = make(), lengths_mask([7, 3, 5], 7)
    query, value = ops.convert_to_tensor(QUERY), ops.convert_to_tensor(VALUE)
    expected = layer(query, value, value_mask=mask)
    carried = layers.Masking()(VALUE * mask[..., None])
    close(layer(query, carried), expected)
    close(layer([query, carried]), expected)
    close(layer([query, value], mask=[None, mask]), expected)
    close(layer(query, value, carried), expected)
    close(layer(query, value, key_mask=mask), expected)
    close(layer(query, value, attention_mask=mask[:, None]), expected)


@pytest.mark.parametrize("call", ["list", "arguments", "explicit"])
def test_the_mask_of_the_query_is_passed_on(call):
    query, value = keras.Input((None, 4)), keras.Input((None, 4))
    masked, layer = layers.Masking()(query), ka.LuongAttention()
    attended = {
        "list": lambda: layer([masked, value]),
        "arguments": lambda: layer(masked, value),
        "explicit": lambda: layer(query, value, query_mask=ops.any(ops.not_equal(query, 0), -1)),
    }[call]()
    model = keras.Model([query, value], layers.GlobalAveragePooling1D()(attended))
    close(model([np.pad(QUERY, ((0, 0), (0, 2), (0, 0))), VALUE]), model([QUERY, VALUE]))
