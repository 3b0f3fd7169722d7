"""Train a language model, or continue prompts with a saved one."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.generation import (
    CONTROLS,
    OF_ARCHITECTURE,
    GenerationOptions,
    architecture_of,
    n_best_lines,
)
from keras_attn_recipes._runner.texts import TextOptions, TextRecipe, as_lines, columns_of

import tyro

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.decoding.options import check_sampling
from keras_attn.errors import InputError, check_positive
from keras_attn.models.text.controls import as_stop_strings

Examples = list[tuple[str, str]]
"""Each is a text, or a prompt, and then what answers it, which is blank for a plain text."""

SEPARATORS = {"arithmetic": "equals", "translation": "[SEP]"}

_TASKS = ("text", "translation", "dates", "arithmetic")

_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "tokens": ("word", "subword", "char", "word"),
    "min_count": (2, 1, 1, 1),
    "units": (256, 256, 64, 128),
    "layers": (1, 2, 2, 2),
    "attention": ("none", "multi_head", "multi_head", "none"),
    "dropout": (0.3, 0.2, 0.0, 0.0),
    "epochs": (10, 10, 8, 30),
    "learning_rate": (0.004, 0.003, 0.01, 0.005),
}
_TRANSFORMER_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "layers": (2, 4, 2, 2),
    "dropout": (0.2, 0.1, 0.0, 0.0),
    "learning_rate": (0.002, 0.0015, 0.005, 0.002),
}


def _by_task(name: str) -> Any:
    text, translation, _, arithmetic = _DEFAULTS[name]
    hint = f"(default: {text}; for translation {translation}, for arithmetic {arithmetic})"
    return tyro.conf.arg(help_behavior_hint=hint)


# mypy: disable-error-code="assignment"
@dataclass(frozen=True)
class Options(GenerationOptions, TextOptions):
    """Train a language model, or continue prompts with a saved one.

    With no --data it learns arithmetic in words: "two times three equals" gives "six".
    """

    data: tuple[str, ...] = ()
    """Text files, folders of them, or tfds:NAME. For translation, pairs as `translate` takes."""
    validation: tuple[str, ...] = ()
    """Texts that choose the best epoch. By default a few are held out of --data."""
    test: tuple[str, ...] = ()
    """Texts to score the best model on."""
    task: Literal["text", "arithmetic", "translation"] | None = None
    """By default text, or with no --data arithmetic. With no --data, translation is of dates."""
    unit: Literal["line", "paragraph"] = "line"
    """What one text is. Paragraphs are separated by empty lines."""
    columns: tuple[str, ...] = ()
    """A table's column of texts or, for translation, of the source and the target."""

    input: str | None = None
    """Prompts to continue, one a line. - is standard input."""
    temperature: float | None = None
    """Higher is more random, and 0 takes the likeliest token. By default 1, and 0 for answers."""
    top_k: int | None = None
    """Sample only among this many of the likeliest tokens."""
    top_p: float | None = None
    """Nucleus sampling: then only among the fewest whose probabilities reach this sum."""
    max_length: int = 200
    """The most tokens to add to a prompt."""
    beam_size: int | None = None
    """Use beam search in place of sampling. --n-best does so too, by default with 5 beams."""
    length_penalty: float = 1.0
    """Beams rank by log-probability over length to this power."""
    stop: tuple[str, ...] = ()
    """Strings at the first of which a continuation ends."""
    score_pairs: tuple[str, ...] = ()
    """Prompts and continuations, as `translate` takes pairs. Prints each one's log-probability."""
    position: str = "rotary"
    """A Transformer's positions: sinusoidal, none, or a registered one such as alibi."""

    tokens: Annotated[Literal["word", "char", "subword", "space"] | None, _by_task("tokens")] = None
    """What a token is."""
    min_count: Annotated[int | None, _by_task("min_count")] = None
    context: int = 256
    """The most tokens that are read together. A longer text is read in pieces."""
    cell: Literal["lstm", "gru", "rnn", "none"] = "lstm"
    """The recurrent cell. With none, every layer is self-attention."""
    attention: Annotated[Literal["none", "multi_head"] | None, _by_task("attention")] = None
    """Causal self-attention above the recurrent layers."""
    score: str = "scaled_dot"
    """A registered score; see `keras-attn list`."""
    alignment: str = "soft"
    """A registered alignment."""
    units: Annotated[int | None, _by_task("units")] = None
    """Width of every layer."""
    layers: Annotated[int | None, _by_task("layers")] = None
    dropout: Annotated[float | None, _by_task("dropout")] = None
    epochs: Annotated[int | None, _by_task("epochs")] = None
    learning_rate: Annotated[float | None, _by_task("learning_rate")] = None
    batch_size: int = 64

    with_model = ("task", "unit", "columns", "temperature", "top_k", "top_p", "max_length")
    with_model += ("batch_size", "beam_size", "length_penalty", "stop", "n_best", *CONTROLS)
    for_new_model = (*TextOptions.for_new_model, *OF_ARCHITECTURE, "score", "alignment", "context")

    @property
    def has_new_examples(self) -> bool:
        return bool(self.data) or self.task == "arithmetic"

    def idle(self) -> flags.Idle:
        of_attention = ("score", "alignment", "heads")
        of_sampling, whole = ("temperature", "top_k", "top_p"), self.completed()
        attends, generates = (
            whole.attention != "none" or self.is_transformer,
            self.is_scored or self.input,
        )
        return {
            **self.idle_for_architecture("cell", "attention"),
            **flags.unless(attends, "the model has no attention", *of_attention),
            **flags.unless((whole.beam_size or 1) > 1, "no beams are ranked", "length_penalty"),
            **flags.unless(not whole.beam_size, "beam search draws nothing", *of_sampling),
            **flags.unless(
                generates, "nothing is generated", *of_sampling, "beam_size", "stop", *CONTROLS
            ),
            **({} if self.saved else whole.idle_for_task()),
            **super().idle(),
        }

    def idle_for_task(self) -> flags.Idle:
        """Name the options that do nothing for the task, which a saved model brings with it."""
        is_text = self.task == "text"
        draws = is_text if self.temperature is None else self.temperature > 0
        return {
            **flags.unless(is_text and self.reads_examples, "no texts are read in units", "unit"),
            **flags.unless(
                self.reads_examples or self.score_pairs or (self.model and self.input),
                "no table is read",
                "columns",
            ),
            **flags.unless(draws, "at --temperature 0 nothing is drawn", "top_k", "top_p"),
        }

    def completed(self) -> Self:
        """Check the flags against each other, and fill in the defaults that depend on the task."""
        task = self.task or ("text" if self.data or self.model else "arithmetic")
        if task == "arithmetic" and self.data:
            raise InputError("--task arithmetic makes its own problems, so it takes no --data.")
        if task == "text" and not (self.data or self.model):
            raise InputError("--task text needs --data, a text file to learn from.")
        if self.cell == "none" == self.attention:
            raise InputError("With --cell none the model is all attention, so it cannot have none.")
        if task == "text" and len(self.columns) > 1 and not self.saved:
            raise InputError("--task text reads one column. For pairs, give --task translation.")
        check_positive(max_length=self.max_length, beam_size=self.beam_size)
        beam_size = self.beam_size or (self.n_best and max(5, self.n_best))
        self.check_decoding(beam_size, self.length_penalty, self.max_length)
        as_stop_strings(self.stop)
        check_sampling(self.temperature or 0, self.top_k, self.top_p)
        index = _TASKS.index("dates" if task == "translation" and not self.data else task)
        defaults = _DEFAULTS | (_TRANSFORMER_DEFAULTS if self.is_transformer else {})
        missing = {name: by[index] for name, by in defaults.items() if getattr(self, name) is None}
        is_asked = self.cell == "none" or (self.score, self.alignment) != ("scaled_dot", "soft")
        if is_asked and "attention" in missing:
            missing["attention"] = "multi_head"
        return replace(self, task=task, beam_size=beam_size, **missing)


