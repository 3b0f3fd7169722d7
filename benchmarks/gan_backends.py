"""The time of a training step of each GAN recipe on each backend, with the recipes' defaults.

    python benchmarks/gan_backends.py --data DATA

Each step is the recipe's own, on its real data, and the median counts. The machine should be idle.
"""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from harness import BACKENDS, apart, in_turns

_BIRDS = "gan --data DATA/cub_birds/images/017.Cardinal"
RUNS = {
    "digits": "cgan --data DATA/mnist --limit 1000",
    "plain": f"{_BIRDS} --discriminator plain",
    "photos": f"{_BIRDS} --perceptual-weight 0",
    "reconstruction": _BIRDS,
    "facades": "pix2pix --data DATA/facades/val",
    "sentences": "text-to-image --data DATA/cub_birds --limit 64",
}


class Timed(BaseException):
    """Ends a recipe's run, with the seconds of its step."""


def step_times(data: str, names: list[str], budget: float) -> dict[str, float]:
    from keras_attn_recipes import _onednn, command  # noqa: F401
    from keras_attn_recipes._runner.recipe import Recipe

    found: dict[str, float] = {}

    def time_steps(recipe: Recipe, batches: Any, *_: Any, **__: Any) -> None:
        batch = batches[0] if isinstance(batches[0], tuple) else (batches[0],)
        (found[name],) = in_turns(lambda: recipe.model.train_on_batch(*batch), budget=budget)
        raise Timed

    Recipe.fit = time_steps  # type: ignore[method-assign, assignment]
    for name in names:
        with TemporaryDirectory() as folder, suppress(Timed):
            line = [word.replace("DATA", data) for word in RUNS[name].split()]
            command.main([*line, "--features", "none", "--out", folder])
    return found


def main(
    data: Path,
    only: tuple[str, ...] = tuple(RUNS),
    backends: tuple[str, ...] = tuple(BACKENDS),
    seconds: float = 4.0,
) -> None:
    """Print each step's milliseconds, and the slowest backend's as a multiple of the fastest's.

    Args:
        data: The folder of the data sets, as for `KERAS_ATTN_DATA`.
        only: Some runs, if not all.
        backends: Some backends, if not all.
        seconds: For how long each step is repeated.
    """
    times = {}
    for backend in backends:
        times[backend] = apart(backend, step_times, data, only, seconds)
        print(backend, times[backend], file=sys.stderr)
    print(f"| Run | {' | '.join(BACKENDS[x] for x in backends)} | Slowest / fastest |")
    print("| --- " * (2 + len(backends)) + "|")
    for name in only:
        row = [1000 * times[backend][name] for backend in backends]
        print(f"| {name} | {' | '.join(f'{x:,.0f}' for x in row)} | {max(row) / min(row):.2f} |")


if __name__ == "__main__":
    tyro.cli(main)
