"""`--architecture transformer`, and the flags of decoding."""

from pathlib import Path

import numpy as np
import pytest

import keras_attn as ka
from tiny_runs import write_files

pytestmark = pytest.mark.once
SMALL = "--architecture transformer --units 8 --heads 2 --layers 1 --batch-size 8"
RUNS = {
    "translate": "translate --data a.txt b.txt --tokens word --copy --encoder-layers 1"
    " --position alibi",
    "language-model": "language-model --data a.txt --min-count 1 --key-value-heads 1",
    "caption": "caption --data captions.csv --backbone backbone.keras --cache cache",
}


@pytest.fixture
def run(keras_attn):
    write_files()

    def run(line, status=0):
        done = keras_attn(line)
        assert done.status == status, done.stderr
        return done

    return run


@pytest.mark.parametrize("name", RUNS)
def test_a_transformer_resumes_exactly_and_obeys_the_flags_of_decoding(run, name, monkeypatch):
    line = f"{RUNS[name]} {SMALL} --epochs 2"
    line += " --max-length 12" if name == "language-model" else ""
    run(f"{line} --out whole")

    def interrupt(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ka.callbacks.Checkpoint, "on_epoch_begin", interrupt, raising=False)
        run(f"{line} --out broken", 130)
    assert "resuming after epoch 1" in run(f"{line} --out broken --resume").stderr
    assert Path("broken/history.csv").read_text() == Path("whole/history.csv").read_text()
    assert name == "language-model" or [
        *Path("whole").glob("a*/*.png"),
        *Path("whole").glob("a*.png"),
    ]

    sources = Path("a.txt").read_text().splitlines()[:2]
    Path("two.txt").write_text("\n".join(sources) if name == "translate" else "\n\n")
    side = Path("b.txt" if name == "translate" else "a.txt").read_text().split()
    first, banned = sorted({*side}, key=lambda x: (-side.count(x), x))[:2]
    inputs = "pets/cat/0.png" if name == "caption" else "two.txt"
    given = f"{name} --model whole/model.keras --input {inputs}"
    controls = f"--prefix {first} --banned {banned} --min-length 4 --no-repeat-ngram-size 1"
    lines = run(f"{given} {controls} --beam-size 3 --n-best 2").stdout.splitlines()
    numbers, scores, texts = zip(*(line.split("\t") for line in lines), strict=True)
    assert numbers == ("1", "1", "2", "2")[: 2 if name == "caption" else 4]
    assert float(scores[0]) >= float(scores[1])
    for words in map(str.split, texts):
        assert words[0] == first and banned not in words and len(words) == len({*words}) >= 4

    if name == "caption":
        scoring = "caption --model whole/model.keras --score-pairs captions.csv --cache cache"
        rows = [line.split("\t") for line in run(scoring).stdout.splitlines()]
        photos, found, captions = zip(*rows, strict=True)
        expected = ka.load_model("whole/model.keras").log_likelihood(photos, captions)
        assert len(photos) == 12
        np.testing.assert_allclose(np.array(found, float), expected, atol=0.02)  # float16 features
    else:
        found = run(f"{name} --model whole/model.keras --score-pairs a.txt b.txt").stdout.split()
        model = ka.load_model("whole/model.keras")
        a, b = (Path(x).read_text().splitlines() for x in ("a.txt", "b.txt"))
        expected = (
            model.log_likelihood(a, b)
            if name == "translate"
            else model.log_likelihood(b, prompts=a)
        )
        np.testing.assert_allclose(np.array(found, float), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("translate --position rotary", "it is for --architecture transformer"),
        ("translate --architecture transformer --cell lstm", "it is for a recurrent model"),
        ("translate --architecture transformer --heads 3", "--heads 3 must divide"),
        (
            "translate --architecture transformer --position rope",
            "--position must be one of 'sinusoidal'",
        ),
        ("language-model --architecture transformer --key-value-heads 3", "must divide --heads"),
        ("language-model --data a.txt --prefix zebra", "--prefix holds 'zebra'"),
        (
            "language-model --data a.txt --input a.txt --n-best 3 --beam-size 2",
            "needs a --beam-size",
        ),
        ("language-model --data a.txt --beam-size 2 --top-k 3", "beam search draws nothing"),
        ("translate --n-best 2", "needs one"),
        ("translate --model m.keras --input a.txt --score-pairs a.txt b.txt", "one at a time"),
        ("caption --data captions.csv --repetition-penalty 0", "--repetition-penalty must be"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused_before_training(run, line, message):
    said = run(line, 2).stderr
    assert message in said and "epoch" not in said
