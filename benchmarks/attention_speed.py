"""A training step of our attention layers, beside Keras' own and as sequences grow."""

import ctypes
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Figure, Setup, apart, compare, in_turns

WIDTH, HEADS = 256, 4
LENGTHS, WINDOWED = (128, 512, 2048), (1024, 4096, 16384)
# For measuring memory: glibc hands back every large block at once, and oneDNN keeps no pool.
UNCACHED = {
    "MALLOC_MMAP_MAX_": "65536",
    "MALLOC_MMAP_THRESHOLD_": "65536",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}


def on_gpu() -> bool:
    import keras_attn as ka

    return ka.backend.device_name() != "CPU"


def training_step(
    layer: Callable[[Any], Any], batch: int, length: int, padded: bool = False
) -> Callable[[], Any]:
    """Give a step of SGD on a sequence that attends to itself, with the data on the device."""
    import keras

    x = np.random.default_rng(0).standard_normal((batch, length, WIDTH), "float32")
    inputs = keras.Input(x.shape[1:])
    if padded:
        x[np.arange(length) >= np.linspace(length, length // 2, batch)[:, None]] = 0
    attended = layer(keras.layers.Masking()(inputs) if padded else inputs)
    model = keras.Model(inputs, keras.ops.mean(attended, axis=1))
    model.compile("sgd", "mse")
    data = [keras.ops.convert_to_tensor(part) for part in (x, x[:, 0])]
    return lambda: model.train_on_batch(*data)


def time_multi_head() -> dict[str, list[float]]:
    import keras

    import keras_attn as ka

    def peer(x: Any) -> Any:
        return keras.layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x)

    # A GPU needs far more work to be busy, and its fused kernels are for 16 bits.
    tokens, policy, budget = (2**17, "mixed_bfloat16", 0.5) if on_gpu() else (2**12, "float32", 12)
    keras.config.set_dtype_policy(policy)
    times = {}
    for padded in (False, True):
        for length in LENGTHS:
            layers = ka.MultiHead(HEADS), peer
            steps = [training_step(layer, tokens // length, length, padded) for layer in layers]
            times[f"length {length:,}" + ", padded" * padded] = in_turns(*steps, budget=budget)
    return times


def concat_steps() -> list[Callable[[], Any]]:
    import keras

    import keras_attn as ka

    def peer(x: Any) -> Any:  # with the two projections, which Keras' layer leaves to its user
        query, key = (keras.layers.Dense(WIDTH, use_bias=False)(x) for _ in range(2))
        return keras.layers.AdditiveAttention()([query, x, key])

    return [training_step(layer, 8, 512) for layer in (ka.BahdanauAttention(WIDTH), peer)]


def window_steps(alignment: str) -> list[Callable[[], Any]]:
    import keras_attn as ka

    batch = 16 if on_gpu() else 1
    return [training_step(ka.Attention("general", alignment), batch, n) for n in WINDOWED]


def times_of(name: str, *arguments: str) -> list[float]:
    return in_turns(*globals()[name](*arguments), budget=0.5 if on_gpu() else 2)


def peaks_of(name: str, *arguments: str) -> list[float]:
    """Give the megabytes that each step takes. They must come in rising order of need."""
    return [peak_bytes(step) / 1e6 for step in globals()[name](*arguments)]


def peak_bytes(step: Callable[[], Any]) -> float:
    import keras

    step()
    if not on_gpu():
        time.sleep(0.5)  # a backend may free its buffers late
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
        before = resident_peak()
        step()
        return resident_peak() - before
    module = __import__(name := keras.backend.backend())
    if name == "torch":
        return module.cuda.max_memory_allocated() - module.cuda.memory_allocated()
    if name == "jax":
        found = module.devices()[0].memory_stats()
        return found["peak_bytes_in_use"] - found["bytes_in_use"]
    found = module.config.experimental.get_memory_info("GPU:0")
    return found["peak"] - found["current"]


def resident_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def multi_head(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        for case, (ours, theirs) in apart(backend, time_multi_head).items():
            case = f"`MultiHead`, {case}, ms"
            yield compare(case, "`MultiHeadAttention`", backend, 1e3 * ours, 1e3 * theirs, "less")


def concat(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        for unit, (ours, theirs) in _time_and_memory(backend, "concat_steps").items():
            case = f"concat score, {unit}"
            yield compare(case, "`AdditiveAttention`", backend, ours, theirs, "less")


def windows(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        for alignment in ("local_m", "local_p"):
            for unit, found in _time_and_memory(backend, "window_steps", alignment).items():
                for length, figure in zip(WINDOWED[1:], found[1:], strict=True):
                    case = f"`{alignment}`, length {length:,}, {unit}"
                    yield compare(case, f"itself at {WINDOWED[0]:,}", backend, figure, found[0])


def _time_and_memory(backend: str, *steps: str) -> dict[str, list[float]]:
    return {
        "ms": [1e3 * taken for taken in apart(backend, times_of, *steps)],
        "peak MB": apart(backend, peaks_of, *steps, **UNCACHED),
    }
