"""Two virtual devices, and two processes on loopback, against one device. See `cases.py`."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from helpers import BACKENDS, close
from manual_commands import SMALL, shell_blocks, write_manual_files

fcntl = pytest.importorskip("fcntl")
pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.thorough]
CASES = Path(__file__).with_name("cases.py")
MODELS = ["translator", "gan", "glimpse", "som", "online_som"]
# Both draw noise and validate. The translator also decodes, which JAX is slow to compile.
RECIPES = {
    "jax": "glimpse --glimpses 2 --scales 1 --units 8 --limit 23",
    "tensorflow": "translate --units 8 --cell rnn --no-bidirectional --limit 23 --beam-size 1",
}
FLAGS = "--batch-size 5 --epochs 3"


def addresses():
    """Give the environment of each of two processes, for both backends."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        workers = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    return [
        {
            "TF_CONFIG": json.dumps(
                {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
            ),
            "KERAS_DISTRIBUTION_JOB_ADDRESSES": workers[0],
            "KERAS_DISTRIBUTION_NUM_PROCESSES": "2",
            "KERAS_DISTRIBUTION_PROCESS_ID": str(index),
        }
        for index in range(2)
    ]


def run_together(backend, folder, commands, environments):
    """Run a Python process for each command, on the CPU, and wait until all end by themselves."""
    common = {"KERAS_BACKEND": backend, "CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
    common["JAX_COMPILATION_CACHE_DIR"] = ""  # only the first process would write to it
    if backend == "jax":  # Keras would spend seconds on importing TensorFlow
        (folder / "tensorflow.py").write_text("raise ModuleNotFoundError(name='tensorflow')")
        paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
        common["PYTHONPATH"] = os.pathsep.join(paths)
    logs = [[folder / f"{name}-{n}" for name in ("stdout", "stderr")] for n in range(len(commands))]
    processes = []
    try:
        for arguments, own, (out, err) in zip(commands, environments, logs, strict=True):
            with out.open("w") as stdout, err.open("w") as stderr:
                line, environment = [sys.executable, *arguments], {**os.environ, **common, **own}
                processes.append(
                    subprocess.Popen(line, stdout=stdout, stderr=stderr, env=environment)
                )
        statuses = [process.wait(600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [
        SimpleNamespace(status=status, stdout=out.read_text(), stderr=err.read_text())
        for status, (out, err) in zip(statuses, logs, strict=True)
    ]


@pytest.fixture(scope="module", params=RECIPES)
def job(request, tmp_path_factory):
    """Gives a function that runs a job of `cases.py`, only once for all of pytest's workers."""
    if (backend := request.param) not in BACKENDS:
        pytest.skip(f"{backend} is not installed")
    recipe, base = f"{RECIPES[backend]} {FLAGS}".split(), tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def run(name):
        (folder := base / f"{backend}-{name}").mkdir(exist_ok=True)
        with (folder / "done").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, os.SEEK_END):
                environments = addresses() if name == "processes" else [{}]
                commands = [[CASES, name, folder, *recipe]] * len(environments)
                pickle.dump(run_together(backend, folder, commands, environments), file)
            file.seek(0)
            done = pickle.load(file)
        assert done[-1].status == (-signal.SIGKILL if done[1:] else 0), done[-1].stderr
        return SimpleNamespace(folder=folder, done=done)

    run.backend, run.recipe = backend, recipe
    return run


def stored(job, case, where, suffix="npz"):
    return job("processes" if "process" in where else "local").folder / f"{case}-{where}.{suffix}"


def weights_in(file):
    return keras.saving.load_model(file, compile=False).get_weights()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("where", ["devices", "process-0", "process-1"])
def test_weights_and_logs_match_one_device(job, where, model):
    """So replicas also draw different latents, moves and dropout: one device's rows all differ."""
    found, expected = (dict(np.load(stored(job, model, name))) for name in (where, "one"))
    assert found.keys() == expected.keys()
    for name in expected:
        close(found[name], expected[name], 1e-5)
    if where != "process-1":
        for number, saved in enumerate(weights_in(stored(job, model, where, "keras"))):
            close(saved, expected[f"weight {number}"], 1e-5)


@pytest.mark.parametrize("where", ["devices", "process-0"])
def test_replicas_draw_different_noise_in_any_layer(job, where):
    drawn = 2000 * np.load(stored(job, "noise", where))["weight 0"].reshape(2, 64)
    assert (drawn.std(axis=1) > 0.5).all() and abs(np.corrcoef(drawn)[0, 1]) < 0.4


@pytest.mark.parametrize("model", ["gan", "translator"])
def test_each_device_does_a_part_of_the_work(job, model):
    if job.backend != "jax":
        pytest.skip("replicas that each took every row would not match one device")
    one, two = (float(stored(job, model, name, "txt").read_text()) for name in ("one", "devices"))
    assert two / one < 0.75  # not a half, as tiny models spend much on drawing noise


def test_the_online_rule_says_that_it_is_not_shared(job):
    assert "do not speed it up" in job("processes").done[0].stderr


def test_processes_refuse_to_resume_from_different_epochs(job):
    for done in job("processes").done:
        assert "would start from different epochs" in done.stderr and "status 2" in done.stderr


def test_a_killed_run_resumes_to_the_unbroken_one_and_one_process_writes(job, tmp_path):
    whole, broken = job("local"), job("processes")
    assert broken.done[0].status != 0 and not (broken.folder / "run-1").exists()
    first, second = (shutil.copytree(broken.folder / "run-0", tmp_path / n) for n in "ab")
    command = ["-m", "keras_attn_recipes", *job.recipe, "--distribute", "--resume", "--out"]
    done = run_together(job.backend, tmp_path, [[*command, first], [*command, second]], addresses())
    for own in done:
        assert own.status == 0, own.stderr
        assert "resuming after epoch 1" in own.stderr and "in 2 processes" in own.stderr
    assert contents(second) == contents(broken.folder / "run-0") and not done[1].stdout
    assert contents(first).keys() == contents(whole.folder / "run").keys()
    assert json.loads(done[0].stdout) == pytest.approx(json.loads(whole.done[0].stdout), 1e-4)
    folders = first, whole.folder / "run"
    close(*(np.loadtxt(f / "history.csv", delimiter=",", skiprows=1) for f in folders), 1e-4)
    for pair in zip(*(weights_in(folder / "model.keras") for folder in folders), strict=True):
        close(*pair, 1e-4)


def test_the_manuals_commands_start_a_cluster(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manual_files()
    alone, *blocks = shell_blocks(Path(__file__).parents[2] / "docs/distributing.md")
    [block] = [text for text in blocks if f"KERAS_BACKEND={job.backend}" in text]
    for number, own in enumerate(json.loads(addresses()[0]["TF_CONFIG"])["cluster"]["worker"], 1):
        block = block.replace(f"10.0.0.{number}:2222", own)
    second = block.replace("_ID=0", "_ID=1").replace('"index": 0', '"index": 1')
    program = f"exec {sys.executable} -m keras_attn_recipes"
    shell = "import os, sys; os.execvp('bash', ['bash', '-c', sys.argv[1]])"
    for recipe, scripts in {"translate": [alone], "gan": [block, second]}.items():
        lines = [f"{x.strip().replace('keras-attn', program)} {SMALL[recipe]}" for x in scripts]
        commands = [["-c", shell, line] for line in lines]
        for done in run_together(job.backend, tmp_path, commands, [{}] * len(lines)):
            assert done.status == 0, done.stderr
            assert ("in 2 processes" in done.stderr) == (recipe == "gan")
