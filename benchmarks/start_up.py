"""How long `keras-attn translate` takes to finish its first step on JAX, twice in a row.

    python benchmarks/start_up.py [FLAGS OF THE RECIPE]

The first run has an empty compilation cache, and the second has what the first left in it.
"""

import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import EntryPoint
from tempfile import TemporaryDirectory

from harness import apart


def first_step(began: float, flags: list[str]) -> None:
    from keras_attn_recipes import command

    def stop(_: object, batch: int, logs: dict[str, float]) -> None:
        float(logs["loss"])
        print(time.time() - began, flush=True)
        os._exit(0)

    def load(recipe: EntryPoint) -> Callable[[], None]:
        """Let the command import Keras, as it does for a user, and only then step in."""
        main = usual(recipe)
        training = sys.modules["keras_attn_recipes._runner.training"]
        training.Progress.on_train_batch_end = stop
        return main

    usual, command._load = command._load, load  # type: ignore[assignment]
    command.main(["translate", *flags])


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        first, second = (
            apart(
                "jax", first_step, time.time(), [*sys.argv[1:], "--out", f"{home}/{run}"], HOME=home
            )
            for run in (1, 2)
        )
    print(f"first run {first:.1f} s, second run {second:.1f} s: {second / first:.2f} of the first")
