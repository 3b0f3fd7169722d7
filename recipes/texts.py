"""What the recipes that read one text at a time share: their flags and their training."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from keras_attn_recipes import flags
from keras_attn_recipes.folder import Row, RunFolder
from keras_attn_recipes.options import Training
from keras_attn_recipes.program import say
from keras_attn_recipes.training import Record, adamw, chosen_rows, settings_of, sized_for

import keras

import keras_attn as ka

Example = TypeVar("Example", bound=tuple[Any, ...])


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
    """The most tokens. By default 4,000 subwords, or all words or characters."""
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
    """AdamW's decay."""
    batch_size: int = 32
    """Examples in a batch. By default there are fewer of small data, and more epochs."""
    learning_rate: float = 0.003

    def idle(self) -> flags.Idle:
        has_counts = getattr(self, "tokens", None) != "subword"
        return flags.unless(has_counts, "subwords are not counted", "min_count") | super().idle()

    def check(self) -> None:
        super().check()
        if not self.weight_decay >= 0:
            raise ka.InputError(f"--weight-decay must not be negative: {self.weight_decay}")
        has_work = self.input or self.test or self.validation
        if self.model and not has_work:
            raise ka.InputError("--model needs --input to work on, or --test to be scored on.")
        if (self.test or self.validation) and not (self.model or self.data):
            raise ka.InputError("Give --data to train on, or a saved --model.")

    def tokenizer(self, texts: Sequence[str], tokens: str, *reserved: str) -> ka.Tokenizer:
        return ka.Tokenizer.from_texts(
            texts,
            tokens,
            vocabulary_size=self.vocabulary_size or (4000 if tokens == "subword" else None),
            min_count=self.min_count,
            lowercase=self.lowercase,
            reserved=reserved,
        )

    def sizes(self) -> dict[str, Any]:
        """Give the arguments that every text model takes."""
        names = ("units", "cell", "dropout", "seed")
        return {"num_layers": self.layers, **{name: getattr(self, name) for name in names}}


def check_heads(width: int, heads: int) -> None:
    if heads > 0 and width % heads:
        raise ka.InputError(f"--heads {heads} must divide the states' width, which is {width}.")


def keeps_files(options: TextOptions) -> bool:
    """Tell whether to write a folder: not when a saved model only answers --input."""
    return bool(options.out or options.test or options.validation or not options.model)


def split(
    examples: list[Example], validation: list[Example] | None, options: TextOptions
) -> tuple[list[Example], list[Example]]:
    """Give what to train on and what to validate on. Repeats of a first part stay on one side."""
    if validation is None:
        distinct = sorted({str(example[0]) for example in examples})
        if len(distinct) < 2:
            raise ka.InputError("--data has only one distinct example, so none can be held out.")
        count = min(1000, max(1, min(len(distinct), options.limit or len(distinct)) // 10))
        held = {*random.Random(options.seed).sample(distinct, count)}
        validation = [example for example in examples if str(example[0]) in held]
        examples = [example for example in examples if str(example[0]) not in held]
    rows = chosen_rows(len(examples), options.limit, options.seed)
    return [examples[row] for row in rows], validation


def parts(examples: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
    return [[*column] for column in zip(*examples, strict=True)]


def note_new_classes(found: set[Any], known: Sequence[Any], source: str | None) -> None:
    if new := sorted(found - {*known}):
        names = ", ".join(map(repr, new[:5])) + ", ..." * (len(new) > 5)
        say(
            f"{source or 'the held-out part'} has {names}, which training has not: counted as wrong"
        )
        if 2 * len(new) > len(found):
            say("if training had a --label, give the same one")


def train(
    model: keras.Model,
    make_batches: Callable[..., ka.data.TextBatches],
    examples: tuple[list[Example], list[Example]],
    folder: RunFolder,
    options: TextOptions,
    merit: Callable[[Row], Any] = lambda row: (row["val_accuracy"], -row["val_loss"]),
) -> Any:
    """Train on the first `examples`, and give the model of the best epoch on the second."""
    training, validation = examples
    if not validation:
        raise ka.InputError(f"{options.validation or options.data} has nothing to validate on.")
    options = sized_for(options, len(training), folder, updates=200)
    buckets = min(5, 1 + len(training) // 2500)  # small data does not repay compiling many shapes
    batches = make_batches(*parts(training), options.batch_size, buckets=buckets)
    held = make_batches(
        *parts(validation), options.batch_size, shuffle=False, buckets=min(2, buckets)
    )
    steps = options.epochs * len(batches)
    model.compile(adamw(options.learning_rate, steps, options.weight_decay))
    folder.keep_settings(settings_of(options, data=[training], validation=[validation]))
    say(f"{len(training):,} examples to train on, {len(validation):,} to validate on")
    say(f"such as {' -> '.join(f'{part!r:.70}' for part in training[0] if part)}")
    if steps < 200:
        say("that makes few steps: it may need more --epochs or a lower --batch-size")
    record = Record(folder, merit)
    record.fit(model, batches, held, options.epochs)
    record.draw(*sorted({"loss", "accuracy", "perplexity"} & {*record.best}))
    return record.best_model(model)
