"""Train a tagger of words, or tag with a saved one."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.labeling import LabelingOptions, LabelingRecipe
from keras_attn_recipes._runner.tables import Columns, results_last
from keras_attn_recipes._runner.texts import as_lines, columns_of

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.io.files import suffix_of
from keras_attn.data.io.table_files import is_table
from keras_attn.data.io.text import read_text
from keras_attn.data.io.tfds import is_tfds
from keras_attn.data.preprocessing.tag_schemes import are_span_tags, detect_scheme, find_spans
from keras_attn.data.readers.table import Table
from keras_attn.data.readers.tagged import Words, has_tags, read_words
from keras_attn.errors import InputError

Examples = list[tuple[list[str], list[str]]]


@dataclass(frozen=True)
class Options(LabelingOptions):
    """Train a tagger for parts of speech, named entities (NER) or other tags, or use a saved one.

    With no --data it learns the parts of speech of generated reviews.
    """

    data: str | None = None
    """CoNLL-U, or a word and its tag on each line, with an empty line after each sentence."""
    input: str | None = None
    """Sentences to tag, one a line, or words in the form of --data. - is standard input."""
    label: str | None = None
    """The column of tags: a number from 1, or a name in CoNLL-U. By default upos, or the last."""
    text: str | None = None
    """The column of sentences, if --input is a table: a name, or a number from 1."""
    pretokenized: bool = False
    """Split the lines of --input at spaces alone, and leave punctuation where it is."""
    crf: bool = False
    """Choose a sentence's tags together, so that they are always legal."""
    character_units: int = 128
    """The features of the character CNN. 0 is none."""
    word_dropout: float = 0.15
    """The share of the words that training treats as unknown, but still spells."""
    min_count: int = 2
    lowercase: bool = True
    layers: int = 1
    epochs: int = 8

    encoder_defaults: ClassVar[Config] = {"epochs": 4, "batch_size": 16}
    with_model = ("label", "text", "pretokenized", "batch_size")
    for_new_model = (*LabelingOptions.for_new_model, "crf")

    def idle(self) -> flags.Idle:
        has_lines = self.input and not is_conll(self.input)
        return {
            **flags.unless(
                has_lines, "--input has no lines of text to split", "pretokenized", "text"
            ),
            **flags.unless(self.reads_examples, "no tags are read", "label"),
            **flags.unless(not self.encoder, "--encoder has its own width", "units"),
            **super().idle(),
        }


