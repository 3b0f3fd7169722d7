import pytest

import keras_attn as ka

pytestmark = pytest.mark.once

TEXTS = ["Très bien, merci", "so dull", "a fine film", "never again"]
LABELS = ["good", "bad", "good", "bad"]


def written(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, "utf-8")
    return folder / name


@pytest.mark.parametrize(
    "name, head, row",
    [
        ("a.txt", "", "{label} {text}\n\n"),
        ("a.txt", "", "__label__{label} {text}\n"),
        ("a.label", "", "{label}:very {text}\r\n"),
        ("a.txt", "", "{text}\t{label}\n"),
        ("a.txt", "text;label\n", "{text};{label}\n"),
        ("a.tsv", "My reviews\t\nSentence\tLabel\n", "{text}\t{label}\n"),
        ("a.tsv", "Bewertung\tUrteil\n", "{text}\t{label}\n"),
        ("a.tsv", '"text"\t"label"\n', '"{id}"\t"{text}"\t"{label}"\n'),
        ("a.csv", "", '{label},"{text}"\n'),
        ("a.csv", "id;Urteil;Satz\n", "{id};{label};{text}\n"),
        ("a.csv", "stars,text,category\n", '{stars},"{text}",{label}\n'),
    ],
)
def test_labelled_forms(tmp_path, name, head, row):
    rows = enumerate(zip(TEXTS, LABELS, strict=True))
    lines = [row.format(id=i, stars=i // 2, text=t, label=c) for i, (t, c) in rows]
    assert ka.data.read_labelled(written(tmp_path, name, head + "".join(lines))) == (TEXTS, LABELS)


def test_a_folder_for_each_class(tmp_path):
    for index, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        written(tmp_path, f"{label}/{index}.txt", text)
    found = zip(*ka.data.read_labelled(tmp_path), strict=True)
    assert {*found} == {*zip(TEXTS, LABELS, strict=True)}


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.csv", "a,b,text\n" + "x,1,one two\ny,2,three\n" * 2, "a, b. Name it with `label`"),
        ("a.txt", "".join(f"w{i} is a word\n" for i in range(100)), "they are not labels"),
        ("a.txt", "x\tone\ny\ttwo\nthree\n", "line 3"),
        ("a.txt", "__label__a __label__b text\n", "only one label"),
        ("a.txt", "a text __label__a\n", "ahead of the text"),
        ("a.jsonl", '{"text":"a b","label":\n', "cannot be read as .jsonl"),
    ],
)
def test_what_is_not_labelled_is_refused(tmp_path, name, text, message):
    with pytest.raises(ka.InputError, match=message):
        ka.data.read_labelled(written(tmp_path, name, text))


def test_tagged_forms(tmp_path):
    rows = [("1-2", "don't", "_"), ("1", "do", "AUX"), ("2", "n't", "PART"), ("2.1", "go", "VERB")]
    conllu = "".join(f"{i}\t{word}\t_\t{tag}\tX" + "\t_" * 5 + "\n" for i, word, tag in rows)
    path = written(tmp_path, "a.txt", f"# text = don't\n{conllu}\n\n{conllu}")
    assert ka.data.read_tagged(path) == ([["do", "n't"]] * 2, [["AUX", "PART"]] * 2)
    assert ka.data.read_tagged(path, "XPOS")[1] == [["X", "X"]] * 2
    path = written(tmp_path, "b.txt", "-DOCSTART- -X- O\n\n# SYM O\nEU NNP B-ORG\n \nno DT O")
    assert ka.data.read_tagged(path) == ([["#", "EU"], ["no"]], [["O", "B-ORG"], ["O"]])
    with pytest.raises(ka.InputError, match="line 2: expected 2 columns"):
        ka.data.read_tagged(written(tmp_path, "c.txt", "a X\nb\n"))


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.tsv", 'Token\tTag\n"Say"\t"V"\n""""\t"P"\n""\t""\n"word"\t"N"\n'),
        ("a.tsv", 'Say\tV\n"\tP\n\nword\tN\n'),
        ("a.tsv", '1\tSay\tV\n2\t"\tP\n\n1\tword\tN\n'),
        ("a.csv", 'word,tag,sent_id\nSay,V,1\n"""",P,1\nword,N,2\n'),
        ("a.csv", 'Say;V\n"""";P\n;\nword;N\n'),
        ("a.csv", 'Sentence #,Word,Tag\nSentence: 1,Say,V\n,"""",P\nSentence: 2,word,N\n'),
    ],
)
def test_tagged_words_from_a_spreadsheet(tmp_path, name, text):
    expected = [["Say", '"'], ["word"]], [["V", "P"], ["N"]]
    assert ka.data.read_tagged(written(tmp_path, name, text)) == expected


