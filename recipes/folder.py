"""The folder that a run writes to. No file in it is ever half written or silently replaced."""

import csv
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from keras_attn import InputError
from keras_attn.distributing import check_same, is_first

Row = dict[str, float]
CHECKSUM = "crc32:"  # starts a setting that stands for data


class RunFolder:
    """Where one run's files go. Nothing is made until the first is written.

    Args:
        path: `--out`. `None` means the first of `runs/NAME`, `runs/NAME-2`... that is free.
        name: The recipe.
        outputs: Patterns of the files that the run will write.
        resume: Go on with the run in `path`, where otherwise its files would be an error.
    """

    def __init__(
        self, path: Path | None, name: str, outputs: Sequence[str], resume: bool = False
    ) -> None:
        if resume and path is None:
            raise InputError("--resume needs --out, the folder of the run to go on with.")
        names = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        self.path = path or next(folder for folder in names if not folder.exists())
        self.resume = resume
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"--out {self.path}: {nearest} is not a folder that can be written.")
        earlier = sorted(file.name for pattern in outputs for file in self.path.glob(pattern))
        if earlier and not (resume and (self.path / "settings.json").exists()):
            advice = ", or add --resume to go on with it" * (
                "model.keras" in outputs and not resume
            )
            raise InputError(
                f"{self.path} already holds {earlier[0]} from an earlier run. "
                f"Give another --out{advice}."
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a path to write to, which takes the place of `name` once it is whole."""
        whole = self.path / name
        whole.parent.mkdir(parents=True, exist_ok=True)
        partial = whole.with_name(f".partial-{whole.name}")
        try:
            yield partial
            partial.replace(whole)
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8")

    def write_json(self, name: str, values: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(values, indent=2, default=str) + "\n")

    def keep_settings(self, settings: Mapping[str, Any]) -> None:
        """Record what decides the result, and refuse to resume a run that had other settings."""
        settings = json.loads(json.dumps(settings, default=str))
        for name, value in settings.items():
            check_same(value, f"differ in --{name.replace('_', '-')}.")
        file = self.path / "settings.json"
        if self.resume and file.exists():
            before = json.loads(file.read_text(encoding="utf-8"))
            changes = [
                f"the examples of --{name} are not the same"
                if str(value).startswith(CHECKSUM)
                else f"--{name.replace('_', '-')} was {before[name]} and is now {value}"
                for name, value in settings.items()
                if before.get(name, value) != value
            ]
            if changes:
                raise InputError(f"Cannot resume the run in {self.path}: {'; '.join(changes)}.")
        if is_first():
            self.write_json(file.name, settings)

    def write_history(self, rows: Sequence[Row]) -> None:
        with self.writing("history.csv") as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def read_history(self) -> list[Row]:
        with (self.path / "history.csv").open(newline="") as file:
            rows = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]
        return [{**row, "epoch": int(row["epoch"])} for row in rows]
