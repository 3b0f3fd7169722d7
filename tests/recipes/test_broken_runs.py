"""Kills, Ctrl-C, a full disk and second runs: nothing is lost."""

import io
import shlex
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

from keras_attn_recipes._runner import training

import h5py
import pytest
from filelock import FileLock

import keras_attn as ka
from helpers import BACKENDS, succeeds
from tiny_runs import RUNS, write_files

pytestmark = pytest.mark.once
SOM = f"{RUNS['som']} --epochs 3"
CACHE = {"JAX_COMPILATION_CACHE_DIR": "jax", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@pytest.fixture(autouse=True)
def files(keras_attn):
    write_files()


def stored(file):
    """Give every array of a saved model: its weights, optimizer and random state."""
    found = {}
    with h5py.File(io.BytesIO(zipfile.ZipFile(file).read("model.weights.h5"))) as arrays:
        arrays.visititems(
            lambda name, x: found.update({name: x[()].tobytes()} if hasattr(x, "shape") else {})
        )
    return found


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture
def half_done(keras_attn, monkeypatch):
    def interrupt(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training.RunCheckpoint, "on_epoch_begin", interrupt)
        assert keras_attn(f"{SOM} --out run").status == 130


def test_every_recipe_has_a_tiny_run(keras_attn):
    recipes = keras_attn("list").stdout.rpartition("recipe: ")[2].strip().split(", ")
    assert {line.split()[0] for line in RUNS.values()} == {*recipes}


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", [pytest.param(x, marks=[pytest.mark.thorough] * (x != "torch")) for x in BACKENDS]
)
@pytest.mark.parametrize("names", [[*RUNS][0::2], [*RUNS][1::2]], ids=["some", "others"])
def test_a_run_that_is_killed_twice_ends_as_an_unbroken_one(backend, names, request):
    script = request.path.with_name("killing.py")
    paths = ":".join([str(request.path.parents[1]), *sys.path])
    for hash_seed, kind in enumerate(("whole", "broken")):  # no result may depend on a set's order
        environment = {"KERAS_BACKEND": backend, "PYTHONHASHSEED": str(hash_seed)}
        done = succeeds(script, kind, *names, PYTHONPATH=paths, **environment, **CACHE)
    for epoch in (1, 2):
        assert done.stderr.count(f"resuming after epoch {epoch}") == len(names)
    for name in names:
        whole, broken = (Path(kind, name.replace(" ", "-")) for kind in ("whole", "broken"))
        assert not [*broken.glob(".partial-*")], name
        assert (whole / "history.csv").read_text() == (broken / "history.csv").read_text(), name
        for file in ("model.keras", "checkpoint-3.keras"):
            ours, theirs = stored(whole / file), stored(broken / file)
            assert ours and [key for key in ours if ours[key] != theirs[key]] == [], name


@pytest.mark.slow
def test_ctrl_c_keeps_a_model_and_gives_the_command_that_goes_on():
    command = [sys.executable, "-m", "keras_attn_recipes", *RUNS["som"].split(), "--epochs", "9999"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert process.stderr.readline().startswith("read table.csv")  # no backend's notes
        next(line for line in process.stderr if line.startswith("epoch 3/"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in said
    assert "runs/som/model.keras holds the last good model" in said
    again = shlex.split(said.rpartition("To go on: ")[2])
    assert again == ["keras-attn", *command[3:], "--out", "runs/som", "--resume"]
    assert ka.load_model("runs/som/model.keras").codebook.shape == (2, 2, 2)


def test_a_full_disk_gives_one_message_and_harms_nothing(keras_attn, half_done):
    resource = pytest.importorskip("resource")
    before, usual = contents("run"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["model.keras"]) // 2, usual[1]))
    try:
        done = keras_attn(f"{SOM} --out run --resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert done.status == 1
    assert done.stderr.splitlines()[-1].startswith("error: run/model.keras cannot be written")
    assert {**contents("run"), "history.csv": 0} == {**before, "history.csv": 0}
    assert "resuming after epoch 2" in keras_attn(f"{SOM} --out run --resume").stderr


def test_resuming_says_what_differs(keras_attn, half_done):
    before = contents("run")
    done = keras_attn(f"{SOM} --out run --resume --seed 5 --lattice rectangular")
    assert "--lattice was hexagonal and is now rectangular" in done.stderr
    assert "--seed was 0 and is now 5" in done.stderr
    assert "the recipe was som" in keras_attn(f"{RUNS['vae']} --out run --resume").stderr
    table = Path("table.csv").read_text()
    Path("table.csv").write_text(f"{table}0,0\n")
    assert "--data are not the same" in keras_attn(f"{SOM} --out run --resume").stderr
    assert contents("run") == before
    Path("table.csv").write_text(table.replace(",", ";"))  # the same data
    done = keras_attn(f"{RUNS['som']} --epochs 4 --out run --resume")
    assert done.status == 0 and "warning: --epochs was 3 and is now 4" in done.stderr


@pytest.mark.parametrize("name", ["checkpoint-2.keras", "history.csv", "settings.json"])
def test_a_damaged_file_of_the_run_is_named(keras_attn, half_done, name):
    Path("run", name).write_bytes(Path("run", name).read_bytes()[:40])
    done = keras_attn(f"{SOM} --out run --resume")
    assert done.status == 2 and f"{name} is missing or damaged" in done.stderr


def test_two_runs_do_not_share_a_folder(keras_attn, half_done):
    with FileLock("run/.lock"):
        before = contents("run")
        assert "Another run is writing" in keras_attn(f"{SOM} --out run --resume").stderr
        assert contents("run") == before


def test_an_out_that_cannot_be_written_is_refused_before_training(keras_attn):
    done = keras_attn(f"{SOM} --out a.txt/run")
    assert done.status == 2 and done.stderr.count("\n") == 1 and "--out a.txt/run" in done.stderr