def test_a_class_is_the_same_as_a_float(tmp_path):
    path = written(tmp_path, "a.csv", "text,label\na,1.0\nb,1\nc,1.5\n")
    assert ka.data.read_labelled(path)[1] == ["1", "1", "1.5"]


def test_a_table_s_texts_are_read_and_their_column_is_named(tmp_path):
    with pytest.warns(UserWarning, match="only column 'text'"):
        found = ka.data.read_corpus(written(tmp_path, "a.tsv", "id\ttext\n1\ta b\n2\tc\n"), None)
    assert found == ["a b", "c"]


def test_lines_and_paragraphs(tmp_path):
    path = written(tmp_path, "a.txt", "one\ntwo\n \nthree\n")
    assert ka.data.read_corpus(path) == ["one", "two", "three"]
    assert ka.data.read_corpus(tmp_path, "paragraph") == ["one\ntwo", "three"]
    assert ka.data.read_corpus(path, None) == ["one", "two", " ", "three"]


def test_no_held_out_sum_is_trained_on_in_either_order():
    parts = [dict(zip(*part, strict=True)) for part in ka.data.generate_arithmetic()]
    answers = parts[0] | parts[1] | parts[2]
    assert len(answers) == sum(map(len, parts)) == 10_000 + 5050 + 1900
    assert answers["two times three equals"] == "six"
    assert answers["ninety nine times nine equals"] == "eight hundred ninety one"
    assert answers["forty minus twenty one equals"] == "nineteen"
    for first, plus, second in (q.removesuffix(" equals").partition(" plus ") for q in parts[2]):
        assert not plus or f"{second} plus {first} equals" in parts[2]


@pytest.mark.parametrize(
    "text",
    [
        'Say\tVB\tO\tO\n"\t"\tO\tO\n\nhi\tUH\tO\tO\n',
        '#\tsource\t[date]\n1\tSay\tO\tO\n2\t"\tO\tO\n\n#\tsource\t[date]\n1\thi\tO\tO\n',
        'My tagged words, by Ann\n\nSay O\n" O\n\nhi O\n',
        'Our corpus\t\nword\ttag\nSay\tO\n"\tO\n\nhi\tO\n',
    ],
)
@pytest.mark.filterwarnings("ignore:.*leaving out")
def test_tagged_words_with_quotes_comments_and_titles(tmp_path, text):
    found = ka.data.read_tagged(written(tmp_path, "a.txt", text))
    assert found == ([["Say", '"'], ["hi"]], [["O", "O"], ["O"]])


def test_flickr30k_s_captions(tmp_path):
    written(tmp_path, "1.jpg", "")
    path = written(tmp_path, "results_20130124.token", "1.jpg#0\tA dog .\n1.jpg#1\tA pet .\n")
    assert ka.data.find_captioned(path) == [(tmp_path / "1.jpg", ["A dog .", "A pet ."])]


@pytest.mark.parametrize("text", ['Hi,X\n",",P\n;,P\n', "Hi,X\n,,P\n;,P\n", 'Hi;X\n,;P\n";";P\n'])
def test_a_tagged_word_may_be_the_delimiter(text, tmp_path):
    (tmp_path / "words.tsv").write_text(text)
    assert ka.data.read_tagged(tmp_path / "words.tsv") == ([["Hi", ",", ";"]], [["X", "P", "P"]])
