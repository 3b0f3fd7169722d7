"""A recipe never replaces or deletes a file that it did not write, or one that it reads."""

import shutil
from pathlib import Path

from keras_attn_recipes._runner import training

import keras
import pytest

from tiny_runs import RUNS, write_files

pytestmark = pytest.mark.once
SOM = f"{RUNS['som']} --out run --epochs 2"
STORED = Path(__file__).parents[1] / "promises/stored"


@pytest.fixture(autouse=True)
def files(keras_attn):
    write_files()


def contents(folder="run"):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def refused(keras_attn, line):
    """Give the error of a command that must change nothing."""
    before, done = contents(), keras_attn(line)
    assert done.status == 2, done.stderr
    assert {**contents(), Path("run/.lock"): 0} == {**before, Path("run/.lock"): 0}
    return done.stderr


@pytest.mark.parametrize("resume", ["", "--resume"])
@pytest.mark.parametrize("name", ["settings.json", "model.keras", "hits.png", "history.csv"])
def test_a_users_file_in_the_way_is_refused(keras_attn, name, resume):
    write(f"run/{name}", '{"theme": "dark"}')
    assert name in refused(keras_attn, f"{SOM} {resume}")


def test_a_users_lock_file_is_not_emptied(keras_attn):
    write("run/.lock")
    assert ".lock" in keras_attn(SOM).stderr and Path("run/.lock").read_text() == "mine"


def test_a_users_other_files_are_left_alone(keras_attn):
    mine = ["notes.txt", ".partial-download"]
    for name in mine:
        write(f"run/{name}")
    assert keras_attn(SOM).status == 0
    shutil.copy("run/checkpoint-2.keras", "run/checkpoint-1.keras")
    write("run/checkpoint-9.keras")
    assert "resuming after epoch 2" in keras_attn(f"{SOM} --resume --epochs 3").stderr
    assert {Path("run", name).read_text() for name in [*mine, "checkpoint-9.keras"]} == {"mine"}
    assert sorted(x.stem[-1] for x in Path("run").glob("checkpoint-*")) == ["1", "3", "9"]


@pytest.mark.parametrize("name", ["assignments.csv", "model.keras"])
def test_a_file_that_the_user_has_changed_is_theirs(keras_attn, name):
    assert keras_attn(SOM).status == 0
    write(f"run/{name}")
    assert f"{name} has changed since" in refused(keras_attn, f"{SOM} --resume")


def test_a_picture_of_the_users_among_the_epochs_is_not_replaced(keras_attn):
    line = f"{RUNS['vae']} --out run"
    assert keras_attn(f"{line} --epochs 1").status == 0
    write("run/epochs/002.png")
    done = keras_attn(f"{line} --epochs 2 --resume")
    assert done.status == 2 and Path("run/epochs/002.png").read_text() == "mine"


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_run_with_no_checkpoint_keeps_its_model(keras_attn, epochs):
    assert keras_attn(f"{SOM} --epochs {epochs}").status == 0
    Path(f"run/checkpoint-{epochs}.keras").unlink()
    assert "checkpoint is missing" in refused(keras_attn, f"{SOM} --epochs {epochs} --resume")


def test_a_run_that_was_cut_off_in_its_first_save_starts_again(keras_attn, monkeypatch):
    replace = Path.replace

    def interrupt(partial, whole):
        if whole.name.startswith("checkpoint"):
            raise KeyboardInterrupt
        return replace(partial, whole)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt)
        assert keras_attn(SOM).status == 130 and Path("run/model.keras").exists()
    assert keras_attn(f"{SOM} --resume").status == 0


def test_an_input_is_never_an_output(keras_attn):
    line = f"{RUNS['classify']} --adversarial 0 --epochs 1 --out run"
    assert keras_attn(line).status == 0
    Path("link.csv").symlink_to("run/predictions.csv")
    for name in ("run/predictions.csv", "link.csv"):
        assert "reads and writes" in refused(keras_attn, f"{line} --resume --input {name}")


def test_the_first_releases_folder_is_recognised_but_not_what_was_added_to_it(keras_attn):
    shutil.copytree(STORED / "files", ".", dirs_exist_ok=True)
    shutil.copytree(STORED / "som/stopped", "run")
    write("run/metrics.json")
    write("run/checkpoint-7.keras")
    assert "metrics.json was not written by this run" in refused(keras_attn, f"{SOM} --resume")
    Path("run/metrics.json").unlink()
    assert "resuming after epoch 1" in keras_attn(f"{SOM} --resume").stderr
    Path("run/.keras-attn-files").unlink()  # which leaves a finished run as that release did
    assert "resuming after epoch 2" in keras_attn(f"{SOM} --resume").stderr
    assert Path("run/checkpoint-7.keras").read_text() == "mine"


@pytest.mark.recipe
def test_running_out_of_memory_gives_one_message_and_lets_a_smaller_batch_go_on(
    keras_attn, monkeypatch
):
    def ask_for_a_petabyte(*_):
        keras.ops.convert_to_numpy(keras.ops.sum(keras.random.normal((2**24, 2**24))))

    with monkeypatch.context() as patch:
        patch.setattr(training.RunCheckpoint, "on_epoch_begin", ask_for_a_petabyte)
        done = keras_attn(SOM)
    assert done.status == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(
        "error: There is not enough memory. Lower --batch-size"
    )
    assert keras_attn(f"{SOM} --batch-size 4 --resume").status == 0
