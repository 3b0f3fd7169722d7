"""Word vectors in the text formats of GloVe, word2vec and fastText."""

import io
import unicodedata
from collections.abc import Collection

import numpy as np

from keras_attn._core.types import FilePath
from keras_attn.data.io.files import open_bytes
from keras_attn.errors import InputError


def read_vectors(
    path: FilePath,
    words: Collection[str] | None = None,
    *,
    first: int = 0,
    encoding: str | None = None,
) -> dict[str, np.ndarray]:
    """Read pretrained word vectors, for a text model's `embeddings`. The file is streamed.

    Args:
        path: A word and its numbers on each line, after an optional line of two counts. It may be
            gzipped, or `NAME.zip/FILE`.
        words: Keep only these. By default all are kept.
        first: Also keep so many from the top of the file, where the commonest words stand.
        encoding: The text's encoding, if it is not UTF-8.

    Returns:
        The float32 vector of each word, in the file's order.

    Raises:
        InputError: If the file is missing or binary, or a line does not hold a vector.
    """
    found: dict[str, np.ndarray] = {}
    wanted, width, count = None if words is None else {*words}, 0, 0
    with open_bytes(path) as stream:
        # word2vec cuts long words in the middle of a character, so some are not valid UTF-8.
        lines = io.TextIOWrapper(stream, encoding or "utf-8-sig", errors="replace")
        for number, line in enumerate(lines, 1):
            if not (line := line.replace("\t", " ").rstrip(" \n")):
                continue
            if "\0" in line:
                raise InputError(
                    f"{path} holds zero bytes. Give vectors as text, such as a .txt or .vec file, "
                    "and name any `encoding` but UTF-8."
                )
            if not width:
                cells = line.split(" ")
                is_header = len(cells) == 2 and all(map(str.isdecimal, cells))
                width = max(1, int(cells[1]) if is_header else len(cells) - 1)
                if is_header:
                    continue
            count += 1
            start = unicodedata.normalize("NFC", line.partition(" ")[0])
            if count <= max(1, first) or wanted is None or start in wanted:
                word, vector = _parse(line, width, f"{path}, line {number}")
                if count <= first or wanted is None or word in wanted:
                    found.setdefault(word, vector)
    if not count:
        raise InputError(f"{path} has no vectors.")
    return found


def _parse(line: str, width: int, place: str) -> tuple[str, np.ndarray]:
    word, *cells = line.rsplit(" ", width)  # from the right, since a few words have spaces
    problem = InputError(f"{place}: expected a word and {width} finite number(s): {line[:40]!r}")
    try:
        vector = np.array(cells, "float32")
    except ValueError:
        raise problem from None
    if len(vector) != width or not np.isfinite(vector).all():
        raise problem
    return unicodedata.normalize("NFC", word), vector
