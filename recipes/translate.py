"""Train a translator, or translate with a saved one."""

import json
import random
from itertools import islice

from keras_attn_recipes import flags, program
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.program import say
from keras_attn_recipes.training import TRAINING_OUTPUTS, Record, adamw, open_folder, settings_of
from keras_attn_recipes.translate_options import Options

import keras

import keras_attn as ka
from keras_attn.data.readers.parallel import Pairs
from keras_attn.models.translation import check_lengths

RESULTS = ("translations.txt", "alignment-*.png")
_MOST_DRAWN = 100  # tokens of a source; the labels of a longer one would not be legible


def main() -> None:
    program.run(translate, Options)


def translate(options: Options) -> None:
    flags.refuse_idle(options, options.idle())
    options = options.completed()
    keras.utils.set_random_seed(options.seed)
    keras.config.set_dtype_policy(options.precision)
    validation = read(options.validation, "validation", options)
    test = read(options.test, "test", options)
    inputs = program.read_inputs(options)

    if options.model:
        outputs = (*RESULTS, "metrics.json") if test or validation else RESULTS
        folder = open_folder("translate", options, outputs) if options.out else None
        model = program.load_model(options.model, ka.Seq2Seq)
    else:
        training = read(options.data, "train", options) or ka.data.generate_dates(
            8000, options.seed
        )
        training, validation = split(training, validation, options)
        folder = open_folder("translate", options, TRAINING_OUTPUTS + RESULTS)
        model = build(training, options)
    for flag, texts in {"--test": test and test[0], "--input": inputs}.items():
        check_lengths(map(len, map(model.source_tokenizer.encode, texts or ())), flag)
    if folder and validation and not options.model:
        validation = short_enough(model, validation, ka.limits.SOURCE_TOKENS)[0]
        model = train(model, training, validation, folder, options)

    sources, translations = [], []
    if scored := test or validation:
        sources, translations = scored[0], apply(model, scored[0], options)
        metrics = measure(model, scored, translations)
        if folder:
            folder.write_json("metrics.json", metrics)
        (print if inputs is None else say)(json.dumps(metrics))
    if inputs is not None:
        sources, translations = inputs, apply(model, inputs, options)
        print("".join(f"{line}\n" for line in translations), end="")
    if folder:
        folder.write_text("translations.txt", "".join(f"{line}\n" for line in translations))
        if inputs is None:  # a file is often sorted by length, and two words show little
            sources = sorted(sources, key=lambda text: abs(len(text.split()) - 10))
        draw_alignments(model, sources, folder, options)
        say(f"wrote {folder.path}")


def read(files: tuple[str, ...], split: str, options: Options) -> Pairs | None:
    if not files:
        return None
    return ka.data.read_parallel(
        *files,
        columns=options.columns or None,
        encoding=options.encoding,
        split=split,
        header=program.ANSWERS[options.header],
    )


