"""Reading text files in the usual encodings and with any line ending."""

import math
import unicodedata

import charset_normalizer

from keras_attn import limits
from keras_attn._core.types import FilePath
from keras_attn.data.io.files import read_bytes
from keras_attn.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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


def split_lines(path: FilePath, text: str) -> list[str]:
    # A lone CR among LFs is inside a line, as it is for `wc -l` and for whatever made the pairs.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    lines = text.replace("\r", " " if text.count("\n") > text.count("\r") else "\n").split("\n")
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
    data = read_bytes(path)
    try:
        text = data.decode(encoding) if encoding else _decode(path, data)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding or 'text'}: {error}. Name its `encoding`."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file, or needs `encoding`: it holds zero bytes.")
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))  # joined files have several


def _decode(path: FilePath, data: bytes) -> str:
    # Left to choose among all encodings it garbles Windows-1252, and left to rank these three
    # by how natural they look, it may take Chinese in UTF-8 for Windows-1252.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
            "If it is in another encoding, name it with `encoding`."
        )
    return str(match)
