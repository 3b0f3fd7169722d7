from itertools import product

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy

CAPTIONS = ["a red dog", "two cats", "a cat naps alone"]
TOKENIZER = ka.Tokenizer.from_texts(CAPTIONS)
FEATURES = normal(3, 2, 3, 5)


def make(attention="soft", **options):
    model = ka.Captioner(TOKENIZER, 16, attention, seed=0, **options)
    model.compile(keras.optimizers.Adam(0.02))
    return model, model.batches(FEATURES, CAPTIONS, shuffle=False, buckets=1)[0]


def test_the_mean_reinforce_gradient_is_the_exact_one():
    """Two steps of two places, where the second policy and reward depend on the first choice."""
    logits, rewards = keras.Variable(normal(3, 2)), normal(3, 2, seed=1)
    paths = [(0, first, 1 + first, second) for first, second in product(range(2), repeat=2)]
    rows, choices = np.array(paths)[:, ::2], np.array(paths)[:, 1::2]

    def chances(x):
        return (np.exp(x) / np.exp(x).sum(1, keepdims=True))[rows, choices].prod(1)

    def loss():
        rule = ka.reinforce.HardAttentionLoss(1, 0, decay=1)
        rule.baseline.assign(0.7)
        policy = ops.take(ops.softmax(ops.convert_to_tensor(logits)), rows, axis=0)
        shares = np.tile(chances(normal(3, 2))[:, None], 2)
        drawn = np.eye(2, dtype="float32")[choices]
        return 2 * rule(drawn[:, None], policy[:, None], rewards[rows, choices], shares)

    nudges = 1e-5 * np.eye(6).reshape(6, 3, 2)
    totals = rewards[rows, choices].sum(1)
    exact = [
        (chances(normal(3, 2) + d) - chances(normal(3, 2) - d)) @ totals / 2e-5 for d in nudges
    ]
    close(gradients_of(loss, [logits])[0], -np.reshape(exact, (3, 2)))


def test_fit_says_what_to_do_with_captions_as_strings():
    with pytest.raises(ka.InputError, match="Use `batches`"):
        make()[0].fit(FEATURES, CAPTIONS)


def test_a_perfect_caption_scores_100():
    text = "a red dog runs home"
    assert ka.metrics.caption_scores([text], [[text]]) == {"bleu": 100, "bleu_1": 100, "chrf": 100}


def test_the_gate_scales_the_context():
    layer, query = ka.GatedAttention(4), normal(3, 2)
    context, weights = numpy(layer(query, FEATURES, return_attention_scores=True))
    gate = 1 / (1 + np.exp(-query @ numpy(layer.gate.kernel)))
    close(context, gate * np.einsum("bhw,bhwc->bc", weights, FEATURES))


def test_the_loss_has_the_penalty_and_ignores_padding():
    model, ((features, ids), targets) = make(doubly_stochastic=0.5)
    logs, weights = numpy(
        model._teacher_force(*map(ops.convert_to_tensor, (features, ids)), False, True)[:2]
    )
    real = targets > 0
    penalty = ((1 - (weights * real[..., None]).sum(1)) ** 2).sum()
    surprise = -np.take_along_axis(logs, targets[..., None], -1)[real].sum()
    features, ids, targets = (
        np.pad(x, [(0, 1), (0, 2 * (x.ndim == 2)), (0, 0), (0, 0)][: x.ndim])
        for x in (features, ids, targets)
    )
    loss = model.test_on_batch((features, ids), targets, return_dict=True)["loss"]
    close(loss, (surprise + 0.5 * penalty) / real.sum(), 1e-4)


@pytest.mark.parametrize("soft_share", [0, 0.5])
def test_hard_attention_draws_one_place_by_its_probability(soft_share):
    probabilities = ops.convert_to_tensor(np.tile(np.float32([0.7, 0.2, 0.1]), (4000, 1, 1)))
    weights = numpy(ka.alignments.Hard("reinforce", soft_share).choose(probabilities, 1))[:, 0]
    drawn = weights[weights.max(1) == 1]
    assert (drawn.sum(1) == 1).all()
    close(len(drawn) / 4000, 1 - soft_share, 0.02)
    close(drawn.mean(0), np.array([0.7, 0.2, 0.1]), 0.025)


def test_hard_attention_learns_by_reinforce_and_resumes_exactly(tmp_path):
    model, batch = make("hard", entropy_weight=0)
    before = [numpy(w).copy() for w in model.attention.weights]
    model.train_on_batch(*batch)
    assert all(
        (numpy(w) != old).any() for w, old in zip(model.attention.weights, before, strict=True)
    )
    assert numpy(model.hard_attention_loss.baseline) < 0
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(*batch)
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        close(ours, theirs, 1e-6)
    _, gazes = loaded.caption(FEATURES, 2, max_length=3, return_attention=True)
    assert all(((gaze.weights == 1).sum(axis=(1, 2)) == 1).all() for gaze in gazes)


@pytest.mark.once
@pytest.mark.parametrize("input_feeding", [True, False])
def test_a_translator_trains_its_heads_by_reinforce(input_feeding):
    layer = ka.MultiHead(2, score="general", alignment=ka.alignments.Hard("reinforce"))
    model = ka.Seq2Seq(
        TOKENIZER, TOKENIZER, 8, layer, input_feeding=input_feeding, entropy_weight=0
    )
    scores = [w for w in layer.weights if "general" in w.path]
    before = [numpy(w).copy() for w in scores]
    model.compile("sgd")
    model.fit(model.batches(CAPTIONS, CAPTIONS), verbose=0)
    assert scores and all((numpy(w) != old).any() for w, old in zip(scores, before, strict=True))


@pytest.mark.once
def test_it_learns_captions_and_takes_images_of_any_size(tmp_path):
    backbone = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(5, 4, 4)])
    model = ka.Captioner(
        TOKENIZER, 16, backbone=keras.Model(backbone.inputs[0], backbone.outputs[0])
    )
    colours = [np.ones((5 + 9 * n, 12, 3)) * np.eye(3)[n] for n in range(3)]
    model.compile(keras.optimizers.Adam(0.03))
    model.fit(model.batches(model.features(colours), CAPTIONS), epochs=40, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    texts, gazes = loaded.caption(colours, batch_size=2, return_attention=True)
    assert texts == CAPTIONS == loaded.caption(model.features(colours))
    assert gazes[1].weights.shape == (3, 2, 2)
    with pytest.raises(ka.InputError, match=r"Expected features of \(n, height, width, 5\)"):
        make()[0].caption(normal(1, 2, 2, 4))


def test_given_captions_score_as_beam_search_scores_them():
    model = make()[0]
    model.fit(model.batches(FEATURES, CAPTIONS), epochs=30, verbose=0)
    found = model.n_best(FEATURES, beam_size=2)
    texts = [[hypothesis.text for hypothesis in own] for own in found]
    scores = [hypothesis.score for own in found for hypothesis in own]
    close(model.log_likelihood(FEATURES, texts, batch_size=4), scores, 1e-4)
    assert model.log_likelihood([], []).shape == (0,)
    with pytest.raises(ka.InputError, match="captions for 3 images"):
        model.log_likelihood(FEATURES, "a red dog")
