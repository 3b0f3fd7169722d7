import json
from pathlib import Path

import pytest

import keras_attn as ka

pytestmark = pytest.mark.once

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


def test_classify(keras_attn):
    Path("train.txt").write_text("\n".join(map(" ".join, zip(LABELS, TEXTS, strict=True))))
    Path("test.txt").write_text("so-so the film\n")
    done = succeeded(keras_attn(f"classify --data train.txt --test test.txt {SMALL}"))
    assert json.loads(done.stdout) == {"accuracy": 0} and "has 'so-so'" in done.stderr
    lines = succeeded(keras_attn(f"classify {MODEL} --out new")).stdout.splitlines()
    assert [line in LABELS for line in lines] == [True, False, True, True]
    page = Path("new/attention.html").read_text()
    assert "<b>" not in page and "&lt;" in page and page.count("<span") == 5 + 2 + 512


def test_tag(keras_attn):
    rows = zip(SENTENCES, TAGS, strict=True)
    blocks = ["\n".join(map("\t".join, zip(*row, strict=True))) for row in rows]
    Path("train.tsv").write_text("\n\n".join(blocks))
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
    flags = "--task recall --length 2 --test-length 3"
    done = keras_attn(f"memory {flags} --units 4 --memory-shape 8 4 --steps 2 --epochs 1 --out run")
    assert 0.4 < json.loads(succeeded(done).stdout)["bit_error"] < 0.6
    assert Path("run/heads.png").exists()
    assert keras_attn(f"memory {flags} --model run/model.keras").stdout == done.stdout
    assert "Add --task recall" in keras_attn("memory --model run/model.keras").stderr


@pytest.mark.parametrize(
    "line, message",
    [
        ("classify --data one.txt", "only the class 'a'"),
        ("language-model --heads 3 --cell none", "--heads 3 must divide"),
        ("classify --model odd.txt", "needs --input"),
        ("tag --data odd.txt", "line 3"),
        ("language-model --task text", "needs --data"),
        ("language-model --top-p 2", "top_p"),
        ("memory --task recall --length 1", "length of 2"),
    ],
)
def test_bad_input_is_refused_before_training(keras_attn, line, message):
    Path("one.txt").write_text("a one\na two\na three\n")
    done = keras_attn(line)
    assert done.status == 2 and message in done.stderr and not Path("runs").exists()
