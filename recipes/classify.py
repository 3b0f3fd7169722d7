"""Train a text classifier, or classify with a saved one."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal

from keras_attn_recipes._runner import Recipe, flags
from keras_attn_recipes._runner.labeling import LabelingOptions, LabelingRecipe
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.splits import sample_rows
from keras_attn_recipes._runner.tables import frame_as_csv, results_first
from keras_attn_recipes._runner.texts import as_lines, columns_of
from keras_attn_recipes._runner.training import logging_also

import numpy as np

import keras_attn as ka
from keras_attn._core.types import Config, FilePath
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import InputError, check_positive, listed

Examples = list[tuple[Any, Any]]
"""Each is a text or a pair of texts, and its class, the list of its labels, or its number."""

_WORST = 30
_OF_COLUMNS = ("label", "text", "pair", "header")
_OF_ATTENTION = ("attention", "score", "alignment", "heads")


@dataclass(frozen=True)
class Options(LabelingOptions):
    """Train a text classifier, or classify with a saved one, and show the words that weighed.

    With no --data it learns to tell praise from blame in generated reviews.
    """

    data: str | None = None
    """A table, a label and a text on each line, a folder for each class, or tfds:NAME."""
    input: str | None = None
    """Texts to classify: one a line, a table or a folder. - is standard input."""
    task: Literal["single", "multi", "regression"] | None = None
    """Predict one class, which is the default, any number of labels such as a|b, or a number."""
    label: str | None = None
    """A table's column of classes: a name, or a number from 1. For --task multi it may be several
    columns of 0 and 1, with commas between their names."""
    text: str | None = None
    """A table's column of texts. By default the one named like text, or else the longest."""
    pair: str | None = None
    """A table's column of second texts, each of which is classified with its --text."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether the first row of a table names its columns."""
    fine: bool = False
    """Where lines start with labels such as LOC:city, keep those whole, and not just LOC."""
    class_weight: Literal["none", "balanced"] = "none"
    """Weigh each class by its rarity, and keep the epoch with the best macro F1."""
    probabilities: bool = False
    """Give every class's probability in predictions.csv."""
    tokens: Literal["word", "char", "subword", "space"] = "word"
    """What a token is."""
    max_length: int = 512
    """Read at most so many tokens of a text; with --encoder by default 2,048, in chunks. A saved
    model has its own, unless this is given."""
    attention: Literal["pooling", "multi_head", "none"] = "pooling"
    """Score each word alone, let the words attend to each other, or use the last states."""
    score: str = "scaled_dot"
    """For --attention multi_head: a registered score; see `keras-attn list`."""
    alignment: str = "soft"
    """A registered alignment."""
    heads: int = 4
    """For --attention multi_head."""
    word_dropout: float = 0.1
    """The share of the tokens that training treats as unknown."""
    character_units: int = 64
    """The features of the character CNN. 0 is none."""
    adversarial: float = 6.0
    """The greatest norm of the perturbation in adversarial training. 0 is none."""
    units: int = 64
    """Width of the pooling, and of each direction of a layer. The embeddings are twice as wide."""
    epochs: int = 12
    weight_decay: float = 1.0
    dropout: float = 0.5
    min_count: int = 2
    cell: Literal["lstm", "gru", "rnn"] = "gru"

    encoder_defaults: ClassVar[Config] = {"epochs": 3, "max_length": 2048}
    with_model = (*_OF_COLUMNS, "fine", "task", "probabilities", "max_length", "batch_size")
    for_new_model = (*LabelingOptions.for_new_model, *_OF_ATTENTION, "adversarial")

    def idle(self) -> flags.Idle:
        has_heads = self.attention == "multi_head"
        has_units = self.attention == "pooling" or not self.encoder
        return {
            **flags.unless(has_heads, "it is for --attention multi_head", "score", "heads"),
            **flags.unless(self.attention != "none", "--attention is none", "alignment"),
            **flags.unless(has_units, "--encoder has its own width", "units"),
            **flags.unless(self.reads_examples, "no labels are read", "label", "fine"),
            **flags.unless(self.data or self.saved, "the generated reviews have classes", "task"),
            **self.idle_for_task(),
            **super().idle(),
        }

    def idle_for_task(self) -> flags.Idle:
        has_classes = self.task != "regression"
        of_classes = ("class_weight", "probabilities", "fine")
        return flags.unless(has_classes, "regression has no classes", *of_classes)


