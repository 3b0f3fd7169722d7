"""The Transformer's stacks: their formula, their steps, and Keras' habits."""

import keras
import numpy as np
import pytest
from scipy.special import erf

import keras_attn as ka
import reference
from helpers import close, lengths_mask, normal, numpy

X, MEMORY, REAL = normal(3, 6, 8), normal(3, 5, 6), lengths_mask([5, 2, 4], 5)


def randomize(layer):
    layer.set_weights([normal(*w.shape, seed=i) / 3 for i, w in enumerate(layer.weights)])


def dense(layer, x):
    kernel, bias = layer.get_weights()
    return x @ kernel + bias


def norm(layer, x):
    gamma, beta = layer.get_weights()
    return gamma * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + beta


def attend(layer, x, memory, is_seen):
    given = (layer.query_dense, x), (layer.key_dense, memory), (layer.value_dense, memory)
    q, k, v = (dense(*pair).reshape(3, -1, 2, 4) for pair in given)
    scores = np.where(is_seen, np.einsum("bqhd,bkhd->bhqk", q, k) / 2, -np.inf)
    weights = np.apply_along_axis(reference.softmax, -1, scores)
    return dense(layer.output_dense, np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape))


def feed_forward(block, x):
    hidden = dense(block.feed_forward_in, x)
    return dense(block.feed_forward_out, hidden * (1 + erf(hidden / np.sqrt(2))) / 2)


@pytest.mark.parametrize("norm_first", [True, False])
def test_the_decoder_follows_the_paper(norm_first):
    decoder = ka.TransformerDecoder(2, 8, 2, norm_first=norm_first)
    decoder.build(X.shape, MEMORY.shape)
    randomize(decoder)

    def residual(x, layer, branch):
        return x + branch(norm(layer, x)) if norm_first else norm(layer, x + branch(x))

    angles = np.arange(6)[:, None] / 10_000 ** (np.arange(0, 8, 2) / 8)
    x = X + np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(6, 8)
    for b in decoder.blocks:
        seen = REAL[:, None, None]
        x = residual(x, b.norms[0], lambda x, b=b: attend(b.attention, x, x, np.tri(6)))
        x = residual(
            x, b.cross_norm, lambda x, b=b, m=seen: attend(b.cross_attention, x, MEMORY, m)
        )
        x = residual(x, b.norms[1], lambda x, b=b: feed_forward(b, x))
    close(decoder(X, MEMORY, REAL), norm(decoder.norm, x) if norm_first else x, 1e-4)


OPTIONS = [
    {},
    {"position": "rotary", "score": "concat", "num_key_value_heads": 1, "sliding_window": 3},
    {"position": "relative", "alignment": "sparsemax", "norm_first": False},
    {"position": "alibi", "alignment": ka.alignments.LocalM(1), "activation": "relu"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: x.get("position"))
@pytest.mark.parametrize("has_memory", [True, pytest.param(False, marks=pytest.mark.once)])
def test_step_by_step_equals_whole(options, has_memory):
    decoder, given = ka.TransformerDecoder(2, 12, 2, **options), (MEMORY, REAL) * has_memory
    whole, weights = numpy(decoder(X, *given, return_attention_scores=True))
    assert weights.shape == (3, 2, 2, 6, 5 if has_memory else 6)
    state = decoder.start(*given, max_length=6, batch_size=None if has_memory else 3)
    output, state, _ = decoder.step(X[:, :3], state)
    close(output, whole[:, :3])
    for time in range(3, 6):
        output, state, found = decoder.step(X[:, time], state)
        close(output, whole[:, time])
        if has_memory:
            close(found, weights[:, :, :, time])


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: x.get("position"))
def test_padding_on_either_side_changes_nothing(options):
    encoder, decoder = (
        x(2, 8, 2, **options) for x in (ka.TransformerEncoder, ka.TransformerDecoder)
    )
    source, target = (
        np.pad(x, ((0, 0), (before, 1), (0, 0)), constant_values=np.nan)
        for x, before in ((MEMORY, 3), (X, 2))
    )
    encoded = encoder(source, mask=~np.isnan(source[..., 0]))
    found = decoder(target, *encoded, inputs_mask=~np.isnan(target[..., 0]))
    close(found[:, 2:8], decoder(X, *encoder(MEMORY)))


def test_a_functional_model_passes_masks_trains_saves_and_shows_its_attention(tmp_path):
    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    embed = keras.layers.Embedding(9, 8, mask_zero=True)
    options = {"position": ka.positions.Rotary(100), "score": ka.scores.Cosine(3), "dropout": 0.1}
    memory, _ = ka.TransformerEncoder(2, 8, 2, **options, name="encoder")(embed(source))
    decoded = ka.TransformerDecoder(1, 8, 2, **options, name="decoder")(embed(target), memory)
    model = keras.Model([source, target], keras.layers.Dense(9)(decoded))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ids = np.array([[3, 4, 5, 0, 0]])
    model.fit([ids, ids], ids, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    close(loaded([ids, ids])[:, :3], model([ids[:, :3], ids[:, :3]]))

    weights = ka.attention_weights(loaded, [ids, ids])
    assert [*weights] == [
        "encoder/block_1/self_attention",
        "encoder/block_2/self_attention",
        "decoder/block_1/self_attention",
        "decoder/block_1/cross_attention",
    ]
    assert all(x.shape == (1, 2, 5, 5) and not x[..., 3:].any() for x in weights.values())


@pytest.mark.once
def test_a_step_takes_the_mask_that_keras_propagates():
    embed, decoder = keras.layers.Embedding(9, 8, mask_zero=True), ka.TransformerDecoder(1, 8, 2)
    ids = np.array([[3, 4, 5], [0, 3, 4]])
    whole, weights = decoder(embed(ids), return_attention_scores=True)
    close(decoder.step(embed(ids), decoder.start(batch_size=2))[0], whole)
    cache = decoder.attention.step(embed(ids), decoder.attention.init_cache(2, 3))[1]
    assert numpy(cache.position).tolist() == [3, 2]
    assert ka.plotting.heat_map(weights[0]).axes[1].get_title() == "head 2"


@pytest.mark.once
def test_what_does_not_fit_gets_one_clear_error():
    with pytest.raises(ka.InputError, match="10 units do not divide among 4 heads"):
        ka.TransformerEncoder(1, 10, 4)
    with pytest.raises(ka.InputError, match=r"Expected inputs of \(batch, steps, width\)"):
        ka.TransformerEncoder(1, 8, 2)(X[0])
    decoder = ka.TransformerDecoder(1, 8, 2)
    with pytest.raises(ka.InputError, match="does not know its inputs' width"):
        decoder.start(MEMORY)
    with pytest.raises(ka.InputError, match="memory, mask = encoder"):
        decoder(X, (MEMORY, REAL))
    decoder(X, MEMORY)
    with pytest.raises(ka.InputError, match="was built with a memory"):
        decoder(X)
    alone = ka.TransformerDecoder(1, 8, 2)
    alone(X)
    with pytest.raises(ka.InputError, match="was built without a memory"):
        alone(X, MEMORY)
    with pytest.raises(ka.InputError, match=r"a memory of \(batch, steps, 6\)"):
        decoder(X, X)
    with pytest.raises(ka.InputError, match="cache is full after 2 steps"):
        decoder.step(X[:, :3], decoder.start(MEMORY, max_length=2))
