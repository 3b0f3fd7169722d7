"""Train a translator, or translate with a saved one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal, Self

from keras_attn_recipes._runner import flags, say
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
from keras_attn.errors import InputError
from keras_attn.models.seq2seq.hypothesis import Hypothesis, check_lengths

Examples = list[tuple[str, str]]

_MOST_DRAWN = 100  # tokens of a source; the labels of a longer one would not be legible
# For a corpus, and for the generated dates, which are easy and should take a minute.
_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "tokens": ("subword", "char"),
    "units": (256, 64),
    "encoder_layers": (2, 1),
    "output_layers": (1, 0),
    "epochs": (16, 6),
    "dropout": (0.3, 0.1),
    "learning_rate": (0.003, 0.01),
}
_TRANSFORMER_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "encoder_layers": (3, 2),
    "layers": (2, 2),
    "epochs": (14, 6),
    "dropout": (0.2, 0.0),
    "learning_rate": (0.0015, 0.005),
}
_RECURRENT_ONLY = (
    "attention",
    "input_feeding",
    "cell",
    "encoder_units",
    "bidirectional",
    "output_layers",
)


def _by_task(name: str) -> Any:
    hint = "(default: {}; with no --data, {})".format(*_DEFAULTS[name])
    return tyro.conf.arg(help_behavior_hint=hint)


# mypy: disable-error-code="assignment"
@dataclass(frozen=True)
class Options(GenerationOptions, TextOptions):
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
    max_length: int = 512
    """Leave out of training the pairs that have more tokens than this on either side."""

    input: str | None = None
    """Sentences to translate: one a line, or a table like --data. - is standard input."""
    score_pairs: tuple[str, ...] = ()
    """Pairs like --test. Prints the natural log-probability of each target, one a line."""
    beam_size: int = 5
    """1 is greedy decoding."""
    length_penalty: float = 1.0
    """Hypotheses rank by log-probability over length to this power."""

    tokens: Annotated[Literal["word", "char", "subword"] | None, _by_task("tokens")] = None
    """What a token is. With --copy, by default a word."""
    vocabulary_size: int | None = None
    """The most tokens a side. By default 4,000 subwords and 256 bytes, or all words."""

    attention: Literal["luong", "bahdanau", "multi_head", "none"] = "luong"
    """The attention layer."""
    score: str | None = None
    """A registered score; see `keras-attn list`. By default the layer's own."""
    alignment: str = "soft"
    """A registered alignment."""
    copy: bool = False
    """Let the model copy from the source, out-of-vocabulary words too."""
    copy_mode: Literal["shared", "gate"] = "shared"
    """One softmax over the vocabulary and the source, or a pointer-generator's gate."""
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
    """Layers in the encoder. A Transformer has 3 by default."""
    layers: int = 1
    """Recurrent layers in the decoder, up to the attention, or a Transformer's, by default 2."""
    output_layers: Annotated[int | None, _by_task("output_layers")] = None
    """Recurrent layers above the attention."""

    epochs: Annotated[int | None, _by_task("epochs")] = None
    """Passes over the data."""
    batch_size: int | None = None
    """Pairs in a batch. By default as many as make 1,000 target tokens, or fewer for small data."""
    learning_rate: Annotated[float | None, _by_task("learning_rate")] = None
    """AdamW's peak learning rate."""
    dropout: Annotated[float | None, _by_task("dropout")] = None
    """After the embeddings and after each layer."""
    label_smoothing: float = 0.1
    """The share of each target that is spread over the vocabulary."""

    with_model = (
        "columns",
        "header",
        "beam_size",
        "length_penalty",
        "batch_size",
        "n_best",
        *CONTROLS,
    )
    for_new_model = (*TextOptions.for_new_model, *OF_ARCHITECTURE, *_RECURRENT_ONLY, "score")
    for_new_model += (
        "alignment",
        "copy",
        "copy_mode",
        "coverage",
        "encoder_layers",
        "label_smoothing",
    )

    def idle(self) -> flags.Idle:
        feeds = self.attention in ("luong", "multi_head")
        has_heads = self.attention == "multi_head" or self.is_transformer
        decodes = self.is_scored or self.input
        return {
            **self.idle_for_architecture(*_RECURRENT_ONLY),
            **flags.unless(
                decodes, "nothing is translated", "beam_size", "length_penalty", *CONTROLS
            ),
            **flags.unless(has_heads, "it is for --attention multi_head", "heads"),
            **flags.unless(self.copy or self.init, "it is for --copy", "word_dropout"),
            **flags.unless(feeds, f"--attention is {self.attention}", "input_feeding"),
            **flags.unless(self.beam_size > 1, "a beam of 1 has nothing to rank", "length_penalty"),
            **super().idle(),
        }

    def check(self) -> None:
        self.require_work(
            "translate", needs_data=self.input or self.score_pairs or self.reads_examples
        )
        super().check()
        self.check_decoding(self.beam_size, self.length_penalty)
        for name in ("data", "validation", "test", "score_pairs"):
            if len(files := getattr(self, name)) > 2:
                raise InputError(
                    f"{flags.spell(name)} takes one file or two. Received: {len(files)}"
                )
        sets = (self.data, self.validation, self.test, self.score_pairs)
        if self.columns and self.is_scored and 1 not in map(len, sets):
            raise InputError("--columns is for one file of pairs. To reverse two files, swap them.")
        if self.attention == "none" and (self.score or self.alignment != "soft"):
            raise InputError("--attention none has no --score and no --alignment.")
        if self.attention == "bahdanau" and self.score not in (None, "concat"):
            raise InputError("--attention bahdanau always has the score 'concat'.")
        if not self.copy and (self.coverage or self.copy_mode != "shared"):
            raise InputError("--copy-mode and --coverage need --copy.")
        if self.coverage and self.copy_mode != "gate":
            raise InputError("--coverage needs --copy-mode gate.")

    def completed(self) -> Self:
        defaults = {name: pair[0 if self.data else 1] for name, pair in _DEFAULTS.items()}
        defaults = defaults | ({"tokens": "word"} if self.copy and self.data else {})
        own = {name: pair[0 if self.data else 1] for name, pair in _TRANSFORMER_DEFAULTS.items()}
        given = self.with_transformer_defaults(own)
        return replace(given, **{k: v for k, v in defaults.items() if getattr(given, k) is None})


