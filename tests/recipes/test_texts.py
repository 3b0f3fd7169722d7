import json
from pathlib import Path

from keras_attn_recipes.tag import as_columns

import pytest

import keras_attn as ka

pytestmark = [pytest.mark.once, pytest.mark.recipe]

SENTENCES, TAGS, LABELS = ka.data.generate_reviews(60)
TEXTS = [*map(" ".join, SENTENCES)]
SMALL = "--units 8 --layers 1 --epochs 1 --out run"
MODEL = "--model run/model.keras --input odd.txt"


@pytest.fixture(autouse=True)
def files(keras_attn):
    Path("odd.txt").write_text("the film <b>\n\nZed Zed\n" + "film " * 600)


def succeeded(done):
    assert done.status == 0, done.stderr
    return done


def test_classify_copes_with_new_classes_and_odd_inputs(keras_attn):
    Path("train.txt").write_text("\n".join(map(" ".join, zip(LABELS, TEXTS, strict=True))))
    Path("test.txt").write_text("so-so the film\n")
    done = succeeded(keras_attn(f"classify --data train.txt --test test.txt {SMALL}"))
    assert json.loads(done.stdout)["accuracy"] == 0 and "has 'so-so'" in done.stderr
    lines = succeeded(keras_attn(f"classify {MODEL} --out new")).stdout.splitlines()
    assert [line in LABELS for line in lines] == [True, False, True, True]
    page = Path("new/attention.html").read_text()
    assert "<b>" not in page and "&lt;" in page and page.count("<span") == 5 + 2 + 512


def test_classify_learns(keras_attn):
    sentences = ka.data.generate_reviews(500, seed=1)[0]
    lines = [  # one word, anywhere in the text, decides its class
        " ".join(["ab"[row % 2], *words[: row % 5], ("sun", "rain")[row % 2], *words[row % 5 :]])
        for row, words in enumerate(sentences)
    ]
    Path("train.txt").write_text("\n".join(lines[:400]))
    Path("test.txt").write_text("\n".join(lines[400:]))
    flags = "--epochs 3 --learning-rate 0.02 --adversarial 0 --character-units 0"
    done = keras_attn(f"classify --data train.txt --test test.txt {SMALL} {flags} --dropout 0")
    assert json.loads(succeeded(done).stdout)["accuracy"] > 0.85  # guessing gives 0.5


def test_tag_learns(keras_attn):
    sentences, tags, _ = ka.data.generate_reviews(100, seed=1)
    Path("train.tsv").write_text(as_columns(SENTENCES, TAGS))
    Path("test.tsv").write_text(as_columns(sentences, tags))
    flags = "--epochs 6 --learning-rate 0.03 --character-units 8"
    done = keras_attn(f"tag --data train.tsv --test test.tsv {SMALL} {flags}")
    assert json.loads(succeeded(done).stdout)["accuracy"] > 0.9  # the commonest tag gives 0.3


def test_tag_copes_with_new_tags_and_odd_inputs(keras_attn):
    Path("train.tsv").write_text(as_columns(SENTENCES, TAGS))
    Path("test.tsv").write_text("oh\tINTJ\n")
    done = succeeded(keras_attn(f"tag --data train.tsv --test test.tsv {SMALL}"))
    assert json.loads(done.stdout) == {"accuracy": 0} and "has 'INTJ'" in done.stderr
    lines = succeeded(keras_attn(f"tag {MODEL}")).stdout.splitlines()
    words = ["the", "film", "<", "b", ">", "", "", "Zed", "Zed", "", *["film"] * 600, ""]
    assert [line.split("\t")[0] for line in lines] == words


def test_language_model_of_one_long_line(keras_attn):
    Path("book.txt").write_text(" ".join(TEXTS))
    done = succeeded(
        keras_attn(f"language-model --data book.txt {SMALL} --max-length 3 --context 16")
    )
    assert 1 < json.loads(done.stdout)["perplexity"] < 100
    lines = succeeded(keras_attn(f"language-model {MODEL} --max-length 3")).stdout.splitlines()
    assert len(lines) == 4 and lines[2].startswith("Zed Zed")


def test_translation_as_language_modelling(keras_attn):
    Path("pairs.tsv").write_text("eins\tone\nzwei\ttwo\n" * 40)
    Path("odd.txt").write_text("zwei\n\neins [SEP]\n")
    flags = "--data pairs.tsv --validation pairs.tsv --tokens word --cell none --batch-size 8"
    more = "--epochs 5 --learning-rate 0.03 --dropout 0 --units 16"
    succeeded(keras_attn(f"language-model --task translation {flags} {SMALL} {more}"))
    assert succeeded(keras_attn(f"language-model {MODEL}")).stdout == "two\n\none\n"


def test_memory(keras_attn):
    flags = "--length 1 --test-length 1"
    sizes = "--units 32 --memory-shape 4 8 --controller lstm --steps 100 --learning-rate 0.03"
    done = keras_attn(f"memory {flags} {sizes} --epochs 1 --out run")
    assert json.loads(succeeded(done).stdout)["bit_error"] < 0.1  # guessing gives 0.5
    assert Path("run/heads.png").exists()
    assert keras_attn(f"memory {flags} --model run/model.keras").stdout == done.stdout
    assert "Add --task copy" in keras_attn("memory --task recall --model run/model.keras").stderr


@pytest.mark.parametrize(
    "line, message",
    [
        ("classify --data one.txt", "only the class 'a'"),
        ("language-model --heads 3 --cell none", "--heads 3 must divide"),
        ("classify --model odd.txt", "needs --input"),
        ("tag --data odd.txt", "line 3"),
        ("language-model --task text", "needs --data"),
        ("language-model --top-p 2", "--top-p"),
        ("memory --task recall --length 1", "length of 2"),
    ],
)
def test_bad_input_is_refused_before_training(keras_attn, line, message):
    Path("one.txt").write_text("a one\na two\na three\n")
    done = keras_attn(line)
    assert done.status == 2 and message in done.stderr and not Path("runs").exists()
