import gzip
import zipfile

import pytest

import keras_attn as ka

pytestmark = pytest.mark.once
GLOVE = "the 1 2\n. . . 3 4\ncafé -5e-1 6\n"
EXPECTED = {"the": [1, 2], ". . .": [3, 4], "café": [-0.5, 6]}


def as_lists(vectors):
    return {word: vector.tolist() for word, vector in vectors.items()}


@pytest.mark.parametrize("text", [GLOVE, "\ufeff3 2\r\n" + GLOVE.replace("\n", " \r\n") + "\r\n"])
def test_glove_and_word2vec_files_are_read_plain_or_packed(text, tmp_path):
    (tmp_path / "a.vec").write_bytes(text.encode())
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("50d.txt", text)
        archive.writestr("100d.txt", "")
    for name in ("a.vec", "a.gz", "a.zip/50d.txt"):
        assert as_lists(ka.data.read_vectors(tmp_path / name)) == EXPECTED
    assert [*ka.data.read_vectors(tmp_path / "a.vec", ["café"], first=1)] == ["the", "café"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no vectors"),
        (b"a 1 2\nb 1\n", "line 2: expected a word and 2"),
        (b"a 1 nan\n", "line 1"),
        (b"just some prose\n", "line 1"),
        (b"2 3\na \0\0\x80?", "as text"),
    ],
)
def test_a_file_that_holds_no_vectors_is_refused(data, message, tmp_path):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(ka.InputError, match=message):
        ka.data.read_vectors(tmp_path / "a.txt")
