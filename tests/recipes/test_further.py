"""--init, --config, --patience and --tensorboard."""

import json
import shutil
from pathlib import Path

from keras_attn_recipes._runner.training import Progress

import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from tiny_runs import RUNS, write_files

pytestmark = pytest.mark.once
STORED = Path(__file__).parents[1] / "promises/stored"
KEPT = ("data", "batch-size", "least-batches", "length", "steps", "task", "cache")


@pytest.fixture(autouse=True)
def files(keras_attn):
    write_files()


def run(keras_attn, line):
    done = keras_attn(line)
    assert done.status == 0, done.stderr
    return done


def further(name):
    """Return a tiny run's command, without the flags that shape a new model."""
    recipe, *flags = RUNS[name].split(" --")
    return " --".join([recipe, *(flag for flag in flags if flag.split()[0] in KEPT)])


def weights(folder):
    return ka.load_model(f"{folder}/model.keras").get_weights()


@pytest.mark.parametrize("name", RUNS)
def test_every_recipe_trains_a_released_model_further(keras_attn, name):
    source = STORED / name.replace(" ", "-")
    rate = "" if name in ("som", "online som") else "--learning-rate 1e-7"
    flags = f"--init {source}/model.keras {rate} --epochs 1 --patience 1 --tensorboard --out run"
    run(keras_attn, f"{further(name)} {flags}")
    old, new = (ka.load_model(f"{folder}/model.keras") for folder in (source, "run"))
    for before, after in zip(old.trainable_weights, new.trainable_weights, strict=True):
        kept = after.numpy()[tuple(map(slice, before.shape))]
        assert np.allclose(kept, before.numpy(), atol=1e-4 if rate else 0.8), before.path
    for part in ("loss", "penalty", "reconstruction_weight", "feature_weight", "kl_weight"):
        assert old.get_compile_config().get(part) == new.get_compile_config().get(part)
    assert any(Path("run/tensorboard/train").iterdir())


@pytest.mark.parametrize("name", ["cgan", "glimpse", "classify", "tag"])
def test_new_classes_get_new_outputs(keras_attn, name):
    shutil.copytree("pets/cat", "pets/ant")
    Path("classes.txt").write_text("".join(f"ant an ant {n}\n" for n in range(12)))
    Path("tags.tsv").write_text("".join(f"an\tDET\nant{n}\tant\n\n" for n in range(12)))
    done = run(
        keras_attn, f"{further(name)} --init {STORED / name}/model.keras --epochs 1 --out run"
    )
    key = {"classify": "labels", "tag": "tags"}.get(name, "classes")
    old, new = (getattr(ka.load_model(f"{x}/model.keras"), key) for x in (STORED / name, "run"))
    assert new == [*old, "ant"] and f"model's {key}: ant" in done.stderr


def test_new_data_may_have_other_columns_and_the_model_then_records_those(keras_attn):
    rows = "".join(f"word {n} of {n % 2},{'ab'[n % 2]},x\n" for n in range(20))
    Path("a.csv").write_text(f"review,mood,other\n{rows}")
    Path("b.csv").write_text(f"body,label,note\n{rows}")
    run(keras_attn, "classify --data a.csv --units 4 --epochs 1 --out a")
    run(keras_attn, "classify --data b.csv --init a/model.keras --epochs 1 --out b")
    assert ka.load_model("b/model.keras").schema.roles == {"text": "body", "label": "label"}


def test_a_run_is_repeated_from_its_folder_anywhere_and_flags_override_it(keras_attn, monkeypatch):
    run(keras_attn, f"{RUNS['tag']} --no-lowercase --epochs 2 --seed 3 --out first")
    saved = json.loads(Path("first/settings.json").read_text())
    assert saved["command"].startswith("keras-attn tag --data tags.tsv")
    assert saved["versions"]["keras-attn"] == ka.__version__
    monkeypatch.chdir("pets")
    run(keras_attn, "tag --config ../first/settings.json --out same")
    assert all(map(np.array_equal, weights("same"), weights("../first")))
    saved["defaults"]["dropout"], saved["versions"]["keras"] = 0.25, "3.0.0"  # as of an older run
    Path("old.json").write_text(json.dumps(saved))
    done = run(keras_attn, "tag --config=old.json --epochs 1 --lowercase --out other")
    other = json.loads(Path("other/settings.json").read_text())
    assert [other[x] for x in ("epochs", "lowercase", "seed", "dropout")] == [1, True, 3, 0.25]
    assert "was run with keras 3.0.0" in done.stderr
    run(keras_attn, "tag --config ../first --init same/model.keras --epochs 1 --out further")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs: 3", "is not JSON"),
        ("[]", "flags by name"),
        ('{"epoch": 3}', "'epoch', which is no flag"),
        ('{"recipe": "gan"}', "keras-attn gan"),
    ],
)
def test_a_wrong_config_is_refused(keras_attn, text, message):
    Path("flags.json").write_text(text)
    done = keras_attn("tag --config flags.json")
    assert done.status == 2 and message in done.stderr


def test_patience_stops_a_run_for_good(keras_attn):
    Path("wrong.txt").write_text("".join(f"{'ba'[n % 2]} word{n % 2}\n" for n in range(20)))
    Path("right.txt").write_text("".join(f"{'ab'[n % 2]} word{n % 2}\n" for n in range(20)))
    line = "classify --data right.txt --validation wrong.txt --units 4 --layers 1 --epochs 30"
    line += " --adversarial 0 --dropout 0 --learning-rate 0.05 --patience 2 --out run"
    for again in ("", "--resume"):
        assert "has not improved" in run(keras_attn, f"{line} {again}").stderr
        losses = pd.read_csv("run/history.csv").val_loss
        assert len(losses) == losses.argmin() + 3 < 30


def test_tensorboard_reads_the_history_and_a_long_epoch_prints_lines(keras_attn, monkeypatch):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    monkeypatch.setattr(Progress, "interval", 0)
    done = run(keras_attn, f"{RUNS['tag']} --epochs 2 --tensorboard --out run")
    assert "batch 2 of 3  loss" in done.stderr
    (events := EventAccumulator("run/tensorboard/validation")).Reload()
    found = [make_ndarray(event.tensor_proto) for event in events.Tensors("epoch_loss")]
    assert np.allclose(found, pd.read_csv("run/history.csv").val_loss)


def test_init_needs_data_and_config_names_a_file_that_has_changed(keras_attn):
    assert "--init needs --data" in keras_attn(f"tag --init {STORED}/tag/model.keras").stderr
    run(keras_attn, f"{RUNS['som']} --epochs 1 --out first")
    assert "has changed" not in run(keras_attn, "som --config first").stderr
    Path("table.csv").write_text(Path("table.csv").read_text() + "0,0\n")
    assert "table.csv has changed since" in run(keras_attn, "som --config first").stderr


@pytest.mark.parametrize("columns", [["id", "text"], ["text", "id"]])
def test_a_tagger_finds_the_sentences_of_a_table(keras_attn, columns):
    frame = pd.DataFrame({"id": [71, 72], "text": ["the fine film", "a plot"], "note": "x"})
    frame[columns].to_csv("new.csv", index=False)
    line = f"tag --model {STORED}/tag/model.keras --input new.csv"
    assert run(keras_attn, line).stdout.split()[::2] == ["the", "fine", "film", "a", "plot"]
    frame.to_csv("new.csv", index=False)
    assert run(keras_attn, f"{line} --text note").stdout.split()[::2] == ["x", "x"]