class LanguageModeling(TextRecipe):
    name, model_class = "language-model", ka.LanguageModel
    outputs, monitor = (
        ("samples.txt", "samples.csv", "n-best.tsv", "scores.txt"),
        ("val_perplexity",),
    )
    options: Options

    def check_model(self) -> None:
        options, reserved = self.options, self.model.tokenizer.reserved
        tasks = [task for task, mark in SEPARATORS.items() if mark in reserved] or ["text"]
        if flags.was_typed("task") and options.task not in tasks:
            raise InputError(f"{options.saved} was not trained for --task {options.task}.")
        task: Literal["translation", "text"] = "translation" if self.separator else "text"
        if options.init:
            self.adopt_options(
                task=task if options.data else tasks[0], architecture=architecture_of(self.model)
            )
        else:
            self.options = replace(options, task=task)
        flags.refuse_idle(self.options, self.options.idle_for_task())

    def additions(self, training: Examples) -> Config:
        return {"texts": [*map(" ".join, training)], "min_count": self.options.min_count}

    def source(self, split: str) -> Any:
        is_generated = self.options.task == "arithmetic" and not self.options.model
        return is_generated or super().source(split)

    def read(self, files: Any, split: str) -> Examples:
        options = self.options
        if options.task == "arithmetic":
            index = ("train", "validation", "test").index(split)
            return pairs(*ka.data.generate_arithmetic()[index])
        if not files:
            return pairs(*ka.data.generate_dates(8000))
        shared: dict[str, Any] = {
            "encoding": options.encoding,
            "split": split,
            "schema": self.schema,
        }
        if options.task == "text":
            shared["text"] = next(iter(options.columns), None)
            found = (ka.data.read_corpus(file, options.unit, **shared) for file in files)
            lines = [line for own in found for line in own]
            if len(lines) < 20 and split == "train":  # too few to hold any out: cut them into more
                lines = [piece for line in lines for piece in textwrap.wrap(line, 500)]
            return [(line, "") for line in lines]
        _check_pair_files(files)
        rows = pairs(*ka.data.read_parallel(*files, columns=options.columns or None, **shared))
        if not rows:
            raise InputError(f"{files[0]} has no pair with two sides.")
        return rows

    def read_pairs(self, files: Any) -> Examples:
        _check_pair_files(files)
        columns = self.options.columns if len(self.options.columns) == 2 else None
        given: Config = {"columns": columns, "encoding": self.options.encoding, "split": "test"}
        schema = self.schema if "source" in self.schema.roles else None
        return [*zip(*ka.data.read_parallel(*files, schema=schema, **given), strict=True)]

    def build(self, training: Examples) -> ka.LanguageModel:
        options = self.options
        assert options.tokens
        reserved = [SEPARATORS[options.task]] if options.task in SEPARATORS else []
        tokenizer = self.tokenizer([*map(" ".join, training)], options.tokens, *reserved)
        if options.is_transformer:
            options.check_heads(units := options.units or 0)
            given = options.pick("units", "score", "alignment", "dropout", "context", "seed")
            given |= options.stack_arguments(units) | {"num_layers": options.layers}
            return ka.LanguageModel(tokenizer, **given)
        attention = None
        if options.attention != "none":
            options.check_heads(options.units or 0)
            attention = ka.SelfAttention(options.heads, options.score, alignment=options.alignment)
        sizes: Config = options.sizes() | ({"cell": None} if options.cell == "none" else {})
        return ka.LanguageModel(
            tokenizer, attention=attention, residual=True, context=options.context, **sizes
        )

    def train(self, training: Examples, validation: Examples) -> None:
        def make_batches(texts: list[str], answers: list[str], *args: Any, **kwargs: Any) -> Any:
            if self.separator:
                return self.model.batches(answers, *args, prompts=self.prompts(texts), **kwargs)
            return self.model.batches(texts, *args, **kwargs)

        self.options.check_prefix(self.model.tokenizer)
        settings = {"max_length": 0}  # a resumed run may generate another length
        self.fit_texts(make_batches, training, validation, settings=settings)

    def evaluate(self, examples: Examples) -> dict[str, float]:
        texts, answers = columns_of(examples)
        tokenizer, max_length = self.model.tokenizer, self.options.max_length
        perplexity = partial(self.model.perplexity, batch_size=self.inference_size)
        if self.separator:
            longest = max(len(tokenizer.encode(answer)) for answer in answers)
            room = self.options.min_length + len(tokenizer.encode(self.options.prefix or ""))
            found = self.generate(texts, min(max_length, 2 * longest + 1 + room))
            scores = ka.metrics.translation_scores(found, answers, lowercase=tokenizer.lowercase)
            if self.separator == SEPARATORS["arithmetic"]:
                scores = dict.fromkeys(("accuracy", "exact_match"), scores["exact_match"])
            scores["perplexity"] = perplexity(answers, prompts=self.prompts(texts))
            lines = [*map(" ".join, zip(self.prompts(texts), found, strict=True))]
        else:
            scores, lines = {"perplexity": perplexity(texts)}, self.generate([""] * 20, max_length)
        if not self.options.input:
            self.folder.write_text("samples.txt", as_lines(lines))
        return scores

    def predict(self, inputs: ka.data.Examples) -> None:
        found, lines = self.continuations(inputs.values.tolist())
        print(as_lines(lines), end="")
        self.write_joined("samples.csv", inputs, {"sample": found})
        if self.writes_files:
            self.folder.write_text("samples.txt", as_lines(found))
            if self.options.n_best:
                self.folder.write_text("n-best.tsv", as_lines(lines))

    @property
    def answers_lines(self) -> bool:
        return not self.writes_files  # which would get other samples than those that were printed

    def reply(self, lines: list[str], done: int) -> None:
        print(as_lines(self.continuations(lines, done)[1]), end="")

    def continuations(self, prompts: list[str], done: int = 0) -> tuple[list[str], list[str]]:
        """Return each prompt's best continuation, and the lines to print."""
        options = self.options
        if not options.n_best:
            return (found := self.generate(prompts, options.max_length, done)), found
        given = self.decoding(options.max_length) | options.pick("beam_size", "length_penalty")
        hypotheses = self.model.n_best(self.prompts(prompts), **given)
        return [x[0].text for x in hypotheses], n_best_lines(hypotheses, options.n_best, done)

    def score(self, pairs: Examples) -> Iterable[str]:
        prompts, texts = columns_of(pairs)
        size = self.inference_size
        scores = self.model.log_likelihood(texts, prompts=self.prompts(prompts), batch_size=size)
        return (f"{score:.4f}" for score in scores)

    def decoding(self, max_length: int) -> Config:
        """Return the arguments that sampling and beam search share."""
        sizes = {"max_length": max_length, "batch_size": self.inference_size}
        return {
            **sizes,
            "include_prompt": not self.separator,
            **self.options.pick("stop", *CONTROLS),
        }

    @property
    def separator(self) -> str:
        """The token that ends a question, for a model that answers questions."""
        return next((x for x in SEPARATORS.values() if x in self.model.tokenizer.reserved), "")

    def prompts(self, texts: list[str]) -> list[str]:
        return [f"{x.strip().removesuffix(self.separator).strip()} {self.separator}" for x in texts]

    def generate(self, prompts: list[str], max_length: int, done: int = 0) -> list[str]:
        """Return the answer to each prompt or, from a model of plain text, the whole text."""
        options, answers = self.options, bool(self.separator)
        given = self.decoding(max_length) | options.pick("top_k", "top_p")
        given["seed"] = (options.seed + done) % 2**30  # or a worker would repeat its samples
        given |= options.pick("beam_size", "length_penalty")
        temperature = float(not answers) if options.temperature is None else options.temperature
        found = self.model.generate(self.prompts(prompts), temperature=temperature, **given)
        return ["" if answers and not x.strip() else y for x, y in zip(prompts, found, strict=True)]


def _check_pair_files(files: Any) -> None:
    if len(files) > 2:
        raise InputError(f"Pairs come in one file or two. Received: {len(files)}")


def pairs(sources: list[str], targets: list[str]) -> Examples:
    return [row for row in zip(sources, targets, strict=True) if all(row)]


main = LanguageModeling.main

if __name__ == "__main__":
    main()
