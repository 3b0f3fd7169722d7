"""`architecture="transformer"` in the three models that generate text."""

from itertools import pairwise

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, normal, numpy

SOURCES, TARGETS = ["a b c", "c a", "b b a c"], ["x y", "z", "y x z z"]
WORDS = ka.Tokenizer.from_texts([*SOURCES, *TARGETS])
FEATURES = normal(3, 2, 2, 5)
OPTIONS = {"architecture": "transformer", "num_heads": 2, "num_layers": 2}


def translator(**options):
    return ka.Seq2Seq(WORDS, WORDS, 16, **{**OPTIONS, **options})


@pytest.mark.parametrize(
    "make",
    [
        lambda: translator(copy=True),
        pytest.param(
            lambda: translator(position="relative", embedding_dim=6), marks=pytest.mark.once
        ),
        pytest.param(lambda: ka.Seq2Seq(WORDS, WORDS, 8, copy=True), marks=pytest.mark.once),
    ],
)
def test_search_steps_and_teacher_forcing_give_one_likelihood(make):
    model, source = make(), "a unheard c"
    (hypotheses,) = model.n_best([source], 3, length_penalty=0, max_length=4)
    texts, scores = [x.text for x in hypotheses], [x.score for x in hypotheses]
    close(model.log_likelihood([source] * 3, texts), scores, 1e-4)

    source_ids, target_ids = model.encode(source, texts[-1])
    state, total = model.start(np.array([source_ids]), 5), 0
    for given, following in pairwise(target_ids):
        log_probabilities, state, _ = model.step(np.array([given]), state)
        total += numpy(log_probabilities)[0, following]
    close(total, scores[-1], 1e-4)


@pytest.mark.once
def test_a_translator_learns_and_shows_each_layer_and_head(tmp_path):
    model = translator(score=ka.scores.General(0.5), position=ka.positions.Rotary(50))
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(model.batches(SOURCES, TARGETS, buckets=1), epochs=40, verbose=0)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    texts, weights = model.translate(SOURCES, return_attention=True)
    assert texts == TARGETS and weights[0].shape == (2, 2, 3, 4)
    close(weights[0].sum(-1), 1)
    titles = [axes.get_title() for axes in ka.plotting.heat_map(weights[0]).axes[:4]]
    assert titles == [f"layer {i}, head {j}" for i in (1, 2) for j in (1, 2)]
    assert len(ka.attention_weights(model, model.batches(SOURCES, TARGETS)[0][0])) == 6


@pytest.mark.once
def test_a_captioner_learns(tmp_path):
    model = ka.Captioner(WORDS, 32, **OPTIONS)
    # At a constant rate the loss of so few rows has spikes, and the last step may fall on one.
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.004, 100)))
    model.fit(model.batches(FEATURES, TARGETS, buckets=1), epochs=100, verbose=0)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    texts, gazes = model.caption(FEATURES, return_attention=True)
    assert texts == TARGETS and gazes[0].weights.shape == (3, 2, 2)
    assert [best.text for best, *_ in model.n_best(FEATURES)] == TARGETS


@pytest.mark.parametrize(
    "options",
    [
        OPTIONS | {"position": "rotary", "sliding_window": 3, "num_key_value_heads": 1},
        {"attention": "luong"},
        pytest.param(OPTIONS, marks=pytest.mark.once),
        pytest.param({"cell": None}, marks=pytest.mark.once),
    ],
)
def test_a_prompt_in_one_pass_gives_the_likelihood_of_the_whole(options, tmp_path):
    ka.LanguageModel(WORDS, 8, **options).save(tmp_path / "model.keras")
    model, prompts = keras.saving.load_model(tmp_path / "model.keras"), ["a b c a b", "", "c"]
    found = model.n_best(prompts, 2, length_penalty=0, max_length=3, min_length=2)
    for beam in range(2):
        texts, scores = zip(*(own[beam] for own in found), strict=True)
        close(model.log_likelihood(texts, prompts=prompts), scores, 1e-4)


@pytest.mark.once
def test_a_prompt_takes_one_pass(monkeypatch):
    model, lengths, step = ka.LanguageModel(WORDS, 8, **OPTIONS), [], ka.TransformerDecoder.step

    def spy(self, inputs, *others):
        lengths.append(inputs.shape[1])
        return step(self, inputs, *others)

    monkeypatch.setattr(ka.TransformerDecoder, "step", spy)
    model.generate(["a " * 16], max_length=1, min_length=1)
    assert lengths == [16, 1, 1]


@pytest.mark.slow
def test_a_transformer_trains_as_on_a_gpu():
    def make():
        model = translator(num_layers=1, position="relative", copy=True)
        model.compile("sgd")
        return model

    ka.testing.check_model(make, *make().batches(SOURCES, TARGETS, buckets=1)[0])


@pytest.mark.once
@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("`cell` is for a recurrent model", {"cell": "gru"}),
        ("Give it a `score` or an `alignment`", {"attention": "concat"}),
        ("`num_heads` is for a Transformer", {"architecture": "recurrent"}),
        ("`architecture` must be one of", {"architecture": "mamba"}),
        ("do not divide among 3 heads", {"num_heads": 3}),
        ("no reward", {"alignment": ka.alignments.Hard("reinforce")}),
    ],
)
def test_an_argument_of_the_other_architecture_is_refused(message, options):
    with pytest.raises(ka.InputError, match=message):
        translator(**options)


@pytest.mark.once
def test_a_space_between_a_prompt_and_its_continuation_is_a_character():
    model = ka.LanguageModel(ka.Tokenizer.from_texts(["ab ba"], "char"), 8, **OPTIONS)
    options = {"max_length": 3, "length_penalty": 0, "include_prompt": True}
    ((found,),) = model.n_best(["ab "], 1, prefix="ba", **options)
    assert found.text == "ab ba"
    close(model.log_likelihood([" ba"], prompts=["ab"]), found.score, 1e-4)
