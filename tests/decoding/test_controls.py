"""Decoding controls, against plain Python and in every model that generates."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

import keras_attn as ka
from helpers import close, normal, numpy
from keras_attn.decoding import phrases

WORDS = ka.Tokenizer.from_texts(["a b c d e"])
LETTERS = ka.Tokenizer.from_texts(["a b"], "char")
TRANSFORMER = {"architecture": "transformer", "num_heads": 2}


def process(processor, tokens, scores):
    ids = np.array([[*tokens, *[-1] * (9 - len(tokens))]], "int32")
    given = scores[None], ids, np.array([len(tokens)], "int32")
    return numpy(processor(*map(ops.convert_to_tensor, given)))[0]


@pytest.mark.once
@given(st.lists(st.integers(0, 2), max_size=8), st.integers(1, 4))
def test_ngrams_and_the_penalty(tokens, size):
    scores = np.array([-1, -2, -3], "float32")
    seen = {tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)}
    is_out = [tuple([*tokens, token][-size:]) in seen for token in range(3)]
    close(
        process(ka.decoding.no_repeat_ngrams(size), tokens, scores),
        np.where(is_out, -np.inf, scores),
    )
    expected = [x * 1.5 if token in tokens else x for token, x in enumerate(scores)]
    close(process(ka.decoding.repetition_penalty(1.5), tokens, scores), expected)


PIECES = ["a", "b", " a", " ab", "b a", ",", " "]


@pytest.mark.once
@given(
    st.lists(st.sampled_from(["a", "ab", "a b", "aab", ",", "b,"]), min_size=1, max_size=3),
    st.lists(st.integers(0, len(PIECES) - 1), max_size=8),
)
def test_the_automata_find_what_a_regular_expression_finds(wanted, ids):
    as_words = [rf"\b{x}\b".replace(r"\b,", ",").replace(r",\b", ",") for x in wanted]
    for match, patterns in ((phrases.match_strings, wanted), (phrases.match_words, as_words)):
        (moves, completes), state, text = match(wanted, PIECES), 0, ""
        for token in ids:
            text += PIECES[token]
            assert completes[state, token] == bool(re.search("|".join(patterns), text))
            if completes[state, token]:
                break
            state = moves[state, token]


def without_e(log_probabilities, ids, length):
    return ops.where(
        ops.equal(ops.arange(len(WORDS)), WORDS.id_of("e")), -np.inf, log_probabilities
    )


def method(name):
    if name == "caption":
        return ka.Captioner(WORDS, 8, **TRANSFORMER).caption, normal(2, 3, 4)
    if name == "generate":
        return ka.LanguageModel(WORDS, 8, **TRANSFORMER).generate, ["", "e"]
    return getattr(ka.Seq2Seq(WORDS, WORDS, 8), name), ["a b", "c"]


@pytest.mark.parametrize(
    "name",
    [
        "translate",
        "generate",
        *(pytest.param(x, marks=pytest.mark.once) for x in ("sample", "caption")),
    ],
)
def test_all_the_controls_at_once(name):
    run, inputs = method(name)
    controls = {"min_length": 5, "no_repeat_ngram_size": 2, "banned": ["a", "c b"]}
    controls |= {
        "prefix": ["d d", "b"],
        "logits_processors": [without_e],
        "repetition_penalty": 1.1,
    }
    for text, prefix in zip(run(inputs, max_length=7, **controls), ["d d ", "b "], strict=True):
        words = text.split()
        assert text.startswith(prefix) and len(words) in (5, 6, 7)
        assert len({*pairwise(words)}) == len(words) - 1
        assert {*words} <= {"b", "c", "d"} and "c b" not in text


@pytest.mark.once
def test_the_penalty_and_the_ngrams_count_the_prompt():
    model, options = (
        ka.LanguageModel(WORDS, 8),
        {"temperature": 0, "min_length": 2, "max_length": 2},
    )
    for control in ({"repetition_penalty": 100}, {"no_repeat_ngram_size": 1}):
        assert {*model.generate(["a c e"], **options, **control)[0].split()} == {"b", "d"}


@pytest.mark.once
def test_a_text_ends_if_nothing_is_left():
    model = ka.LanguageModel(WORDS, 8)
    (text,) = model.generate([""], min_length=9, no_repeat_ngram_size=1, seed=0)
    assert sorted(text.split()) == [*"abcde"]


@pytest.mark.once
def test_a_banned_word_is_neither_spelled_nor_copied():
    model = ka.LanguageModel(LETTERS, 8)
    options = {"min_length": 30, "max_length": 30, "seed": 0}
    words = {*" ".join(model.generate([""] * 16, banned=["ab"], **options)).split()}
    assert "ab" not in words and {"a", "b", "ba"} <= words and any("bab" in x for x in words)

    copier, sources = ka.Seq2Seq(WORDS, WORDS, 8, copy=True), ["zebra yak"] * 8
    assert "zebra" in " ".join(copier.sample(sources, **options))
    found = " ".join(copier.sample(sources, banned=["zebra"], **options))
    assert "zebra" not in found and "yak" in found
    assert copier.translate(["a zebra"], prefix="zebra")[0].startswith("zebra")


def test_a_stop_string_ends_the_search_and_is_left_out():
    model, options = ka.LanguageModel(LETTERS, 8), {"min_length": 20, "max_length": 20, "seed": 0}
    prompts = ["ab"] * 4
    whole = model.generate(prompts, **options)
    assert model.generate(prompts, stop="ab", **options) == [
        x.split("ab")[0].strip() for x in whole
    ]
    ((found,),) = model.n_best([""], 1, prefix="baba", stop=["ab"], length_penalty=0)
    ids = np.array([[LETTERS.start_id, *LETTERS.encode("bab")]])
    close(found.score, numpy(model(ids))[0, [0, 1, 2], ids[0, 1:]].sum(), 1e-4)
    assert found.text == "b"


@pytest.mark.once
def test_new_values_of_a_control_compile_nothing_new():
    model = ka.LanguageModel(WORDS, 8)
    for least, penalty in ((1, 1.1), (2, 1.2)):
        model.generate([""], max_length=3, min_length=least, repetition_penalty=penalty)
    assert len(model._compile_cache) == 1


@pytest.mark.once
@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("`min_length` must be a whole number from 0 to", {"min_length": 5, "max_length": 4}),
        ("`repetition_penalty` must be above 0", {"repetition_penalty": 0}),
        ("no_repeat_ngram_size", {"no_repeat_ngram_size": -1}),
        ("'zebra', which is not in the vocabulary", {"prefix": "a zebra"}),
        ("has 3 tokens, and `max_length` is 2", {"prefix": "a a a", "max_length": 2}),
        ("one `prefix` for each of 1 inputs", {"prefix": ["a", "b"]}),
        ("blank string", {"banned": [" "]}),
        ("line breaks", {"stop": "\n"}),
        ("list of functions", {"logits_processors": without_e}),
        ("must return log-probabilities", {"logits_processors": [lambda x, *_: x[:, :2]]}),
        ("Beam search draws nothing", {"beam_size": 2, "top_k": 3}),
        ("needs a `beam_size`", {"length_penalty": 0.5}),
    ],
)
def test_a_wrong_control_is_refused(message, options):
    with pytest.raises(ka.InputError, match=message):
        ka.LanguageModel(WORDS, 8).generate([""], **options)


@pytest.mark.once
def test_an_unknown_control_is_refused():
    with pytest.raises(TypeError, match="Unknown argument 'min_len'"):
        ka.LanguageModel(WORDS, 8).generate([""], min_len=3)
