"""Past a limit the refusal is clear, and comes before the memory is asked for."""

import gzip
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import keras_attn as ka

pytestmark = pytest.mark.once


@contextmanager
def refused_in_little_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(ka.InputError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip", "a.xlsx"])
def test_unpacked_size(name, monkeypatch):
    monkeypatch.setattr(ka.limits, "FILE_BYTES", 10**7)
    content = b"1,2\n" * 2_500_001
    Path("a.csv").write_bytes(content)
    Path("a.csv.gz").write_bytes(gzip.compress(content, 1))
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    Path("a.xlsx").write_bytes(Path("a.zip").read_bytes())
    __import__("python_calamine")
    with refused_in_little_memory(f"{name} holds more than the limit of 0.01 GB"):
        ka.data.read_table(name)


@pytest.mark.parametrize("name", ["a.parquet", "a.npz", "a.npy", "a.jsonl.gz", "a.ods"])
def test_unpacked_size_of_the_other_formats(name, monkeypatch):
    zeros = np.zeros((2_000_000, 2))
    pd.DataFrame(zeros, columns=["a", "b"]).to_parquet("a.parquet")
    np.savez_compressed("a.npz", zeros)
    np.save("a.npy", zeros)
    Path("a.ods").write_bytes(Path("a.npz").read_bytes())
    Path("a.jsonl.gz").write_bytes(gzip.compress(b'{"a": 0}\n' * 1_200_000, 1))
    monkeypatch.setattr(ka.limits, "FILE_BYTES", 10**7)
    with refused_in_little_memory(f"{name} holds more than the limit of 0.01 GB"):
        ka.data.read_table(name)


def test_a_cell_far_from_the_rest_of_a_sheet():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save("a.xlsx")
    with refused_in_little_memory("a.xlsx cannot be read.*limit"):
        ka.data.read_table("a.xlsx")


@pytest.mark.parametrize("read", [ka.data.read_lines, ka.data.read_table, ka.data.read_labelled])
def test_line_length(read):
    Path("a.txt").write_text("a,b\n" + "x" * 1_000_001)
    with pytest.raises(ka.InputError, match=r"a\.txt, line 2: it has 1,000,001 characters"):
        read("a.txt")
    assert len(ka.data.read_corpus("a.txt")) == 2


def test_image_pixels():
    Image.new("L", (1, 1)).save("a.png")
    png, usual = Path("a.png").read_bytes(), Image.MAX_IMAGE_PIXELS
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    Path("a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with refused_in_little_memory(r"a\.png has 20,000 by 20,000 pixels, and the limit"):
        ka.data.read_images(["a.png"])
    assert usual == Image.MAX_IMAGE_PIXELS


def test_map_size():
    with refused_in_little_memory("at most 250,000 cells"):
        ka.SOM((501, 500))
    som = ka.SOM((100, 100))
    with refused_in_little_memory("10,000 cells for 25,001 columns is over the limit"):
        som.fit(np.ones((2, 25_001), "float32"))


def test_tokens_to_translate():
    tokenizer = ka.Tokenizer.from_texts(["a"])
    with pytest.raises(ka.InputError, match="text 2 has 4,097 tokens"):
        ka.Seq2Seq(tokenizer, tokenizer, 2).translate(["a", "a " * 4097])
