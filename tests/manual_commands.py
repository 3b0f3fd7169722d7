"""The manual's shell blocks, tiny files under the names they use, and flags that shrink them."""

import re
import shutil
import struct
from pathlib import Path

import numpy as np
import openpyxl

import keras_attn as ka
from tiny_runs import write_files

_TEXT = "--epochs 1 --units 8"
_IMAGES = "--epochs 1 --filters 2 --least-batches 1 --batch-size 4"
SMALL = {
    "translate": f"{_TEXT} --beam-size 1 --limit 20",
    "classify": _TEXT,
    "tag": _TEXT,
    "language-model": f"{_TEXT} --limit 20",
    "memory": f"{_TEXT} --length 2 --steps 1 --batch-size 2",
    "forecast": f"{_TEXT} --steps 1",
    "som": "--epochs 1 --shape 2x2",
    "glimpse": f"{_TEXT} --glimpses 2",
    "caption": f"{_TEXT} --backbone backbone.keras --cache cache",
    **dict.fromkeys(["gan", "cgan", "vae", "pix2pix", "text-to-image"], _IMAGES),
}
_COPIES = {
    "a.txt": "train.de val.de test.de descriptions.txt new.txt",
    "b.txt": "train.en val.en test.en code.txt",
    "classes.txt": "stsa.binary.train stsa.binary.dev stsa.binary.test",
    "pets/cat": "photos scans sketches drawings birds flickr8k",
    "pets/cat/0.png": "photo.jpg",
    "pairs": "facades",
}


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def write_manual_files():
    write_files()
    for source, names in _COPIES.items():
        for name in names.split():
            (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, name)
    texts = Path("a.txt").read_text().splitlines()
    for photo in [*Path("birds").iterdir(), *Path("flickr8k").iterdir()]:
        photo.with_suffix(".txt").write_text(f"a small yellow bird\n{texts[int(photo.stem)]}\n")

    beetles = [["id", "length", "width", "species"]]
    beetles += [[n, 10 + n % 7, 3.5 + n % 3, ("stag", "dung")[n % 2]] for n in range(20)]
    book = openpyxl.Workbook()
    for row in beetles:
        book.active.append(row)
    book.save("beetles.xlsx")
    words = [enumerate(text.split(), 1) for text in texts]
    conllu = "".join(
        "".join(f"{n}\t{word}\t_\t{'XY'[n % 2]}" + "\t_" * 6 + "\n" for n, word in own) + "\n"
        for own in words
    )
    files = {
        "book.txt": "\n\n".join(texts),
        "reviews.csv more-reviews.csv": "text,label\n"
        + "".join(f"{x},{n % 2}\n" for n, x in enumerate(texts)),
        "beetles.csv new.csv table.csv": "".join(",".join(map(str, row)) + "\n" for row in beetles),
        "train_5500.label TREC_10.label": "".join(
            f"{('LOC:city', 'NUM:date')[n % 2]} {x}\n" for n, x in enumerate(texts)
        ),
        "train.conllu dev.conllu test.conllu": conllu,
        "wnut17train.conll emerging.dev.conll emerging.test.annotated entities.conll": "".join(
            f"{x.split()[0]}\tB-X\n{x.split()[1]}\tO\n\n" for x in texts
        ),
        "customers.csv new-customers.csv": "age,plan,churned\n"
        + "".join(f"{20 + n},{('free', 'pro')[n % 2]},{n % 3 == 0}\n" for n in range(20)),
        "glove.txt": "the 1 0\nis 0 1\n",
        "en_ewt-ud-train.conllu en_ewt-ud-dev.conllu en_ewt-ud-test.conllu": conllu,
    }
    for names, text in files.items():
        for name in names.split():
            Path(name).write_text(text)

    sales = ka.data.generate_sales(150)
    sales[:136].to_csv("sales.csv", index=False)
    sales[136:].to_csv("planned.csv", index=False)
    np.save("reviews.npy", np.random.default_rng(0).random((len(texts), 3)))
    Path("mnist").mkdir()
    pixels = np.random.default_rng(0).bytes(20 * 28 * 28)
    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 20, 28, 28) + pixels
        Path(f"mnist/{split}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2I", 0x801, 20) + bytes(range(10)) * 2
        Path(f"mnist/{split}-labels-idx1-ubyte").write_bytes(labels)
