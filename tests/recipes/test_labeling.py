"""`classify` and `tag` on the jobs that users bring."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from helpers import numpy
from tiny_encoders import hugging_face_folder

pytestmark = pytest.mark.once
SMALL = "--units 8 --layers 1 --character-units 0 --min-count 1 --out run"
CLASSIFY = f"classify {SMALL} --adversarial 0 --dropout 0 --word-dropout 0 --learning-rate 0.03"
ROWS = [
    (f"{colour} {size} n{n}", colour, size)
    for n in range(15)
    for colour in ("red", "grey")
    for size in ("big", "tiny")
]


def run(keras_attn, line):
    done = keras_attn(line)
    assert done.status == 0, done.stderr
    return done


def metrics():
    return json.loads(Path("run/metrics.json").read_text())


def test_a_class_that_is_never_predicted_is_reported_and_weights_bring_it_out(keras_attn):
    rows = [("common", "same")] * 80 + [("common", "other")] * 15 + [("rare", "other")] * 5
    pd.DataFrame(rows, columns=["label", "text"]).to_csv("a.csv", index=False)
    line = f"{CLASSIFY} --data a.csv --validation a.csv --epochs 4 --batch-size 25"
    assert "never predicts 'rare'. Train with --class-weight" in run(keras_attn, line).stderr
    assert metrics() == pytest.approx(
        {"accuracy": 0.95, "majority_baseline": 0.95, "macro_f1": 19 / 39}
    )
    assert pd.read_csv("run/confusion-matrix.csv", index_col=0).values.tolist() == [[95, 0], [5, 0]]
    assert Path("run/classification-report.html").read_text().count("other") == 5
    done = run(keras_attn, f"{line} --class-weight balanced --probabilities --out weighted")
    assert "never predicts" not in done.stderr
    assert pd.read_csv("weighted/class-scores.csv", index_col=0).loc["rare", "recall"] == 1
    shares = pd.read_csv("weighted/predictions.csv")[["probability_common", "probability_rare"]]
    assert np.allclose(shares.sum(axis=1), 1, atol=1e-3)


def test_several_labels_to_a_text(keras_attn):
    cells = ["|".join(x for x in own if x in ("red", "big")) for _, *own in ROWS]
    pd.DataFrame({"text": [x[0] for x in ROWS], "label": cells}).to_csv("a.csv", index=False)
    assert "--task multi" in run(keras_attn, f"{CLASSIFY} --data a.csv --epochs 1 --out x").stderr
    run(keras_attn, f"{CLASSIFY} --data a.csv --validation a.csv --task multi --epochs 10")
    assert metrics()["micro_f1"] == 1
    Path("new.txt").write_text("red big\ngrey tiny\nred tiny\n")
    assert (
        run(keras_attn, "classify --model run/model.keras --input new.txt").stdout
        == "big|red\n\nred\n"
    )


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("a.csv", 'text,label\none,"a, b"\ntwo,b\nthree,\n', None),
        ("a.csv", "text,label\none,\"['a', 'b']\"\ntwo,['b']\nthree,[]\n", None),
        ("a.csv", "text,a,b\none,1,1\ntwo,0,1\nthree,0,0\n", "a,b"),
        (
            "a.jsonl",
            "".join(
                json.dumps({"text": x, "label": y}) + "\n"
                for x, y in [("one", ["a", "b"]), ("two", ["b"]), ("three", [])]
            ),
            None,
        ),
        ("a.txt", "__label__a __label__b one\n__label__b two\n", None),
    ],
)
def test_the_forms_of_several_labels(name, text, label, tmp_path):
    (tmp_path / name).write_text(text)
    found = ka.data.read_labelled(tmp_path / name, task="multi", label=label)
    count = 2 + ("three" in text)
    assert found == (["one", "two", "three"][:count], [["a", "b"], ["b"], []][:count])


def test_regression_on_pairs(keras_attn):
    scores = [100 * (x == "red") + 10 * (y == "big") + n / 100 for n, (_, x, y) in enumerate(ROWS)]
    frame = pd.DataFrame(
        {"first": [x[0] for x in ROWS], "second": [x[2] for x in ROWS], "score": scores}
    )
    frame.to_csv("a.csv", index=False)
    line = f"{CLASSIFY} --data a.csv --text first --pair second --label score"
    assert "--task regression" in keras_attn(f"{line} --epochs 1 --out x").stderr
    run(keras_attn, f"{line} --task regression --epochs 8")
    assert metrics()["r2"] > 0.9
    frame[["second", "first"]][:4].to_csv("new.csv", index=False)
    done = run(keras_attn, "classify --model run/model.keras --input new.csv")
    assert np.allclose([*map(float, done.stdout.split())], scores[:4], atol=25)


def test_word_vectors_bring_words_that_training_lacks(keras_attn):
    Path("a.txt").write_text("".join(f"{colour} {text}\n" for text, colour, _ in ROWS))
    Path("glove.txt").write_text("red 1 0 0\ncrimson 1 0.1 0\ngrey -1 0 0\nsilver -1 0 0.1\n")
    run(keras_attn, f"{CLASSIFY} --data a.txt --embeddings glove.txt --epochs 4")
    model = ka.load_model("run/model.keras")
    assert model.classify(["crimson big", "silver big"]) == ["red", "grey"]
    assert numpy(model.embedding.table).shape[1] == 3


def write_entities():
    people, places = ["Ada", "Bo"], ["New York", "Old Town"]
    lines = (
        f"{x} B-PER\nsaw O\n{y.split()[0]} B-LOC\n{y.split()[1]} I-LOC\n. O\n\n"
        for x in people
        for y in places
        for _ in range(8)
    )
    Path("a.conll").write_text("".join(lines))


def test_entities_come_with_offsets_and_a_page_and_f1_chooses_the_epoch(keras_attn):
    write_entities()
    Path("new.txt").write_text("Bo saw  New York.\n<b>\n")
    line = f"tag {SMALL} --data a.conll --validation a.conll --crf --epochs 6 --learning-rate 0.05"
    done = run(keras_attn, f"{line} --input new.txt")
    history = pd.read_csv("run/history.csv")
    best = history.sort_values(["val_f1", "val_loss"], ascending=[False, True]).epoch.iloc[0]
    assert f"keeping the model of epoch {best}" in done.stderr
    assert [metrics()[name] for name in ("f1", "precision", "recall", "macro_f1")] == [1] * 4
    first = json.loads(Path("run/entities.jsonl").read_text().splitlines()[0])
    spans = [(first["text"][x["start"] : x["end"]], x["type"]) for x in first["entities"]]
    assert spans == [("Bo", "PER"), ("New York", "LOC")]
    page = Path("run/entities.html").read_text()
    assert "New York<small>LOC" in page and "<b>" not in page


@pytest.mark.recipe
@pytest.mark.parametrize("recipe", ["classify --data a.txt", "tag --data a.conll --crf"])
def test_an_encoder_trains_frozen_and_then_further_as_a_whole(keras_attn, recipe):
    write_entities()
    Path("a.txt").write_text("".join(f"{'ab'[n % 2]} film {n}\n" for n in range(24)))
    weights = ka.Tagger.from_pretrained(
        hugging_face_folder(Path("bert")), [0, 1]
    ).backbone.get_weights()
    run(keras_attn, f"{recipe} --encoder bert --freeze --epochs 1 --out run")
    run(keras_attn, f"{recipe.removesuffix(' --crf')} --init run/model.keras --epochs 1 --out next")
    for name, is_same in {"run": True, "next": False}.items():
        found = ka.load_model(f"{name}/model.keras").backbone.get_weights()
        assert all(map(np.array_equal, found, weights)) == is_same
    assert json.loads(Path("next/settings.json").read_text())["learning_rate"] == 5e-5


def test_a_class_named_as_a_formula_is_escaped_in_every_table(keras_attn):
    rows = [(text, "=1+1" if colour == "red" else colour) for text, colour, _ in ROWS]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("a.csv", index=False)
    run(keras_attn, f"{CLASSIFY} --data a.csv --epochs 1")
    for name in ("class-scores", "confusion-matrix"):
        assert "'=1+1" in {*pd.read_csv(f"run/{name}.csv").iloc[:, 0]}
