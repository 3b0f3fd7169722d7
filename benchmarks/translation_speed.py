"""One translator of 6.5 million parameters, trained and searched by keras-attn and by JoeyNMT."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joeynmt_peer as peer
import numpy as np
import sacrebleu
from harness import Figure, Setup, apart, attempt, compare, require, seconds
from made_up import sentences, write_lines

PAIRS = 6400  # in a timed epoch; the vocabulary comes from all


def write_task(setup: Setup, folder: Path) -> None:
    for side, language in zip(peer.SIDES, ("de", "en"), strict=True):
        if setup.generated:
            lines, test = sentences(29_000), sentences(1000, seed=1)
        else:
            names = (f"{part}.lc.norm.tok.{language}" for part in ("train", "test_2016_flickr"))
            require(*(files := [setup.multi30k / name for name in names]))
            lines, test = (file.read_text("utf-8").splitlines() for file in files)
        counts = Counter(word for line in lines for word in line.split())
        words = [word for word, count in counts.most_common() if count >= 2]
        some = random.Random(0).sample(lines, PAIRS)
        for name, rows in {"vocabulary": words, "all": lines, "some": some, "test": test}.items():
            write_lines(folder / f"{name}.{side}", rows)


def read(folder: str | Path, name: str) -> list[list[str]]:
    return [Path(folder, f"{name}.{side}").read_text("utf-8").splitlines() for side in peer.SIDES]


def translator(folder: str, rate: Any = 0.001) -> Any:
    import keras

    import keras_attn as ka

    source, target = (ka.Tokenizer(words, "space") for words in read(folder, "vocabulary"))
    model = ka.Seq2Seq(source, target, units=256, tie_embeddings=False, seed=0)
    model.compile(keras.optimizers.Adam(rate))
    return model


def train(folder: str) -> list[float]:
    """Give the seconds of the first epoch, and the tokens a second of the next."""
    model, (source, target) = translator(folder), read(folder, "some")
    epoch = partial(model.fit, model.batches(source, target, buckets=10), verbose=0)
    return [seconds(epoch), sum(len(line.split()) + 1 for line in target) / seconds(epoch)]


def prepare_search(folder: str, file: str) -> None:
    """Train a model that writes real sentences, as their lengths decide the time of a search."""
    import keras

    import keras_attn as ka

    if not Path(file).exists():
        model = translator(folder, ka.schedules.Trapezoid(0.0015, 1380, 100, 700))
        model.fit(model.batches(*read(folder, "all"), buckets=3), epochs=3, verbose=0)
        model.save(file)
    model = keras.saving.load_model(file, compile=False)
    np.savez(Path(folder, "weights.npz"), allow_pickle=False, **peer.weights(model))


def translate(folder: str, file: str) -> list[float]:
    """Give the seconds of the first pass, the sentences a second of the faster of two, and BLEU."""
    import keras

    import keras_attn  # noqa: F401

    model = keras.saving.load_model(file, compile=False)
    (source, target), written = read(folder, "test"), []
    times = [seconds(lambda: written.append(model.translate(source, 5))) for _ in range(2)]
    return [times[0], len(source) / min(times), bleu(written[-1], target)]


def bleu(written: list[str], target: list[str]) -> float:
    return sacrebleu.corpus_bleu(written, [target], tokenize="none", force=True).score


def training(setup: Setup) -> Iterator[Figure]:
    with _task(setup) as folder:
        theirs = attempt(partial(peer.train, setup.joeynmt, folder), 2)
        for backend in setup.backends:
            first, rate = apart(backend, train, folder)
            row = partial(compare, peer=peer.NAME, backend=backend)
            yield row("translator training, tokens/s", ours=rate, theirs=theirs[1], better="more")
            yield row("its first epoch, with compiling, s", ours=first, theirs=theirs[0])


def beam_search(setup: Setup) -> Iterator[Figure]:
    def time_peer() -> list[float]:
        taken, written = peer.translate(setup.joeynmt, folder)
        return [taken, len(written) / taken, bleu(written, read(folder, "test")[1])]

    with _task(setup) as folder:
        file = setup.out / f"{'generated' if setup.generated else 'multi30k'}.keras"
        apart(setup.backends[0], prepare_search, folder, file)
        theirs = attempt(time_peer, 3)
        for backend in setup.backends:
            first, rate, score = apart(backend, translate, folder, file)
            row = partial(compare, peer=peer.NAME, backend=backend)
            yield row("beam search, sentences/s", ours=rate, theirs=theirs[1], better="more")
            yield row("its first pass, with compiling, s", ours=first, theirs=theirs[0])
            yield row("its BLEU", ours=score, theirs=theirs[2])


@contextmanager
def _task(setup: Setup) -> Iterator[Path]:
    with TemporaryDirectory() as name:
        write_task(setup, Path(name))
        yield Path(name)
