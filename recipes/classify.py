"""Train a text classifier, or classify with a saved one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from keras_attn_recipes import flags, program, texts
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.program import say
from keras_attn_recipes.training import begin, chosen_rows, report

import numpy as np

import keras_attn as ka
from keras_attn.data.io.splits import find_split
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import check_positive

Examples = list[tuple[str, str]]


@dataclass(frozen=True)
class Options(texts.TextOptions):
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
    """A table's column of texts. By default the longest."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether the first row of a table names its columns."""
    fine: bool = False
    """Keep labels such as LOC:city whole. By default their class is what precedes the colon."""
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
    """How many features a token's spelling gives. 0 is none."""
    adversarial: float = 6.0
    """Also train on each text's vectors moved up to this far in the worst direction."""
    units: int = 64
    """Width of each direction of a layer. The embeddings are twice as wide."""
    epochs: int = 12
    weight_decay: float = 1.0
    dropout: float = 0.5
    min_count: int = 2
    cell: Literal["lstm", "gru", "rnn"] = "gru"

    with_model = ("label", "text", "header", "fine", "max_length", "batch_size")

    def idle(self) -> flags.Idle:
        has_heads, is_scored = (
            self.attention == "multi_head",
            self.data or self.test or self.validation,
        )
        return {
            **flags.unless(has_heads, "it is for --attention multi_head", "score", "heads"),
            **flags.unless(self.attention != "none", "--attention is none", "alignment"),
            **flags.unless(is_scored, "no labels are read", "label", "fine"),
            **super().idle(),
        }


def main() -> None:
    program.run(classify, Options)


def classify(options: Options) -> None:
    folder = begin("classify", options, ("attention.html", "predictions.csv"))
    if options.model:
        model = program.load_model(options.model, ka.TextClassifier)
        is_fine = any(":" in str(label) for label in model.labels)
        flags.refuse_idle(options, flags.unless(is_fine, "the model's classes are coarse", "fine"))
        options = replace(options, fine=is_fine)
        if flags.is_given(options, "max_length"):
            check_positive(max_length=options.max_length)
            model.max_length = options.max_length
    test = read(options.test or find_split(options.data, "test"), "test", options)
    validation = options.validation or find_split(options.data, "validation")
    held = read(validation, "validation", options)
    inputs = program.read_inputs(options)
    if not options.model:
        training, held = texts.split(read(options.data, "train", options) or demo(), held, options)
        model = build(training, options)
        say(f"{len(model.labels)} classes: {', '.join(model.labels[:20])}")
        known = [example for example in held if example[1] in model.labels]
        model = texts.train(  # accuracy on a few hundred texts is too noisy to rank epochs
            model, model.batches, (training, known), folder, options, lambda row: -row["val_loss"]
        )

    if scored := test or held:
        shown, right = texts.parts(scored)
        texts.note_new_classes({*right}, model.labels, options.test or options.validation)
        found = model.classify(shown, batch_size=flags.inference_batch_size(options, 64))
        accuracy = np.mean([*map(str, found)] == np.array(right))
        report({"accuracy": float(accuracy)}, folder, inputs is not None)
        if inputs is None:
            write(model, shown, right, folder, options)
    if inputs is not None:
        print(
            "".join(f"{label}\n" for label in write(model, inputs, None, folder, options)), end=""
        )
    say(f"wrote {folder.path}")


def read(source: object, split: str, options: Options) -> Examples | None:
    if not source:
        return None
    found = ka.data.read_labelled(
        str(source),
        label=options.label,
        text=options.text,
        header=program.ANSWERS[options.header],
        encoding=options.encoding,
        split=split,
        fine=options.fine,
    )
    return [*zip(*found, strict=True)]


def demo() -> Examples:
    sentences, _, labels = ka.data.generate_reviews(1000)
    return [*zip(map(" ".join, sentences), labels, strict=True)]


def build(training: Examples, options: Options) -> ka.TextClassifier:
    sentences, labels = texts.parts(training)
    if len({*labels}) < 2:
        raise ka.InputError(f"{options.data} leaves only the class {labels[0]!r} to train on.")
    attention: ka.Attention | None = None
    if options.attention == "pooling":
        attention = ka.AttentionPooling(options.units, alignment=options.alignment)
    elif options.attention == "multi_head":
        texts.check_heads(2 * options.units, options.heads)
        attention = ka.SelfAttention(options.heads, options.score, alignment=options.alignment)
    return ka.TextClassifier(
        options.tokenizer(sentences, options.tokens),
        {*labels},
        attention=attention,
        embedding_dim=2 * options.units,
        character_units=options.character_units or None,
        adversarial=options.adversarial,
        word_dropout=options.word_dropout,
        max_length=options.max_length,
        **options.sizes(),
    )


def write(
    model: ka.TextClassifier,
    shown: list[str],
    right: list[str] | None,
    folder: RunFolder,
    options: Options,
) -> list[str]:
    """Write each text's class, and a page for up to 300. Gives the classes; a blank has none."""
    batch_size = flags.inference_batch_size(options, 64)
    probabilities = model.probabilities(shown, batch_size=batch_size)
    rows = [
        (model.labels[row.argmax()], f"{row.max():.4f}", text) if text.strip() else ("", "", "")
        for row, text in zip(probabilities, shown, strict=True)
    ]
    columns = dict(zip(("class", "probability", "text"), texts.parts(rows), strict=False))
    if right:
        columns = {"right": right, **columns}
    elif Path(options.input or "-").is_dir():
        reader = ka.data.Reader(encoding=options.encoding, kind="documents")
        columns = {"file": reader(str(options.input)).table.texts(0), **columns}
    folder.write_text("predictions.csv", as_csv([[*columns], *zip(*columns.values(), strict=True)]))
    if model.attention:
        filled = [index for index, text in enumerate(shown) if text.strip()]
        some = [filled[index] for index in chosen_rows(len(filled), 300, options.seed)]
        few = [shown[index] for index in some]
        labels, weights = model.classify(few, return_attention=True, batch_size=batch_size)
        truth = right and [right[index] for index in some]
        page = ka.plotting.shaded_page(model.tokenizer, few, [*map(str, labels)], weights, truth)
        folder.write_text("attention.html", page)
    return [str(row[0]) for row in rows]


if __name__ == "__main__":
    main()
