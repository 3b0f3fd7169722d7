"""A saved model reads as its training did, says what it read, and gives rows that join back."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from tiny_runs import RUNS, write_files

pytestmark = pytest.mark.once
SMALL = "--filters 2 --least-batches 3 --epochs 1"


@pytest.fixture
def run(keras_attn):
    def run(line, status=0):
        done = keras_attn(line)
        assert done.status == status, done.stderr
        return done

    return run


@pytest.fixture
def reviews(keras_attn):
    sentences, _, labels = ka.data.generate_reviews(20)
    texts = [" ".join(words[:4]) for words in sentences]
    notes = [f"a note, number {n}, that is much longer than any of the texts" for n in range(20)]
    frame = pd.DataFrame({"id": range(20), "text": texts, "label": labels, "notes": notes})
    frame.to_csv("reviews.csv", index=False)
    return frame


@pytest.fixture
def customers(keras_attn):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer_id": random.permutation(40) + 100,
            "age": random.integers(20, 70, 40),
            "plan": random.choice(["free", "pro"], 40),
            "joined": [f"{n % 12 + 1:02}/03/2024" for n in range(40)],
            "zip": random.choice([10115, 80331], 40),
            "kind": ["low", "high"] * 20,
        }
    ).astype({"age": "Int64"})
    frame.loc[3, ["age", "plan"]] = None
    frame.to_csv("customers.csv", index=False)
    return frame


def test_a_classifier_reads_its_column_and_keeps_the_others(run, reviews):
    said = run("classify --data reviews.csv --units 4 --epochs 1 --out run").stderr
    counts = reviews.label.value_counts()
    for part in ("read reviews.csv: 20 rows", "text: text", "label: label", "left out: id, notes"):
        assert part in said
    assert f"2 classes: {counts.index[0]} ({counts.iloc[0]})" in said
    reviews[::-1].to_excel("new.xlsx", index=False)
    run("classify --model run/model.keras --input new.xlsx --out new")
    found = pd.read_csv("new/predictions.csv")
    assert [*found] == ["class", "probability", "text", "id", "label", "notes"]
    assert found[[*reviews]].values.tolist() == reviews[::-1].values.tolist()


@pytest.mark.parametrize(
    "recipe, flags, name, column",
    [
        ("translate", "--tokens word", "translations.csv", "translation"),
        ("language-model", "--task translation --tokens word", "samples.csv", "sample"),
    ],
)
def test_a_translator_reads_the_source(run, reviews, recipe, flags, name, column):
    run(f"{recipe} --data reviews.csv --columns text notes {flags} --units 4 --epochs 1 --out run")
    done = run(f"{recipe} --model run/model.keras --input reviews.csv --out new")
    assert "source: text" in done.stderr and len(done.stdout.splitlines()) == 20
    found = pd.read_csv(f"new/{name}")
    assert [*found] == [*reviews, column] and found.id.tolist() == [*range(20)]
    other = run(f"{recipe} --model run/model.keras --input reviews.csv --columns label")
    assert "source: label" in other.stderr


def test_a_map_of_documents_reads_its_column(run, reviews):
    run("som --data reviews.csv --text text --shape 2x2 --out run")
    assert "text: text" in run("som --model run/model.keras --input reviews.csv").stderr


def test_a_tagger_reads_the_form_that_it_learned_from(run):
    write_files()
    Path("tags.tsv").write_text(Path("tags.tsv").read_text() + "New York\tNOUN\n\n" * 4)
    run(f"{RUNS['tag']} --epochs 1 --out run")
    assert "new york" in ka.load_model("run/model.keras").tokenizer.vocabulary
    words = ka.data.read_tagged("tags.tsv")[0]
    for name in ("new.txt", "new.conll"):
        Path(name).write_text(Path("tags.tsv").read_text())
        run(f"tag --model run/model.keras --input {name} --out {name}-run")
        assert ka.data.read_tagged(f"{name}-run/tags.tsv")[0] == words
        assert [*pd.read_csv(f"{name}-run/tags.csv")] == ["1", "2", "sentence", "tag"]


def test_a_map_uses_every_column(run, customers):
    line = "som --data customers.csv --label kind --shape 2x2"
    assert "date-dmy or date-mdy with --type" in run(line, 2).stderr
    said = run(f"{line} --type joined=date-dmy zip=category --hold-out 0.2 --out run").stderr
    for part in ("number: age", "category: plan, zip", "date-dmy: joined", "left out: customer_id"):
        assert part in said
    customers.assign(kind=customers.kind + ".").to_parquet("test.parquet")
    done = run("som --model run/model.keras --test test.parquet --input test.parquet")
    assert "has 'high.', 'low.', which the training data lacks" in done.stderr
    placed, before = pd.read_csv(io.StringIO(done.stdout)), pd.read_csv("run/assignments.csv")
    assert placed[["customer_id", "row", "column"]].equals(before[["customer_id", "row", "column"]])
    assert (
        "cannot make"
        in run("som --model run/model.keras --input test.parquet --type zip=number", 2).stderr
    )


@pytest.mark.parametrize("recipe", ["gan", "cgan --label kind", "vae"])
def test_generated_rows_have_every_column(run, customers, recipe):
    types = "--type joined=date-dmy zip=category"
    done = run(f"{recipe} --data customers.csv {types} {SMALL} --count 30 --out run")
    assert "40 examples" in done.stderr
    rows = pd.read_csv(io.StringIO(done.stdout))
    assert [*rows] == [*customers][1:]
    for name in ("plan", "zip", "kind"):
        assert {*rows[name].dropna()} <= {*customers[name].dropna()}
    days = pd.to_datetime(rows.joined, format="%d/%m/%Y")
    assert days.between("2024-03-01", "2024-03-12").all()
    if recipe == "vae":
        rebuilt = run("vae --model run/model.keras --input customers.csv").stdout
        assert pd.read_csv(io.StringIO(rebuilt)).customer_id.equals(customers.customer_id)


@pytest.mark.parametrize(
    "name", ["deep som", "gan", "vae", "pix2pix", "text-to-image", "glimpse", "caption"]
)
def test_bad_photos_are_skipped_counted_and_named(run, name):
    write_files()
    for folder in ("pets/cat", "pairs"):
        Path(folder, "0.png").write_bytes(b"cut off")
        Path(folder, "phone.HEIC").write_bytes(b"heic")
    said = run(f"{RUNS[name]} --epochs 1 --out run").stderr
    assert "0.png cannot be read" in said and "skipped 1 missing or unreadable photo" in said
    assert "1 HEIC" in said or "captions.csv" in RUNS[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    "data, flags, columns, purity",
    [
        ("adult/adult.data", "--label target", 14, 0.78),
        ("tables/penguins.csv", "--label species", 7, 0.95),
        ("tables/penguins_raw.csv", "--label Species", 15, 0.95),
    ],
)
def test_real_tables_map_as_they_are(run, real_data, data, flags, columns, purity):
    done = run(f"som --data {real_data / data} {flags} --out run")
    assert json.loads(done.stdout)["purity"] > purity
    assert len(ka.load_model("run/model.keras").table_encoder.used_types) == columns


@pytest.mark.slow
@pytest.mark.thorough
def test_a_vae_of_a_mixed_table_does_not_collapse(run, real_data):
    done = run(f"vae --data {real_data}/adult/adult.data --epochs 2 --count 500")
    rows = pd.read_csv(io.StringIO(done.stdout))
    assert rows["age"].std() > 6 and 0.15 < (rows["sex"] == "Female").mean() < 0.5
