"""Shapes, options and errors of a call."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_attn as ka
from helpers import close, lengths_mask, normal, numpy

QUERY, VALUE = normal(3, 5, 4), normal(3, 7, 6)
MAKERS = [
    lambda: ka.LuongAttention(),
    lambda: ka.BahdanauAttention(3),
    lambda: ka.MultiHead(2),
    lambda: ka.MultiHead(2, score="general"),
]


@pytest.mark.parametrize("score", ["general", "concat"])
def test_learned_scores_take_unequal_widths(score):
    assert ka.Attention(score)(QUERY, VALUE).shape == (3, 5, 6)


@pytest.mark.parametrize("score", ["dot", "scaled_dot", "cosine"])
def test_plain_scores_name_both_widths_and_the_way_out(score):
    with pytest.raises(ValueError, match=r"width 4.*width 6.*'general' and 'concat'"):
        ka.Attention(score)(QUERY, VALUE)


@pytest.mark.parametrize("make", MAKERS)
def test_one_query_a_row_sees_its_own_values_only(make):
    layer = make()
    output, weights = layer(QUERY[:, 0], VALUE, return_attention_scores=True)
    for row in range(3):
        alone = layer(QUERY[row : row + 1, :1], VALUE[row : row + 1], return_attention_scores=True)
        close(output[row], alone[0][0, 0])
        close(weights[row], alone[1][0, ..., 0, :])


@pytest.mark.parametrize("make", MAKERS)
def test_a_grid_is_a_flat_sequence_with_weights_as_a_grid(make):
    layer, grid, mask = make(), normal(3, 2, 4, 6), lengths_mask([8, 5, 2], 8)
    output, weights = layer(
        QUERY, grid, value_mask=mask.reshape(3, 2, 4), return_attention_scores=True
    )
    flat = layer(QUERY, grid.reshape(3, 8, 6), value_mask=mask, return_attention_scores=True)
    close(output, flat[0])
    close(weights, numpy(flat[1]).reshape(*flat[1].shape[:-1], 2, 4))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("query, value", [((5, 4), (7, 6)), ((4,), (7, 6)), ((4,), (2, 3, 6))])
def test_symbolic_shapes_are_the_real_ones(make, query, value):
    layer = make()
    promised = layer(keras.Input(query), keras.Input(value), return_attention_scores=True)
    real = layer(normal(3, *query), normal(3, *value), return_attention_scores=True)
    assert [x.shape[1:] for x in promised] == [tuple(x.shape[1:]) for x in real]


@pytest.mark.parametrize("alignment", ["soft", "local_m", "local_p"])
def test_a_step_at_a_time_equals_the_call(alignment):
    options = {} if alignment == "soft" else {"window": 1}
    layer = ka.MultiHead(2, alignment=ka.get("alignment", alignment, **options))
    mask = lengths_mask([7, 4, 2], 7)
    output, weights = layer(QUERY, VALUE, value_mask=mask, return_attention_scores=True)
    memory = layer.prepare(VALUE, value_mask=mask)
    for time in range(5):
        step = layer.attend(QUERY[:, time], memory, query_positions=np.full(3, time))
        close(step[0], output[:, time])
        close(step[1], weights[:, :, time])


@pytest.mark.parametrize("options", [{"dropout": 0.5}, {"alignment": "hard"}])
def test_randomness_is_for_training_and_follows_the_seed(options):
    def draws(layer, **call):
        return [numpy(layer(VALUE * 0.1, **call)) for _ in range(2)]

    first, second = draws(ka.Attention(seed=3, **options), training=True)
    assert not np.array_equal(first, second)
    close(draws(ka.Attention(seed=3, **options), training=True)[1], second)
    close(*draws(ka.Attention(**options)))
    close(*draws(ka.Attention(**options), training=True, seed=ops.convert_to_tensor([4, 5])))
    assert isinstance(ka.Attention(**options).get_config()["seed"], int)


def test_initializer_and_regularizer_reach_every_kernel():
    layer = ka.LuongAttention(
        alignment="local_p",
        kernel_initializer="ones",
        kernel_regularizer=keras.regularizers.L1(1.0),
    )
    layer(QUERY, VALUE)
    close(sum(layer.losses), float(layer.count_params()))


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: ka.Attention(alignment="local_m")(QUERY, normal(3, 2, 2, 4)), "grid"),
        (lambda: ka.AttentionPooling(alignment="local_p"), "pooling has no query"),
        (lambda: ka.MultiHead(3)(QUERY), "width 4 does not divide among 3"),
        (lambda: ka.MultiHead(0), "num_heads"),
        (lambda: ka.Attention(dropout=1), "dropout"),
        (lambda: ka.Attention("dto"), "Unknown score 'dto'. Known: concat, cosine"),
        (lambda: ka.Attention()(QUERY[:, 0]), r"\(batch, steps, width\)"),
        (lambda: ka.Attention()(QUERY, VALUE, QUERY), "one key for each value"),
        (lambda: ka.Attention()(QUERY, QUERY, value_mask=np.ones((3, 2))), "value mask"),
        (lambda: ka.Attention()(QUERY, attention_mask=np.ones((3, 2, 5))), "attention mask"),
        (lambda: ka.Attention().prepare(VALUE), "build"),
        (lambda: ka.Attention()(QUERY, attention_mask=-1e9 * np.tri(5, k=-1).T), "mask == 0"),
        (lambda: ka.Attention()(QUERY, QUERY[:2]), "same number of rows"),
        (lambda: ka.Attention()(QUERY, QUERY[:, :0]), "at least one value"),
        (lambda: ka.BahdanauAttention(score="dot"), "always has the score 'concat'"),
        (lambda: ka.AttentionPooling(return_sequences=True), "SelfAttention"),
    ],
)
def test_errors_name_the_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_shared_score_keeps_its_widths():
    score = ka.scores.General()
    close(ka.Attention(score)(QUERY, VALUE), ka.Attention(score)(QUERY, VALUE))
    with pytest.raises(ValueError, match=r"widths \(4, 6\), not \(6, 4\)"):
        ka.Attention(score)(VALUE, QUERY)


def test_a_lone_query_whose_place_matters_is_warned_of():
    with pytest.warns(UserWarning, match="query_positions"):
        ka.Attention("general", "local_m")(QUERY[:, 0], VALUE)


def test_stepping_picks_up_the_mask_that_keras_carries():
    mask = lengths_mask([7, 4, 2], 7)
    value = layers.Masking()(VALUE * mask[..., None])
    decoder = ka.AttentionDecoder(layers.GRUCell(4), "luong")
    whole = decoder([QUERY, value], return_attention_scores=True)[1]
    weights = numpy(decoder.step(QUERY[:, 0], decoder.start(value))[2])
    close(weights, whole[:, 0])
    assert np.array_equal(weights > 0, mask)
    assert np.array_equal(numpy(decoder.attention.prepare(value).mask), mask)


def test_attention_weights_from_a_nested_and_trained_model():
    inner = keras.Sequential([ka.SelfAttention(2, name="look")], name="inner")
    model = keras.Sequential(
        [keras.Input((7, 6)), inner, ka.AttentionPooling(name="pool"), layers.Dense(1)]
    )
    model.compile("adam", "mse")
    model.fit(VALUE, np.ones(3), verbose=0)
    found = ka.attention_weights(model, VALUE)
    assert {name: w.shape for name, w in found.items()} == {
        "inner/look": (3, 2, 7, 7),
        "pool": (3, 7),
    }
    close(found["inner/look"], inner.layers[0](VALUE, return_attention_scores=True)[1])
    with pytest.raises(ValueError, match="no attention layer"):
        ka.attention_weights(keras.Sequential([layers.Dense(1)]), VALUE)
