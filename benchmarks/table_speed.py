"""Reading a million rows beside `pandas.read_csv`, and how the time grows with the columns.

    python benchmarks/table_speed.py

Each reading has a new process. Its memory is how far the peak rises above that after importing.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from harness import apart

ROWS, REPEATS = 1_000_000, 3


def write_tables(folder: Path) -> Iterator[Path]:
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.normal(50, 10, (ROWS, 10)).round(4)).add_prefix("x")
    numbers.to_csv(file := folder / "numbers.csv", index=False)
    yield file
    towns = [f"town number {number}" for number in range(40)]
    mixed = numbers.iloc[:, :4].mask(random.random((ROWS, 4)) < 0.05)
    mixed["visits"] = random.poisson(20, ROWS)
    mixed["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(mixed["visits"] * 37, "D")
    for name in ("home", "work", "birth"):
        mixed[name] = random.choice(towns, ROWS)
    mixed.to_csv(file := folder / "mixed.csv", index=False)
    yield file


def read(how: str, file: str) -> list[float]:
    """Give the seconds, and the memory as a multiple of the file's size."""
    import keras_attn as ka

    readers: dict[str, Any] = {
        "pandas.read_csv": pd.read_csv,
        "read_frame": ka.data.read_frame,
        "Reader": ka.data.Reader(types={}),
    }
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of importing
    before, began = _peak(), time.perf_counter()
    readers[how](file)
    return [time.perf_counter() - began, (_peak() - before) / Path(file).stat().st_size]


def read_as_input(file: str) -> float:
    """Give the seconds to match a table's columns with a model's, and to read them."""
    import keras_attn as ka

    schema = ka.data.Schema()
    reader = ka.data.Reader(
        kind="numbers", columns=ka.data.Reader(schema=schema)(file).columns, schema=schema
    )
    began = time.perf_counter()
    reader(file)
    return time.perf_counter() - began


def _peak() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def main() -> None:
    with TemporaryDirectory() as folder:
        for file in write_tables(Path(folder)):
            print(f"{file.name}, {file.stat().st_size / 1e6:.0f} MB")
            names = ("pandas.read_csv", "read_frame", "Reader")
            runs = [[apart("", read, name, file) for name in names] for _ in range(REPEATS)]
            found = np.median(runs, axis=0)
            for name, (seconds, memory) in zip(names, found, strict=True):
                ratio = seconds / found[0, 0]
                print(f"  {name}: {seconds:.2f} s, {ratio:.2f} x pandas, {memory:.1f} x the file")
        for width in (500, 5000):
            wide = pd.DataFrame(np.random.default_rng(0).random((200, width)).round(4))
            wide.add_prefix("x").to_csv(file := Path(folder, "wide.csv"), index=False)
            seconds = median(apart("", read_as_input, file) for _ in range(REPEATS))
            print(f"{width:,} columns of 200 rows: {seconds:.2f} s")


if __name__ == "__main__":
    main()