def split(pairs: Pairs, validation: Pairs | None, options: Options) -> tuple[Pairs, Pairs]:
    """Give the pairs to train on and those to validate on."""
    rows = [row for row in zip(*pairs, strict=True) if all(row)]
    if len(rows) < len(pairs[0]):
        say(f"leaving out {len(pairs[0]) - len(rows):,} pairs with an empty side")
    distinct = len({source for source, _ in rows})
    if distinct < (1 if validation else 2):
        raise ka.InputError(f"{options.data[0]} has too few pairs to train on: {distinct}.")
    if validation is None:
        count = min(1000, max(1, min(distinct, options.limit or distinct) // 10))
        rest, validation = ka.data.hold_out(*unzip(rows), count, options.seed)
        rows = list(zip(*rest, strict=True))
    if options.limit and options.limit < len(rows):
        rows = random.Random(options.seed).sample(rows, options.limit)
    return unzip(rows), validation


def unzip(rows: list[tuple[str, str]]) -> Pairs:
    return [row[0] for row in rows], [row[1] for row in rows]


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
    return ka.LuongAttention(
        score=scaled if is_general else str(options.score), alignment=options.alignment
    )


def make_copying(size: int, options: Options) -> ka.CopyAttention | bool:
    assert options.units
    score = ka.scores.General(scale=options.units**-0.5)
    return options.copy and ka.CopyAttention(size, score, options.copy_mode, options.coverage)


def build(pairs: Pairs, options: Options) -> ka.Seq2Seq:
    assert options.tokens and options.units and options.dropout is not None
    attention = make_attention(options)
    size = options.vocabulary_size or (4000 if options.tokens == "subword" else None)
    source, target = (
        ka.Tokenizer.from_texts(
            texts,
            options.tokens,
            vocabulary_size=size,
            min_count=options.min_count,
            lowercase=options.lowercase,
        )
        for texts in pairs
    )
    return ka.Seq2Seq(
        source,
        target,
        options.units,
        attention,
        make_copying(len(target), options),
        input_feeding=options.input_feeding,
        cell=options.cell,
        num_layers=options.layers,
        encoder_layers=options.encoder_layers,
        output_layers=options.output_layers or 0,
        bidirectional=options.bidirectional,
        encoder_units=options.encoder_units,
        residual=True,
        dropout=options.dropout,
        label_smoothing=options.label_smoothing,
        seed=options.seed,
    )


def short_enough(model: ka.Seq2Seq, pairs: Pairs, most: int) -> tuple[Pairs, int]:
    """Give the pairs that have at most so many tokens a side, and their count of target tokens."""
    rows, tokens = [], 0
    for source, target in zip(*pairs, strict=True):
        length = len(model.target_tokenizer.encode(target))
        if max(length, len(model.source_tokenizer.encode(source))) <= most:
            rows.append((source, target))
            tokens += length + 1
    if not rows:
        raise ka.InputError(f"Every pair has more than {most} tokens. See --max-length.")
    if len(rows) < len(pairs[0]):
        say(f"leaving out {len(pairs[0]) - len(rows):,} pairs over {most} tokens")
    return unzip(rows), tokens


def make_batches(model: ka.Seq2Seq, pairs: Pairs, options: Options) -> ka.data.PairBatches:
    pairs, tokens = short_enough(model, pairs, options.max_length)
    buckets = min(7, 2 + tokens // 80_000)  # small data does not repay compiling many shapes
    return model.batches(
        *pairs,
        1 if options.batch_size is None else options.batch_size,
        batch_tokens=min(1000, max(128, tokens // 100)) if options.batch_size is None else None,
        buckets=buckets,
        word_dropout=options.word_dropout * options.copy,
    )


def train(
    model: ka.Seq2Seq, training: Pairs, validation: Pairs, folder: RunFolder, options: Options
) -> ka.Seq2Seq:
    """Train, and give the model of the epoch with the best validation BLEU."""
    assert options.epochs and options.learning_rate
    batches = make_batches(model, training, options)
    model.compile(adamw(options.learning_rate, options.epochs * len(batches), options.weight_decay))

    folder.keep_settings(settings_of(options, data=training, validation=validation))
    record = Record(folder, lambda row: (row["val_bleu"], row["val_chrf"], -row["val_loss"]))
    say(f"{len(batches.sources):,} pairs to train on, {len(validation[0]):,} to validate on")
    say(f"such as {training[0][0][:60]!r} -> {training[1][0][:60]!r}")
    scores = ka.callbacks.TranslationScores(*validation)
    record.fit(model, batches, in_order(model, validation), options.epochs, [scores])
    record.draw("loss", "bleu", "exact_match" if not options.data else "chrf")
    return record.best_model(model)


def in_order(model: ka.Seq2Seq, pairs: Pairs) -> ka.data.PairBatches:
    return model.batches(*pairs, batch_tokens=2000, shuffle=False, buckets=2)


def apply(model: ka.Seq2Seq, texts: list[str], options: Options) -> list[str]:
    return model.translate(
        texts,
        options.beam_size,
        length_penalty=options.length_penalty,
        batch_size=flags.inference_batch_size(options, 32),
    )


def measure(model: ka.Seq2Seq, pairs: Pairs, translations: list[str]) -> dict[str, float]:
    lowercase = model.target_tokenizer.lowercase
    scores = ka.metrics.translation_scores(translations, pairs[1], lowercase=lowercase)
    if not model.compiled:
        model.compile()
    logs = model.evaluate(in_order(model, pairs), return_dict=True, verbose=0)
    return {**scores, "perplexity": float(logs["perplexity"])}


def draw_alignments(
    model: ka.Seq2Seq, texts: list[str], folder: RunFolder, options: Options
) -> None:
    if model.attention is None:
        return
    lengths = ((text, len(model.source_tokenizer.encode(text))) for text in texts)
    shown = [*islice((text for text, length in lengths if 0 < length <= _MOST_DRAWN), 3)]
    if not shown:
        return say(f"no alignment is drawn, since no text has from 1 to {_MOST_DRAWN} tokens")
    found = model.n_best(
        shown, options.beam_size, length_penalty=options.length_penalty, return_attention=True
    )
    for number, (best, *_) in enumerate(found, 1):
        with folder.writing(f"alignment-{number}.png") as path:
            ka.plotting.heat_map(
                best.attention,
                best.tokens,
                best.source_tokens,
                copied=best.copied,
                query_label="translation",
                key_label="source",
                path=path,
            )


if __name__ == "__main__":
    main()
