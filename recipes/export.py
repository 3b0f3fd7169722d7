"""Write a saved model as a folder that runs without this package."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from keras_attn_recipes._runner import program, say

import tyro

import keras_attn as ka


@dataclass(frozen=True)
class Options:
    """Write a saved model, its vocabulary or schema, and a run.py that uses them."""

    model: tyro.conf.Positional[Path]
    """A .keras file, or a run's folder."""
    format: Literal["saved_model", "onnx", "ctranslate2"]
    """ctranslate2 is for a Transformer that translates or continues texts."""
    out: Path
    """A folder that is new or empty."""
    beam_size: int | None = None
    """By default 5 for a translator, 3 for a captioner and 1 for a language model."""
    length_penalty: float | None = None
    """Hypotheses rank by log-probability over length to this power. By default 1, and for a
    captioner 0."""
    max_length: int | None = None
    """The most tokens to generate. By default 10 more than thrice the source's, 30 for a caption
    and 100 after a prompt."""
    quantization: Literal["float32", "int8"] = "float32"
    """Of CTranslate2's weights."""


def export(options: Options) -> None:
    settings = asdict(options)
    say(f"converting {options.model}, which takes minutes for a large model")
    ka.export(settings.pop("model"), settings.pop("out"), **settings)
    say(f"wrote {options.out}; the first lines of its run.py say how to use it")


def main() -> None:
    program.run(export, Options, "export")
