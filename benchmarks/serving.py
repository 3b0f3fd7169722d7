"""A Transformer translator in each exported format, beside itself in Keras and in JoeyNMT.

    python benchmarks/serving.py --model RUN/model.keras --test test.de test.en --python PYTHON

PYTHON has what the exports' requirements.txt name, and should not have this package. JoeyNMT gets
the model's own weights and subwords. The machine should be idle.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import joeynmt_peer as peer
import numpy as np
import tyro
from harness import Setup, output_of, seconds
from made_up import write_lines
from translation_speed import bleu

import keras_attn as ka

FORMATS = ("ctranslate2", "ctranslate2 int8", "onnx", "saved_model")
_TIME_SCRIPT = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
from run import translate
lines = open(sys.argv[2], encoding="utf-8").read().splitlines()
translate(lines[:32])
began = time.perf_counter()
found = translate(lines)
print(json.dumps([time.perf_counter() - began, found]))
"""
Timed = tuple[float, list[str]]


def in_keras(model: ka.Seq2Seq, sources: list[str], beam_size: int) -> Timed:
    found = model.translate(sources, beam_size)  # which compiles
    return seconds(lambda: model.translate(sources, beam_size)), found


def exported(model: ka.Seq2Seq, file: Path, name: str, beam_size: int, python: Path) -> Timed:
    format, quantization = [*name.split(), "float32"][:2]
    with TemporaryDirectory() as folder:
        ka.export(model, folder, format, beam_size=beam_size, quantization=quantization)
        return json.loads(
            output_of(python, "-I", "-c", _TIME_SCRIPT, folder, file).splitlines()[-1]
        )


def in_joeynmt(model: ka.Seq2Seq, texts: list[list[str]], python: Path) -> Timed:
    tokenizers = model.source_tokenizer, model.target_tokenizer
    with TemporaryDirectory() as name:
        folder, (config, weights) = Path(name), peer.transformer(model)
        np.savez(folder / "weights.npz", allow_pickle=False, **weights)
        for side, tokenizer, lines in zip(peer.SIDES, tokenizers, texts, strict=True):
            write_lines(folder / f"vocabulary.{side}", tokenizer.vocabulary[4:])
            for part in ("some", "test"):
                write_lines(
                    folder / f"{part}.{side}", [" ".join(tokenizer.tokenize(x)) for x in lines]
                )
        taken, written = peer.translate(python, folder, config)
    return taken, [tokenizers[1].detokenize(line.split()) for line in written]


def main(
    model: Path,
    test: tuple[Path, Path],
    python: Path = Path(sys.executable),
    joeynmt: Path = Setup.joeynmt,
    beam_size: int = 5,
    formats: tuple[str, ...] = FORMATS,
) -> None:
    """Print each engine's speed and BLEU, and how many of its sentences are those of Keras.

    Args:
        model: From `keras-attn translate --architecture transformer`.
        test: The tokenized sources and references.
        python: Runs the exports.
        joeynmt: A Python that has JoeyNMT, which runs only at a beam size of 5.
        beam_size: Of every engine.
        formats: Some exports, if not all.
    """
    loaded, texts = ka.load_model(model, compile=False), [*map(ka.data.read_lines, test)]
    ours = in_keras(loaded, texts[0], beam_size)

    def report(name: str, taken: float, found: list[str]) -> None:
        same, rate = np.mean(np.equal(found, ours[1])), len(found) / taken
        print(f"| {name} | {rate:.0f} | {bleu(found, texts[1]):.2f} | {same:.1%} |", flush=True)

    print("| Engine | Sentences a second | BLEU | The same sentence |\n" + "| --- " * 4 + "|")
    report("Keras", *ours)
    for name in formats:
        report(name, *exported(loaded, test[0], name, beam_size, python))
    if beam_size == 5 and joeynmt.exists():
        report(peer.NAME, *in_joeynmt(loaded, texts, joeynmt))


if __name__ == "__main__":
    tyro.cli(main)
