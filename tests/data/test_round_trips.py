"""Whatever pandas writes reads back cell for cell, and whatever is encoded is decoded again."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_attn as ka

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::UserWarning")]

WORDS = ["film", "Größe", "café", "привет", "भारत", "你好", "สวัสดี", "مرحبا", "🙂", "it's", "#1"]
MARKS = [" ", " ", ", ", ",", ";", "\t", "|", "\n", "\n\n", '"', '""', ' "', '" ', '","', "\\"]
WRITERS = {
    **{
        f"csv with {mark!r}": ("t.csv", lambda x, mark=mark, **k: x.to_csv("t.csv", sep=mark, **k))
        for mark in ",;|\t"
    },
    "tsv": ("t.tsv", lambda x, **k: x.to_csv("t.tsv", sep="\t", **k)),
    "xlsx": ("t.xlsx", lambda x, **k: x.to_excel("t.xlsx", **k)),
    "parquet": ("t.parquet", lambda x, **k: x.to_parquet("t.parquet", **k)),
    "jsonl": ("t.jsonl", lambda x, **_: x.to_json("t.jsonl", orient="records", lines=True)),
}


@st.composite
def texts(draw):
    parts = draw(
        st.lists(st.tuples(st.sampled_from(MARKS), st.sampled_from(WORDS)), min_size=1, max_size=5)
    )
    return (
        draw(st.sampled_from(["", '"', "a"]))
        + "".join(sum(parts, ()))
        + draw(st.sampled_from(["", '"']))
    ).strip()


@st.composite
def tables(draw):
    count = draw(st.integers(1, 6))
    cells = {
        "text": texts(),
        "label": st.sampled_from(["good", "bad", "так себе"]),
        "notes": texts(),
        "count": st.integers(-(10**6), 10**6),
        "share": st.integers(-(10**5), 10**5).map(lambda x: x / 1000 + 0.0005),
        "is_new": st.booleans(),
    }
    names = ["text", *draw(st.lists(st.sampled_from([*cells][1:]), unique=True))]
    columns = {x: draw(st.lists(cells[x], min_size=count, max_size=count)) for x in names}
    return pd.DataFrame({name: columns[name] for name in draw(st.permutations(names))})


@pytest.mark.parametrize("form", WRITERS)
@given(frame=tables(), index=st.booleans())
def test_what_pandas_writes_reads_back(form, frame, index):
    name, write = WRITERS[form]
    write(frame, index=index)
    found = ka.data.read_frame(name)
    assert [*found.columns] == [*frame.columns] and [*found.index] == [*frame.index]
    for column, cells in frame.items():
        assert found[column].tolist() == (
            pytest.approx(cells.tolist()) if column == "share" else cells.tolist()
        )
    schema = ka.data.Schema()
    if "label" in frame:
        assert ka.data.read_labelled(name, schema=schema) == ([*frame.text], [*frame.label])
    else:
        assert ka.data.read_corpus(name, None, schema=schema) == [*frame.text]
    saved = ka.data.Schema.from_config(json.loads(json.dumps(schema.get_config())))
    assert ka.data.read_inputs(name, saved).values.tolist() == [*frame.text]


COLUMNS = {
    "int64": st.integers(-(10**5), 10**5),
    "Int64": st.none() | st.integers(0, 100),
    "float64": st.none() | st.integers(-(10**5), 10**5).map(lambda x: x / 100),
    "float32": st.integers(-1000, 1000).map(lambda x: x / 8),
    "bool": st.booleans(),
    "boolean": st.none() | st.booleans(),
    "category": st.none() | st.sampled_from(["low", "high", "средний"]),
    "string": st.none() | st.sampled_from(["red", "grün", "a, b", "青"]),
    "datetime64[ns]": st.none()
    | st.dates(pd.Timestamp(1950, 1, 1).date(), pd.Timestamp(2050, 1, 1).date()),
}


@st.composite
def typed_frames(draw):
    count, dtypes = (
        draw(st.integers(1, 8)),
        draw(st.lists(st.sampled_from([*COLUMNS]), min_size=1, max_size=5)),
    )
    cells = (
        st.lists(COLUMNS[x], min_size=count, max_size=count).filter(lambda x: {*x} != {None})
        for x in dtypes
    )
    return pd.DataFrame({f"c{i}": pd.Series(draw(x), dtype=dtypes[i]) for i, x in enumerate(cells)})


@settings(max_examples=100)
@given(frame=typed_frames(), fill_missing=st.booleans())
def test_decoding_gives_the_frame_back(frame, fill_missing):
    config = ka.TableEncoder.from_frame(frame, fill_missing=fill_missing).get_config()
    encoder = ka.TableEncoder.from_config(json.loads(json.dumps(config, allow_nan=False)))
    x = encoder.encode(frame)
    assert x.dtype == np.float32 and np.isnan(x).any() == (
        frame.isna().any(axis=None) and not fill_missing
    )
    pd.testing.assert_frame_equal(encoder.decode(x), frame, check_exact=True)
