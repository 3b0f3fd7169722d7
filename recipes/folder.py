"""The folder that a run writes to. No file in it is ever half written or silently replaced."""

import csv
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from keras_attn import InputError
from keras_attn.distributing import check_same, is_first

Row = dict[str, float]
CHECKSUM = "crc32:"  # starts a setting that stands for data
# A resumed run may change these, but then no longer ends as an unbroken one would.
_MAY_CHANGE = ("epochs", "backend")


class RunFolder:
    """Where one run's files go. Nothing is made until the first is written.

    Args:
        path: `--out`. `None` means the first of `runs/NAME`, `runs/NAME-2`... that is free.
        name: The recipe.
        outputs: Patterns of the files that the run will write.
        resume: Go on with the run in `path`, where otherwise its files would be an error.

    Attributes:
        in_use: The folder that this process has begun to write to.
    """

    in_use: ClassVar["RunFolder | None"] = None

    def __init__(
        self, path: Path | None, name: str, outputs: Sequence[str], resume: bool = False
    ) -> None:
        if resume and path is None:
            raise InputError("--resume needs --out, the folder of the run to go on with.")
        self.name, self.outputs, self.resume = name, outputs, resume
        self._is_named = path is not None
        self.path = path or self._free_path()
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"--out {self.path}: {nearest} is not a folder that can be written.")
        self._refuse_earlier_files()

    def _free_path(self) -> Path:
        names = (Path("runs", self.name + f"-{n}" * (n > 1)) for n in count(1))
        return next(folder for folder in names if not folder.exists())

    def _refuse_earlier_files(self) -> None:
        earlier = sorted(file.name for pattern in self.outputs for file in self.path.glob(pattern))
        if earlier and not (self.resume and (self.path / "settings.json").exists()):
            may_resume = "model.keras" in self.outputs and not self.resume
            raise InputError(
                f"{self.path} already holds {earlier[0]} from another run. "
                f"Give another --out{', or add --resume to go on with it' * may_resume}."
            )

    def _claim(self) -> None:
        """Keep other runs out. One may have come here while this one read its data."""
        if RunFolder.in_use is self:
            return
        self.path = self.path if self._is_named else self._free_path()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {self.path}. Give another --out."
            ) from error
        RunFolder.in_use = self
        self._refuse_earlier_files()
        for left_by_a_kill in self.path.glob(".partial-*"):
            left_by_a_kill.unlink()

    @classmethod
    def release(cls) -> None:
        if cls.in_use is not None:
            cls.in_use._lock.release()
            cls.in_use = None

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a path to write to, which takes the place of `name` once it is whole."""
        self._claim()
        whole, partial = self.path / name, self.path / f".partial-{Path(name).name}"
        try:
            whole.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file)  # or a power cut could leave the new name without its bytes
            partial.replace(whole)
        except OSError as error:
            raise OSError(f"{whole} cannot be written: {error.strerror or error}.") from error
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def write_json(self, name: str, values: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(values, indent=2, default=str) + "\n")

    def keep_settings(self, settings: Mapping[str, Any]) -> None:
        """Record what decides the result, and refuse to resume a run that had other settings."""
        settings = json.loads(json.dumps({"recipe": self.name, **settings}, default=str))
        for name, value in settings.items():
            check_same(value, f"differ in --{name.replace('_', '-')}.")
        if self.resume and (self.path / "settings.json").exists():
            self._compare(settings)
        if is_first():
            self.write_json("settings.json", settings)

    def _compare(self, settings: dict[str, Any]) -> None:
        with self.resuming_from("settings.json") as file:
            before = dict(json.loads(file.read_text(encoding="utf-8")))
        changes = {
            name: _describe(name, before[name], value)
            for name, value in settings.items()
            if before.get(name, value) != value
        }
        refused = [change for name, change in changes.items() if name not in _MAY_CHANGE]
        if refused:
            shown = refused[0] if "recipe" in changes else "; ".join(refused)
            raise InputError(f"Cannot resume the run in {self.path}: {shown}.")
        for change in changes.values():
            warnings.warn(f"{change}, so the result is not that of an unbroken run.", stacklevel=2)

    @contextmanager
    def resuming_from(self, name: str) -> Iterator[Path]:
        """Give a file of the earlier run, and name it if reading it fails."""
        try:
            yield self.path / name
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot resume the run in {self.path}: its {name} is missing or damaged."
            ) from error

    def write_history(self, rows: Sequence[Row]) -> None:
        with self.writing("history.csv") as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def read_history(self, epochs: int) -> list[Row]:
        with self.resuming_from("history.csv") as path, path.open(newline="") as file:
            rows = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]
            by_epoch = {row["epoch"]: row for row in rows}
            return [{**by_epoch[epoch], "epoch": epoch} for epoch in range(1, epochs + 1)]


def _describe(name: str, before: Any, now: Any) -> str:
    if str(now).startswith(CHECKSUM):
        return f"the examples of --{name} are not the same"
    what = f"the {name}" if name in ("recipe", "backend") else f"--{name.replace('_', '-')}"
    return f"{what} was {before} and is now {now}"
