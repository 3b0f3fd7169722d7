"""The translator with and without copying, on Django's statements or on E2E's restaurants."""

import csv
import io
import json
import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import keras
import sacrebleu
import tyro

import keras_attn as ka
from keras_attn.data.readers.parallel import Pairs

FLAGS = {"django": "--epochs 8", "e2e": "--epochs 4 --units 128 --dropout 0.2"}
SPLITS = ("data", "validation", "test")


def django(data: Path) -> list[Pairs]:
    source, target = ka.data.read_parallel(data / "django/all.anno", data / "django/all.code")
    parts = slice(16_000), slice(16_000, 17_000), slice(17_000, None)
    return [(source[part], target[part]) for part in parts]


def e2e(data: Path) -> list[Pairs]:
    parts = []
    with zipfile.ZipFile(data / "e2e/e2e-dataset.zip") as archive:
        for name in ("trainset", "devset", "testset_w_refs"):
            text = archive.read(f"e2e-dataset/{name}.csv").decode()
            rows = list(csv.DictReader(io.StringIO(text, newline="")))
            parts.append(([row["mr"] for row in rows], [row["ref"] for row in rows]))
    return parts


def name_in(attributes: str) -> str:
    return re.findall(r"name\[(.*?)\]", attributes)[0]


def renamed(pairs: Pairs) -> Pairs:
    """Give each restaurant a made-up name of as many words, in its attributes and descriptions."""
    words = (f"{a}{b}" for b in ("ora", "ulo", "ex", "anti") for a in "BDFGKLMNPRSTVZ")
    names = {
        old: " ".join(next(words) for _ in old.split()) for old in sorted({*map(name_in, pairs[0])})
    }

    def rename(source: str, text: str) -> str:
        old = name_in(source)
        return re.sub(re.escape(old), names[old], text, flags=re.IGNORECASE)

    return [*map(rename, pairs[0], pairs[0])], [*map(rename, *pairs)]


def describe(model: ka.Seq2Seq, pairs: Pairs) -> dict[str, float]:
    """Give the BLEU against all references, and the share of texts that name the restaurant."""
    references = defaultdict(list)
    for source, target in zip(*pairs, strict=True):
        references[source].append(target)
    texts = model.translate(list(references))
    streams = [*zip_longest(*references.values())]
    named = [name_in(source) in text for source, text in zip(references, texts, strict=True)]
    bleu = sacrebleu.corpus_bleu(texts, streams, lowercase=True).score
    return {"bleu": bleu, "named": sum(named) / len(named)}


def main(task: Literal["django", "e2e"], /, data: Path, out: Path = Path("runs/copying")) -> None:
    """Train both models with the `translate` recipe, and score them on the test split.

    Args:
        task: The data set.
        data: The folder that holds `django` and `e2e`.
        out: For the runs.
    """
    training, validation, test = {"django": django, "e2e": e2e}[task](data)
    command = [sys.executable, "-m", "keras_attn_recipes", "translate", "--tokens", "word"]
    command += FLAGS[task].split()
    out.mkdir(parents=True, exist_ok=True)
    if task == "e2e":  # with some eight references for each source, a sample is enough
        validation = validation[0][::8], validation[1][::8]
    for flag, pairs in zip(SPLITS, (training, validation, test * (task == "django")), strict=True):
        if pairs:
            with (file := out / f"{task}-{flag}.csv").open("w", encoding="utf-8") as table:
                csv.writer(table).writerows([("source", "target"), *zip(*pairs, strict=True)])
            command += [f"--{flag}", str(file)]
    for flag in ("--copy", "--no-copy"):
        folder = out / f"{task}{flag[1:]}"
        subprocess.run([*command, flag, "--out", folder, "--resume"], check=True, stdout=2)
        scores = json.loads((folder / "metrics.json").read_text())
        if task == "e2e":
            model = keras.saving.load_model(folder / "model.keras")
            scores = {"test": describe(model, test), "new names": describe(model, renamed(test))}
        print(flag, json.dumps(scores), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
