"""From the same weights, `MultiHead` gives the numbers of Keras' two layers."""

import inspect

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, lengths_mask, normal

QUERY, VALUE, KEY = normal(2, 5, 8), normal(2, 7, 6), normal(2, 7, 4)
NAMES = ("query", "key", "value", "output", "gate")


def copy_weights(theirs, ours):
    theirs.set_weights([normal(*w.shape, seed=i) / 3 for i, w in enumerate(theirs.weights)])
    for name in NAMES[: 4 + ours.use_gate]:
        dense = getattr(ours, f"{name}_dense")
        pairs = zip(getattr(theirs, f"_{name}_dense").get_weights(), dense.weights, strict=True)
        dense.set_weights([values.reshape(weight.shape) for values, weight in pairs])


def make(kind, *sizes, **options):
    if missing := options.keys() - inspect.signature(kind.__init__).parameters.keys():
        pytest.skip(f"this Keras has no {missing}")
    return kind(*sizes, **options)


def compare(theirs, ours, *inputs, **options):
    theirs(*inputs, return_attention_scores=True), ours(*inputs)  # JAX's kernel takes no value_dim
    copy_weights(theirs, ours)
    expected = theirs(*inputs, return_attention_scores=True, **options)
    close(ours(*inputs, **options), expected[0])
    found = ours(*inputs, return_attention_scores=True, **options)
    close(found[0], expected[0])
    close(found[1], expected[1])
    symbolic = ours(*(keras.Input(x.shape[1:]) for x in inputs), return_attention_scores=True)
    assert [x.shape[1:] for x in symbolic] == [tuple(x.shape[1:]) for x in expected]
    assert ours.count_params() == theirs.count_params()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"value_dim": 5, "output_shape": 3},
        {"output_shape": (2, 3), "use_bias": False},
        {"sliding_window": 2},
        {"use_gate": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("causal", [False, True])
def test_multi_head_attention(options, causal):
    theirs = make(keras.layers.MultiHeadAttention, 2, 3, **options)
    compare(theirs, ka.MultiHead(2, 3, **options), QUERY, VALUE, KEY, use_causal_mask=causal)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("options", [{}, {"sliding_window": 3, "use_gate": True}], ids=str)
def test_group_query_attention(groups, options):
    theirs = make(keras.layers.GroupQueryAttention, 3, 4, groups, **options)
    ours = ka.MultiHead(4, 3, num_key_value_heads=groups, **options)
    compare(theirs, ours, QUERY, VALUE, use_causal_mask=True)


@pytest.mark.parametrize("shape", [(2, 5, 7), (2, 2, 5, 7), (1, 2, 1, 7)])
def test_masks_by_head(shape):
    mask = (normal(*shape) > 0) | (np.arange(7) == 0)
    theirs = keras.layers.MultiHeadAttention(2, 3)
    compare(theirs, ka.MultiHead(2, 3), QUERY, VALUE, attention_mask=mask)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 3, 4, 6), 2), ((2, 3, 4, 6), (1,)), ((2, 3, 4, 6), None), ((2, 2, 3, 2, 6), (2, 3))],
)
def test_attention_axes(shape, axes):
    theirs = keras.layers.MultiHeadAttention(2, 3, attention_axes=axes)
    compare(theirs, ka.MultiHead(2, 3, attention_axes=axes), normal(*shape), normal(*shape, seed=1))


def test_masks_along_one_axis_of_a_grid():
    layer, grid = ka.MultiHead(2, attention_axes=2, position="rotary"), normal(2, 3, 4, 8)
    real, pairs = lengths_mask([4, 2, 3, 1, 4, 3], 4), normal(6, 4, 4) > -1
    found = layer(grid, mask=real.reshape(2, 3, 4), attention_mask=pairs.reshape(2, 3, 4, 4))
    plain = ka.MultiHead(2, position="rotary")
    plain.build((None, None, 8))
    plain.set_weights(layer.get_weights())
    expected = plain(grid.reshape(6, 4, 8), mask=real, attention_mask=pairs)
    close(keras.ops.reshape(found, (6, 4, 8)), expected)


def test_every_argument_of_theirs_is_ours():
    def names(*kinds):
        return {name for kind in kinds for name in inspect.signature(kind.__init__).parameters}

    theirs = names(keras.layers.MultiHeadAttention, keras.layers.GroupQueryAttention)
    assert theirs - names(ka.MultiHead, ka.Attention, keras.Layer) == {
        "head_dim",
        "num_query_heads",
    }


def test_the_options_of_weights_act_and_are_saved():
    options = {"bias_initializer": "ones", "bias_regularizer": "l1", "kernel_constraint": "non_neg"}
    layer = ka.MultiHead.from_config(ka.MultiHead(2, **options).get_config())
    model = keras.Sequential([keras.Input((5, 8)), layer])
    close(sum(model.losses), 0.01 * 4 * 8)
    model.compile("sgd", "mse")
    model.train_on_batch(QUERY, QUERY)
    assert layer.query_dense.get_weights()[0].min() == 0


@pytest.mark.once
@pytest.mark.parametrize(
    ("message", "options", "call"),
    [
        ("do not divide among 3 key-value heads", {"num_key_value_heads": 3}, {}),
        ("width of a head must be even", {"key_dim": 3, "position": "rotary"}, {}),
        ("Unknown position 'rope'", {"position": "rope"}, {}),
        ("must name axes between", {"attention_axes": 2}, {}),
        ("attention bias that broadcasts to", {}, {"attention_bias": np.ones((4, 5, 5), "f4")}),
        ("attention mask that broadcasts to", {}, {"attention_mask": np.ones((2, 3, 5, 5))}),
        ("A mask is `attention_mask`", {}, {"attention_bias": np.ones((5, 5), bool)}),
        ("flash_attention=True", {"flash_attention": True, "position": "alibi"}, {}),
    ],
)
def test_what_does_not_fit_gets_one_clear_error(message, options, call):
    with pytest.raises(ka.InputError, match=message):
        ka.MultiHead(4, **options)(QUERY, **call)
