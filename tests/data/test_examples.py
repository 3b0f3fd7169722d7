"""Tables, folders and images."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from keras_attn import InputError
from keras_attn.data import Reader, read_images

pytestmark = pytest.mark.once

VALUES = [[1.5, -2], [np.nan, 1200.25], [0.25, 7]]
TABLES = {
    "plain": "Size,Mass,Kind\n1.5,-2,Käfer\n,1200.25,b\n.25,7,b",
    "german": "Size;Mass;Kind\r\n1,5;-2;Käfer\r\nNA;1.200,25;b\r\n0,25;7;b\r\n",
    "tabs": "Size\tMass\tKind\n1.5\t-2\tKäfer\n\n?\t1200.25\tb\n2.5e-1\t7\tb\n\t\t\n",
    "excel": "sep=;\nSize;Mass;Kind\n1,5;-2;Käfer\n#N/A;1\u00a0200,25;b\n0,25;7;b\n",
    "titled": 'Our beetles,,\n\n Size, Mass, KIND\n1.5, -2, Käfer\nnull,"1,200.25",b\n.25, 7, b\n',
    "indexed": ",Size,Mass,Kind\n0,1.5,-2,Käfer\n1,,1200.25,b\n2,.25,7,b\n",
}


def read(text, **options):
    Path("t.csv").write_text(text, encoding="utf-8", newline="")
    return Reader(**options)("t.csv")


def check(data):
    np.testing.assert_array_equal(data.values, VALUES)
    assert data.labels.tolist() == ["Käfer", "b", "b"]


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it(form):
    check(data := read(TABLES[form], label="kind"))
    assert data.columns == ["Size", "Mass"]


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["Size", "Mass", "Kind"], [1.5, -2, "Käfer"], [None, 1200.25, "b"]):
        book.active.append([None, *row])
    book.active.append([None, 0.25, 7, "b"])
    book.copy_worksheet(book.active).title = "More"
    book.save("t.xlsx")
    with pytest.warns(UserWarning, match="not More"):
        check(Reader(label="Kind")("t.xlsx"))


def test_headers_are_told_from_rows():
    check(read(TABLES["plain"].partition("\n")[2], label="3"))
    assert read("place,2001,2002,2003\nx,5,1,7\ny,2,2,9\n").columns == ["2001", "2002", "2003"]
    assert len(read("1,2,3\n4,4,4\n", header=False).values) == 2
    assert read("price\n1.5\n2.5\n").values.tolist() == [[1.5], [2.5]]


def test_new_rows_are_matched_by_name_or_else_by_order():
    needs = {"kind": "numbers", "columns": ["Size", "Mass"]}
    assert read("mass,note,size\n1,x,2\n", **needs).values.tolist() == [[2, 1]]
    assert read("x,2,1\n", **needs).values.tolist() == [[2, 1]]
    with pytest.raises(InputError, match="no column 'Mass'"):
        read("Size,Weight\n1,2\n", **needs)


def test_an_extra_column_does_not_shift_a_table_with_no_header():
    needs = {"kind": "numbers", "columns": ["1", "2"], "table_width": 3}
    assert read("5,9,1\n", **needs).values.tolist() == [[5, 9]]
    with pytest.raises(InputError, match="4 columns of numbers"):
        read("77,5,9,1\n", **needs)
    assert read("77,5,9\n", drop=["1"], **needs).values.tolist() == [[5, 9]]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "t.csv is empty"),
        ("a,b\n", "columns a, b, and no rows"),
        ("a,b\n1,2\n3,oops\n5,6\n", "line 3: column 'b' holds 'oops'"),
        ("a,b\n1,2\n3,inf\n", "line 3: column 'b'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: expected 3 cells"),
        ("a,b\nred,x\nblue,y\n", "no column of numbers.*a, b"),
        ("a,a\n1,2\n", "two columns named 'a'"),
    ],
)
def test_bad_tables_name_the_line_and_the_column(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_folder_a_class():
    for name in ("cats/1.txt", "dogs/2.TXT", "dogs/.hidden.txt", "README.txt", "3.pdf"):
        Path("texts", name).parent.mkdir(exist_ok=True, parents=True)
        Path("texts", name).write_text(name)
    data = Reader()("texts")
    assert data.values.tolist() == ["cats/1.txt", "dogs/2.TXT"]
    assert data.labels.tolist() == ["cats", "dogs"] and "3.pdf" in data.notes[0]


def test_images_of_any_size_mode_and_rotation():
    upright = np.zeros((8, 16), "uint8")
    upright[:, 8:] = 200
    image, exif = Image.fromarray(upright), Image.Exif()
    exif[0x0112] = 6
    image.save("grey.png")
    image.resize((160, 80), 0).convert("P").save("large.GIF")
    image.rotate(90, expand=True).convert("RGB").save("turned.jpg", exif=exif)
    Image.fromarray(upright.astype("uint16") * 257).save("deep.png")
    images = read_images(["grey.png", "large.GIF", "turned.jpg", "deep.png"])
    assert images.shape == (4, 8, 16, 3)
    assert np.abs(images - upright[..., None].astype(float)).mean(axis=(1, 2, 3)).max() < 4
    Path("cut.png").write_bytes(Path("grey.png").read_bytes()[:50])
    with pytest.raises(InputError, match=r"cut\.png cannot be read as an image"):
        read_images(["cut.png"])


def test_mnist_s_layout():
    header = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2])
    Path("train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + bytes([0, 255, 51, 0])))
    Path("train-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 3]))
    )
    data = Reader()(".")
    np.testing.assert_allclose(data.values[..., 0], [[[0, 1]], [[0.2, 0]]])
    assert data.labels.tolist() == ["7", "3"]


def test_tensorflow_datasets(store_tfds):
    def stored(name, feature, values):
        def features(tfds):
            return {"x": feature(tfds), "label": tfds.features.ClassLabel(names=["no", "yes"])}

        store_tfds(name, features, {"x": values, "label": [1, 0]})
        return Reader()(f"tfds:{name}")

    pixels = np.arange(8, dtype="uint8").reshape(2, 2, 2, 1)
    data = stored("tiny_images", lambda tfds: tfds.features.Image(shape=(2, 2, 1)), pixels)
    np.testing.assert_allclose(data.values * 255, pixels)
    rows = np.float32([[1.5, 2], [3, 4]])
    data = stored(
        "tiny_rows", lambda tfds: tfds.features.Tensor(shape=(2,), dtype=rows.dtype), rows
    )
    assert data.values.tolist() == rows.tolist() and data.labels.tolist() == ["yes", "no"]
