"""Time and quality of a 20x20 map of Fashion-MNIST, beside fastersom's and MiniSom's.

    pip install fastersom minisom
    python benchmarks/som_speed.py

Each trainer runs 10 epochs in a new process, so compiling is timed and importing is not. The same
NumPy code measures every codebook. MiniSom would take many minutes, so its time is extrapolated
from 3,000 steps. Run this on an idle machine.
"""

import gzip
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tyro

SIDE, EPOCHS, MINISOM_STEPS = 20, 10, 3000
Trainer = Callable[[np.ndarray], np.ndarray]


@dataclass
class Options:
    data: Path = Path("/usr/share/datasets/fashion-mnist")
    """Fashion-MNIST's files. This is where Debian's dataset-fashion-mnist puts them."""
    backends: tuple[str, ...] = ("tensorflow", "jax", "torch")
    repeats: int = 3
    """Each time is the median of this many runs, taken in turns."""


def ours(subsample: bool) -> Trainer:
    import keras_attn as ka

    def train(x: np.ndarray) -> np.ndarray:
        som = ka.SOM((SIDE, SIDE), subsample=subsample, seed=0)
        som.compile()
        som.fit(x, epochs=EPOCHS, verbose=0)
        return som.codebook

    return train


def fastersom() -> Trainer:
    from fastersom import BatchSOM

    return lambda x: BatchSOM(SIDE, SIDE, EPOCHS, random_state=0).fit(x).weights_


def minisom() -> Trainer:
    from minisom import MiniSom

    def train(x: np.ndarray) -> np.ndarray:
        som = MiniSom(SIDE, SIDE, x.shape[1], sigma=4, random_seed=0)
        som.train(x, MINISOM_STEPS, random_order=True)
        return som.get_weights()

    return train


TRAINERS: dict[str, Callable[[], Trainer]] = {
    "fastersom": fastersom,
    "minisom": minisom,
    "sampled": lambda: ours(subsample=True),
    "whole": lambda: ours(subsample=False),
}


def errors(x: np.ndarray, codebook: np.ndarray) -> list[float]:
    """Give the quantization error, and the topographic error with 8 neighbours."""
    w = np.asarray(codebook, "float32").reshape(SIDE * SIDE, -1)
    first, second = np.argpartition((w * w).sum(1) - 2 * x @ w.T, (0, 1), axis=1)[:, :2].T
    apart = np.abs(np.subtract(np.divmod(first, SIDE), np.divmod(second, SIDE))).max(axis=0)
    return [float(np.linalg.norm(x - w[first], axis=1).mean()), float((apart > 1).mean())]


def run_here(trainer: str, images: Path) -> list[float]:
    pixels = np.frombuffer(gzip.decompress(images.read_bytes()), "uint8", offset=16)
    x, train = pixels.reshape(-1, 784) / np.float32(255), TRAINERS[trainer]()
    began = time.perf_counter()
    codebook = train(x)
    seconds = time.perf_counter() - began
    if trainer == "minisom":
        seconds *= EPOCHS * len(x) / MINISOM_STEPS
    return [seconds, *errors(x, codebook)]


def main(options: Options) -> None:
    images = options.data / "train-images-idx3-ubyte.gz"
    missing = [name for name in ("fastersom", "minisom") if not find_spec(name)]
    if missing or not images.is_file():
        sys.exit(f"Missing: {', '.join(missing) or images}. See --help.")
    contenders = {"fastersom": ("fastersom", ""), "MiniSom, 3,000 steps": ("minisom", "")}
    for backend in options.backends:
        contenders[f"keras-attn, {backend}"] = ("sampled", backend)
        contenders[f"keras-attn, {backend}, `subsample=False`"] = ("whole", backend)
    runs: dict[str, list[list[float]]] = {name: [] for name in contenders}
    for repeat in range(options.repeats):
        for name, (trainer, backend) in contenders.items():
            if repeat == 0 or trainer != "minisom":
                output = subprocess.check_output(
                    [sys.executable, __file__, "--run-here", trainer, str(images)],
                    env={**os.environ, "KERAS_BACKEND": backend, "TF_CPP_MIN_LOG_LEVEL": "3"},
                )
                runs[name].append(json.loads(output))
    medians = {name: [*map(statistics.median, zip(*r, strict=True))] for name, r in runs.items()}
    print("| trainer | seconds | of fastersom's | quantization error | topographic error |")
    print("| --- | --- | --- | --- | --- |")
    for name, (seconds, quantization, topographic) in medians.items():
        ratio = seconds / medians["fastersom"][0]
        print(
            f"| {name} | {seconds:,.1f} | {ratio:,.2f} | {quantization:.3f} | {topographic:.3f} |"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run-here"]:
        print(json.dumps(run_here(sys.argv[2], Path(sys.argv[3]))))
    else:
        main(tyro.cli(Options, description=__doc__))
