"""A 20x20 map of Fashion-MNIST: by both rules, beside fastersom, torchsom and MiniSom.

Each run has a new process, so compiling is timed and importing is not. The same NumPy code
measures every codebook.
"""

import gzip
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import Figure, Setup, apart, attempt, compare, in_turns, require

SIDE, EPOCHS, REPEATS, MINISOM_STEPS = 20, 10, 3, 3000
Trainer = Callable[[np.ndarray], tuple[np.ndarray, int]]
"""From rows to the codebook, and how many rows it was shown."""


def ours(algorithm: str = "batch", subsample: bool = True) -> Trainer:
    import keras_attn as ka

    # A backend that does not compile the online loop gets one epoch, or it would take minutes.
    is_slow = algorithm == "online" and not ka.backend.HAS_XLA
    epochs = 1 if is_slow else EPOCHS

    def train(x: np.ndarray) -> tuple[np.ndarray, int]:
        som = ka.SOM((SIDE, SIDE), algorithm=algorithm, subsample=subsample, seed=0)
        som.compile()
        som.fit(x, epochs=epochs, verbose=0)
        return som.codebook, epochs * len(x)

    return train


def fastersom() -> Trainer:
    from fastersom import BatchSOM

    return lambda x: (BatchSOM(SIDE, SIDE, EPOCHS, random_state=0).fit(x).weights_, EPOCHS * len(x))


def torchsom() -> Trainer:
    import torch
    from torchsom.core import SOM

    def train(x: np.ndarray) -> tuple[np.ndarray, int]:
        # Its default batch of 5 rows would take far longer.
        som = SOM(SIDE, SIDE, x.shape[1], epochs=EPOCHS, batch_size=1024, sigma=4, random_seed=0)
        som.initialize_weights(rows := torch.from_numpy(x).to(som.device), "random")
        som.fit(rows, verbose=False)
        return som.weights.detach().cpu().numpy(), EPOCHS * len(x)

    return train


def minisom(mode: str = "online") -> Trainer:
    from minisom import MiniSom

    def train(x: np.ndarray) -> tuple[np.ndarray, int]:
        som = MiniSom(SIDE, SIDE, x.shape[1], sigma=4, random_seed=0)
        if mode == "online":
            som.train(x, MINISOM_STEPS, random_order=True)
        else:
            som.train_batch_offline(x[:MINISOM_STEPS], 1)
        return som.get_weights(), MINISOM_STEPS

    return train


def errors(x: np.ndarray, codebook: np.ndarray) -> list[float]:
    """Give the quantization error, and the topographic error with 8 neighbours."""
    w = np.asarray(codebook, "float32").reshape(SIDE * SIDE, -1)
    first, second = np.argpartition((w * w).sum(1) - 2 * x @ w.T, (0, 1), axis=1)[:, :2].T
    gaps = np.abs(np.subtract(np.divmod(first, SIDE), np.divmod(second, SIDE))).max(axis=0)
    return [float(np.linalg.norm(x - w[first], axis=1).mean()), float((gaps > 1).mean())]


def read(images: str | None) -> np.ndarray:
    if images is None:
        random = np.random.default_rng(0)
        return np.tanh(random.random((60_000, 8), "f4") @ random.standard_normal((8, 784), "f4"))
    pixels = np.frombuffer(gzip.decompress(Path(images).read_bytes()), "uint8", offset=16)
    return pixels.reshape(-1, 784) / np.float32(255)


def run(images: str | None, trainer: str, *options: object) -> list[float]:
    """Give the seconds, the rows a second, and the two errors."""
    x, train = read(images), globals()[trainer](*options)
    began = time.perf_counter()
    codebook, rows = train(x)
    taken = time.perf_counter() - began
    return [taken, rows / taken, *errors(x, codebook)]


def exact_and_plain_times(images: str | None) -> list[float]:
    import keras

    import keras_attn as ka

    x, train = read(images), ours()

    def with_plain_products() -> None:
        with patch.object(ka.backend, "exact_einsum", keras.ops.einsum):
            train(x)

    return in_turns(partial(train, x), with_plain_products, budget=12)


def peak_gigabytes() -> float:
    """Of the whole process, less its million rows of 50 columns, for a 100x100 map."""
    import keras_attn as ka

    x = np.random.default_rng(0).standard_normal((1_000_000, 50), "float32")
    ka.SOM((100, 100), seed=0).fit(x, epochs=1, verbose=0)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - x.nbytes) / 1e9


def batch(setup: Setup) -> Iterator[Figure]:
    theirs = attempt(partial(_peer, setup, "fastersom"), 4)
    of_torchsom = attempt(partial(_peer, setup, "torchsom", repeats=1), 4)
    for backend in setup.backends:
        found = _median(setup, backend, "ours")
        yield compare("batch map, s", "fastersom", backend, found[0], theirs[0], "less")
        yield compare("its quantization error", "fastersom", backend, found[2], theirs[2])
        yield compare("its topographic error", "fastersom", backend, found[3], theirs[3])
        whole = apart(backend, run, _images(setup), "ours", "batch", False)
        yield compare("the same, `subsample=False`, s", "fastersom", backend, whole[0], theirs[0])
        yield compare("batch map again, s", "torchsom", backend, found[0], of_torchsom[0])
        yield compare("its quantization error again", "torchsom", backend, found[2], of_torchsom[2])


def exact_products(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        times = apart(backend, exact_and_plain_times, _images(setup))
        yield compare("batch map, exact products, s", "itself with plain ones", backend, *times)


def online(setup: Setup) -> Iterator[Figure]:
    theirs = attempt(partial(_peer, setup, "minisom"), 4)
    by_batch = attempt(partial(_peer, setup, "minisom", "batch"), 4)
    for backend in setup.backends:
        found = apart(backend, run, _images(setup), "ours", "online")
        yield compare("online map, rows/s", "MiniSom", backend, found[1], theirs[1], "more")
        yield compare("the same, rows/s", "MiniSom's batch mode", backend, found[1], by_batch[1])


def memory(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        peak = apart(backend, peak_gigabytes)
        yield Figure("100x100 map of a million rows, peak GB", "none", backend, f"{peak:.2f}")


def _peer(setup: Setup, name: str, *options: str, repeats: int = REPEATS) -> list[float]:
    require(name)
    return _median(setup, "", name, *options, repeats=repeats)


def _median(setup: Setup, backend: str, *trainer: str, repeats: int = REPEATS) -> list[float]:
    runs = [apart(backend, run, _images(setup), *trainer) for _ in range(repeats)]
    return np.median(runs, axis=0).tolist()


def _images(setup: Setup) -> Path | None:
    if setup.generated:
        return None
    require(file := setup.fashion_mnist / "train-images-idx3-ubyte.gz")
    return file
