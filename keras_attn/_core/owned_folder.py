"""A run's folder, in which only the run's own files are replaced, and never by halves."""

import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keras_attn.errors import InputError

LOG = ".keras-attn-files"
PARTIAL = ".partial-keras-attn-"
CHECKPOINT = re.compile(r"checkpoint-(\d+)\.keras")


class OwnedFolder:
    """Writes each file under another name first, and refuses to replace someone else's."""

    def __init__(self, path: Path) -> None:
        self.path, self._ownership = path, Ownership(path)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write to, which takes the place of `name` once it is whole."""
        self._claim()
        whole, partial = self.path / name, self.path / f"{PARTIAL}{Path(name).name}"
        try:
            whole.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file)  # or a power cut could leave the new name without its bytes
            if not self._may_replace(name):
                raise self._foreign(name)
            self._log(name, partial)
            partial.replace(whole)
        except OSError as error:
            raise OSError(f"{whole} cannot be written: {error.strerror or error}.") from error
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        """Delete a file, if it is as this run wrote it."""
        if self._ownership.owns(name):
            (self.path / name).unlink()

    def checkpoints(self) -> dict[int, str]:
        """Return the names of the run's own checkpoints, by epoch."""
        found = (CHECKPOINT.fullmatch(file.name) for file in self.path.glob("checkpoint-*"))
        return {int(x[1]): x[0] for x in found if x and self._ownership.has_written(x[0])}

    @contextmanager
    def resuming_from(self, name: str) -> Iterator[Path]:
        """Yield a file of the earlier run, and name it if reading it fails."""
        try:
            yield self.path / name
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged(name) from error

    def _foreign(self, name: str) -> InputError:
        how = "has changed since this run wrote it" if self._ownership.has_written(name) else None
        return InputError(
            f"{self.path / name} {how or 'was not written by this run'}, and the run would replace "
            "it. Move it away, or give another `folder`."
        )

    def _damaged(self, name: str) -> InputError:
        return InputError(
            f"Cannot resume the run in {self.path}: its {name} is missing or damaged."
        )

    def _claim(self) -> None:
        """Get ready to write."""

    def _may_replace(self, name: str) -> bool:
        return not os.path.lexists(self.path / name) or self._ownership.owns(name)

    def _log(self, name: str, contents: Path) -> None:
        self._ownership.add(name, contents)


class Ownership:
    """A log of the name and the checksum of each file that runs have written to a folder.

    A line is added before its file takes its name, and none is removed. So a run that is killed at
    any moment still knows its files, and a file that someone has changed since is theirs.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checksums: dict[str, set[int]] = defaultdict(set)
        self._unsaved: list[tuple[str, int]] = []
        self.has_log = (folder / LOG).is_file()
        for line in (folder / LOG).read_bytes().splitlines() if self.has_log else ():
            with suppress(ValueError, TypeError):  # a line that a full disk cut off
                name, checksum = json.loads(line)
                self._checksums[name].add(checksum)

    def has_written(self, name: str) -> bool:
        """Tell whether a run wrote a file of this name, whatever became of it."""
        return bool(self._checksums.get(name))

    def owns(self, name: str) -> bool:
        """Tell whether a file is as a run wrote it."""
        file = self._folder / name
        is_plain = file.is_file() and not file.is_symlink()
        return self.has_written(name) and is_plain and file_checksum(file) in self._checksums[name]

    def adopt(self, names: Iterable[str]) -> None:
        """Take files as they are to be a run's. They are logged with the next one."""
        for name in names:
            self._note(name, self._folder / name)

    def add(self, name: str, contents: Path) -> None:
        """Log that the file `contents` is about to be renamed to `name`."""
        self._note(name, contents)
        if self._unsaved:
            with (self._folder / LOG).open("a", encoding="utf-8") as log:
                log.write("".join(f"\n{json.dumps(entry)}" for entry in self._unsaved))
            self._unsaved = []

    def _note(self, name: str, contents: Path) -> None:
        if (checksum := file_checksum(contents)) not in self._checksums[name]:
            self._checksums[name].add(checksum)
            self._unsaved.append((name, checksum))


def file_checksum(file: Path) -> int:
    """Return the CRC-32 of a file's bytes."""
    checksum = 0
    with file.open("rb") as stream:
        while chunk := stream.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
