"""Trains every recipe's default model for a few steps, in float32 and in mixed_bfloat16.

    python benchmarks/gpu_check.py --backends jax tensorflow torch

It finds crashes before anything is timed. The recipes run side by side on made-up files, and those
that have not ended within the time are listed as such. It exits with 1 if any has failed.
"""

import math
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import tyro
from harness import apart
from recipe_speed import FLAGS, write_files

PRECISIONS = ("float32", "mixed_bfloat16")
SHORTER = {"memory": "--steps 3 --length 4", "pix2pix": "--limit 6", "forecast": "--steps 3"}


class Trained(BaseException):
    """Ends a recipe before its report."""


def train(recipe: str) -> None:
    """Run one recipe in each precision, in the current folder."""
    from keras_attn_recipes import command
    from keras_attn_recipes._runner.recipe import Recipe

    import keras

    def leave(recipe: Recipe, checkpoint: Any, *_: object) -> None:
        assert all(map(math.isfinite, checkpoint.history[0].values())), checkpoint.history
        raise Trained

    # Of a flag that is given twice, the later counts.
    line = f"{FLAGS[recipe]} {SHORTER.get(recipe, '--limit 128')}"
    line += " --least-batches 3" * ("--least-batches" in line)
    line += f" --cache cache-{keras.backend.backend()}" * ("--cache" in line)
    for precision in PRECISIONS:
        # A plain map is always in float32, so its autoencoder takes the other turn.
        flags = f"{line} --autoencoder" if recipe == "som" and precision != "float32" else line
        flags += f" --epochs 1 --precision {precision}"
        flags += f" --out {keras.backend.backend()}-{recipe}-{precision}"
        try:
            with patch.object(Recipe, "_finish_training", leave):
                command.main([recipe, *flags.split()])
        except Trained:
            continue


def check(folder: str, out: Path, deadline: float, job: tuple[str, str]) -> str:
    recipe, backend = job
    if (left := deadline - time.monotonic()) <= 0:
        return "not started"
    here = str(Path(__file__).resolve().parent)
    code = (
        f"import sys; sys.path.insert(0, {here!r}); import gpu_check; gpu_check.train({recipe!r})"
    )
    log = out / f"check-{backend}-{recipe}.log"
    with log.open("w") as stream:
        try:
            done = subprocess.run(
                [sys.executable, "-c", code],
                cwd=folder,
                env={**os.environ, "KERAS_BACKEND": backend, "OMP_NUM_THREADS": "1"},
                stdout=stream,
                stderr=stream,
                timeout=left,
            )
        except subprocess.TimeoutExpired:
            return "not finished"
    return f"FAILED, see {log}" if done.returncode else "trains"


def main(
    backends: tuple[str, ...] = ("jax", "tensorflow", "torch"),
    seconds: float = 180,
    out: Path = Path("runs/bench-gpu"),
) -> None:
    """Print whether each recipe trains on each backend.

    Args:
        backends: Those to try.
        seconds: The time for all of them together.
        out: Gets a log for each.
    """
    deadline, jobs, has_failed = time.monotonic() + seconds, [*product(FLAGS, backends)], False
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        apart(backends[-1], write_files, folder)
        results = pool.map(partial(check, folder, out, deadline), jobs)
        for (recipe, backend), result in zip(jobs, results, strict=True):
            print(f"{recipe:<16}{backend:<12}{result}", flush=True)
            has_failed |= result.startswith("FAILED")
    sys.exit(has_failed)


if __name__ == "__main__":
    tyro.cli(main)
