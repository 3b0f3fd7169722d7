"""Train a tagger of words, or tag with a saved one."""

from dataclasses import dataclass
from pathlib import Path

from keras_attn_recipes import flags, program, texts
from keras_attn_recipes.program import say
from keras_attn_recipes.training import begin, report

import keras_attn as ka

Examples = list[tuple[list[str], list[str]]]


@dataclass(frozen=True)
class Options(texts.TextOptions):
    """Train a tagger for parts of speech, names or any other tags, or tag with a saved one.

    With no --data it learns the parts of speech of generated reviews.
    """

    data: str | None = None
    """CoNLL-U, or a word and its tag on each line, with an empty line after each sentence."""
    input: str | None = None
    """Sentences to tag: one a line, or a .conllu file. - is standard input."""
    label: str | None = None
    """The column of tags: a number from 1, or a name in CoNLL-U. By default upos, or the last."""
    pretokenized: bool = False
    """Split the lines of --input at spaces alone, and leave punctuation where it is."""
    character_units: int = 128
    """How many features a word's spelling gives. 0 is none."""
    word_dropout: float = 0.15
    """The share of the words that training treats as unknown, but still spells."""
    min_count: int = 2
    lowercase: bool = True
    layers: int = 1
    epochs: int = 8

    with_model = ("label", "pretokenized", "batch_size")

    def idle(self) -> flags.Idle:
        has_lines = self.input and not is_conllu(self.input)
        return {
            **flags.unless(has_lines, "--input has no lines of text to split", "pretokenized"),
            **flags.unless(self.data or self.test or self.validation, "no tags are read", "label"),
            **super().idle(),
        }


def is_conllu(path: str) -> bool:
    return ".conllu" in Path(path.lower()).suffixes


def main() -> None:
    program.run(tag, Options)


def tag(options: Options) -> None:
    folder = begin("tag", options, ("tags.tsv",))
    test, held = read(options.test, options), read(options.validation, options)
    inputs: list[list[str]] | list[str] | None = None
    if options.input and is_conllu(options.input):
        inputs = ka.data.read_tagged(options.input, encoding=options.encoding)[0]
    else:
        inputs = program.read_inputs(options)
    if options.model:
        model = program.load_model(options.model, ka.Tagger)
    else:
        training = read(options.data, options) or [
            *zip(*ka.data.generate_reviews(1000)[:2], strict=True)
        ]
        training, held = texts.split(training, held, options)
        model = build(training, options)
        say(f"{len(model.tags)} tags: {', '.join(model.tags[:20])}")
        known = [example for example in held if {*example[1]} <= {*model.tags}]
        model = texts.train(model, model.batches, (training, known), folder, options)

    batch_size = flags.inference_batch_size(options, 64)
    if scored := test or held:
        sentences, right = texts.parts(scored)
        source = options.test or options.validation
        texts.note_new_classes({tag for own in right for tag in own}, model.tags, source)
        found = model.tag(sentences, batch_size=batch_size)
        report(ka.metrics.tag_scores(found, right), folder, inputs is not None)
    if inputs is not None:
        split = str.split if options.pretokenized else model.split
        sentences = [split(line) if isinstance(line, str) else line for line in inputs]
        print(as_columns(sentences, found := model.tag(sentences, batch_size=batch_size)), end="")
    if texts.keeps_files(options):
        folder.write_text("tags.tsv", as_columns(sentences, found))
        say(f"wrote {folder.path}")


def read(path: str | None, options: Options) -> Examples | None:
    if not path:
        return None
    return [*zip(*ka.data.read_tagged(path, options.label, options.encoding), strict=True)]


def build(training: Examples, options: Options) -> ka.Tagger:
    sentences, tags = texts.parts(training)
    if len(names := {tag for own in tags for tag in own}) < 2:
        raise ka.InputError(f"{options.data} has only the tag {tags[0][0]!r}. Is --label right?")
    return ka.Tagger(
        options.tokenizer([*map(" ".join, sentences)], "space"),
        names,
        character_units=options.character_units or None,
        word_dropout=options.word_dropout,
        **options.sizes(),
    )


def as_columns(sentences: list[list[str]], tags: list[list[str]]) -> str:
    return "".join(
        "".join(f"{word}\t{tag}\n" for word, tag in zip(*sentence, strict=True)) + "\n"
        for sentence in zip(sentences, tags, strict=True)
    )


if __name__ == "__main__":
    main()