class Classify(LabelingRecipe):
    name, model_class = "classify", ka.TextClassifier
    outputs = (
        "attention.html",
        "predictions.csv",
        "classification-report.html",
        "class-scores.csv",
        "confusion-matrix.csv",
    )
    # The accuracy on a few hundred texts is too noisy to rank epochs.
    monitor: tuple[str, ...] = ("val_loss",)
    options: Options
    source, writes_files = Recipe.source, True

    def check_model(self) -> None:
        super().check_model()
        options, model = self.options, self.model
        if options.task not in (None, model.task):
            raise InputError(f"{options.saved} was trained with --task {model.task}.")
        is_fine = any(":" in str(label) for label in model.labels)
        flags.refuse_idle(options, flags.unless(is_fine, "the model's classes are coarse", "fine"))
        self.options = replace(options, fine=is_fine, task=model.task)
        flags.refuse_idle(self.options, self.options.idle_for_task())
        if flags.is_given(self.given, "max_length"):
            check_positive(max_length=options.max_length)
            model.max_length = options.max_length

    def read(self, source: FilePath | None, split: str) -> Examples:
        options = self.options
        if not source:
            sentences, _, labels = ka.data.generate_reviews(1000)
            return [*zip(map(" ".join, sentences), labels, strict=True)]
        given = options.pick("label", "text", "pair", "task", "encoding", "fine")
        given |= {"header": flags.ANSWERS[options.header], "schema": self.schema, "split": split}
        return [*zip(*ka.data.read_labelled(str(source), **given), strict=True)]

    def read_inputs(self) -> ka.data.Examples | None:
        options = self.options
        if not options.input or not (options.pair or "pair" in self.schema.roles):
            return super().read_inputs()
        header, roles = flags.ANSWERS[options.header], options.pick("text", "pair")
        table, found = self.schema.read(
            options.input, roles, header=header, encoding=options.encoding
        )
        columns = [found["text"], found["pair"]]
        pairs = np.array([table.texts(column) for column in columns], object).T
        return ka.data.Examples(
            "documents", pairs, table, None, [table.columns[i] for i in columns]
        )

    def build(self, training: Examples) -> ka.TextClassifier:
        options, task = self.options, self.options.task or "single"
        texts, answers = columns_of(training)
        labels = None if task == "regression" else {*chain(*map(as_list, answers))}
        if task == "single" and len({*answers}) < 2:
            limit = f" with --limit {options.limit}" if options.limit else ""
            raise InputError(
                f"{options.data}{limit} leaves only the class {answers[0]!r} to train on."
            )
        attention: ka.Attention | None = None
        if options.attention == "pooling":
            attention = ka.AttentionPooling(options.units, alignment=options.alignment)
        elif options.attention == "multi_head":
            if not options.encoder:
                options.check_heads(2 * options.units)
            attention = ka.SelfAttention(options.heads, options.score, alignment=options.alignment)
        shared: Config = {"task": task, "attention": attention, "max_length": options.max_length}
        if options.encoder:
            shared |= options.pick("freeze", "dropout", "seed")
            return ka.TextClassifier.from_pretrained(options.encoder, labels, **shared)
        tokenizer, vectors = self.vocabulary([*chain(*map(as_list, texts))], options.tokens)
        return ka.TextClassifier(
            tokenizer,
            labels,
            embeddings=vectors,
            embedding_dim=None if vectors else 2 * options.units,
            character_units=options.character_units or None,
            **shared,
            **options.sizes(),
            **options.pick("adversarial", "word_dropout"),
        )

    def additions(self, training: Examples) -> Config:
        texts, answers = columns_of(self.in_model_terms(training))
        classes = None if self.model.task == "regression" else answers
        given = {"max_length": self.model.max_length, "min_count": self.options.min_count}
        return {"classes": classes, "texts": texts, **given}

    def in_model_terms(self, examples: Examples) -> Examples:
        """A model from Python may have numbers as its classes, where a file has strings."""
        own = {str(label): label for label in self.model.labels}
        if self.model.task == "multi":
            return [(text, [own.get(x, x) for x in labels]) for text, labels in examples]
        return [(text, own.get(label, label)) for text, label in examples]

    def train(self, training: Examples, validation: Examples) -> None:
        model, fit_options = self.model, {}
        training, validation = map(self.in_model_terms, (training, validation))
        if model.task != "regression":
            validation = [x for x in validation if {*as_list(x[1])} <= {*model.labels}]
        self.curves = (model.accuracy.name, "loss")
        if model.backbone and model.task == "single":
            # Fine-tuning grows sure of its few errors, so its loss rises while its accuracy does.
            self.monitor = ("val_accuracy", "val_loss")
        if self.options.class_weight == "balanced":

            def macro_f1() -> Config:
                texts, right = columns_of(validation)
                scores = ka.metrics.class_scores(model.classify(texts), right)
                return {"val_macro_f1": scores.loc["macro average", "f1"]}

            self.monitor = ("val_macro_f1", "val_loss")
            weights = balanced_weights([answer for _, answer in training], model.task)
            # At the usual norm, clipping would undo the weight of a batch with a rare class.
            self.clip_norm = max(1.0, *weights.values())
            fit_options = {"class_weight": weights, "callbacks": [logging_also(macro_f1)]}
        self.fit_texts(model.batches, training, validation, **fit_options)

    def evaluate(self, examples: Examples) -> dict[str, float]:
        texts, right = columns_of(examples)
        found, probabilities = self.answer(texts)
        tables: Config = {}
        if self.model.task == "regression":
            metrics = ka.metrics.regression_scores(found, right)
            errors = np.abs(np.subtract(found, right))
        else:
            metrics, tables = self.score_classes(found, right)
            is_right = [[str(name) in as_list(x) for name in self.model.labels] for x in right]
            is_wrong = [{*as_list(x)} != {*as_list(y)} for x, y in zip(found, right, strict=True)]
            errors = np.abs(probabilities - is_right).max(axis=1) * is_wrong
        worst = [
            (as_cell(found[row]), as_cell(right[row]), errors[row], " | ".join(as_list(texts[row])))
            for row in np.argsort(-errors, kind="stable")[:_WORST]
            if errors[row] > 0
        ]
        page = ka.plotting.report_page(metrics, errors=worst, **tables)
        self.folder.write_text("classification-report.html", page)
        if not self.options.input:
            columns = {"right": [*map(as_cell, right)], **self.columns(texts, found, probabilities)}
            table = as_csv([[*columns], *zip(*columns.values(), strict=True)])
            self.folder.write_text("predictions.csv", table)
            self.write_page(texts, right)
        return metrics

    def score_classes(self, found: list[Any], right: list[Any]) -> tuple[dict[str, float], Config]:
        """Return the metrics, and the tables of the report."""
        present, known = {*chain(*map(as_list, right))}, [*map(str, self.model.labels)]
        self.note_new_classes(present, known)
        tables = {"scores": (scores := ka.metrics.class_scores(found, right))}
        self.report_scores("class-scores.csv", scores, "class")
        if absent := sorted({*known} - present):
            say(f"no example that is scored has {listed(map(repr, absent), 5)}")
        is_balanced = self.options.class_weight == "balanced"
        remedy = "more examples" if is_balanced else "--class-weight balanced for rare classes"
        advice = f"Train with {remedy}, or for more --epochs."
        self.warn_of_unpredicted({*chain(*map(as_list, found))}, present & {*known}, advice)
        answers, truth = ([frozenset(as_list(x)) for x in side] for side in (found, right))
        metrics = {
            "accuracy": sum(x == y for x, y in zip(answers, truth, strict=True)) / len(truth),
            "macro_f1": float(scores.loc["macro average", "f1"]),
            "majority_baseline": max(Counter(truth).values()) / len(truth),
        }
        if metrics["accuracy"] <= metrics["majority_baseline"] < 1:
            say("warning: always giving the most frequent answer would be at least as accurate")
        if self.model.task == "multi":
            return metrics | {"micro_f1": float(scores.loc["micro average", "f1"])}, tables
        tables["confusion"] = ka.metrics.confusion_matrix(found, right)
        self.folder.write_text("confusion-matrix.csv", frame_as_csv(tables["confusion"]))
        return metrics, tables

    def predict(self, inputs: ka.data.Examples) -> None:
        texts, table = inputs.values.tolist(), inputs.table
        results, used = self.columns(texts, *self.answer(texts)), inputs.columns or table.columns
        lines = next(iter(results.values()))
        if Path(str(self.options.input)).is_dir():
            results, used = {"file": table.texts(0), **results}, ["file"]
        self.folder.write_text("predictions.csv", results_first(results, table, used))
        self.write_page(texts, None)
        print(as_lines(lines), end="")

    def reply(self, lines: list[str], done: int) -> None:
        print(as_lines(next(iter(self.columns(lines, *self.answer(lines)).values()))), end="")

    def answer(self, texts: list[Any]) -> tuple[list[Any], Any]:
        """Return each text's class, labels or number, and any probabilities."""
        if self.model.task == "regression":
            return self.model.classify(texts, batch_size=self.inference_size), None
        names = np.array([*map(str, self.model.labels)])
        probabilities = self.model.probabilities(texts, batch_size=self.inference_size)
        if self.model.task == "multi":
            return [names[row > 0.5].tolist() for row in probabilities], probabilities
        return names[probabilities.argmax(axis=1)].tolist(), probabilities

    def columns(self, texts: list[Any], found: list[Any], probabilities: Any) -> Config:
        """Return the columns of predictions.csv. A blank text gets no answer."""
        task = self.model.task
        columns = {"value" if task == "regression" else "class": [*map(as_cell, found)]}
        if task == "single":
            columns["probability"] = [f"{row.max():.4f}" for row in probabilities]
        if self.options.probabilities:
            for name, column in zip(self.model.labels, probabilities.T, strict=True):
                columns[f"probability_{name}"] = [f"{share:.4f}" for share in column]
        columns |= dict(
            zip(("text", "pair"), columns_of([*map(as_list, texts)]) or [[]], strict=False)
        )
        return {
            name: [cell if is_filled(text) else "" for cell, text in zip(cells, texts, strict=True)]
            for name, cells in columns.items()
        }

    def write_page(self, texts: list[Any], right: list[Any] | None) -> None:
        """Show the words that weighed in up to 300 texts."""
        model, size = self.model, self.inference_size
        if not model.attention:
            return
        filled = [index for index, text in enumerate(texts) if is_filled(text)]
        some = [filled[index] for index in sample_rows(len(filled), 300, self.options.seed)]
        few, truth = [texts[index] for index in some], right and [right[index] for index in some]
        found, weights = model.classify(few, return_attention=True, batch_size=size)
        if model.task != "regression":
            found, truth = [*map(as_cell, found)], truth and [*map(as_cell, truth)]
        page = ka.plotting.shaded_page(model.tokenizer, few, found, weights, truth)
        self.folder.write_text("attention.html", page)


def as_list(value: Any) -> list[Any]:
    """List a text's labels, or a pair's texts, whether there is one or more."""
    return [*value] if isinstance(value, list | tuple) else [value]


def as_cell(answer: Any) -> str:
    return (
        f"{answer:.6g}"
        if isinstance(answer, float)
        else "|".join(sorted(map(str, as_list(answer))))
    )


def is_filled(text: Any) -> bool:
    return any(part.strip() for part in as_list(text))


def balanced_weights(answers: list[Any], task: str) -> dict[Any, float]:
    """Give each class the same total weight, or each label's positives that of its negatives."""
    counts = Counter(chain(*map(as_list, answers)))
    if task == "multi":
        return {name: max(1, len(answers) - count) / count for name, count in counts.items()}
    return {name: len(answers) / (len(counts) * count) for name, count in counts.items()}


main = Classify.main

if __name__ == "__main__":
    main()
