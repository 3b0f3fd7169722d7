import csv
import io
import json
from pathlib import Path

from keras_attn_recipes._runner import training

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_attn as ka
from helpers import close
from tiny_encoders import hugging_face_folder

pytestmark = [pytest.mark.once, pytest.mark.recipe]

DATA = ka.data.generate_clusters(60)


@pytest.fixture(autouse=True)
def table(keras_attn):
    lines = [f"=n{n},{','.join(row)},7" for n, row in enumerate(DATA.table.rows)]
    Path("t.csv").write_text("\n".join(["name,a,b,c,d,kind,fixed", *lines, "none,,,,,A,"]))


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_table_gets_its_map_pictures_and_places(keras_attn):
    done = keras_attn("som --data t.csv --label kind --shape 8x9 --out run")
    for note in ("leaving out column 'name'", "'fixed' is constant", "more cells than rows (61)"):
        assert note in done.stderr
    assert json.loads(done.stdout)["purity"] > 0.9
    assert {f.stem for f in Path("run").glob("*.png")} == {
        "u-matrix",
        "hits",
        "segments",
        "classes",
        "components",
        "curves",
    }
    *placed, empty = rows(Path("run/assignments.csv").read_text())
    assert [row["name"] for row in placed] == [f"'=n{n}" for n in range(60)] and not empty["row"]
    som, x = keras.saving.load_model("run/model.keras"), np.insert(DATA.values, 4, 7, axis=1)
    assert [[int(row["row"]), int(row["column"])] for row in placed] == som.predict(x).tolist()
    close(np.array([float(row["distance"]) for row in placed]), som.quantization_error(x, True))

    first = placed[0]
    Path("new.csv").write_text("fixed;d;c;b;a;row\n7;{d};{c};{b};{a};mine\n".format(**first))
    (new,) = rows(keras_attn("som --model run/model.keras --input new.csv").stdout)
    assert [new[name] for name in ("row", "som_row", "class")] == [
        "mine",
        first["row"],
        first["kind"],
    ]
    Path("new.csv").write_text("a,b,e,d,fixed\n1,2,3,4,7\n")
    done = keras_attn("som --model run/model.keras --input new.csv")
    assert done.status == 2 and "new.csv has no column 'c'" in done.stderr
    assert "trained on: a, b, c, d, fixed" in done.stderr
    Path("new.csv").write_text("a,b,c,d,fixed\n1,2,3,4,7\n100,200,300,400,7\n")
    done = keras_attn("som --model run/model.keras --input new.csv")
    assert "new.csv, line 3 is over 5" in done.stderr and "rows as far: 1)" in done.stderr
    shifted = pd.read_csv("t.csv")[:20].assign(c=lambda frame: frame["c"] + 12)
    shifted.to_csv("new.csv", index=False)
    done = keras_attn("som --model run/model.keras --input new.csv")
    assert "rows of new.csv have an anomaly score over 0.99, most often for 'c'" in done.stderr


def test_segments_are_written_described_and_saved(keras_attn):
    done = keras_attn("som --data t.csv --drop kind --segments 5 --robust --weight A=2 --out run")
    placed, segments = (pd.read_csv(f"run/{name}.csv") for name in ("assignments", "segments"))
    assert placed.groupby("segment").size().tolist() == segments["rows"].tolist()
    assert placed["segment"].isna().tolist() == [False] * 60 + [True]
    # The clusters were left out of training, and still describe the segments that find them.
    assert sorted(segments["kind: commonest"]) == [*"ABCDE"] and segments["kind: share"].min() > 0.8
    assert f"of the examples: {segments['description'][0]}" in done.stderr
    line = int(segments["typical rows"][1].split()[0])
    assert placed["segment"][line - 2] == 1
    assert '"a = ' not in (page := Path("run/map.html").read_text()) and '"kind = A"' in page
    som = ka.load_model("run/model.keras")
    assert (som.standardize, dict(som.column_weights)) == ("robust", {"a": 2})

    first = placed.iloc[:1]
    pd.concat([first, first.assign(c=40)]).iloc[:, :7].to_csv("new.csv", index=False)
    usual, odd = rows(keras_attn("som --model run/model.keras --input new.csv --out new").stdout)
    assert int(usual["segment"]) == placed["segment"][0] and Path("new/map.html").exists()
    assert (odd["anomaly"], odd["anomaly_column"]) == ("1.000", "c")


