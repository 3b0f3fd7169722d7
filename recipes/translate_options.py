"""The flags of `keras-attn translate`."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from keras_attn_recipes import flags
from keras_attn_recipes.options import Precision

import tyro

from keras_attn import InputError
from keras_attn.errors import check_positive, check_seed

# The generated dates are easy, and should take a minute.
_FOR_DATES: dict[str, Any] = {
    "tokens": "char",
    "units": 64,
    "encoder_layers": 1,
    "output_layers": 0,
    "epochs": 6,
    "dropout": 0.1,
    "learning_rate": 0.01,
}
_FOR_TEXT: dict[str, Any] = {
    "tokens": "subword",
    "units": 256,
    "encoder_layers": 2,
    "output_layers": 1,
    "epochs": 16,
    "dropout": 0.3,
    "learning_rate": 0.003,
}


def _by_task(name: str) -> Any:
    hint = f"(default: {_FOR_TEXT[name]}; with no --data, {_FOR_DATES[name]})"
    return tyro.conf.arg(help_behavior_hint=hint)


@dataclass(frozen=True)
class Options:
    """Train a translator, or translate with a saved one.

    With no --data it learns to rewrite dates, such as "May 3, 1979" as "1979-05-03".
    """

    data: tuple[str, ...] = ()
    """Training pairs: two parallel files, one file of pairs, or tfds:NAME."""
    validation: tuple[str, ...] = ()
    """Pairs that choose the best epoch. By default a few are held out of --data."""
    test: tuple[str, ...] = ()
    """Pairs to score the best model on."""
    columns: tuple[str, ...] = ()
    """The source and the target in a file of pairs or tfds:NAME: names, or numbers from 1."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether the first row of a file of pairs names its columns."""
    encoding: str | None = None
    """Needed unless the files are UTF-8, UTF-16 or Windows-1252."""
    limit: int | None = None
    """Train on this many pairs, drawn at random."""
    max_length: int = 512
    """Leave out of training the pairs that have more tokens than this on either side."""

    out: Path | None = None
    """Folder for the model, the figures and the pictures. By default a new one in runs/."""
    resume: bool = False
    """Go on with the run in --out, after its last whole epoch."""
    distribute: bool = False
    """Share each batch among all devices, and all machines that the environment names."""
    model: Path | None = None
    """Skip training, and use this .keras file."""
    input: str | None = None
    """Sentences to translate, one a line. - is standard input."""
    beam_size: int = 5
    """1 is greedy decoding."""
    length_penalty: float = 1.0
    """Hypotheses rank by log-probability over length to this power."""

    tokens: Annotated[Literal["word", "char", "subword"] | None, _by_task("tokens")] = None
    """What a token is. With --copy, by default a word."""
    vocabulary_size: int | None = None
    """The most tokens on each side. By default 4,000 subwords, or all words or characters."""
    min_count: int = 1
    """Words or characters seen fewer times are unknown."""
    lowercase: bool = False
    """Fold case."""

    attention: Literal["luong", "bahdanau", "multi_head", "none"] = "luong"
    """The attention layer."""
    score: str | None = None
    """A registered score; see `keras-attn list`. By default the layer's own."""
    alignment: str = "soft"
    """A registered alignment."""
    heads: int = 4
    """For --attention multi_head."""
    copy: bool = False
    """Let the model copy from the source, also words that it has never seen."""
    copy_mode: Literal["shared", "gate"] = "shared"
    """One softmax over the vocabulary and the source, or a gate between two."""
    coverage: float = 0.0
    """With --copy-mode gate, multiplies a loss for pointing at a word again."""
    word_dropout: float = 0.1
    """With --copy, the share of a source's words that training treats as unknown."""
    input_feeding: bool = False
    """In Luong's wiring, feed the attention's output to the next step."""
    cell: Literal["gru", "lstm", "rnn"] = "gru"
    """The recurrent cell."""
    units: Annotated[int | None, _by_task("units")] = None
    """Width of the embeddings and the decoder."""
    encoder_units: int | None = None
    """Width of each direction of the encoder. By default they share --units."""
    bidirectional: bool = True
    """Read the source in both directions."""
    encoder_layers: Annotated[int | None, _by_task("encoder_layers")] = None
    """Recurrent layers in the encoder."""
    layers: int = 1
    """Recurrent layers in the decoder, up to the attention."""
    output_layers: Annotated[int | None, _by_task("output_layers")] = None
    """Recurrent layers above the attention."""

    epochs: Annotated[int | None, _by_task("epochs")] = None
    """Passes over the data."""
    batch_size: int | None = None
    """Pairs in a batch. By default as many as make 1,000 target tokens, or fewer for small data."""
    learning_rate: Annotated[float | None, _by_task("learning_rate")] = None
    """AdamW's highest rate."""
    weight_decay: float = 0.1
    """AdamW's decay."""
    dropout: Annotated[float | None, _by_task("dropout")] = None
    """After the embeddings and after each layer."""
    label_smoothing: float = 0.1
    """The share of each target that is spread over the vocabulary."""
    precision: Precision = "float32"
    """Keras' dtype policy."""
    seed: int = 0
    """Fixes every random choice."""

    def idle(self) -> flags.Idle:
        """Name the options that would do nothing beside the others' values."""
        feeds, has_heads = self.attention in ("luong", "multi_head"), self.attention == "multi_head"
        has_counts = self.completed().tokens != "subword"
        with_model = ("columns", "header", "beam_size", "length_penalty", "batch_size")
        return {
            **flags.unless(has_heads, "it is for --attention multi_head", "heads"),
            **flags.unless(self.copy, "it is for --copy", "word_dropout"),
            **flags.unless(feeds, f"--attention is {self.attention}", "input_feeding"),
            **flags.unless(has_counts, "subwords are not counted", "min_count"),
            **flags.unless(self.beam_size > 1, "a beam of 1 has nothing to rank", "length_penalty"),
            **flags.idle_in_any_recipe(self, with_model),
        }

    def completed(self) -> Self:
        """Check the flags against each other, and fill in the defaults that depend on the task."""
        check_positive(limit=self.limit, epochs=self.epochs, beam_size=self.beam_size)
        for name in ("data", "validation", "test"):
            if len(files := getattr(self, name)) > 2:
                raise InputError(f"--{name} takes one file or two. Received: {len(files)}")
        if self.columns and 1 not in map(len, (self.data, self.validation, self.test)):
            raise InputError("--columns is for one file of pairs. To reverse two files, swap them.")
        if not self.weight_decay >= 0:
            raise InputError(f"--weight-decay must not be negative. Received: {self.weight_decay}")
        if not math.isfinite(self.length_penalty):
            raise InputError(f"--length-penalty must be finite. Received: {self.length_penalty}")
        if self.model and (self.data or self.resume):
            raise InputError("--model skips training, so it goes with neither --data nor --resume.")
        if self.model and not (self.input or self.test or self.validation):
            raise InputError("--model needs --input to translate, or --test to be scored on.")
        if not (self.model or self.data) and (self.input or self.test or self.validation):
            raise InputError("Give --data to train on, or a saved --model.")
        if self.attention == "none" and (self.score or self.alignment != "soft"):
            raise InputError("--attention none has no --score and no --alignment.")
        if self.attention == "bahdanau" and self.score not in (None, "concat"):
            raise InputError("--attention bahdanau always has the score 'concat'.")
        if not self.copy and (self.coverage or self.copy_mode != "shared"):
            raise InputError("--copy-mode and --coverage need --copy.")
        if self.coverage and self.copy_mode != "gate":
            raise InputError("--coverage needs --copy-mode gate.")
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise InputError(f"--learning-rate must be above 0. Received: {self.learning_rate}")
        check_seed(self.seed)
        defaults = _FOR_TEXT if self.data else _FOR_DATES
        defaults = defaults | ({"tokens": "word"} if self.copy and self.data else {})
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
