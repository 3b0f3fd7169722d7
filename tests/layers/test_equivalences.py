"""For every score and position: by blocks, step by step and padded, the result is that of whole."""

from itertools import product

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, gradients_of, lengths_mask, normal, numpy
from keras_attn.layers.attention import blocks, flash

SCORES = ["dot", "scaled_dot", "cosine", "general", "concat"]
POSITIONS = [None, "rotary", "alibi", "relative"]
ALIGNMENTS = ["sparsemax", "hard", "local_m", "local_p"]
ON_EVERY_BACKEND = {*zip(SCORES, [*POSITIONS[::-1], "relative"], strict=True)}


def parts_with(*variants):
    """Compiling is slow, so the other backends get each score, position and variant once."""
    cases = []
    for score, position, variant in product(SCORES, POSITIONS, variants):
        is_sampled = (score, position) in ON_EVERY_BACKEND
        is_sampled &= variant == variants[SCORES.index(score) % len(variants)]
        cases.append(({"score": score, "position": position}, variant, is_sampled))
    for alignment, position, variant in product(ALIGNMENTS, POSITIONS[1:3], variants):
        cases.append(({"alignment": alignment, "position": position}, variant, False))
    return [
        pytest.param(
            parts,
            variant,
            id="-".join(map(str, [*parts.values(), variant])),
            marks=() if is_sampled else pytest.mark.once,
        )
        for parts, variant, is_sampled in cases
    ]


X = normal(3, 19, 8)
REAL = lengths_mask([19, 14, 17], 19) & ~lengths_mask([0, 0, 6], 19)


def make(parts, **options):
    if parts.get("alignment", "").startswith("local"):
        parts = parts | {"alignment": ka.get("alignment", parts["alignment"], window=2)}
    layer = ka.SelfAttention(4, key_dim=2, num_key_value_heads=2, **parts, **options)
    layer.build(X.shape)
    layer.set_weights([normal(*w.shape, seed=i) / 3 for i, w in enumerate(layer.weights)])
    return layer