class Tag(LabelingRecipe):
    name, model_class = "tag", ka.Tagger
    outputs = ("tags.tsv", "tags.csv", "entities.jsonl", "entities.html", "entity-scores.csv")
    monitor: tuple[str, ...] = ("val_accuracy", "val_loss")
    curves: tuple[str, ...] = ("accuracy", "loss")
    options: Options

    def read(self, source: str | None, split: str) -> Examples:
        if not source:
            return [*zip(*ka.data.generate_reviews(1000)[:2], strict=True)]
        found = ka.data.read_tagged(
            source, self.options.label, self.options.encoding, schema=self.schema
        )
        return [*zip(*found, strict=True)]

    def read_inputs(self) -> Words | ka.data.Examples | None:
        source, encoding, schema = self.options.input, self.options.encoding, self.schema
        if not source or is_tfds(source) or Path(source).is_dir():
            return super().read_inputs()
        text = (
            None
            if is_table(source) and suffix_of(source) != ".tsv"
            else read_text(source, encoding)
        )
        if text is None:
            table = schema.open(source, {"word": None}, encoding=encoding, is_bare=True)
            has_words = schema.recorded(table, "word") is not None and has_word_rows(table)
        else:
            has_words = is_conll(source) or has_tags(text, self.model.tags)
        if has_words and not self.options.text:
            return read_words(source, {"word": None}, encoding, schema, text)
        return ka.data.read_inputs(
            source, ka.data.Schema(), column=self.options.text, encoding=encoding, content=text
        )

    def build(self, training: Examples) -> ka.Tagger:
        options = self.options
        sentences, tags = columns_of(training)
        if len(names := {tag for own in tags for tag in own}) < 2:
            raise InputError(f"{options.data} has only the tag {tags[0][0]!r}. Is --label right?")
        shared: Config = {
            "crf": options.crf,
            "scheme": detect_scheme(tags) if options.crf else "auto",
        }
        if options.encoder:
            shared |= options.pick("freeze", "dropout", "seed")
            return ka.Tagger.from_pretrained(options.encoder, names, **shared)
        texts = [*map(" ".join, sentences)] if self.schema.version == 1 else sentences
        tokenizer, vectors = self.vocabulary(texts, "space")
        return ka.Tagger(
            tokenizer,
            names,
            embeddings=vectors,
            character_units=options.character_units or None,
            word_dropout=options.word_dropout,
            **shared,
            **options.sizes(),
        )

    def additions(self, training: Examples) -> Config:
        sentences, tags = columns_of(training)
        return {"classes": tags, "texts": sentences, "min_count": self.options.min_count}

    def train(self, training: Examples, validation: Examples) -> None:
        known = [example for example in validation if set(example[1]) <= set(self.model.tags)]
        resumed, callbacks = self.folder.resumed, []
        # A run of version 0.1.0 has no F1 in its history.
        by_f1 = resumed.get("by_f1", False) if resumed else are_span_tags(self.model.tags)
        if by_f1:
            self.monitor, self.curves = ("val_f1", "val_loss"), ("f1", "loss")
            callbacks = [ka.callbacks.TagScores(*columns_of(validation))]
        self.fit_texts(
            self.model.batches, training, known, callbacks=callbacks, settings={"by_f1": by_f1}
        )

    def evaluate(self, examples: Examples) -> dict[str, float]:
        sentences, right = columns_of(examples)
        self.note_new_classes({tag for own in right for tag in own}, self.model.tags)
        found = self.model.tag(sentences, batch_size=self.inference_size)
        if not self.options.input:
            self.folder.write_text("tags.tsv", as_columns(sentences, found))
            self.write_entities([*map(" ".join, sentences)], pretokenized=True)
        metrics = ka.metrics.tag_scores(found, right)
        if "f1" not in metrics:
            return metrics
        scores = ka.metrics.entity_scores(found, right)
        self.report_scores("entity-scores.csv", scores, "type")
        types = (
            {x.type or "entity" for own in side for x in find_spans(own)} for side in (found, right)
        )
        self.warn_of_unpredicted(*types, advice="Train on more examples, or with an --encoder.")
        micro = {name: float(scores.loc["micro average", name]) for name in ("precision", "recall")}
        return metrics | micro | {"macro_f1": float(scores.loc["macro average", "f1"])}

    def predict(self, inputs: Words | ka.data.Examples) -> None:
        if isinstance(inputs, Words):
            sentences = inputs.sentences("word")
        else:
            sentences = self.words_of(inputs.values)
        tags = self.model.tag(sentences, batch_size=self.inference_size)
        print(text := as_columns(sentences, tags), end="")
        if not self.writes_files:
            return
        self.folder.write_text("tags.tsv", text)
        self.write_entities(
            [*map(" ".join, sentences)] if isinstance(inputs, Words) else [*inputs.values],
            isinstance(inputs, Words) or self.options.pretokenized,
        )
        if isinstance(inputs, Words):
            numbers = [number for number, own in enumerate(tags, 1) for _ in own]
            results: Columns = {"sentence": numbers, "tag": [tag for own in tags for tag in own]}
            self.folder.write_text("tags.csv", results_last(inputs.table, results, "predicted"))
        else:
            joined = {"words": [*map(" ".join, sentences)], "tags": [*map(" ".join, tags)]}
            self.write_joined("tags.csv", inputs, joined)

    def reply(self, lines: list[str], done: int) -> None:
        sentences = self.words_of(lines)
        tags = self.model.tag(sentences, batch_size=self.inference_size)
        print(as_columns(sentences, tags), end="")

    def words_of(self, texts: Iterable[str]) -> list[list[str]]:
        return [*map(str.split if self.options.pretokenized else self.model.split, texts)]

    def write_entities(self, texts: list[str], pretokenized: bool) -> None:
        """If the tags spell spans, write each text's entities, and mark the first 300 texts."""
        if not are_span_tags(self.model.tags):
            return
        found = self.model.entities(
            texts, pretokenized=pretokenized, batch_size=self.inference_size
        )
        rows = (
            {
                "text": text,
                "entities": [{**x._asdict(), "confidence": round(x.confidence, 4)} for x in own],
            }
            for text, own in zip(texts, found, strict=True)
        )
        self.folder.write_text(
            "entities.jsonl", as_lines(json.dumps(x, ensure_ascii=False) for x in rows)
        )
        self.folder.write_text("entities.html", ka.plotting.entity_page(texts[:300], found[:300]))


def is_conll(path: str) -> bool:
    return bool({".conll", ".conllu"} & {*Path(path.lower()).suffixes})


def has_word_rows(table: Table) -> bool:
    """Tell a table with a word in each row from one with a sentence in each row."""
    if table.width < 2:
        return False
    if table.has_header and {"word", "token"} & {*map(str.lower, table.columns)}:
        return True
    samples = map(table.sample, range(table.width))
    return not any(2 * sum(" " in cell for cell in cells) > len(cells) for cells in samples)


def as_columns(sentences: list[list[str]], tags: list[list[str]]) -> str:
    return "".join(
        "".join(f"{word}\t{tag}\n" for word, tag in zip(*sentence, strict=True)) + "\n"
        for sentence in zip(sentences, tags, strict=True)
    )


main = Tag.main

if __name__ == "__main__":
    main()