@pytest.mark.parametrize("flags", ["--encoder bert", "--embeddings vectors.npy"])
def test_embeddings_are_mapped_and_named_by_their_words(keras_attn, flags):
    hugging_face_folder(Path("bert"))
    texts = ["der film the film", "der plot the plot"] * 4
    pd.DataFrame({"text": texts, "stars": [1, 5] * 4}).to_csv("r.csv", index=False)
    np.save("vectors.npy", np.tile(np.eye(2, 3), (4, 1)))
    Path("stop.txt").write_text("Der\nthe\n")
    done = keras_attn(
        f"som --data r.csv --text text {flags} --stop-words stop.txt --regions 2 --out run"
    )
    assert done.status == 0, done.stderr
    segments = pd.read_csv("run/segments.csv")
    assert dict(zip(segments["words"], segments["stars: mean"], strict=True)) == {
        "film": 1,
        "plot": 5,
    }
    assert Path("run/words.png").exists()
    new = "r.csv" if "encoder" in flags else "vectors.npy"
    again = keras_attn(f"som --model run/model.keras --input {new}").stdout
    before = Path("run/assignments.csv").read_text()
    assert [row["segment"] for row in rows(again)] == [row["segment"] for row in rows(before)]


def test_documents(keras_attn):
    for number, words in enumerate(["cat purr fur", "bank loan cash"] * 3):
        Path("texts", words.split()[0]).mkdir(parents=True, exist_ok=True)
        Path("texts", words.split()[0], f"{number}.txt").write_text(f"the {words} {'z' * number}")
    assert keras_attn("som --data texts --shape 2x3 --out run").status == 0
    assert Path("run/words.png").exists()
    Path("new.txt").write_text("A loan, in cash.\nFur!\nZebra.\n")
    placed = rows(keras_attn("som --model run/model.keras --input new.txt").stdout)
    assert [row["class"] for row in placed] == ["bank", "cat", ""]


def test_images_through_the_autoencoder(keras_attn):
    for number, colour in enumerate(["red", "blue"] * 4):
        Path("images", colour).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4 + number, 4), colour).save(f"images/{colour}/{number}.png")
    done = keras_attn("som --data images --autoencoder --shape 2 --epochs 8 --out run")
    assert json.loads(done.stdout)["accuracy"] == 1 and Path("run/prototypes.png").exists()
    Image.new("RGB", (50, 70), "blue").save("photo.jpg")
    assert (
        rows(keras_attn("som --model run/model.keras --input photo.jpg").stdout)[0]["class"]
        == "blue"
    )


def test_a_resumed_run_equals_an_unbroken_one(keras_attn, monkeypatch):
    command = "som --algorithm online --epochs 3 --shape 3x3 --hold-out 0.2 --out"
    keras_attn(f"{command} whole")

    def interrupt(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training.RunCheckpoint, "on_epoch_begin", interrupt)
        keras_attn(f"{command} broken")
    assert "resuming after epoch 1" in keras_attn(f"{command} broken --resume").stderr
    for name in ("assignments.csv", "history.csv", "metrics.json"):
        assert Path("whole", name).read_text() == Path("broken", name).read_text()


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--data t.csv --label colour", "no column 'colour'. Its columns are: name, a"),
        ("--data t.csv --drop a b c d fixed kind", "no column to train on"),
        ("--data absent.csv", "absent.csv does not exist"),
        ("--data t.csv --weight e=2", "--weight names 'e', but training uses: a, b"),
        ("--data t.csv --weight a=0", "must be a number above 0"),
        ("--data t.csv --encoder bert", "--encoder would do nothing"),
        ("--segments 3 --regions 4", "another name"),
        ("--shape big", "such as 8x8"),
        ("--neighborhood wide", "Unknown neighborhood 'wide'"),
        ("--lattice hexagonal_torus --shape 3x3", "even number of rows"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(keras_attn, flags, message):
    done = keras_attn(f"som {flags} --out run")
    assert done.status == 2 and message in done.stderr
    assert len(done.stderr.splitlines()) == 1 and not Path("run").exists()


@pytest.mark.slow
def test_bbc_topics_are_pure_on_held_out_articles(keras_attn, real_data):
    Path("bbc.csv.gz").symlink_to(real_data / "bbc_news/bbc-text.csv.gz")
    done = keras_attn("som --data bbc.csv.gz --label 1 --shape 10x10 --hold-out 0.2")
    assert json.loads(done.stdout)["accuracy"] >= 0.9
