"""Train a text classifier, or classify with a saved one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from keras_attn_recipes._runner import Recipe, flags
from keras_attn_recipes._runner.splits import sample_rows
from keras_attn_recipes._runner.tables import results_first
from keras_attn_recipes._runner.texts import TextOptions, TextRecipe, as_lines, columns_of

import numpy as np

import keras_attn as ka
from keras_attn._core.types import FilePath
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import InputError, check_positive

Examples = list[tuple[str, str]]


@dataclass(frozen=True)
class Options(TextOptions):
    """Train a text classifier, or classify with a saved one, and show the words that weighed.

    With no --data it learns to tell praise from blame in generated reviews.
    """

    data: str | None = None
    """A table, a label and a text on each line, a folder for each class, or tfds:NAME."""
    input: str | None = None
    """Texts to classify: one a line, a table or a folder. - is standard input."""
    label: str | None = None
    """A table's column of classes: a name, or a number from 1."""
    text: str | None = None
    """A table's column of texts. By default the one named like text, or else the longest."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether the first row of a table names its columns."""
    fine: bool = False
    """Where lines start with labels such as LOC:city, keep those whole, and not just LOC."""
    tokens: Literal["word", "char", "subword", "space"] = "word"
    """What a token is."""
    max_length: int = 512
    """Read at most so many tokens of a text. A saved model has its own, unless this is given."""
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
    """Width of each direction of a layer. The embeddings are twice as wide."""
    epochs: int = 12
    weight_decay: float = 1.0
    dropout: float = 0.5
    min_count: int = 2
    cell: Literal["lstm", "gru", "rnn"] = "gru"

    with_model = ("label", "text", "header", "fine", "max_length", "batch_size")

    def idle(self) -> flags.Idle:
        has_heads = self.attention == "multi_head"
        return {
            **flags.unless(has_heads, "it is for --attention multi_head", "score", "heads"),
            **flags.unless(self.attention != "none", "--attention is none", "alignment"),
            **flags.unless(self.reads_examples, "no labels are read", "label", "fine"),
            **super().idle(),
        }


class Classify(TextRecipe):
    name, model_class = "classify", ka.TextClassifier
    outputs = ("attention.html", "predictions.csv")
    monitor = ("val_loss",)  # the accuracy on a few hundred texts is too noisy to rank epochs
    curves = ("accuracy", "loss")
    options: Options
    source, writes_files = Recipe.source, True

    def check_model(self) -> None:
        options, is_fine = self.options, any(":" in str(label) for label in self.model.labels)
        flags.refuse_idle(options, flags.unless(is_fine, "the model's classes are coarse", "fine"))
        self.options = replace(options, fine=is_fine)
        if flags.is_given(options, "max_length"):
            check_positive(max_length=options.max_length)
            self.model.max_length = options.max_length

    def read(self, source: FilePath | None, split: str) -> Examples:
        options = self.options
        if not source:
            sentences, _, labels = ka.data.generate_reviews(1000)
            return [*zip(map(" ".join, sentences), labels, strict=True)]
        given = {**options.pick("label", "text", "encoding", "fine"), "schema": self.schema}
        header = flags.ANSWERS[options.header]
        found = ka.data.read_labelled(str(source), header=header, split=split, **given)
        return [*zip(*found, strict=True)]

    def build(self, training: Examples) -> ka.TextClassifier:
        options = self.options
        sentences, labels = columns_of(training)
        if len({*labels}) < 2:
            source = (
                f"{options.data} with --limit {options.limit}" if options.limit else options.data
            )
            raise InputError(f"{source} leaves only the class {labels[0]!r} to train on.")
        attention: ka.Attention | None = None
        if options.attention == "pooling":
            attention = ka.AttentionPooling(options.units, alignment=options.alignment)
        elif options.attention == "multi_head":
            options.check_heads(2 * options.units)
            attention = ka.SelfAttention(options.heads, options.score, alignment=options.alignment)
        return ka.TextClassifier(
            self.tokenizer(sentences, options.tokens),
            {*labels},
            attention=attention,
            embedding_dim=2 * options.units,
            character_units=options.character_units or None,
            **options.sizes(),
            **options.pick("adversarial", "word_dropout", "max_length"),
        )

    def train(self, training: Examples, validation: Examples) -> None:
        known = [example for example in validation if example[1] in self.model.labels]
        self.fit_texts(self.model.batches, training, known)

    def evaluate(self, examples: Examples) -> dict[str, float]:
        texts, right = columns_of(examples)
        self.note_new_classes(right, self.model.labels)
        found = self.model.classify(texts, batch_size=self.inference_size)
        if not self.options.input:
            columns = {"right": right, **self.classify(texts)}
            table = as_csv([[*columns], *zip(*columns.values(), strict=True)])
            self.folder.write_text("predictions.csv", table)
            self.write_page(texts, right)
        return {"accuracy": float(np.mean([*map(str, found)] == np.array(right)))}

    def predict(self, inputs: ka.data.Examples) -> None:
        texts, table = inputs.values.tolist(), inputs.table
        results, used = self.classify(texts), inputs.columns or table.columns
        if Path(str(self.options.input)).is_dir():
            results, used = {"file": table.texts(0), **results}, ["file"]
        self.folder.write_text("predictions.csv", results_first(results, table, used))
        self.write_page(texts, None)
        print(as_lines(results["class"]), end="")

    def classify(self, texts: list[str]) -> dict[str, list[str]]:
        """Return the columns of predictions.csv. A blank text gets no class."""
        probabilities = self.model.probabilities(texts, batch_size=self.inference_size)
        rows = [
            (str(self.model.labels[x.argmax()]), f"{x.max():.4f}", text)
            if text.strip()
            else [""] * 3
            for x, text in zip(probabilities, texts, strict=True)
        ]
        columns = columns_of(rows) or [[], [], []]
        return dict(zip(("class", "probability", "text"), columns, strict=True))

    def write_page(self, texts: list[str], right: list[str] | None) -> None:
        """Show the words that weighed in up to 300 texts."""
        model, size = self.model, self.inference_size
        if not model.attention:
            return
        filled = [index for index, text in enumerate(texts) if text.strip()]
        some = [filled[index] for index in sample_rows(len(filled), 300, self.options.seed)]
        few = [texts[index] for index in some]
        labels, weights = model.classify(few, return_attention=True, batch_size=size)
        names, truth = [str(label) for label in labels], right and [right[index] for index in some]
        page = ka.plotting.shaded_page(model.tokenizer, few, names, weights, truth)
        self.folder.write_text("attention.html", page)


main = Classify.main

if __name__ == "__main__":
    main()
