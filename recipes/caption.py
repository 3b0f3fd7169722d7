"""Learn to describe photos, or describe them with a saved model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from keras_attn_recipes import flags, program
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.options import Training
from keras_attn_recipes.program import say
from keras_attn_recipes.training import Record, begin, chosen_rows, report, settings_of, sized_for

import keras
import numpy as np
from tqdm import tqdm

import keras_attn as ka
from keras_attn.data.io.images import find_images
from keras_attn.data.readers.caption_files import has_split
from keras_attn.errors import check_positive
from keras_attn.metrics.text import plain_words

Listing = list[tuple[Any, list[str]]]


@dataclass(frozen=True)
class Options(Training):
    """Train a captioner on photos and their captions, or caption photos with a saved one."""

    data: str | None = None
    """A folder in Flickr8k's layout, a table of image and caption, COCO's JSON, or tfds:NAME."""
    images: Path | None = None
    """The folder that has the photos, if they do not lie with the captions."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""
    input: Path | None = None
    """A photo to caption, or a folder of them."""
    backbone: str = "hf://timm/resnet50.a1_in1k"
    """A keras-hub preset, or a .keras file from images of a fixed size to a grid of features."""
    cache: Path = Path("~/.cache/keras-attn")
    """Where the photos' features are kept."""
    attention: Literal["soft", "hard", "none"] = "soft"
    """Weigh all places for each word, pick one, or see only their mean."""
    tokens: Literal["word", "char", "subword"] = "word"
    """What the captions are cut into."""
    units: int = 256
    """Width of the decoder."""
    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    """The decoder's recurrent cell."""
    dropout: float = 0.3
    """Of the features, the embeddings and the decoder's output."""
    beam_size: int = 3
    """1 is greedy decoding."""
    length_penalty: float = 1.0
    """Captions rank by log-probability over their length to this power."""
    epochs: int = 10
    """Passes over the data. By default there are more of small data."""
    batch_size: int = 64
    """Captions in a batch. By default there are fewer of small data."""
    learning_rate: float = 0.002

    with_model = ("images", "cache", "beam_size", "length_penalty", "batch_size")

    def idle(self) -> flags.Idle:
        has_captions = self.data or self.validation or self.test
        return {
            **flags.unless(has_captions, "no captions are read", "images", "encoding"),
            **flags.unless(self.beam_size > 1, "a beam of 1 has nothing to rank", "length_penalty"),
            **super().idle(),
        }


@dataclass
class Photos:
    """The photos of a listing that could be read."""

    images: list[Any]
    captions: list[list[str]]
    features: np.ndarray
    problems: set[str]

    @property
    def seen(self) -> tuple[Any, ...]:
        """Enough of what the model sees to tell other photos by."""
        return self.captions, self.features[:, 0, 0]


def main() -> None:
    program.run(caption, Options)


def caption(options: Options) -> None:
    folder = begin("caption", options, ("captions.tsv", "attention"))
    check_positive(beam_size=options.beam_size)
    listings = list_photos(options)
    if options.model:
        model = program.load_model(options.model, ka.Captioner)
        if model.backbone is None:
            raise ka.InputError(f"{options.model} has no backbone, so it cannot read photos.")
    else:
        model = build(listings["train"], options, folder.recorded if folder.checkpoints() else None)
    sets = {name: read(found, name, model, options) for name, found in listings.items()}

    if "train" in sets:
        model = train(model, sets["train"], sets["validation"], folder, options)
    if shown := sets.get("test") or sets.get("validation"):
        texts = describe(model, shown.features, options)
        report(ka.metrics.caption_scores(texts, shown.captions), folder, "input" in sets)
    if "input" in sets:
        shown, texts = sets["input"], describe(model, sets["input"].features, options)
    assert shown
    names = [x if isinstance(x, Path) else number for number, x in enumerate(shown.images, 1)]
    table = "".join(f"{name}\t{text}\n" for name, text in zip(names, texts, strict=True))
    folder.write_text("captions.tsv", table)
    if options.input:
        print(table if options.input.is_dir() else f"{texts[0]}\n", end="")
    if model.attention is not None:
        draw(model, shown, folder, options)
    say(f"wrote {folder.path}")
    program.count_skipped(problem for photos in sets.values() for problem in photos.problems)


