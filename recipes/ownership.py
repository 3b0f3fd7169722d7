"""Which files in a run's folder a recipe wrote, and so may replace or delete."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

LOG = ".keras-attn-files"


class Ownership:
    """A log of the name and the checksum of each file that recipes have written to a folder.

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
        """Tell whether a recipe wrote a file of this name, whatever became of it."""
        return bool(self._checksums.get(name))

    def owns(self, name: str) -> bool:
        """Tell whether a file is as a recipe wrote it."""
        file = self._folder / name
        is_plain = file.is_file() and not file.is_symlink()
        return self.has_written(name) and is_plain and _checksum(file) in self._checksums[name]

    def adopt(self, names: Iterable[str]) -> None:
        """Take files as they are to be a recipe's. They are logged with the next one."""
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
        if (checksum := _checksum(contents)) not in self._checksums[name]:
            self._checksums[name].add(checksum)
            self._unsaved.append((name, checksum))


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while chunk := stream.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
