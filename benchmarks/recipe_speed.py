"""For each recipe's default model: the share of a step that its data take, and its compilations.

Each runs for two short epochs on made-up files. JAX is the backend, since it compiles every shape
and has the shortest steps.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from functools import wraps
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import Figure, Setup, apart, digits, require, seconds
from made_up import sentences, write_lines, write_photos

FEW = "--least-batches 10"
FLAGS = {
    "translate": "--data texts.txt texts.txt",
    "language-model": "--data texts.txt",
    "classify": "--data classes.txt",
    "tag": "--data tags.tsv",
    "memory": "--steps 30",
    "forecast": "--steps 30",
    "som": "--data table.csv --shape 20x20",
    "gan": f"--data digits {FEW}",
    "cgan": f"--data digits {FEW}",
    "vae": f"--data digits {FEW}",
    "pix2pix": f"--data pairs {FEW} --discriminator plain --features none",
    "text-to-image": f"--data digits {FEW}",
    "glimpse": "--data digits --task cluttered",
    "caption": "--data captions.csv --backbone backbone.keras --cache cache",
}


def write_files(name: str) -> None:
    import keras

    os.chdir(name)
    texts = sentences(2000)
    write_lines(Path("texts.txt"), texts)
    write_lines(Path("classes.txt"), [f"{'ab'[len(text) % 2]} {text}" for text in texts])
    write_lines(Path("tags.tsv"), ["".join(f"{w}\tt{w[1]}\n" for w in t.split()) for t in texts])
    np.savetxt("table.csv", np.random.default_rng(0).random((20_000, 50)), "%.3f", ",")
    write_photos(Path("pairs"), 40, 256, 128)
    photos = write_photos(Path("digits"), 1000, 28, 28)
    rows = [f"{photo},{text}" for photo, text in zip(photos, texts, strict=False)]
    write_lines(Path("captions.csv"), ["image,caption", *rows])
    images = keras.Input((28, 28, 3))  # it gives a grid like ResNet-50's
    keras.Model(images, keras.layers.Conv2D(2048, 4, 4)(images)).save("backbone.keras")


def watch(folder: str, recipe: str) -> None:
    """Run a recipe, and leave it when its second epoch ends."""
    from keras_attn_recipes import command

    import jax
    import keras

    from keras_attn import SOM
    from keras_attn.models.som.inputs import scale_blocks

    marks: dict[str, float] = {}
    compilations, counts = [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event.endswith("backend_compile_duration"))
    )

    class Watcher(keras.callbacks.Callback):
        async_safe = True

        def __init__(self, data: Iterator[Any]) -> None:
            self.data = data

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            compilations.clear()
            marks["began"] = time.perf_counter()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            marks.update(ended=time.perf_counter(), steps=batch + 1)

        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            counts.append(sum(compilations))
            if epoch:
                making = seconds(lambda: [next(self.data) for _ in range(int(marks["steps"]))])
                taken = marks["ended"] - marks["began"]
                print(json.dumps([1e3 * taken / marks["steps"], making / taken, *counts]))
                sys.exit()

    def watched(fit: Any, batches: Any) -> Any:
        @wraps(fit)  # our models read the signature of Keras' `fit`
        def run(model: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
            call = signature(fit).bind(model, x, *args, **kwargs)
            call.arguments["callbacks"].append(Watcher(batches(model, x)))
            return fit(*call.args, **call.kwargs)

        return run

    keras.Model.fit = watched(keras.Model.fit, lambda model, x: iter(x))
    SOM.fit = watched(  # type: ignore[method-assign]
        SOM.fit,
        lambda som, x: scale_blocks(som._rows(x).blocks(som._block_size), som._scaler(), None),
    )
    os.chdir(folder)
    command.main([recipe, *FLAGS[recipe].split(), "--epochs", "2"])


def recipes(setup: Setup) -> Iterator[Figure]:
    require("jax")
    with TemporaryDirectory() as folder:
        apart("jax", write_files, folder)
        for recipe in FLAGS:
            step, share, first, second = apart("jax", watch, folder, recipe)
            cells = {
                "Step, ms": digits(step),
                "Data's share": f"{share:.1%}",
                "Compilations, first epoch": first,
                "Second epoch": second,
            }
            for column, text in cells.items():
                yield Figure(f"`{recipe}`", "", column, str(text))
