"""From a file, as people save it, to text."""

import gzip
import re
import sys
import unicodedata
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import charset_normalizer

from keras_attn.errors import InputError
from keras_attn.types import FilePath


def read_lines(path: FilePath, encoding: str | None = None) -> list[str]:
    """Read the lines of a text file, without their ends.

    Only LF, CRLF and CR end a line, so that parallel files stay in step.

    Args:
        path: A plain or gzipped file, a zip of one file, or `-` for standard input.
        encoding: Needed unless it is UTF-8, UTF-16 or Windows-1252.
    """
    lines = re.split(r"\r\n|\r|\n", read_text(path, encoding))
    return lines[:-1] if lines[-1] == "" else lines


def read_some_lines(path: FilePath, encoding: str | None) -> list[str]:
    """Read the lines of a file that must not be blank."""
    lines = read_lines(path, encoding)
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    return lines


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """Read a whole text file, with its accents composed. Arguments are as for `read_lines`."""
    data = read_bytes(path)
    if encoding is None:
        # Left to choose among all encodings, it garbles Windows-1252 silently.
        match = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
        ).best()
        if match is None:
            raise InputError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
                "If it is in another encoding, name it with --encoding."
            )
        text = str(match)
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeDecodeError) as error:
            raise InputError(f"{path} cannot be read as {encoding}: {error}") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or needs --encoding: it holds zero bytes.")
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def read_bytes(path: FilePath) -> bytes:
    """Read a file, unpacking `.gz` and `.zip`."""
    if path == "-":
        return sys.stdin.buffer.read()
    file = Path(path)
    try:
        if file.suffix.lower() == ".zip":
            return _only_member(file)
        data = file.read_bytes()
        return gzip.decompress(data) if file.suffix.lower() == ".gz" else data
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist: no such file.") from error
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error


def is_stray(name: str) -> bool:
    """Tell whether a relative path is a hidden file or a note, such as `_about.txt`."""
    path = PurePosixPath(name)
    return any(part.startswith((".", "__MACOSX")) for part in path.parts) or path.stem.lower() in (
        "_about",
        "readme",
        "license",
        "licence",
        "thumbs",
        "desktop",
    )


def _only_member(file: Path) -> bytes:
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and not is_stray(n)]
        if len(names) != 1:
            raise InputError(
                f"{file} holds {len(names)} data files ({', '.join(names[:5])}), not one. "
                "Unpack it and name the file to read."
            )
        return archive.read(names[0])
