"""The folder of a recipe's run: its lock, its settings, and whether it can be resumed."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from keras_attn_recipes._runner import flags

from filelock import FileLock, Timeout

from keras_attn._core.owned_folder import CHECKPOINT, PARTIAL, OwnedFolder, Ownership
from keras_attn.distributing import check_same, is_first
from keras_attn.errors import InputError

CHECKSUM = "crc32:"  # starts a setting that stands for data
# A resumed run may change these, but then no longer ends as an unbroken one would.
_MAY_CHANGE = ("epochs", "backend")
# What the folders of version 0.1.0 do not say.
_UNRECORDED: dict[str, Any] = {"architecture": "recurrent", "crf": False, "class_weight": "none"}
_UNRECORDED |= dict.fromkeys(("init", "encoder", "embeddings", "pair", "stop_words"))
_UNRECORDED |= {"robust": False, "weight": [], "penalty_interval": 1}
_UNRECORDED_OF_GANS = {"architecture": "auto", "discriminator": "auto", "attention": "none"}
_UNRECORDED_OF_GANS |= {"task": "pairs"}
# These belong to the run whatever their checksums, since resuming checks them as it reads them.
_RECORDS = ("settings.json", "history.csv")


class RunFolder(OwnedFolder):
    """Where one run's files go. Nothing is made until the first is written.

    Args:
        path: `--out`. `None` means the first of `runs/NAME`, `runs/NAME-2`... that is free.
        name: The recipe.
        outputs: Patterns of the files and folders that the run will write.
        resume: Go on with the run in `path`, where otherwise its files would be an error.
        inputs: The files and folders that the run reads, none of which may be an output.

    Attributes:
        in_use: The folder that this process has begun to write to.
        recorded: Under `resume`, the settings in the folder.
        resumed: The same, if their run has a checkpoint to go on from, and so must keep to them.
    """

    in_use: ClassVar["RunFolder | None"] = None

    def __init__(
        self,
        path: Path | None,
        name: str,
        outputs: Sequence[str],
        resume: bool = False,
        inputs: Iterable[str] = (),
    ) -> None:
        if resume and path is None:
            raise InputError("--resume needs --out, the folder of the run to go on with.")
        self.name, self.outputs, self.resume = name, outputs, resume
        self._is_named = path is not None
        self.path = path or self._free_path()
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"--out {self.path}: {nearest} is not a folder that can be written.")
        self._refuse_inputs(inputs)
        self._check_ownership()
        self.recorded = (resume and self._settings()) or {}
        self.resumed = self.recorded if self.checkpoints() else {}

    def _free_path(self) -> Path:
        names = (Path("runs", f"{self.name}-{n}" if n > 1 else self.name) for n in count(1))
        return next(folder for folder in names if not folder.exists())

    def _refuse_inputs(self, inputs: Iterable[str]) -> None:
        root = self.path.resolve()
        for source in inputs:
            path = Path(source).resolve()
            parts = path.relative_to(root).parts if path.is_relative_to(root) else ()
            if parts and any(fnmatchcase(parts[0], pattern) for pattern in self.outputs):
                raise InputError(
                    f"This run both reads and writes {source}. Copy it out of {self.path} first, "
                    "or give another --out."
                )

    def _check_ownership(self) -> None:
        """Find out whose the files in the folder are, and refuse any that stand in the way."""
        self._ownership, earlier = Ownership(self.path), self._existing_outputs()
        is_run = self._settings() is not None
        if "model.keras" in self.outputs and (self.path / "settings.json").exists() and not is_run:
            if self.resume and (self._ownership.has_written("settings.json") or earlier):
                raise self._damaged("settings.json")
            raise self._foreign("settings.json")
        if (self.path / ".lock").is_file() and (self.path / ".lock").stat().st_size:
            raise self._foreign(".lock")  # taking the lock would empty it
        if earlier and not (self.resume and is_run):
            may_resume = "model.keras" in self.outputs and is_run and not self.resume
            whose = " from another run" if is_run else ""
            advice = ", or add --resume to go on with it" if may_resume else ""
            raise InputError(
                f"{self.path} already holds {earlier[0]}{whose}. Give another --out{advice}."
            )
        if is_run and not self._ownership.has_log:
            self._ownership.adopt(self._written_without_log(earlier))
        for name in earlier:  # one that only matches a pattern may never be written
            if name in self.outputs and not self._may_replace(name):
                raise self._foreign(name)

    def _existing_outputs(self) -> list[str]:
        found = (path for pattern in self.outputs for path in self.path.glob(pattern))
        files = (file for path in found for file in (path.rglob("*") if path.is_dir() else [path]))
        return sorted(file.relative_to(self.path).as_posix() for file in files if not file.is_dir())

    def _written_without_log(self, names: list[str]) -> list[str]:
        """Tell a run's files by their names, in a folder of version 0.1.0, which kept no log."""
        epochs, has_finished = self._count_epochs(), "curves.png" in names

        def is_own(name: str) -> bool:
            if name.startswith("checkpoint-"):
                found = CHECKPOINT.fullmatch(name)
                return found is not None and int(found[1]) <= epochs
            is_of_training = name in ("model.keras", "history.csv") and epochs > 0
            return has_finished or is_of_training or bool(re.fullmatch(r"epochs/\d+\.png", name))

        return [*filter(is_own, names)]

    def _settings(self) -> dict[str, Any] | None:
        """Return the contents of `settings.json`, if it is a recipe's."""
        try:
            found = json.loads((self.path / "settings.json").read_bytes())
        except (OSError, ValueError):
            return None
        return found if isinstance(found, dict) and {"recipe", "backend"} <= {*found} else None

    def _may_replace(self, name: str) -> bool:
        return (name in _RECORDS and self._settings() is not None) or super()._may_replace(name)

    def _log(self, name: str, contents: Path) -> None:
        if not (name in _RECORDS and self._ownership.has_written(name)):
            super()._log(name, contents)

    def _claim(self) -> None:
        """Keep other runs out. One may have come here while this one read its data."""
        if RunFolder.in_use is self:
            return
        self.path = self.path if self._is_named else self._free_path()
        self.path.mkdir(parents=True, exist_ok=True)
        self._file_lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            self._file_lock.acquire(blocking=False)
        except Timeout as error:
            problem = f"Another run is writing to {self.path}. Give another --out."
            raise InputError(problem) from error
        RunFolder.in_use = self
        self._check_ownership()
        for left_by_a_kill in self.path.glob(f"{PARTIAL}*"):
            left_by_a_kill.unlink()

    @classmethod
    def release(cls) -> None:
        if cls.in_use is not None:
            cls.in_use._file_lock.release()
            cls.in_use = None

    def _count_epochs(self) -> int:
        """Return the number of rows in `history.csv`."""
        history = self.path / "history.csv"
        return max(0, len(history.read_bytes().splitlines()) - 1) if history.is_file() else 0

    def _refuse_to_start_again(self) -> None:
        """With no checkpoint a run starts anew, which only one cut off in its first save may do."""
        has_finished = self._ownership.has_written("curves.png")
        if (self.path / "model.keras").exists() and (has_finished or self._count_epochs() != 1):
            raise InputError(
                f"Cannot resume the run in {self.path}: its checkpoint is missing, and starting "
                "again would replace model.keras. Use that with --model, or give another --out."
            )

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def draw(self, name: str, plot: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """Save the picture that one of the functions of `plotting` draws."""
        with self.writing(name) as path:
            plot(*args, **kwargs, path=path)

    def write_json(self, name: str, values: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(values, indent=2, default=str) + "\n")

    def keep_settings(self, settings: Mapping[str, Any], record: Mapping[str, Any]) -> None:
        """Write what decides the result, and refuse to resume a run that had other settings.

        `record`, which says how the run was started, is written too, and is not compared. A run
        that resumes unchanged keeps its first record.
        """
        settings = json.loads(json.dumps({"recipe": self.name, **settings}, default=str))
        for name, value in settings.items():
            check_same(value, f"differ in {flags.spell(name)}.")
        if self.resumed:
            self._compare(settings)
        elif self.recorded:
            self._refuse_to_start_again()
        if all(self.resumed.get(name) == value for name, value in settings.items()):
            record = {name: self.resumed.get(name, value) for name, value in record.items()}
        if is_first():
            self.write_json("settings.json", {**settings, **record})

    def _compare(self, settings: dict[str, Any]) -> None:
        before = _UNRECORDED | (_UNRECORDED_OF_GANS if "discriminator" in settings else {})
        before |= self.recorded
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


def _describe(name: str, before: Any, now: Any) -> str:
    if str(now).startswith(CHECKSUM):
        return f"the examples of --{name} are not the same"
    what = f"the {name}" if name in ("recipe", "backend") else flags.spell(name)
    return f"{what} was {before} and is now {now}"
