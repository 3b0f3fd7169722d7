"""Data with the shapes of real sets, for timing where there are no files."""

from pathlib import Path

import numpy as np
from PIL import Image


def sentences(count: int, seed: int = 0) -> list[str]:
    """Lengths as in Multi30k, and words by Zipf's law."""
    random, shares = np.random.default_rng(seed), 1 / np.arange(1, 6001)
    lengths = 4 + random.gamma(5, 1.8, count).astype(int)
    words = random.choice(len(shares), lengths.sum(), p=shares / shares.sum())
    return [" ".join(f"w{word}" for word in own) for own in np.split(words, lengths.cumsum()[:-1])]


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_photos(folder: Path, count: int, width: int, height: int) -> list[Path]:
    """Write noise in two classes, each photo beside its caption."""
    random, files = np.random.default_rng(0), []
    for number, caption in enumerate(sentences(count)):
        files.append(file := folder / "ab"[number % 2] / f"{number}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(height, width, 3), dtype="uint8")).save(file)
        write_lines(file.with_suffix(".txt"), [caption])
    return files
