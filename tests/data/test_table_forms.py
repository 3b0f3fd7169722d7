"""One table in every way that it is saved, and tables that could be read in two ways."""

import csv
import gzip
import io
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from keras_attn import InputError
from keras_attn.data import Reader, read_frame, read_labelled, read_parallel
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.readers.corpus import read_inputs
from keras_attn.data.readers.schema import Schema

pytestmark = pytest.mark.once
ROWS = [["Größe", "Kind"], [1.5, "Käfer"], [1200.25, "Zoë's, big"], [-3, "Käfer"]]
ENCODINGS = {
    "utf-8": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "wide": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.encode("cp1252"),
    "mac": lambda text: unicodedata.normalize("NFD", text).replace("\r\n", "\r").encode(),
    "unended": lambda text: text.rstrip().encode(),
}


def read(text, **options):
    Path("t.csv").write_text(text, encoding="utf-8", newline="")
    return Reader(**options)("t.csv").values.T.tolist()


def packed(content):
    Path("t.csv").write_bytes(content)
    Path("t.CSV.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("export/t.csv", content)
        archive.writestr("__MACOSX/export/._t.csv", b"\0")
    return "t.csv", "t.CSV.gz", "t.zip", "t.zip/t.csv"


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize("delimiter, decimal", [",.", ",,", ";.", ";,", "\t.", "\t,"])
@pytest.mark.parametrize("above", ["", "sep={}\r\n", "Our beetles{}\r\n\r\n"])
def test_every_combination_gives_the_same(encode, delimiter, decimal, above):
    text = io.StringIO()
    cells = ([str(size).replace(".", decimal), kind] for size, kind in ROWS)
    csv.writer(text, delimiter=delimiter).writerows(cells)
    for file in packed(encode(above.format(delimiter) + text.getvalue())):
        data = Reader(label=" KIND")(file)
        assert [
            [*data.columns, "Kind"],
            *map(list, zip(*data.values.T, data.labels, strict=True)),
        ] == ROWS


@pytest.mark.parametrize(
    "text, expected",
    [
        ("a;b\n1.234;0,5\n", [[1234], [0.5]]),
        ("a;b\n1,234;0.5\n", [[1234], [0.5]]),
        ('a,b\n"1,234","0,5"\n', [[1.234], [0.5]]),
        ("a\tb\n1.234\t1\n2.345.678\t2\n", [[1234, 2345678], [1, 2]]),
        ("a,b\n1.234,1\n", [[1.234], [1]]),
        ("a;b\n0,125;1.5\n1,125;2.125\n", [[0.125, 1.125], [1.5, 2.125]]),
    ],
)
def test_other_cells_show_the_decimal_mark(text, expected):
    assert read(text) == expected


def test_where_none_does_the_flag_is_named_and_settles_it():
    for text in ("a;b\n1;2\n3;1.234\n", "a\tb\n1\t2\n3\t1,234\n", "a\tb\n1\t2\n3\t1.234\n"):
        with pytest.raises(InputError, match=r"line 3: column 'b' holds '1.234'.*`decimal="):
            read(text)
        assert {read(text, decimal=mark)[1][1] for mark in ".,"} == {1.234, 1234}
    with pytest.warns(UserWarning, match="read as 1234; settle it with `decimal="):
        assert read('a,b\n1,"1,234"\n') == [[1], [1234]]


def test_totals_and_notes_below_are_left_out_aloud():
    with pytest.warns(UserWarning) as said:
        assert read("name,a\nx,1\ny,2\nTotal,3\n\nSource: ours\n") == [[1, 2]]
    assert "line 4: leaving out 'Total, 3'" in str(said[1].message)


@pytest.mark.parametrize("head", ["Who,Sizes,\nname,a,b", "name,a,b\n,cm,kg", "name,a,b\n,-,-"])
def test_groups_and_units_are_left_out_aloud(head):
    with pytest.warns(UserWarning, match="leaving out"):
        assert read(f"{head}\nx,1,2\ny,3,4\n", drop=["b"]) == [[1, 3]]


@pytest.mark.parametrize(
    "text",
    [
        '"a"\t"b"\t"c"\n"1"\t1.5\t2\t3\n"2"\t4\t5\t6\n',
        "# by us, v2\n# on 1, 2\na,b,c\n1.5,2,3\n4,5,6\n",
        "# a b c\n1.5e+00 2.0e+00 3.0e+00\n4.0e+00 5.0e+00 6.0e+00\n",
    ],
)
def test_as_r_and_numpy_write(text):
    assert read(text) == [[1.5, 4], [2, 5], [3, 6]]


def test_one_column_with_decimal_commas():
    with pytest.warns(UserWarning, match=r'For two, give `decimal="\."`'):
        assert read("weight\n1,5\n2\n3,25\n") == [[1.5, 2, 3.25]]
    assert read("Counts\n1,5\n3,25\n", decimal=".") == [[1, 3], [5, 25]]


def test_a_bad_cell_does_not_make_a_first_row_a_header():
    with pytest.raises(InputError, match="line 1: column '1' holds 'about 5'"):
        read("about 5,3.5,1.4\n4,3,1\n4,2,1\n")
    assert read("５．１,3.5,1.4\n4,3,1\n")[0] == [5.1, 4]


def test_sheets_and_members_are_named_by_path():
    book = openpyxl.Workbook()
    book.active["A1"] = "A cover"
    for name, value in {"First": 1.234, "Second": 2}.items():
        book.create_sheet(name)
        for row in (["a", "b"], [value, "0,5"]):
            book[name].append(row)
    book.save("t.xlsx")
    with pytest.warns(UserWarning, match="give t.xlsx/Second"):
        assert Reader()("t.xlsx").values.tolist() == [[1.234, 0.5]]
    assert Reader()("t.xlsx/Second").values.tolist() == [[2, 0.5]]
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("set/train.csv", "text,label\nyes indeed,a\n")
        archive.writestr("set/test.csv", "text,label\nnot at all,b\n")
    assert read_labelled("t.zip/test.csv") == (["not at all"], ["b"])
    with pytest.raises(InputError, match=r"as in t\.zip/set/train\.csv"):
        read_parallel("t.zip")


def test_a_written_cell_is_no_formula_and_numbers_stay_numbers():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "=6"]
    kept = ["-2.5", "+3", "-", "a=b", "x\n=1"]
    (cells,) = csv.reader(io.StringIO(as_csv([[*formulas, *kept]])))
    assert cells == [*(f"'{text}" for text in formulas), *kept]
    np.testing.assert_array_equal(read(as_csv([["rank"], ["=6"], [7]])), [[6, 7]])


@pytest.mark.parametrize("name", ["a.xlsx", "a.json", "a.jsonl", "a.parquet"])
def test_a_table_without_rows_is_refused(name):
    openpyxl.Workbook().save("a.xlsx")
    Path("a.json").write_text("[]")
    Path("a.jsonl").write_text("{}")
    pd.DataFrame({"size": []}).to_parquet("a.parquet")
    with pytest.raises(InputError, match=f"{name} is empty"):
        read_frame(name)


def test_folders_named_by_numbers_are_a_regression():
    for stars in (1, 5):
        Path(f"reviews/{stars}").mkdir(parents=True)
        for number in range(2):
            Path(f"reviews/{stars}/{number}.txt").write_text(f"review {number}")
    assert [*read_labelled("reviews", task="regression")[1]] == [1, 1, 5, 5]


def test_every_fasttext_label_is_taken_off_an_input():
    Path("a.txt").write_text("__label__a one\n__label__a __label__b two\n")
    assert [*read_inputs("a.txt", Schema()).values] == ["one", "two"]
