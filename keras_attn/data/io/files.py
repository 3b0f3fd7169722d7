"""Finding files, and reading their bytes: plain, gzipped or inside a zip."""

import gzip
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from keras_attn import limits
from keras_attn._core.types import FilePath
from keras_attn.errors import InputError, listed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_CLUTTER = (".", "~$", "__MACOSX", "@eaDir")  # hidden, Office's locks, and thumbnails
_NOTES = ("_about", "readme", "license", "licence")
_MOST_DEFLATED = 1032  # bytes that one byte of a gzip file can stand for


def read_bytes(path: FilePath) -> bytes:
    """Read a file, unpacking `.gz` and `.zip`. `a.zip/b.csv` is one file of a zip."""
    if path == "-":
        return sys.stdin.buffer.read()
    file, member = locate(path)
    with _reading(path):
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive:
                found = _member(archive, member)
                check_size(path, found.file_size)  # `read` gives no more than is declared
                return archive.read(found)
        check_size(path, size := file.stat().st_size)
        if file.suffix.lower() != ".gz":
            return file.read_bytes()
        if size * _MOST_DEFLATED > limits.FILE_BYTES:
            with gzip.open(file) as stream:  # it declares no size, and `seek` keeps nothing
                check_size(path, stream.seek(limits.FILE_BYTES + 1))
        return gzip.decompress(file.read_bytes())


@contextmanager
def open_bytes(path: FilePath) -> Iterator[Any]:
    """Open a file as `read_bytes` would, as a stream, which may therefore have any size."""
    file, member = locate(path)
    with _reading(path):
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive, archive.open(_member(archive, member)) as stream:
                yield stream
        else:
            with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as plain:
                yield plain


def check_size(path: FilePath, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {limits.FILE_BYTES / 1e9:g} GB, when unpacked. "
            "Give a part of it."
        )


def locate(path: FilePath) -> tuple[Path, str]:
    """Split a path into the file on disk and the name of a zip's member or a workbook's sheet."""
    path = Path(path)
    for parent in path.parents:
        if parent.suffix.lower() in (".zip", ".npz", *WORKBOOKS) and parent.is_file():
            return parent, path.relative_to(parent).as_posix()
    return path, ""


def suffix_of(path: FilePath) -> str:
    """Return the lower-case suffix of what `read_bytes` would read."""
    file, member = locate(path)
    if file.suffix.lower() == ".zip":
        with _reading(path), zipfile.ZipFile(file) as archive:
            file = Path(_member(archive, member).filename)
    return Path(file.name.lower().removesuffix(".gz")).suffix


def is_stray(name: str) -> bool:
    """Return whether a relative path is a system or hidden file, or a note such as a README."""
    path = PurePosixPath(name.lower())
    is_note = path.stem in _NOTES and path.suffix in ("", ".txt", ".md", ".rst")
    is_hidden = any(part.startswith(_CLUTTER) for part in PurePosixPath(name).parts)
    return is_note or is_hidden or path.name in ("thumbs.db", "desktop.ini")


def _is_shown(folder: str) -> bool:
    return not folder.startswith(_CLUTTER)  # unlike a file, one named `license` may be a class


def list_files(folder: Path) -> list[str]:
    """List the files in or below a folder, sorted, following links and skipping `is_stray` ones."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from error

    found = []
    for top, inside, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(top).relative_to(folder)
        above = {(folder / path).resolve() for path in (here, *here.parents)}
        inside[:] = [x for x in inside if _is_shown(x) and Path(top, x).resolve() not in above]
        found += [(here / name).as_posix() for name in names if not is_stray(name)]
    return sorted(found)


def find_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """List the files of some kinds in or below a folder."""
    return sorted(folder / name for name in list_files(folder) if name.lower().endswith(suffixes))


@contextmanager
def _reading(path: FilePath) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist: no such file.") from error
    # A zip with a password or an unknown method gives a RuntimeError, and a damaged one any.
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error


def _member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    files = [x for x in archive.infolist() if not x.filename.endswith("/")]
    data = [x for x in files if not is_stray(x.filename)]
    found = [x for x in files if f"/{x.filename}".endswith(f"/{name}")] if name else data
    if len(found) == 1:
        return found[0]
    if not data:
        raise InputError(f"{archive.filename} holds no data files.")
    shown = listed((x.filename for x in data), 8)
    raise InputError(
        f"{archive.filename} holds {len(data)} data files: {shown}. Name the one to read, as in "
        f"{archive.filename}/{data[0].filename}. Unpack a folder of images or documents."
    )
