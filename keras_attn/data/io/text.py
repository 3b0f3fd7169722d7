"""Reading text files in the usual encodings and with any line ending."""

import unicodedata
import warnings

from keras_attn import limits
from keras_attn._core.types import FilePath
from keras_attn.data.io.files import read_bytes
from keras_attn.errors import InputError

_ENCODINGS = ("utf-8", "windows-1252")  # beside those that a byte-order mark names


def read_lines(path: FilePath, encoding: str | None = None) -> list[str]:
    """Read the lines of a text file, without their ends.

    Only the file's own line end, LF, CRLF or CR, ends a line, so that parallel files stay in step.

    Args:
        path: A plain or gzipped file, a zip of one file, `NAME.zip/FILE`, or `-` for standard
            input.
        encoding: The text's encoding. It is needed unless that is UTF-8, UTF-16 or Windows-1252.

    Returns:
        The lines, in Unicode's NFC form.

    Raises:
        InputError: If the file is missing, is not text in that encoding, or is over a size limit.
    """
    return split_lines(path, read_text(path, encoding))


def with_newlines(text: str) -> str:
    """End each line with LF. A lone CR among LFs is inside a line, as it is for `wc -l`."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", " " if text.count("\n") > text.count("\r") else "\n")


def split_lines(path: FilePath, text: str) -> list[str]:
    lines = with_newlines(text).split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > limits.LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: it has {len(line):,} characters, and the limit is "
                f"{limits.LINE_CHARACTERS:,}. Each example needs a line of its own."
            )
    return lines[:-1] if lines[-1] == "" else lines


def read_some_lines(path: FilePath, encoding: str | None) -> list[str]:
    """Read the lines of a file that must not be blank."""
    lines = read_lines(path, encoding)
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    return lines


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """Read a whole text file, in Unicode's NFC form. Arguments are as for `read_lines`."""
    return as_text(path, read_bytes(path), encoding)


def read_utf8(path: FilePath, encoding: str | None) -> bytes:
    """Read a whole text file as UTF-8. ASCII is that already, so a large table is not copied."""
    data = read_bytes(path)
    is_plain = not encoding and data.isascii() and b"\0" not in data
    return data if is_plain else as_text(path, data, encoding).encode()


def as_text(path: FilePath, data: bytes, encoding: str | None) -> str:
    try:
        text = data.decode(encoding or "utf-8") if encoding or not data else _decode(path, data)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding or 'text'}: {error}. Name its `encoding`."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or needs `encoding`: it holds zero bytes.")
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))  # joined files have several


def _decode(path: FilePath, data: bytes) -> str:
    from bs4 import UnicodeDammit  # which takes longer to import than most files to read

    decoded = UnicodeDammit(data, user_encodings=list(_ENCODINGS))
    found = decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or not found.startswith(("utf", *_ENCODINGS)):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
            "If it is in another encoding, name it with `encoding`."
        )
    if found == "windows-1252" and b"\0" not in data:
        warnings.warn(
            f"{path} is not UTF-8, so it is read as Windows-1252. Name any other with `encoding`.",
            stacklevel=3,
        )
    return decoded.unicode_markup or ""


def first_lines(text: str) -> list[str]:
    """Return the lines at the start of a text that are not blank."""
    return [line for line in with_newlines(text[:100_000]).split("\n") if line.strip()]


def mostly_have_tabs(lines: list[str]) -> bool:
    return 2 * sum("\t" in line for line in lines) > len(lines)
