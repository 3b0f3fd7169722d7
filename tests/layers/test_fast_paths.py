"""The fused kernel and the sliced concat score give what the plain ways give."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
import reference
from helpers import close, gradients_of, lengths_mask, normal, numpy

QUERY, VALUE = normal(3, 5, 8), normal(3, 7, 6)
PAIRS = (normal(3, 5, 7) > 0) & (np.arange(5) != 2)[:, None]  # one query sees nothing
CALLS = {
    "plain": {},
    "causal": {"use_causal_mask": True},
    "padded": {"value_mask": lengths_mask([7, 3, 0], 7), "query_mask": lengths_mask([5, 2, 4], 5)},
    "left-padded": {"value_mask": ~lengths_mask([0, 2, 6], 7), "use_causal_mask": True},
    "pairs": {"attention_mask": PAIRS},
}


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, kernel = [], ka.backend.fused_attention
    monkeypatch.setattr(
        ka.backend, "fused_attention", lambda *a, **k: calls.append(k) or kernel(*a, **k)
    )
    return calls


@pytest.mark.skipif(not ka.backend.fused_dtypes(), reason="this backend has no fused kernel")
@pytest.mark.parametrize("options", CALLS.values(), ids=CALLS)
def test_the_fused_kernel_gives_the_same_output_and_gradients(options, kernel_calls):
    layer = ka.MultiHead(2, score="scaled_dot" if options else "dot")
    layer.build(QUERY.shape, VALUE.shape)
    layer.set_weights([normal(*w.shape, seed=i) / 3 for i, w in enumerate(layer.weights)])
    value = np.where(options.get("value_mask", np.ones((3, 7), bool))[..., None], VALUE, np.nan)

    def plain():
        return layer(QUERY, value, return_attention_scores=True, **options)[0]

    expected = plain(), gradients_of(lambda: ops.sum(plain() ** 2), layer.weights)
    assert not kernel_calls
    close(layer(QUERY, value, **options), expected[0])
    assert kernel_calls
    found = gradients_of(lambda: ops.sum(layer(QUERY, value, **options) ** 2), layer.weights)
    for actual, wanted in zip(found, expected[1], strict=True):
        close(actual, wanted, 2e-4)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_masked_rows_in_16_bits(policy):
    """These sizes suit a GPU's kernel."""
    layer, x = ka.MultiHead(2, dtype=policy), normal(3, 64, 128)
    options = {"value_mask": lengths_mask([64, 9, 0], 64), "use_causal_mask": True}
    expected = layer(x, x, return_attention_scores=True, **options)[0]
    close(ops.cast(layer(x, x, **options), "float32"), ops.cast(expected, "float32"), 0.06)
    gradients = gradients_of(lambda: ops.mean(layer(x, x, **options)), layer.weights)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.skipif(not ka.backend.fused_dtypes(), reason="this backend has no fused kernel")
@pytest.mark.parametrize("case", ["padded", "left-padded", "pairs"])
def test_the_kernel_gets_no_query_that_sees_nothing(case, kernel_calls):
    """A GPU's would give it NaN gradients in 16 bits."""
    ka.MultiHead(2)(QUERY, VALUE, **CALLS[case])
    mask = numpy(kernel_calls[-1]["mask"])
    assert mask.any(axis=-1).all() and not mask.all()


def test_weights_that_are_dropped_are_not_fused(kernel_calls):
    ka.MultiHead(2, dropout=0.5)(QUERY, training=True)
    assert not kernel_calls


def test_a_gradient_penalty_passes_through_both(monkeypatch):
    def slopes(layer, **options):
        def critic(x):
            return ops.sum(keras.tree.flatten(layer(x, **options))[0] ** 2, axis=(1, 2))

        x = ops.convert_to_tensor(QUERY)
        layer(x)
        penalty = ka.gan_penalties.R1()
        return gradients_of(lambda: penalty(critic, x, x), layer.weights)[0]

    heads, concat = ka.MultiHead(2), ka.BahdanauAttention(5)
    expected = slopes(heads, return_attention_scores=True), slopes(concat)
    monkeypatch.setattr(ka.scores, "_MOST_HIDDEN", 130)
    close(slopes(heads), expected[0], 1e-3)
    close(slopes(concat), expected[1], 1e-3)


def test_the_concat_score_in_slices(monkeypatch):
    layer, lengths = ka.BahdanauAttention(11), [7, 3, 0]

    def context():
        return layer(QUERY, VALUE, value_mask=lengths_mask(lengths, 7))

    context()
    expected = gradients_of(lambda: ops.sum(context() ** 2), layer.weights)
    monkeypatch.setattr(ka.scores, "_MOST_HIDDEN", 1150)  # four slices, the last one short
    parts = layer.score, layer.alignment
    close(context(), reference.attend(("concat", "soft"), parts, QUERY, VALUE, VALUE, lengths)[0])
    found = gradients_of(lambda: ops.sum(context() ** 2), layer.weights)
    for actual, wanted in zip(found, expected, strict=True):
        close(actual, wanted, 1e-4)

    inputs = keras.Input((None, 8))  # and in a graph that does not know its lengths
    model = keras.Model(inputs, ka.BahdanauAttention(11)(inputs))
    model.compile("sgd", "mse")
    losses = model.fit(QUERY, QUERY, epochs=2, batch_size=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]