class Translate(TextRecipe):
    name, model_class = "translate", ka.Seq2Seq
    outputs = (
        "translations.txt",
        "translations.csv",
        "alignment-*.png",
        "n-best.tsv",
        "scores.txt",
    )
    monitor, inference_size = ("val_bleu", "val_chrf", "val_loss"), 32
    options: Options

    @property
    def writes_files(self) -> bool:
        return bool(self.options.out or not self.options.model)

    def check_model(self) -> None:
        if self.options.init:
            model = self.model
            self.adopt_options(
                architecture=architecture_of(model),
                copy=model.copier is not None,
                tokens=model.source_tokenizer.tokens,
            )
            flags.refuse_idle(
                self.given, flags.unless(model.copier, "the model does not copy", "word_dropout")
            )

    def additions(self, training: Examples) -> Config:
        sources, targets = columns_of(training)
        return {"texts": sources, "targets": targets, "min_count": self.options.min_count}

    def read(self, files: tuple[str, ...], split: str) -> Examples:
        options = self.options
        if not files:
            return [*zip(*ka.data.generate_dates(8000, options.seed), strict=True)]
        columns, header = options.columns or None, flags.ANSWERS[options.header]
        shared: dict[str, Any] = {
            "encoding": options.encoding,
            "split": split,
            "schema": self.schema,
        }
        found = ka.data.read_parallel(*files, columns=columns, header=header, **shared)
        pairs = [pair for pair in zip(*found, strict=True) if all(pair) or split != "train"]
        if len(pairs) < len(found[0]):
            say(f"leaving out {len(found[0]) - len(pairs):,} pairs with an empty side")
        return pairs

    def prepare(self, examples: Any, split: str) -> Any:
        if split in ("test", "input", "score_pairs"):
            texts = examples.values if split == "input" else [source for source, _ in examples]
            lengths = (len(self.model.source_tokenizer.encode(text)) for text in texts)
            check_lengths(lengths, flags.spell(split))
        elif split == "validation" and not self.options.model:
            return self.short_enough(examples, ka.limits.SOURCE_TOKENS)[0]
        return examples

    def build(self, training: Examples) -> ka.Seq2Seq:
        options = self.options
        assert options.tokens and options.units
        attention = None if options.is_transformer else make_attention(options)
        source, target = (self.tokenizer(side, options.tokens) for side in columns_of(training))
        score = ka.scores.General(scale=options.units**-0.5)
        copy = options.copy and ka.CopyAttention(
            len(target), score, options.copy_mode, options.coverage
        )
        if options.is_transformer:
            options.check_heads(options.units)
            sizes: dict[str, Any] = options.stack_arguments(options.units) | {
                "num_layers": options.layers
            }
            sizes |= options.pick("units", "encoder_layers", "dropout", "label_smoothing", "seed")
            sizes |= {"score": options.score or "scaled_dot", "alignment": options.alignment}
            return ka.Seq2Seq(source, target, copy=copy, **sizes)
        sizes = options.pick("encoder_layers", "encoder_units", "output_layers", "bidirectional")
        sizes |= options.sizes() | options.pick("input_feeding", "label_smoothing")
        return ka.Seq2Seq(source, target, attention=attention, copy=copy, residual=True, **sizes)

    def train(self, training: Examples, validation: Examples) -> None:
        options, batches = self.options, self.make_batches(training)
        assert options.epochs
        if not options.copy:
            options.check_prefix(self.model.target_tokenizer)
        self.compile(options.epochs * len(batches))
        say(f"{len(batches.sources):,} pairs to train on, {len(validation):,} to validate on")
        say(f"such as {training[0][0][:60]!r} -> {training[0][1][:60]!r}")
        sources, targets = columns_of(validation)
        self.curves = ("loss", "bleu", "chrf" if options.data else "exact_match")
        data = {"data": columns_of(training), "validation": (sources, targets)}
        scores = ka.callbacks.TranslationScores(sources, targets)
        self.fit(batches, self.in_order(validation), data, callbacks=[scores])

    def evaluate(self, examples: Examples) -> dict[str, float]:
        sources, references = columns_of(examples)
        found = [best.text for best, *_ in self.n_best(sources)]
        lowercase = self.model.target_tokenizer.lowercase
        scores = ka.metrics.translation_scores(found, references, lowercase=lowercase)
        if not self.model.compiled:
            self.model.compile()
        logs = self.model.evaluate(self.in_order(examples), return_dict=True, verbose=0)
        if not self.options.input:  # a file is often sorted by length, and two words show little
            self.write(sorted(sources, key=lambda text: abs(len(text.split()) - 10)), found)
        return {**scores, "perplexity": float(logs["perplexity"])}

    def predict(self, inputs: ka.data.Examples) -> None:
        texts = inputs.values.tolist()
        hypotheses = self.n_best(texts)
        lines = found = [best.text for best, *_ in hypotheses]
        if self.options.n_best:
            lines = n_best_lines(hypotheses, self.options.n_best)
            if self.writes_files:
                self.folder.write_text("n-best.tsv", as_lines(lines))
        print(as_lines(lines), end="")
        self.write_joined("translations.csv", inputs, {"translation": found})
        self.write(texts, found)

    def reply(self, lines: list[str], done: int) -> None:
        found, count = self.n_best(lines), self.options.n_best
        shown = n_best_lines(found, count, done) if count else [best.text for best, *_ in found]
        print(as_lines(shown), end="")

    def score(self, pairs: Examples) -> Iterable[str]:
        scores = self.model.log_likelihood(*columns_of(pairs), batch_size=self.inference_size)
        return (f"{score:.4f}" for score in scores)

    def n_best(self, texts: list[str], return_attention: bool = False) -> list[list[Hypothesis]]:
        given = self.options.pick("beam_size", "length_penalty", *CONTROLS)
        size = self.inference_size
        return self.model.n_best(texts, batch_size=size, return_attention=return_attention, **given)

    def short_enough(self, pairs: Examples, most: int) -> tuple[Examples, int]:
        """Return the pairs with at most so many tokens a side, and their target tokens' count."""
        rows, tokens = [], 0
        for source, target in pairs:
            length = len(self.model.target_tokenizer.encode(target))
            if max(length, len(self.model.source_tokenizer.encode(source))) <= most:
                rows.append((source, target))
                tokens += length + 1
        if not rows:
            raise InputError(f"Every pair has more than {most} tokens. See --max-length.")
        if len(rows) < len(pairs):
            say(f"leaving out {len(pairs) - len(rows):,} pairs over {most} tokens")
        return rows, tokens

    def make_batches(self, pairs: Examples) -> ka.data.PairBatches:
        options = self.options
        pairs, tokens = self.short_enough(pairs, options.max_length)
        buckets = min(7, 2 + tokens // 80_000)  # small data do not repay compiling many shapes
        return self.model.batches(
            *columns_of(pairs),
            1 if options.batch_size is None else options.batch_size,
            batch_tokens=min(1000, max(128, tokens // 100)) if options.batch_size is None else None,
            buckets=buckets,
            word_dropout=options.word_dropout if options.copy else 0.0,
        )

    def in_order(self, pairs: Examples) -> ka.data.PairBatches:
        return self.model.batches(*columns_of(pairs), batch_tokens=2000, shuffle=False, buckets=2)

    def write(self, texts: list[str], translations: list[str]) -> None:
        """Write the translations, and draw the alignments of the first three texts."""
        if not self.writes_files:
            return
        model, folder = self.model, self.folder
        folder.write_text("translations.txt", as_lines(translations))
        if model.attention is None:
            return
        lengths = ((text, len(model.source_tokenizer.encode(text))) for text in texts)
        shown = [*islice((text for text, length in lengths if 0 < length <= _MOST_DRAWN), 3)]
        if not shown:
            return say(f"no alignment is drawn, since no text has from 1 to {_MOST_DRAWN} tokens")
        found = self.n_best(shown, return_attention=True)
        plot = partial(ka.plotting.heat_map, query_label="translation", key_label="source")
        for number, (best, *_) in enumerate(found, 1):
            aligned = best.attention, best.tokens, best.source_tokens
            folder.draw(f"alignment-{number}.png", plot, *aligned, copied=best.copied)


def make_attention(options: Options) -> ka.Attention | None:
    assert options.units
    if options.attention == "none":
        return None
    if options.attention == "bahdanau":
        return ka.BahdanauAttention(alignment=options.alignment)
    if options.attention == "multi_head":
        score = options.score or "scaled_dot"
        return ka.MultiHead(options.heads, score=score, alignment=options.alignment)
    scaled = ka.scores.General(scale=options.units**-0.5)  # the encoder's output is normalized
    is_general = options.score in (None, "general")
    chosen = scaled if is_general else str(options.score)
    return ka.LuongAttention(score=chosen, alignment=options.alignment)


main = Translate.main

if __name__ == "__main__":
    main()
