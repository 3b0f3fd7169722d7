"""A whole run of a recipe on usual data and on ten times as much: its time and its peak memory."""

import os
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from attention_speed import resident_peak
from harness import Figure, Setup, apart, compare
from made_up import sentences, write_lines, write_photos

# The networks are narrow, so that they hide no cost of the data's.
RUNS = {
    "translate": (20_000, "pairs", "--data texts.txt texts.txt --units 16 --epochs 1"),
    "som": (100_000, "rows", "--data table.csv"),
    "gan": (
        5_000,
        "images",
        "--data photos --discriminator plain --features none --filters 2 --epochs 1"
        " --least-batches 1",
    ),
}


def write_files(recipe: str, count: int) -> None:
    if recipe == "translate":
        write_lines(Path("texts.txt"), sentences(count))
    elif recipe == "som":
        np.savetxt("table.csv", 100 * np.random.default_rng(0).random((count, 10)), "%.4f", ",")
    else:
        write_photos(Path("photos"), count, 64, 64)


def run(recipe: str, count: int) -> list[float]:
    """Give the seconds and the process's peak megabytes. Both include loading the backend."""
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files(recipe, count)
        began = time.perf_counter()
        from keras_attn_recipes import command

        with redirect_stdout(StringIO()):
            command.main([recipe, *RUNS[recipe][2].split()])
        return [time.perf_counter() - began, resident_peak() / 1e6]


def growth(setup: Setup) -> Iterator[Figure]:
    backend = setup.backends[0]
    for recipe, (count, things, _) in RUNS.items():
        usual, large = (apart(backend, run, recipe, count * factor) for factor in (1, 10))
        for unit, less, more in zip(("s", "peak MB"), usual, large, strict=True):
            case = f"`{recipe}` on {10 * count:,} {things}, {unit}"
            yield compare(case, f"itself on {count:,}", backend, more, less)
