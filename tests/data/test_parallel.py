import gzip
import unicodedata
import zipfile

import pytest

from keras_attn import InputError
from keras_attn.data import hold_out, read_lines, read_parallel

pytestmark = pytest.mark.once

LINES = ["Zwei Männer grüßen.", '"Où est le café?"', "Das kostet 5 €."]
TEXT = "\n".join(LINES) + "\n"
FORMS = {
    "mark.txt": TEXT.encode("utf-8-sig"),
    "wide.txt": TEXT.encode("utf-16"),
    "windows.txt": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "unended.txt": TEXT.strip().encode(),
    "decomposed.txt": unicodedata.normalize("NFD", TEXT).encode(),
    "packed.txt.GZ": gzip.compress(TEXT.encode()),
}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_save_it(write, name):
    assert read_lines(write(name, FORMS[name])) == LINES


def test_only_a_line_end_ends_a_line(write):
    source = write("a", "one\u2028two\x0c\x85three\tfour\n\nlast\n\n")
    assert read_parallel(source, write("b", "1\n2\n3")) == (
        ["one\u2028two\x0c\x85three\tfour", "", "last"],
        ["1", "2", "3"],
    )


def test_a_stray_carriage_return_ends_no_line(write):
    assert read_lines(write("a", "one\rtwo\nthree\r\r\nfour\r\n")) == ["one two", "three", "four"]
    assert read_lines(write("a", "one\rtwo\r")) == ["one", "two"]


def test_what_is_valid_utf_8_is_read_as_that_however_odd(write):
    text = "戴拣藉竟" * 40 + ' charset="windows-1252" Männer'
    assert read_lines(write("a", text)) == [text]


def test_another_encoding_can_be_named(write):
    assert read_lines(write("a", "Привет".encode("koi8-r")), "koi8-r") == ["Привет"]


def test_a_zip_of_pairs_with_a_note_and_a_third_column(tmp_path):
    with zipfile.ZipFile(tmp_path / "pairs.zip", "w") as archive:
        archive.writestr("deu/_about.txt", "terms")
        archive.writestr("deu/deu.txt", '"Go.\tGeh.\tCC-BY\nHi."\tHallo.\tCC-BY\n')
    assert read_parallel(tmp_path / "pairs.zip") == (['"Go.', 'Hi."'], ["Geh.", "Hallo."])
    assert read_parallel(tmp_path / "pairs.zip", columns=[2, 1])[0] == ["Geh.", "Hallo."]


def test_tabs_as_a_spreadsheet_saves_them(write):
    path = write("pairs.tsv", 'en\tde\n"Say ""hi"""\t"Sag\thallo"\nGo.\tGeh.\n')
    assert read_parallel(path, columns=["en", "de"]) == (
        ['Say "hi"', "Go."],
        ["Sag\thallo", "Geh."],
    )


def test_a_csv_by_column_names(write):
    path = write("pairs.csv", 'id,English, German\n1,"Yes, sir",Jawohl\n')
    assert read_parallel(path, columns=["german", "english"]) == (["Jawohl"], ["Yes, sir"])
    assert read_parallel(write("p.csv", "en;de\nYes, sir;Jawohl\n")) == (["Yes, sir"], ["Jawohl"])
    assert read_parallel(write("p.csv", "Go.,Geh.\nHi.,Hallo.\n"))[0] == ["Go.", "Hi."]


def test_row_numbers_are_passed_over_and_a_header_can_be_denied(write):
    assert read_parallel(write("p.csv", ",en,de\n0,Go,Geh\n")) == (["Go"], ["Geh"])
    assert read_parallel(write("p.csv", "n,word\n1,one\n")) == (["1"], ["one"])
    assert read_parallel(write("p.csv", "cat,Katze\ndog,Hund\n"), header=False)[0] == ["cat", "dog"]
    assert read_parallel(write("p.tsv", "en\tde\ndog\tHund\n"), header=True)[0] == ["dog"]
    assert read_parallel(write("p.tsv", "English\tGerman\ndog\tHund\n"))[0] == ["dog"]
    with pytest.warns(UserWarning, match="taking 'cat, Katze' for the columns' names"):
        read_parallel(write("p.csv", "cat,Katze\ndog,Hund\n"))


@pytest.mark.parametrize(
    "contents, message",
    [
        (["a\nb\n", "a\n"], "0 has 2 lines but .*1 has 1"),
        (["a\n", " \n"], "1 is empty"),
        ([""], "0 is empty"),
        (["a\tb\nc\n"], "0, line 2: expected 2 columns"),
        (["a\tb\nc\td\te\nf\tg\n"], "0, line 2: it has 3 columns"),
        ([b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d"], "0 is not"),
    ],
)
def test_bad_files_are_named(write, contents, message):
    with pytest.raises(InputError, match=message):
        read_parallel(*(write(str(n), content) for n, content in enumerate(contents)))


@pytest.mark.parametrize(
    "name, text",
    [
        ("p.tsv", "\ten\tde\n0\tGo.\tGeh.\n"),
        ("p.tsv", "12\tGo.\t77\tGeh.\n"),
        ("p.csv", "id,en,de\na1,Go.,Geh.\n"),
        ("p.txt", "#separator:tab\n#html:false\nGo.\tGeh.\n"),
    ],
)
def test_ids_and_settings_are_no_sentences(write, name, text):
    assert read_parallel(write(name, text)) == (["Go."], ["Geh."])


def test_held_out_sentences_do_not_leak():
    rest, held = hold_out(list("aabbccdd"), list("12345678"), 2, seed=0)
    assert len(held[0]) == 4 and not set(rest[0]) & set(held[0])
    assert sorted(rest[1] + held[1]) == list("12345678")


def test_tensorflow_datasets(store_tfds):
    pairs = {"de": ["grün", "rot", "blau"], "en": ["green", "red", "blue"]}
    builder = store_tfds("colour_words", lambda tfds: tfds.features.Translation([*pairs]), pairs)
    assert read_parallel("tfds:colour_words", columns=["en", "de"]) == (pairs["en"], pairs["de"])
    assert read_parallel(f"tfds:{builder.data_dir}@train[:1]") == (["grün"], ["green"])
    with pytest.raises(InputError, match="no split 'test', only train"):
        read_parallel("tfds:colour_words", split="test")
    with pytest.raises(InputError, match="tfds:no_such_set could not be loaded"):
        read_parallel("tfds:no_such_set")


@pytest.mark.parametrize("above", ["", "Our pairs\n", "Our pairs\t\n\t\n"])
@pytest.mark.parametrize("names", ["source\ttarget", "German\tEnglish\tRemarks"])
def test_a_title_and_a_header_above_tabbed_pairs_are_no_pairs(write, above, names):
    file = write("pairs.tsv", f"{above}{names}\nHund\tdog\nKatze\tcat\n")
    assert read_parallel(file) == (["Hund", "Katze"], ["dog", "cat"])


def test_with_no_header_a_first_pair_may_lack_a_side(write):
    assert read_parallel(write("pairs.tsv", "Hund\t\nKatze\tcat\n"))[0] == ["Hund", "Katze"]


def test_commas_under_another_name(write):
    assert read_parallel(write("pairs.txt", "source,target\nHund,dog\n")) == (["Hund"], ["dog"])


def test_a_title_above_pairs_is_left_out_aloud(write):
    with pytest.warns(UserWarning, match="leaving out 'Our words'"):
        assert read_parallel(write("pairs.tsv", "Our words\t\n\t\nKatze\tcat\n"))[0] == ["Katze"]
