"""A saved model as a long-lived worker, and as one that several threads share."""

import io
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

from keras_attn_recipes import command

import numpy as np
import pytest

import keras_attn as ka
from tiny_models import CASES, TEXTS

STORED = Path(__file__).parents[1] / "promises" / "stored"


class Flushes(io.StringIO):
    """Standard output, of which the other end of a pipe gets only what is flushed."""

    def __init__(self):
        super().__init__()
        self.parts, self.sent = Queue(), 0

    def flush(self):
        self.parts.put(self.getvalue()[self.sent :])
        self.sent = len(self.getvalue())


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Start a recipe on a stored model, with a pipe that stays open as its standard input."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])
    ends = os.pipe()
    with ThreadPoolExecutor() as pool, open(ends[0]) as source, open(ends[1], "wb", 0) as pipe:

        def start(name, flags=""):
            monkeypatch.setattr("sys.stdin", source)
            monkeypatch.setattr("sys.stdout", output := Flushes())
            line = f"{name} --model {STORED / name / 'model.keras'} --input - {flags}"
            run = pool.submit(command.main, line.split())

            def ask(text):
                pipe.write(text.encode())
                return output.parts.get(timeout=60)

            def finish(text=""):
                pipe.write(text.encode())
                pipe.close()
                return getattr(run.exception(60), "code", run.exception()), output.getvalue()

            return SimpleNamespace(ask=ask, finish=finish, send=lambda x: pipe.write(x.encode()))

        yield start


def at_once(name, flags, text, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    monkeypatch.setattr("sys.stdout", io.StringIO())
    command.main(f"{name} --model {STORED / name / 'model.keras'} --input - {flags}".split())
    return sys.stdout.getvalue()


@pytest.mark.once
@pytest.mark.parametrize(
    "name, flags, file",
    [
        ("translate", "--n-best 2 --out {}", "translations.txt"),
        ("classify", "--out {}", "predictions.csv"),
        ("tag", "", None),
        ("language-model", "--temperature 0 --max-length 4", None),
        ("text-to-image", "--count 2 --out {}", "latents.npy"),
    ],
)
def test_each_line_is_answered_before_the_next_comes(worker, name, flags, file, monkeypatch):
    running = worker(name, flags.format("a"))
    answers = [running.ask(f"{text}\r\n") for text in TEXTS[:2]]
    status, printed = running.finish(TEXTS[2])
    assert all(answers) and status is None
    expected = at_once(name, flags.format("b"), "\n".join(TEXTS[:3]), monkeypatch)
    assert printed == expected.replace("b/generated", "a/generated")
    assert not file or Path("a", file).read_bytes() == Path("b", file).read_bytes()


@pytest.mark.once
def test_a_bad_line_does_not_end_a_worker(worker, capsys, monkeypatch):
    monkeypatch.setattr(ka.limits, "SOURCE_TOKENS", 4)
    running = worker("translate", "--beam-size 1")
    assert running.ask("the film\n").count("\n") == 1 and running.ask("a b c d e\n") == "\n"
    status, printed = running.finish("the film\n")
    first, _, last = printed.splitlines()
    assert status == 2 and first == last and "line 2: " in capsys.readouterr().err


@pytest.mark.once
def test_a_table_in_a_pipe_is_read_whole(worker):
    running = worker("classify", "--text review")
    running.send('id,review\n1,"the film')
    time.sleep(0.3)
    status, printed = running.finish('\nwas dull"\n2,a fine cast\n')
    assert status is None and printed.count("\n") == 2


@pytest.mark.parametrize("name", ["language_model", "gan"])
def test_threads_share_a_model(name):
    case = CASES[name]
    model = case.make()
    model.build(None)
    with ThreadPoolExecutor(4) as pool:
        found = [*pool.map(case.use, [model] * 8)]
    expected = case.use(model)
    assert all(np.array_equal(own, expected) for own in found)
