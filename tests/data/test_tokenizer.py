import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attn import Tokenizer
from keras_attn.data import TfIdf

pytestmark = pytest.mark.once

TEXTS = ["Ein Hund läuft, oder?", "it &apos;s a dog-like $5 (toy) .", "我们试试看！", "x = f(a.b)"]
KINDS = ["word", "char", "subword"]


@pytest.mark.parametrize("tokens", KINDS)
def test_texts_come_back_also_from_a_config(tokens):
    tokenizer = Tokenizer.from_texts(TEXTS, tokens)
    copy = Tokenizer.from_config(tokenizer.get_config())
    assert [copy.decode(tokenizer.encode(text)) for text in TEXTS] == TEXTS
    assert copy.encode(unicodedata.normalize("NFD", TEXTS[0])) == tokenizer.encode(TEXTS[0])
    assert (Tokenizer.unknown_id in tokenizer.encode("Ω")) == (tokens != "subword")


@given(st.text("ab é.,'-&;(中\t\u00a0<s>", min_size=1).filter(str.strip), st.sampled_from(KINDS))
def test_any_text_comes_back_but_for_white_space(text, tokens):
    tokenizer = Tokenizer.from_texts([text], tokens)
    assert tokenizer.decode(tokenizer.encode(text)) == " ".join(text.split())


def test_a_word_has_one_id_wherever_it_stands():
    tokenizer = Tokenizer.from_texts(["dog", "(dog),"])
    assert tokenizer.encode("(dog),")[1] == tokenizer.encode("dog")[0]
    assert tokenizer.tokenize("我们") == ["我￭", "￭们"]


def test_rare_words_are_unknown():
    texts = ["a a a b b c"]
    assert Tokenizer.from_texts(texts, min_count=2).vocabulary[4:] == ["a", "b"]
    assert Tokenizer.from_texts(texts, vocabulary_size=5).encode("a b") == [4, 1]


@pytest.mark.parametrize("tokens", KINDS)
def test_case_is_kept_unless_folded_and_reserved_tokens_stay_whole(tokens):
    assert "A" in "".join(Tokenizer.from_texts(["A b"], tokens).tokenize("A"))
    tokenizer = Tokenizer.from_texts(["A b"], tokens, lowercase=True, reserved=["[SEP]"])
    assert "[SEP]" in tokenizer.tokenize("A [SEP] b")
    assert tokenizer.decode(tokenizer.encode("A [SEP] b")) == "a [SEP] b"


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match="no text"):
        Tokenizer.from_texts([" "])
    with pytest.raises(ValueError, match="Give at least"):
        Tokenizer.from_texts(TEXTS, "subword", vocabulary_size=8)
    with pytest.raises(ValueError, match="item 1 is None"):
        Tokenizer.from_texts(["a", None])


@pytest.mark.parametrize("lowercase", [False, True])
def test_the_unknown_token_is_one_token(lowercase):
    tokenizer = Tokenizer.from_texts(["the <unk> sailed north"], lowercase=lowercase)
    assert tokenizer.encode("the <unk> sailed north") == [4, tokenizer.unknown_id, 5, 6]
    config = tokenizer.get_config()
    del config["version"]  # as version 0.1.0 saved it
    assert len(Tokenizer.from_config(config).tokenize("the <unk> sailed north")) == 6


def test_subwords_spell_new_characters_in_bytes():
    tokenizer = Tokenizer.from_texts(["the rich sailed north"], "subword")
    for text in ("50% of Zürich", "the 你好 <0x41>"):
        assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_word_may_hold_a_space():
    assert "New York" in Tokenizer.from_texts([["in", "New York"]], "space").vocabulary


@pytest.mark.parametrize(
    "text, words",
    [
        ("भारत की क्रिकेट टीम", "भारत की क्रिकेट टीम"),
        ("我爱猫 cats", "我 爱 猫 我爱 爱猫 cats"),
        ("แมวดี", "แม มว วดี"),
        ("Größe_x café 3d", "café"),
    ],
)
def test_tf_idf_finds_the_words_of_every_script(text, words):
    assert {*TfIdf.from_texts([text]).words} == {*words.split()}
