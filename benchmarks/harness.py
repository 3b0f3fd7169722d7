"""What the speed benchmarks share: their settings, their figures, and a new process for each."""

import inspect
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

# What the recipes set for themselves. Every peer gets it too.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
if not shutil.which("nvidia-smi"):
    ALLOCATOR["MALLOC_ARENA_MAX"] = "1"
BACKENDS = {"jax": "JAX", "tensorflow": "TensorFlow", "torch": "PyTorch"}


@dataclass(frozen=True)
class Setup:
    backends: tuple[str, ...] = tuple(filter(find_spec, BACKENDS))
    """By default, all that are installed."""
    generated: bool = False
    """Make up data of the real sets' shapes, and need no files."""
    multi30k: Path = Path(os.environ.get("KERAS_ATTN_DATA", "data"), "multi30k", "tok")
    """Multi30k's tokenized files."""
    sst2: Path = Path(os.environ.get("KERAS_ATTN_DATA", "data"), "sst2", "stsa.binary.train")
    """SST-2's training sentences."""
    fashion_mnist: Path = Path("/usr/share/datasets/fashion-mnist")
    """Fashion-MNIST's files. This is where Debian's dataset-fashion-mnist puts them."""
    joeynmt: Path = Path(".venv-joeynmt/bin/python")
    """A Python that has JoeyNMT, which needs older libraries than ours."""
    out: Path = Path("runs/bench")
    """Gets the figures, speed.md and speed.png, and keeps the translator that is searched."""


@dataclass
class Figure:
    """One cell of the table. `gain` is how many times better than the peer, if it is charted."""

    case: str
    peer: str
    column: str  # the backend
    text: str
    gain: float | None = None


class Unmeasured(Exception):
    """A peer or a data set is missing, or a run has failed. The table says so."""


def compare(
    case: str, peer: str, backend: str, ours: float, theirs: float | Unmeasured, better: str = ""
) -> Figure:
    """Put our figure beside the peer's. It is charted if `better` is "less" or "more"."""
    if isinstance(theirs, Unmeasured):
        return Figure(case, peer, backend, f"{digits(ours)}; peer unmeasured: {theirs}")
    ratio = ours / theirs
    shown = f"{ratio:.2f}" if 0.1 <= ratio < 10 else f"{ratio:.2g}" if ratio < 1 else f"{ratio:.0f}"
    text = f"{digits(ours)} / {digits(theirs)} = **{shown}**"
    return Figure(case, peer, backend, text, {"less": 1 / ratio, "more": ratio}.get(better))


def digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def attempt(measure: Callable[[], Sequence[float]], count: int) -> Sequence[Any]:
    """Give a peer's `count` figures, or in place of each the reason why there is none."""
    try:
        return measure()
    except Unmeasured as reason:
        return [reason] * count


def require(*needs: str | Path) -> None:
    """Check that modules are installed and that files exist."""
    for need in needs:
        if not (need.exists() if isinstance(need, Path) else find_spec(need)):
            raise Unmeasured(f"{Path(need).name} is missing")


def output_of(*command: Any, **environment: str) -> str:
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **ALLOCATOR, **environment}
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=environment)
    if done.returncode:
        print(done.stderr[-3000:], file=sys.stderr)
        raise Unmeasured(f"it failed with status {done.returncode}")
    return done.stderr + done.stdout


def apart(backend: str, function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """Call a function in a new process, as each has one backend. Paths arrive as strings."""
    call = [Path(inspect.getfile(function)).stem, function.__name__, arguments]
    command = sys.executable, __file__, json.dumps(call, default=str)
    return json.loads(output_of(*command, KERAS_BACKEND=backend, **environment).splitlines()[-1])


def seconds(function: Callable[[], Any]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def in_turns(*functions: Callable[[], Any], budget: float) -> list[float]:
    """Warm up, then take turns at least thrice and for `budget` seconds. Gives the medians."""
    for function in functions:
        function()
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < budget:
        rounds.append([*map(seconds, functions)])
    return [median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    module, name, given = json.loads(sys.argv[1])
    print(json.dumps(getattr(import_module(module), name)(*given)))
