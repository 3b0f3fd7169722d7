"""Training speed of one translator in keras-attn and in JoeyNMT, in target tokens a second.

    python benchmarks/translation_speed.py --data train.de train.en

Both get the same vocabulary, pairs, model and memory allocator settings, and train for two
epochs. The second is the figure; the first, which includes compiling, is shown beside it.
JoeyNMT is installed into an environment of its own. Run this on an idle machine.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import venv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import tyro

JOEYNMT = ("joeynmt==2.3.0", "torch==2.13.0", "importlib_metadata")
MULTI30K = Path(os.environ.get("KERAS_ATTN_DATA", "data"), "multi30k", "tok")
SIDES = ("src", "trg")
# What the recipes set for themselves. The peer gets it too.
ENVIRONMENT = {
    **os.environ,
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


@dataclass
class Options:
    data: tuple[Path, Path] = (MULTI30K / "train.lc.norm.tok.de", MULTI30K / "train.lc.norm.tok.en")
    """Tokenized parallel files."""
    pairs: int = 6400
    """How many pairs make an epoch. The vocabulary comes from all."""
    backends: tuple[str, ...] = ("jax", "tensorflow", "torch")
    environment: Path = Path(".venv-joeynmt")
    """JoeyNMT's environment, made if it is missing."""


@dataclass
class Result:
    parameters: int
    tokens: int
    seconds: list[float]


def write_task(options: Options, folder: Path) -> None:
    for side, path in zip(SIDES, options.data, strict=True):
        lines = path.read_text(encoding="utf-8").splitlines()
        counts = Counter(word for line in lines for word in line.split())
        words = [word for word, count in counts.most_common() if count >= 2]
        chosen = random.Random(0).sample(lines, min(options.pairs, len(lines)))
        for name, rows in (("vocabulary", words), ("train", chosen), ("dev", chosen[:10])):
            (folder / f"{name}.{side}").write_text("\n".join(rows) + "\n", encoding="utf-8")


def train_ours(folder: Path) -> Result:
    import keras

    import keras_attn as ka

    tokenizers, ids = [], []
    for side in SIDES:
        tokenizers.append(ka.Tokenizer(ka.data.read_lines(folder / f"vocabulary.{side}")))
        # Split at spaces alone, as the peer does, so that both count the same tokens.
        known = {word: index for index, word in enumerate(tokenizers[-1].vocabulary)}
        lines = ka.data.read_lines(folder / f"train.{side}")
        ids.append([[known.get(w, ka.Tokenizer.unknown_id) for w in x.split()] for x in lines])
    start, end = ka.Tokenizer.start_id, ka.Tokenizer.end_id
    batches = ka.data.PairBatches(
        [[*row, end] for row in ids[0]],
        [[start, *row, end] for row in ids[1]],
        batch_size=64,
        buckets=10 if ka.backend.compiles_each_shape() else None,
    )
    model = ka.Seq2Seq(tokenizers[0], tokenizers[1], units=256, tie_embeddings=False)
    model.compile(keras.optimizers.Adam())
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        model.fit(batches, verbose=0)
        seconds.append(time.perf_counter() - began)
    return Result(model.count_params(), sum(len(row) + 1 for row in ids[1]), seconds)


def time_ours(backend: str, folder: Path) -> Result:
    command = [sys.executable, __file__, "--train-ours", str(folder)]
    return Result(**json.loads(output_of(command, KERAS_BACKEND=backend).splitlines()[-1]))


def time_joeynmt(environment: Path, folder: Path) -> Result:
    python = str(environment.absolute() / "bin" / "python")
    if not environment.exists():
        venv.create(environment, with_pip=True)
    output_of([python, "-m", "pip", "install", *JOEYNMT])
    lstm = {"type": "recurrent", "rnn_type": "lstm", "embeddings": {"embedding_dim": 256}}
    config = {
        "name": "speed",
        "joeynmt_version": "2.3.0",
        "model_dir": str(folder / "joeynmt"),
        "use_cuda": False,
        "data": {
            "train": str(folder / "train"),
            "dev": str(folder / "dev"),
            **{
                side: {"lang": side, "level": "word", "voc_file": f"{folder}/vocabulary.{side}"}
                for side in SIDES
            },
        },
        "testing": {"eval_metrics": ["bleu"]},
        "training": {
            "optimizer": "adam",
            "learning_rate": 0.001,
            "scheduling": "exponential",
            "batch_size": 64,
            "batch_type": "sentence",
            "epochs": 2,
            "validation_freq": 10**9,
            "logging_freq": 10**9,
            "early_stopping_metric": "bleu",
        },
        "model": {
            "encoder": {**lstm, "hidden_size": 128, "bidirectional": True},
            "decoder": {
                **lstm,
                "hidden_size": 256,
                "attention": "luong",
                "input_feeding": True,
                "init_hidden": "bridge",
            },
        },
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    log = output_of([python, "-m", "joeynmt", "train", str(folder / "config.yaml"), "--skip-test"])
    epochs = re.findall(r"num\. of tokens: (\d+), ([\d.]+)\[sec\]", log)
    parameters = int(re.findall(r"Total params: (\d+)", log)[0])
    return Result(parameters, int(epochs[-1][0]), [float(seconds) for _, seconds in epochs])


def output_of(command: list[str], **environment: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT | environment)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stderr + done.stdout


def main(options: Options) -> None:
    if missing := [str(path) for path in options.data if not path.is_file()]:
        sys.exit(f"Missing: {', '.join(missing)}. Give --data, or set KERAS_ATTN_DATA.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_task(options, folder)
        peer = time_joeynmt(options.environment, folder)
        results = {f"keras-attn, {b}": time_ours(b, folder) for b in options.backends}
    print("| trainer | parameters | tokens | first epoch, s | tokens a second | ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    for trainer, result in {"JoeyNMT 2.3.0": peer, **results}.items():
        speed = result.tokens / result.seconds[1]
        print(
            f"| {trainer} | {result.parameters:,} | {result.tokens:,} | {result.seconds[0]:.0f} "
            f"| {speed:,.0f} | {speed * peer.seconds[1] / peer.tokens:.2f} |"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train-ours"]:  # a process has one backend, so each gets its own
        print(json.dumps(vars(train_ours(Path(sys.argv[2])))))
    else:
        main(tyro.cli(Options, description=__doc__))
