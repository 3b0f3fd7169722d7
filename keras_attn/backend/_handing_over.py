"""Doing on TensorFlow what only its exporters can, whatever backend this process has."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras

from keras_attn.errors import InputError

_REFUSED = 2


def call_on_tensorflow(function: Callable[..., None], model: keras.Model, *arguments: Any) -> None:
    """Do `function(model, *arguments)`, on another backend in a process of its own."""
    if keras.backend.backend() == "tensorflow":
        return function(model, *arguments)
    # With no card, since this process may hold all of its memory.
    settings = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.keras"))
        done = subprocess.run(
            [sys.executable, "-c", f"from {__name__} import _serve; _serve()"],
            input=pickle.dumps((function, path, arguments)),
            capture_output=True,
            env={**os.environ, **settings, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
    report = done.stderr.decode(errors="replace").strip()
    if done.returncode == _REFUSED:
        raise InputError(report.rpartition("\n")[2])
    if done.returncode:
        raise RuntimeError(f"The export failed on TensorFlow:\n{report}")


def _serve() -> None:
    function, path, arguments = pickle.load(sys.stdin.buffer)
    try:
        try:
            model = keras.saving.load_model(path, compile=False)
        except (TypeError, ValueError) as error:
            raise InputError(
                "The model has code of your own, which another process cannot load. Export it "
                "from a program that defines that code and has KERAS_BACKEND=tensorflow."
            ) from error
        function(model, *arguments)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(_REFUSED)
