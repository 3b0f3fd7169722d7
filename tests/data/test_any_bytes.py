"""Whatever a file holds, a reader gives a result or our own error."""

import gzip
import io
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_attn import InputError, data

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore")]
in_one_folder = settings(
    max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture]
)

PIECES = [*',,;\t\t\n\n\n\r "#=-.1209aé中²\0\ufeff\u2028', "1,234", "1.5", "1e999", "NA", "sep="]
PIECES += ["label", "text", "Total", "__label__", "a.png", "two more words", "{", "[]", "}", "\\"]
TEXT_READERS = [
    data.read_lines,
    data.read_table,
    data.read_parallel,
    lambda file: data.read_parallel(file, file),
    lambda file: data.read_parallel(file, columns=["text", "label"]),
    data.read_labelled,
    lambda file: data.read_labelled(file, label="1", header=True),
    data.read_tagged,
    data.read_corpus,
    data.find_captioned,
    data.Reader(),
    data.Reader(label="-1", kind="numbers", columns=["1"]),
]


def written(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a.csv"), "a,b\n1,2\n" * 9, zipfile.ZIP_DEFLATED)


def workbook(file):
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.save(file)


WHOLE = {
    "a.zip": written(zipped),
    "a.xlsx": written(workbook),
    "a.csv.gz": gzip.compress(b"a,b\n1,2\n" * 9, mtime=0),
    "a-idx3-ubyte": bytes([0, 0, 8, 3, *[0, 0, 0, 1] * 3, 7]),
    "a.json": b'{"images":[{"id":1,"file_name":"a.png"}],'
    b'"annotations":[{"image_id":1,"caption":"a"}]}',
    **{
        f"a.{kind}": written(lambda file, kind=kind: Image.new("RGB", (9, 4)).save(file, kind))
        for kind in ("png", "jpeg", "gif", "tiff", "bmp", "webp")
    },
}


@in_one_folder
@given(
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.encode) | st.binary(),
    st.sampled_from(["a.csv", "a.txt", "a.json"]),
)
def test_any_text(content, name):
    Path(name).write_bytes(content)
    for read in TEXT_READERS:
        with suppress(InputError):
            assert read(name) is not None


@in_one_folder
@given(st.sampled_from([*WHOLE]), st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_any_damage(name, place, noise, is_cut):
    at = int(place * len(whole := WHOLE[name]))
    Path(name).write_bytes(whole[:at] + noise + whole[at + len(noise) :] * (not is_cut))
    for read in (data.Reader(), data.read_image_pairs, data.read_captioned):
        with suppress(InputError):
            assert read(name) is not None