@pytest.fixture
def block_sizes(monkeypatch):
    """Make blocks of 2 queries, and list the queries and keys that are scored together."""
    monkeypatch.setattr(blocks, "BLOCK", 2)
    monkeypatch.setattr(blocks, "MOST_SCORES", 16)
    monkeypatch.setattr(ka.backend, "has_flash_attention", lambda dtype: False)
    sizes, dense = [], blocks.AttentionMasks.dense

    def spy(masks):
        sizes.append((masks.indices.shape[1], masks.values.shape[1]))
        return dense(masks)

    def spy_on_flash(stage, query, keys, indices):
        found = scores(stage, query, keys, indices)
        sizes.append((query.shape[1] // 2, sum(x.shape[1] for x in found)))  # its blocks are double
        return found

    scores = flash._Stage._scores
    monkeypatch.setattr(flash._Stage, "_scores", spy_on_flash)
    monkeypatch.setattr(blocks.AttentionMasks, "dense", spy)
    return sizes


def check_blocks(layer, sizes, value=None, bias=None, **options):
    x, variables = keras.Variable(X), [*layer.trainable_variables]
    variables += [x] if bias is None else [x, bias := keras.Variable(bias)]

    def run(**more):
        more |= {} if bias is None else {"attention_bias": ops.convert_to_tensor(bias)}
        return keras.tree.flatten(layer(ops.convert_to_tensor(x), value, **options, **more))[0]

    def results(**more):
        return run(**more), *gradients_of(lambda: ops.sum(ops.sin(run(**more))), variables)

    expected = results(return_attention_scores=True)
    sizes.clear()
    for found, wanted in zip(results(), expected, strict=True):
        close(found, wanted, 2e-4)
    assert layer.alignment.window or {queries for queries, _ in sizes} == {2}


@pytest.mark.parametrize(("parts", "window"), parts_with(4, None))
def test_by_blocks_equals_whole(parts, window, block_sizes):
    layer = make(parts, causal=True, sliding_window=window)
    check_blocks(layer, block_sizes, mask=REAL)
    if not layer.alignment.window:  # hidden keys are skipped
        assert min(keys for _, keys in block_sizes) <= 8


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize("shape", [(1, 4, 19, 23), (3, 1, 23)])
def test_blocks_with_another_sequence_a_mask_and_a_bias(window, shape, block_sizes):
    layer = make({"position": "alibi"}, sliding_window=window)
    options = {"value_mask": lengths_mask([23, 5, 0], 23), "attention_mask": normal(*shape) > -1}
    check_blocks(layer, block_sizes, normal(3, 23, 8), normal(*shape, seed=1), **options)


@pytest.mark.parametrize(("length", "causal"), [(12, True), (30, True), (12, False)])
def test_a_dot_score_with_more_or_fewer_keys(length, causal, block_sizes):
    options = {"value_mask": lengths_mask([length, 5, 0], length), "use_causal_mask": causal}
    check_blocks(make({}), block_sizes, normal(3, length, 8), **options)


@pytest.mark.parametrize("length", [12, 30])
def test_a_window_both_ways(length, block_sizes):
    check_blocks(
        make({"position": "relative"}, sliding_window=3), block_sizes, normal(3, length, 8)
    )


@pytest.mark.parametrize("kind", [ka.LuongAttention, ka.GatedAttention])
def test_one_head_by_blocks(kind, block_sizes):
    layer = kind()
    layer.build(X.shape)
    check_blocks(layer, block_sizes, mask=REAL, use_causal_mask=True)


def test_the_backward_pass_drops_the_weights_that_the_forward_pass_did(block_sizes):
    layer, value = make({}, causal=True, dropout=0.5, use_bias=False), keras.Variable(X)

    def total():
        seed = ops.convert_to_tensor([1, 2], "int32")
        return ops.sum(layer(X, ops.convert_to_tensor(value), X, seed=seed, training=True))

    # The output is linear in the values, so its gradient must give it back.
    close(np.sum(gradients_of(total, [value])[0] * X), total(), 1e-3)
    assert abs(numpy(total()) - numpy(ops.sum(layer(X)))) > 0.1


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("position", ["relative", "rotary"])
def test_blocks_train_in_a_graph(position, is_compiled, block_sizes, monkeypatch):
    def losses():
        layer = make({"position": position}, causal=True)
        model = keras.Sequential([keras.Input((11, 8)), layer])
        model.compile("sgd", "mse", jit_compile=is_compiled and ka.backend.HAS_XLA)
        return model.fit(X[:2, :11], X[:2, :11], 2, epochs=2, shuffle=False, verbose=0).history[
            "loss"
        ]

    found = losses()
    monkeypatch.setattr(blocks, "MOST_SCORES", 10**6)
    close(found, losses())


@pytest.mark.parametrize(("parts", "window"), parts_with(4, None))
def test_step_by_step_equals_whole(parts, window):
    layer = make(parts, causal=True, sliding_window=window)
    whole, cache = numpy(layer(X[:, :12])), layer.init_cache(3, 12)
    assert tuple(cache.values.shape) == (3, 2, window or 12, 2)

    # The prompts differ in length and in their side of padding, so each row has its own position.
    lengths, prompts = np.array([7, 2, 4]), np.full((3, 7, 8), np.nan, "float32")
    real = np.stack([np.arange(7) < 7, np.arange(7) < 2, np.arange(7) >= 3])
    prompts[real] = X[:, :7][lengths_mask(lengths, 7)]
    output, cache = layer.step(prompts, cache, real)
    close(numpy(output)[real], whole[:, :7][lengths_mask(lengths, 7)])
    for count in (1, 3, 1):
        index = np.arange(3)[:, None], lengths[:, None] + np.arange(count)
        output, cache = layer.step(X[index], cache)
        close(output, whole[index])
        lengths += count
    assert numpy(cache.position).tolist() == lengths.tolist()


@pytest.mark.parametrize(("parts", "causal"), parts_with(False, True))
def test_padding_on_either_side_changes_nothing(parts, causal):
    layer = make(parts, causal=causal, sliding_window=None if causal else 5)
    padded = np.pad(X[:, :9], ((0, 0), (3, 2), (0, 0)), constant_values=np.nan)
    close(layer(padded, mask=~np.isnan(padded[..., 0]))[:, 3:12], layer(X[:, :9]))


def test_a_full_cache():
    layer = make({})
    cache = layer.step(X[:, :3], layer.init_cache(3, 4))[1]
    with pytest.raises(ka.InputError, match="cache is full after 4 steps"):
        layer.step(X[:, :2], cache)
    with pytest.raises(ka.InputError, match=r"Expected new tokens of \(3, steps, 8\)"):
        layer.step(X[:2, :1], cache)
    with pytest.raises(ka.InputError, match="not built for self-attention"):
        ka.MultiHead(2).init_cache(3, 4)
    if ka.backend.HAS_XLA:  # a compiled step cannot raise
        step = ka.backend.compile_inference(layer.step, layer)
        assert np.isnan(numpy(step(X[:, :2], cache)[0])).all()
