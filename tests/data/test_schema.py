"""Which column is which, and what cells mean: decided once, and then read by the record."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

import keras_attn as ka
from keras_attn.data import Reader, Schema, read_frame, read_inputs, read_labelled, read_parallel

pytestmark = pytest.mark.once
LONG = "a note that is much longer than any text"


def file(text, name="t.csv"):
    Path(name).write_text(text, "utf-8", newline="")
    return name


def trained_on(content, name="train.csv", **options):
    read_labelled(file(content, name), schema=(schema := Schema()), **options)
    return schema


def inputs(schema, *args):
    return read_inputs(file(*args), schema).values.tolist()


def test_a_flag_wins_then_the_record_then_the_name_then_the_content():
    table = f"title,text,notes,label\nT,a text,{LONG},x\n"
    schema = trained_on(table, text="title")
    assert read_inputs(file(table), schema, column="notes").values.tolist() == [LONG]
    assert inputs(schema, table) == ["T"]
    assert inputs(trained_on(table), table) == ["a text"]
    assert read_labelled(file(table.replace("text,notes", "a,b")), header=True)[0] == [LONG]


def test_a_table_that_lacks_the_recorded_column_is_not_guessed_at():
    with pytest.raises(ka.InputError, match=r"lacks the model's text column 'text'.*`text`"):
        inputs(trained_on("text,label\ngood,x\n"), f"title,notes\nT,{LONG}\nU,{LONG}.\n")


def test_the_record_has_the_decimal_mark():
    schema = Schema()
    Reader(decimal=",", schema=schema)(file("a\tb\n1.500\t2\n"))
    reader = Reader(kind="numbers", columns=["a", "b"], schema=schema)
    assert reader(file("a\tb\n39.238\t2\n")).values.tolist() == [[39238, 2]]
    assert reader(file("a,b\n39.238,2.5\n")).values.tolist() == [[39.238, 2.5]]


def test_captions_and_pairs_go_by_name():
    Image.new("L", (2, 2)).save("a.png")
    found = ka.data.find_captioned(file(f"image,caption,credit\na.png,A dog,{LONG}\n"))
    assert found[0][1] == ["A dog"]
    assert read_parallel(file("uuid,source,target\nab-12,Hund,dog\n")) == (["Hund"], ["dog"])


def test_a_first_row_that_may_be_data_is_not_lost():
    name = file(
        "How do I pay,question\nIt broke,complaint\nWhere is it,question\nNo good,complaint\n"
    )
    assert read_labelled(name)[1] == ["question", "complaint"] * 2
    with pytest.raises(ka.InputError, match="`header=True` or `header=False`"):
        read_labelled(file("How do I pay,question\nIt broke,complaint\n"))


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("t.csv", 'text\ngood\n""\nbad\n', ["good", "", "bad"]),
        ("t.csv", "text\ngood; fine\nbad; dull\n", ["good; fine", "bad; dull"]),
        ("t.csv", "good; fine\nbad; dull\n", ["good; fine", "bad; dull"]),
        ("t.tsv", 'text\tlabel\n"Jaws" is great\tx\n', ['"Jaws" is great']),
        ("t.jsonl", f'{{"notes": "{LONG}", "text": "good"}}\n', ["good"]),
        ("t.txt", '{"text": "good"}\n{"text": "bad"}\n', ["good", "bad"]),
        ("t.txt", "good, fine\n\nbad, dull\n", ["good, fine", "", "bad, dull"]),
    ],
)
def test_inputs_are_read_as_training_would(name, text, expected):
    assert inputs(trained_on("text,label\ngood,x\n"), text, name) == expected


@pytest.mark.parametrize(
    "lines", ["a fine film\tx\nso dull\tx\n", "__label__x a fine film\n__label__y so dull\n"]
)
def test_the_lines_that_training_read_are_inputs_too(lines):
    assert inputs(trained_on(lines, "train.txt"), lines, "t.txt") == ["a fine film", "so dull"]


@pytest.mark.parametrize(
    "layout, keys, source", [("tfrecord", None, "de"), ("array_record", ("en", "de"), "en")]
)
def test_a_sets_features_are_chosen_alike_and_named(layout, keys, source, tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)

    class Pairs(tfds.core.GeneratorBasedBuilder):
        code_path = None  # older versions cannot find the folder of a test's module
        name = f"pairs_{layout}"
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"en": tfds.features.Text(), "de": tfds.features.Text()}
            return self.dataset_info_from_configs(
                features=tfds.features.FeaturesDict(features), supervised_keys=keys
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"en": "dog", "de": "Hund"}

    builder = Pairs(data_dir=tmp_path, file_format=layout)
    builder.download_and_prepare()
    found = read_parallel(f"tfds:{builder.data_dir}", schema=(schema := Schema()))
    assert found[0] == [{"de": "Hund", "en": "dog"}[source]]
    assert f"  source: {source}" in schema.report


def test_an_id_is_left_out_aloud():
    data = Reader(types={})(file("customer_id,age\n17,31\n4,31\n9,27\n"))
    assert data.columns == ["age"] and "'customer_id': it is an id" in data.notes[0]


@pytest.mark.parametrize(
    "name, text",
    [("t.txt", "65 170\n80 182\n72 175\n"), ("t.tsv", "65\t170\n80\t\t182\n72\t175\n")],
)
def test_numbers_between_white_space(name, text):
    assert Reader()(file(text, name)).values.tolist() == [[65, 170], [80, 182], [72, 175]]


def test_a_percentage_has_one_value():
    book = openpyxl.Workbook()
    book.active.append(["rate"])
    book.active.append([0.02])
    book.active["A2"].number_format = "0%"
    book.save("t.xlsx")
    assert read_frame("t.xlsx").rate[0] == read_frame(file("rate\n2%\n")).rate[0] == 0.02
    assert Reader(schema=Schema(version=1))("t.csv").values.tolist() == [[2]]


@pytest.mark.parametrize(
    "labels, kept",
    [
        ("EU NA APAC", "EU NA APAC"),
        ("pos neg N/A null NA", "pos neg"),
        ("billing:refund billing:card", "billing:refund billing:card"),
        ("AML CML ALL", "AML CML ALL"),
        ("__label__warm __label__cold", "warm cold"),
    ],
)
@pytest.mark.filterwarnings("ignore:Leaving out")
def test_every_reader_has_one_rule_for_classes(labels, kept):
    rows = [f"{label},{3 * n + 1},some words {n}\n" for n, label in enumerate(labels.split())]
    name, schema = file("label,size,text\n" + "".join(rows)), Schema()
    assert read_labelled(name, schema=schema)[1] == kept.split()
    assert [*filter(None, Reader("label", ["text"])(name).labels)] == kept.split()
    assert ("  with no class: N/A (1), null (1), NA (1)" in schema.report) == ("null" in labels)


def test_a_last_row_named_all_is_a_total_only_if_it_is_the_sum():
    assert len(read_frame(file("kind,n\nAML,3\nCML,4\nALL,9\n"))) == 3
    with pytest.warns(UserWarning, match="leaving out 'All, 7'"):
        assert len(read_frame(file("kind,n\nAML,3\nCML,4\nAll,7\n"))) == 2


@pytest.mark.parametrize(
    "suffix", ["npy", "npz", "parquet", "jsonl", "json", "xlsx", "xls", "ods", "csv.gz"]
)
def test_every_format_gives_the_same_numbers(suffix):
    frame, name = pd.DataFrame({"a": [1.5, np.nan, 3], "b": [4, 5, -6]}), f"t.{suffix}"
    writers = {
        "npy": lambda: np.save(name, frame),
        "npz": lambda: np.savez(name, **frame),
        "parquet": lambda: frame.to_parquet(name),
        "jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        "json": lambda: frame.to_json(name, orient="records"),
        "xls": lambda: write_xls(frame, name),
        "csv.gz": lambda: frame.to_csv(name),
    }
    writers.get(suffix, lambda: frame.to_excel(name, index=False))()
    np.testing.assert_array_equal(Reader()(name).values, frame)
    np.testing.assert_array_equal(read_frame(name), frame)


def write_xls(frame, name):
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("first")
    for row, cells in enumerate([[*frame], *frame.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, "" if cell != cell else cell)
    book.save(name)


def test_windows_1252_is_named():
    Path("t.csv").write_bytes("text\nKäfer für 5 €\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="read as Windows-1252.*`encoding`"):
        assert read_frame("t.csv").text[0] == "Käfer für 5 €"


def test_a_frame_has_the_types_that_its_cells_spell():
    frame = read_frame(
        file("zip,n,new,day,who\n01234,1,TRUE,2024-03-04,?\n80331,2,FALSE,2024-03-05,Ann\n")
    )
    assert [dtype.kind for dtype in frame.dtypes] == [*"OibMO"]
    assert frame.zip[0] == "01234" and frame.who.isna().tolist() == [True, False]


def test_generated_numbers_are_rounded_as_the_real_ones():
    columns = ka.data.Columns.from_rows([[115.12299999999999], [-1.5]], ["x"])
    assert (
        json.dumps(columns.restore(columns.standardize([[3.14159], [-1e-4]])).tolist())
        == "[[3.142], [0.0]]"
    )


@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table"])
def test_every_layout_of_json_is_read(orient):
    frame = pd.DataFrame({"age": [31, 45, 27], "plan": ["free", "pro", "free"]})
    frame.to_json("t.json", orient=orient)
    assert read_frame("t.json")[["age", "plan"]].values.tolist() == frame.values.tolist()


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv", "t.parquet"])
def test_long_integers_beside_gaps_keep_every_digit(name):
    ids = [2**60 + 1, None, 2**60 + 3]
    parquet.write_table(pyarrow.table({"id": ids, "x": [1, 2, 3]}), "t.parquet")
    file("".join(json.dumps({"id": x, "x": 1}) + "\n" for x in ids), "t.jsonl")
    file("id,x\n" + "".join(f"{x or ''},1\n" for x in ids))
    assert read_frame(name)["id"].dropna().tolist() == ids[::2]


def test_an_index_with_no_name_comes_back_from_parquet():
    frame = pd.DataFrame({"x": [1, 2]}, ["Oslo", "Rome"])
    frame.to_parquet("t.parquet")
    assert read_frame("t.parquet").index.tolist() == ["Oslo", "Rome"]


def test_r_writes_tables_between_spaces():
    table = '"size" "kind"\n"1" 5.1 "a b"\n"2" 4.9 "c"\n"3" 4.7 "c"\n'
    frame = read_frame(file(table, "t.txt"))
    assert frame.to_dict("list") == {"size": [5.1, 4.9, 4.7], "kind": ["a b", "c", "c"]}


def test_years_head_their_columns():
    with pytest.warns(UserWarning, match="for the columns' names"):
        frame = read_frame(file("country,2020,2021\nChad,1.5,2\nPeru,3,4\n"))
    assert [*frame] == ["country", "2020", "2021"]


@pytest.mark.parametrize("header", ["0,1,2", "1,2,3"])
def test_numbered_columns_are_not_data_for_a_model_of_a_table_with_no_header(header):
    found = Reader(schema=(schema := Schema()))(file("1.5,7,3\n2.5,8,1\n"))
    reader = Reader(kind="numbers", columns=found.columns, schema=schema)
    with pytest.warns(UserWarning, match="for the columns' names"):
        assert reader(file(f"{header}\n4.5,5,6\n")).values.tolist() == [[4.5, 5, 6]]


def test_a_spreadsheet_s_true_is_the_class_that_pandas_wrote():
    schema = trained_on("text,label\ngood,True\nbad,False\n")
    labels = read_labelled(file("text,label\nfine,TRUE\npoor,FALSE\n"), schema=schema)[1]
    assert [*labels] == ["True", "False"]
