"""What the recipes for texts share: their flags and their training."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.options import Training
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.recipe import Recipe
from keras_attn_recipes._runner.tables import Columns, results_last
from keras_attn_recipes._runner.training import schedule

import keras

import keras_attn as ka
from keras_attn.errors import InputError


@dataclass(frozen=True)
class TextOptions(Training):
    validation: str | None = None
    """Examples that choose the best epoch. By default a few are held out of --data."""
    test: str | None = None
    """Examples to score the best model on."""
    input: str | None = None
    """What to apply the model to. - is standard input."""
    encoding: str | None = None
    """Needed unless the files are UTF-8, UTF-16 or Windows-1252."""
    vocabulary_size: int | None = None
    """The most tokens. By default 4,000 subwords and 256 bytes, or all words or characters."""
    min_count: int = 1
    """Words or characters seen fewer times are unknown."""
    lowercase: bool = False
    """Fold case."""
    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    """The recurrent cell."""
    units: int = 128
    """Width of the embeddings, and of each direction of a layer."""
    layers: int = 2
    """How many layers."""
    dropout: float = 0.3
    """After the embeddings and after each layer."""
    weight_decay: float = 0.1
    """AdamW's weight decay."""
    batch_size: int = 32
    """Examples in a batch. By default there are fewer of small data, and more epochs."""
    learning_rate: float = 0.003

    for_new_model = (*Training.for_new_model, "tokens", "vocabulary_size", "lowercase", "cell")
    for_new_model += ("units", "layers", "dropout")

    def idle(self) -> flags.Idle:
        has_counts = getattr(self.completed(), "tokens", None) != "subword" or self.min_count == 1
        return flags.unless(has_counts, "subwords are not counted", "min_count") | super().idle()

    def check(self) -> None:
        super().check()
        if not self.weight_decay >= 0:
            raise InputError(f"--weight-decay must not be negative. Received: {self.weight_decay}")
        self.require_work("work on", needs_data=self.reads_examples)

    def check_heads(self, width: int) -> None:
        if (heads := getattr(self, "heads", 0)) > 0 and width % heads:
            raise InputError(f"--heads {heads} must divide the states' width, which is {width}.")

    def sizes(self) -> dict[str, Any]:
        """Return the arguments that every text model takes."""
        return {"num_layers": self.layers, **self.pick("units", "cell", "dropout", "seed")}


class TextRecipe(Recipe):
    """Its examples are a list of tuples, each of which starts with a text."""

    clip_norm = 1.0

    def source(self, split: str) -> Any:
        return getattr(self.options, split)

    def read_training(self) -> Any:
        if self.options.init:
            self.schema.record_anew()
        return super().read_training()

    def read_inputs(self) -> Any:
        """Read a file's lines, a table's column or a folder's files."""
        options = self.options
        if not options.input:
            return None
        role = "source" if "source" in self.schema.roles else "text"
        column = getattr(options, "text", None)
        if options.model and not options.is_scored and getattr(options, "columns", ()):
            column = options.columns[0]
        header = flags.ANSWERS[getattr(options, "header", "auto")]
        return ka.data.read_inputs(
            options.input, self.schema, role, column, header=header, encoding=options.encoding
        )

    @property
    def answers_lines(self) -> bool:
        return True

    def are_lines(self, inputs: Any) -> bool:
        return isinstance(inputs, ka.data.Examples) and not inputs.columns

    def tokenizer(self, texts: Sequence[Any], tokens: str, *reserved: str) -> ka.Tokenizer:
        options, version = self.options, self.schema.version
        subwords = 4000 if version == 1 else 4000 + 256
        size = options.vocabulary_size or (subwords if tokens == "subword" else None)
        given = {"vocabulary_size": size, **options.pick("min_count", "lowercase")}
        return ka.Tokenizer.from_texts(texts, tokens, reserved=reserved, version=version, **given)

    def write_joined(self, name: str, inputs: ka.data.Examples, results: Columns) -> None:
        """If `--input` is a table, write it again with the results beside its columns."""
        if inputs.columns and self.writes_files:
            self.folder.write_text(name, results_last(inputs.table, results, "predicted"))

    def keys(self, examples: Any) -> Sequence[str]:
        return [str(example[0]) for example in examples]

    @property
    def writes_files(self) -> bool:
        """A saved model that only answers --input needs no folder."""
        return bool(self.options.out or self.options.is_scored)

    @property
    def undecayed(self) -> list[str]:
        """The names of the weights that have no weight decay."""
        return ["bias", "gamma", "beta"]

    def compile(self, steps: int) -> None:
        warmup = 600 if getattr(self.options, "is_transformer", False) else 200
        rate = schedule(self.options.learning_rate, steps, 0.1, decay=0.7, most_warmup=warmup)
        decay = self.options.weight_decay
        optimizer = keras.optimizers.AdamW(rate, decay, beta_2=0.98, global_clipnorm=self.clip_norm)
        optimizer.exclude_from_weight_decay(var_names=self.undecayed)
        self.model.compile(optimizer)

    def fit_texts(
        self, make_batches: Callable[..., Any], training: Any, validation: Any, **fit_options: Any
    ) -> None:
        if not validation:
            source = self.options.validation or self.options.data
            raise InputError(
                f"{source} has nothing to validate on: it is too small, or the examples for that "
                "have only labels that training lacks."
            )
        self.adapt_to_small_data(len(training), updates=200)
        size = self.options.batch_size
        buckets = min(5, 1 + len(training) // 2500)  # small data do not repay compiling many shapes
        batches = make_batches(*columns_of(training), size, buckets=buckets)
        held = make_batches(*columns_of(validation), size, shuffle=False, buckets=min(2, buckets))
        self.compile(steps := self.options.epochs * len(batches))
        say(f"{len(training):,} examples to train on, {len(validation):,} to validate on")
        say(f"such as {' -> '.join(_shortened(part) for part in training[0] if part != '')}")
        if steps < 200:
            say(f"training has only {steps} steps: try more --epochs or a lower --batch-size")
        self.fit(batches, held, {"data": [training], "validation": [validation]}, **fit_options)


def _shortened(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:66]}...{text[-1]}"


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def columns_of(examples: Sequence[Sequence[Any]]) -> list[list[Any]]:
    return [[*column] for column in zip(*examples, strict=True)]
