"""Runs recipes in processes that are killed: `killing.py whole|broken NAME...`.

Each run is a fork of this process, so that the backend is imported once.
"""

import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from keras_attn_recipes import command
from keras_attn_recipes._runner import training
from keras_attn_recipes._runner.recipe import Recipe

from tiny_runs import RUNS


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def amid_the_second_epoch():
    def end_batch(self, batch, logs=None):
        if self.title.startswith("epoch 2"):
            die()

    training.Progress.on_train_batch_end = end_batch


def while_saving(name):
    """Die with half of a file written."""

    def arrange():
        replace = Path.replace

        def replace_or_die(partial, whole):
            if Path(whole).name == name:
                os.truncate(partial, partial.stat().st_size // 2)
                die()
            return replace(partial, whole)

        Path.replace = replace_or_die

    return arrange


def run(line, arrange=None):
    if not (child := os.fork()):
        Recipe._finish_training = lambda *_: os._exit(0)  # the report is not at stake
        if arrange:
            arrange()
        command.main(line.split())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (-signal.SIGKILL if arrange else 0), (line, status)


if __name__ == "__main__":
    if find_spec("tensorflow"):
        import_module("tensorflow")  # which Keras would do in each fork, on any backend
    kind, *names = sys.argv[1:]
    for name in names:
        line = f"{RUNS[name]} --epochs 3 --seed 3 --out {kind}/{name.replace(' ', '-')}"
        if kind == "broken":
            run(line, amid_the_second_epoch)
            line += " --resume"
            run(line, while_saving("checkpoint-3.keras"))
        run(line)