def list_photos(options: Options) -> dict[str, Listing]:
    """List the photos and captions of each split, and those of --input."""
    if not (
        options.data or (options.model and (options.input or options.test or options.validation))
    ):
        raise ka.InputError(
            "--model needs --input to caption, or --test to be scored on."
            if options.model
            else "Give --data, captioned photos such as Flickr8k or COCO, or a trained --model."
        )
    find = partial(
        ka.data.find_captioned, images=options.images, encoding=options.encoding, missing_ok=True
    )
    found = {"train": find(options.data)} if options.data else {}
    for split, source in {"validation": options.validation, "test": options.test}.items():
        if source := source or (options.data and has_split(options.data, split) and options.data):
            found[split] = find(source, split)
    if options.data:
        every = found["train"]
        count = 0 if "validation" in found else min(1000, max(1, len(every) // 10))
        if len(every) <= count:
            raise ka.InputError(f"{options.data} has too few photos to train on: {len(every)}.")
        order = np.random.default_rng(options.seed).permutation(len(every))
        found.setdefault("validation", [every[row] for row in sorted(order[:count])])
        found["train"] = [every[row] for row in sorted(order[count:][: options.limit])]
        if options.limit and not options.validation:
            found["validation"] = found["validation"][: options.limit]
    if options.input:
        found["input"] = [(file, []) for file in find_images(options.input)]
    return found


def build(training: Listing, options: Options, resumed: dict[str, Any] | None) -> ka.Captioner:
    texts = [plain_words(text) for _, own in training for text in own]
    is_large = len(texts) > 10_000
    min_count = 4 if is_large else 1
    # Through a residual connection and tied embeddings, a new model predicts the word that it has
    # just read. Small data give too few updates to unlearn that. Version 0.1.0 always had one.
    residual = resumed.get("residual", True) if resumed else is_large
    tokenizer = ka.Tokenizer.from_texts(texts, options.tokens, min_count=min_count, lowercase=True)
    if options.backbone.endswith(".keras"):
        backbone = program.load_model(Path(options.backbone), keras.Model)
    else:
        backbone = ka.networks.pretrained_grid(options.backbone)
    shapes = backbone.input_shape[1:], backbone.output_shape[1:]
    if any(len(shape) != 3 or None in shape for shape in shapes):
        raise ka.InputError(
            "--backbone must turn images of a fixed size into a grid. It turns "
            f"{shapes[0]} into {shapes[1]}."
        )
    return ka.Captioner(
        tokenizer,
        options.units,
        None if options.attention == "none" else options.attention,
        backbone,
        soft_share=0.5,
        cell=options.cell,
        residual=residual,
        dropout=options.dropout,
        label_smoothing=0.1,
        seed=options.seed,
    )


def read(listing: Listing, name: str, model: ka.Captioner, options: Options) -> Photos:
    bar = partial(tqdm, desc=f"features of the {name} photos", leave=False, disable=None)
    images = [image for image, _ in listing]
    features, problems = ka.data.cached_features(
        images, model.backbone, options.cache.expanduser(), bar
    )
    if not len(features):
        raise ka.InputError(f"No {name} photo can be read. The first: {problems[0]}")
    for problem in problems.values():
        say(f"skipping a photo: {problem}")
    kept = [pair for row, pair in enumerate(listing) if row not in problems]
    captions = [[*map(plain_words, own)] for _, own in kept]
    return Photos([image for image, _ in kept], captions, features, {*problems.values()})


def train(
    model: ka.Captioner, data: Photos, validation: Photos, folder: RunFolder, options: Options
) -> ka.Captioner:
    options = sized_for(options, sum(map(len, data.captions)), folder, updates=250)
    batches = model.batches(data.features, data.captions, options.batch_size)
    held = model.batches(validation.features, validation.captions, 128, shuffle=False, buckets=2)
    total = options.epochs * len(batches)
    rate = ka.schedules.Trapezoid(options.learning_rate, total, 1 + total // 25, 1 + total * 2 // 3)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05, global_clipnorm=1.0))
    settings = settings_of(options, data=data.seen, validation=validation.seen)
    folder.keep_settings({**settings, "residual": model.get_config()["residual"]})
    say(f"{len(batches.targets):,} captions of {len(data.images):,} photos")
    record = Record(folder, lambda row: -row["val_perplexity"])
    record.fit(model, batches, held, options.epochs)
    record.draw("perplexity")
    return record.best_model(model)


def describe(model: ka.Captioner, features: np.ndarray, options: Options, **kwargs: Any) -> Any:
    longest = 120 if model.tokenizer.tokens == "char" else 30
    penalty = options.length_penalty
    kwargs["batch_size"] = flags.inference_batch_size(options, 64)
    return model.caption(
        features, options.beam_size, length_penalty=penalty, max_length=longest, **kwargs
    )


def draw(model: ka.Captioner, photos: Photos, folder: RunFolder, options: Options) -> None:
    rows = chosen_rows(len(photos.images), 8, options.seed)
    _, gazes = describe(model, photos.features[rows], options, return_attention=True)
    offset = ka.networks.grid_offset(model.backbone)
    for row, (tokens, weights) in zip(rows, gazes, strict=True):
        with folder.writing(f"attention/{row + 1}.png") as path:
            photo = photos.images[row]
            ka.plotting.word_attention(photo, tokens[:-1], weights[:-1], offset=offset, path=path)


if __name__ == "__main__":
    main()
