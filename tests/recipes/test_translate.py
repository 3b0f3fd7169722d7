import json
from pathlib import Path

from keras_attn_recipes import command

import pytest

import keras_attn as ka
from helpers import close, python, succeeds

pytestmark = [pytest.mark.once, pytest.mark.recipe]

SMALL = "translate --data a.txt b.txt --units 8 --encoder-layers 1 --output-layers 0 --beam-size 2"


@pytest.fixture(autouse=True)
def files(keras_attn):
    for name, lines in zip(("a.txt", "b.txt"), ka.data.generate_dates(40), strict=True):
        Path(name).write_text("\n".join(lines))
    Path("short.txt").write_text("one\n")
    Path("empty.txt").touch()


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.slow
def test_the_demo_learns_and_a_new_process_translates(keras_attn):
    script = Path(command.__file__).with_name("translate.py")
    done = succeeds(script, KERAS_BACKEND="tensorflow")  # as after a plain install
    written = contents("runs/translate")
    assert json.loads(done.stdout) == json.loads(written["metrics.json"])
    assert json.loads(done.stdout)["exact_match"] >= 0.95
    assert {"model.keras", "curves.png", "alignment-1.png"} <= set(written)
    assert b"val_bleu" in written["history.csv"]
    flags = ["--model", "runs/translate/model.keras", "--input", "-"]
    translated = succeeds(script, *flags, stdin="May 3, 1979\n\n24.12.2001\n")
    assert translated.stdout == "1979-05-03\n\n2001-12-24\n"
    assert contents("runs/translate") == written


def test_the_best_epoch_is_the_one_kept(keras_attn, monkeypatch):
    def peaked(self, epoch, logs):
        logs.update(val_bleu=[1, 9, 2][epoch], val_chrf=0)

    monkeypatch.setattr(ka.callbacks.TranslationScores, "on_epoch_end", peaked)
    done = keras_attn(f"{SMALL} --epochs 3 --batch-size 64 --attention none --out run")
    assert "keeping the model of epoch 2" in done.stderr
    second = Path("run/history.csv").read_text().splitlines()[2].split(",")
    close(json.loads(done.stdout)["perplexity"], float(second[-1]))


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--data a.txt short.txt", "a.txt has 40 lines but short.txt has 1"),
        ("--data empty.txt b.txt", "empty.txt is empty"),
        ("--data a.txt absent.txt", "absent.txt does not exist"),
        ("--data a.txt", "a.txt, line 1: expected 2 columns"),
        ("--data a.txt b.txt --test a.txt short.txt", "short.txt has 1"),
        ("--data short.txt short.txt", "too few examples"),
        ("--score dto", "Unknown score 'dto'. Known: concat"),
        ("--alignment sfot", "Unknown alignment 'sfot'"),
        ("--score dot --units 8 --encoder-units 3", "width 8 and the keys have width 6"),
        ("--data a.txt b.txt --columns 2 1", "swap them"),
        ("--data a.txt b.txt --tokens word --min-count 999", "No token occurs 999 times"),
        ("--epochs 0", "epochs"),
        ("--model a.txt --input a.txt", "a.txt cannot be loaded"),
        ("--model absent.keras --input a.txt", "absent.keras is not a file"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(keras_attn, flags, message):
    done = keras_attn(f"translate {flags} --out run")
    assert done.status == 2 and message in done.stderr
    assert len(done.stderr.splitlines()) == 1 and not done.stdout
    assert not Path("run").exists()


def test_an_earlier_run_is_left_alone(keras_attn):
    Path("run").mkdir()
    Path("run/model.keras").write_text("precious")
    for flags in ("", "--resume", "--score dto"):
        assert keras_attn(f"{SMALL} --out run {flags}").status == 2
    assert contents("run") == {"model.keras": b"precious"}


@pytest.mark.slow
def test_a_message_is_all_that_standard_error_holds():
    done = python("-m", "keras_attn_recipes", "tag", "--data", "none", KERAS_BACKEND="tensorflow")
    assert done.stderr == "error: none does not exist: no such file.\n"


def test_help_does_not_import_keras(keras_attn):
    done = succeeds("-X", "importtime", "-m", "keras_attn_recipes", "--help")
    assert "Train a translator" in done.stdout
    assert "keras" not in [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert keras_attn("transalte").status == 2
    assert "score: concat, cosine" in keras_attn("list").stdout


def test_copy_writes_unseen_words(keras_attn):
    for name, start in {"a.txt": "greet", "b.txt": "hello"}.items():
        Path(name).write_text("".join(f"{start} name{number}\n" for number in range(60)))
    Path("new.txt").write_text("greet Zebedee\n")
    flags = "--copy --min-count 2 --epochs 3 --batch-size 4 --learning-rate 0.03 --dropout 0"
    done = keras_attn(f"{SMALL} {flags} --input new.txt --out run")
    assert done.stdout == "hello Zebedee\n", done.stderr
    assert "need --copy" in keras_attn(f"{SMALL} --coverage 1").stderr


def test_a_very_long_line_is_translated_but_not_drawn(keras_attn, request, monkeypatch):
    model = request.config.rootpath / "tests/promises/stored/translate/model.keras"
    asked, n_best = [], ka.Seq2Seq.n_best

    def noting(self, texts, *args, return_attention=False, **kwargs):
        asked.extend(texts if return_attention else [])
        return n_best(
            self, texts, *args, return_attention=return_attention, **kwargs | {"max_length": 3}
        )

    monkeypatch.setattr(ka.Seq2Seq, "n_best", noting)
    Path("long.txt").write_text("film " * 400 + "\nthe film\n")
    done = keras_attn(f"translate --model {model} --input long.txt --out used")
    assert done.stdout.count("\n") == 2 and asked == ["the film"]
    assert [file.name for file in Path("used").glob("*.png")] == ["alignment-1.png"]
