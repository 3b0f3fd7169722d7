"""Learn to describe photos, or describe them with a saved model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from keras_attn_recipes._runner import Recipe, Training, flags, program, say, schedule
from keras_attn_recipes._runner.generation import (
    CONTROLS,
    OF_ARCHITECTURE,
    GenerationOptions,
    architecture_of,
    n_best_lines,
)
from keras_attn_recipes._runner.program import CACHE
from keras_attn_recipes._runner.splits import sample_rows
from keras_attn_recipes._runner.texts import as_lines

import keras
import numpy as np
from tqdm import tqdm

import keras_attn as ka
from keras_attn.data.io.images import find_images
from keras_attn.data.readers.captions import has_split
from keras_attn.errors import InputError
from keras_attn.metrics.text import plain_words

_MANY_CAPTIONS = 10_000


@dataclass(frozen=True)
class Options(GenerationOptions, Training):
    """Train a captioner on photos and their captions, or caption photos with a saved one."""

    data: str | None = None
    """A folder in Flickr8k's layout, a table of image and caption, COCO's JSON, or tfds:NAME."""
    images: Path | None = None
    """The folder that has the photos, if they do not lie with the captions."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""
    input: Path | None = None
    """A photo to caption, or a folder of them."""
    score_pairs: str | None = None
    """Captioned photos like --test. Prints each photo, a natural log-probability and a caption."""
    backbone: str = "hf://timm/resnet50.a1_in1k"
    """A keras-hub preset, or a .keras file from images of a fixed size to a grid of features."""
    cache: Path = CACHE
    """Where the photos' features are kept."""
    attention: Literal["soft", "hard", "none"] = "soft"
    """Weigh all places for each word, pick one, or see only their mean."""
    tokens: Literal["word", "char", "subword"] = "word"
    """What the captions are cut into."""
    units: int = 256
    """Width of the decoder."""
    layers: int = 1
    """Of the decoder. A Transformer has 2 by default."""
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

    with_model = (
        "images",
        "cache",
        "beam_size",
        "length_penalty",
        "batch_size",
        "n_best",
        *CONTROLS,
    )
    for_new_model = (*Training.for_new_model, *OF_ARCHITECTURE, "backbone", "tokens", "units")
    for_new_model += ("layers", "cell", "dropout")

    def idle(self) -> flags.Idle:
        reads_captions = self.reads_examples or self.score_pairs
        return {
            **self.idle_for_architecture("attention", "cell"),
            **flags.unless(self.is_transformer, "it is for --architecture transformer", "heads"),
            **flags.unless(reads_captions, "no captions are read", "images", "encoding"),
            **flags.unless(self.beam_size > 1, "a beam of 1 has nothing to rank", "length_penalty"),
            **super().idle(),
        }

    def completed(self) -> Self:
        return self.with_transformer_defaults({"layers": 2, "dropout": 0.2, "learning_rate": 0.001})

    def check(self) -> None:
        super().check()
        self.check_decoding(self.beam_size, self.length_penalty)
        self.require_work("caption", data="captioned photos such as Flickr8k or COCO")


Listing = list[tuple[Any, list[str]]]


@dataclass
class Photos:
    """The photos of a listing that could be read."""

    images: list[Any]
    captions: list[list[str]]
    features: np.ndarray

    @property
    def names(self) -> list[Path | int]:
        """Each photo's file or, if it has none, its number from 1."""
        return [x if isinstance(x, Path) else n for n, x in enumerate(self.images, 1)]


class Caption(Recipe):
    name, model_class = "caption", ka.Captioner
    outputs = ("captions.tsv", "n-best.tsv", "scores.txt", "attention")
    monitor, curves = ("val_perplexity",), ("perplexity",)
    options: Options

    def check_model(self) -> None:
        if self.model.backbone is None:
            raise InputError(f"{self.options.saved} has no backbone, so it cannot read photos.")
        if self.options.init:
            self.adopt_options(architecture=architecture_of(self.model))

    def additions(self, training: Listing) -> dict[str, Any]:
        texts = [plain_words(text) for _, own in training for text in own]
        return {"texts": texts, "min_count": 4 if len(texts) > _MANY_CAPTIONS else 1}

    def source(self, split: str) -> Any:
        data = self.options.data
        return getattr(self.options, split) or (data and has_split(data, split) and data)

    def read(self, source: str, split: str) -> Listing:
        where = self.options.pick("images", "encoding")
        return ka.data.find_captioned(source, split, missing_ok=True, schema=self.schema, **where)

    def read_inputs(self) -> Listing | None:
        path = self.options.input
        return [(file, []) for file in find_images(path)] if path else None

    def prepare(self, listing: Listing, split: str) -> Photos:
        options = self.options
        if split == "validation" and not options.validation:
            listing = listing[: options.limit]
        bar = partial(tqdm, desc=f"features of the {split} photos", leave=False, disable=None)
        images, cache = [image for image, _ in listing], options.cache.expanduser()
        features, problems = ka.data.cached_features(images, self.model.backbone, cache, bar)
        if not len(features):
            raise InputError(f"No {split} photo can be read. The first: {problems[0]}")
        for problem in problems.values():
            self.skip_photo(problem)
        kept = [pair for row, pair in enumerate(listing) if row not in problems]
        captions = [[*map(plain_words, own)] for _, own in kept]
        return Photos([image for image, _ in kept], captions, features)

    def build(self, training: Listing) -> ka.Captioner:
        options, resumed = self.options, self.folder.resumed
        words = self.additions(training)
        texts, min_count = words["texts"], words["min_count"]
        is_large = len(texts) > _MANY_CAPTIONS
        # With a residual connection and tied embeddings, a new model predicts the word that it
        # has just read, and small data give too few updates to unlearn that. A run whose settings
        # do not mention the connection has one.
        residual = resumed.get("residual", True) if resumed else is_large
        tokenizer = ka.Tokenizer.from_texts(
            texts, options.tokens, min_count=min_count, lowercase=True, version=self.schema.version
        )
        if options.backbone.endswith(".keras"):
            backbone = program.load_model(Path(options.backbone), keras.Model)
        else:
            backbone = ka.networks.pretrained_grid(options.backbone)
        shapes = backbone.input_shape[1:], backbone.output_shape[1:]
        if any(len(shape) != 3 or None in shape for shape in shapes):
            raise InputError(
                "--backbone must turn images of a fixed size into a grid. It turns "
                f"{shapes[0]} into {shapes[1]}."
            )
        options.check_prefix(tokenizer)
        shared = {
            "label_smoothing": 0.1,
            "num_layers": options.layers,
            **options.pick("dropout", "seed"),
        }
        if options.is_transformer:
            shared |= options.stack_arguments(options.units)
            return ka.Captioner(
                tokenizer, options.units, backbone=backbone, doubly_stochastic=0, **shared
            )
        return ka.Captioner(
            tokenizer,
            options.units,
            None if options.attention == "none" else options.attention,
            backbone,
            soft_share=0.5,
            residual=residual,
            cell=options.cell,
            **shared,
        )

    def train(self, training: Photos, validation: Photos) -> None:
        self.adapt_to_small_data(sum(map(len, training.captions)), updates=250)
        model, options = self.model, self.options
        options.check_prefix(model.tokenizer)  # --init skips `build`
        batches = model.batches(training.features, training.captions, options.batch_size)
        features, captions = validation.features, validation.captions
        held = model.batches(features, captions, 128, shuffle=False, buckets=2)
        rate = schedule(options.learning_rate, options.epochs * len(batches), 1 / 25, 2 / 3)
        model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05, global_clipnorm=1.0))
        say(f"{len(batches.targets):,} captions of {len(training.images):,} photos")
        sets = {"data": training, "validation": validation}
        data = {name: (x.captions, x.features[:, 0, 0]) for name, x in sets.items()}
        self.fit(batches, held, data, settings={"residual": model.get_config()["residual"]})

    def evaluate(self, photos: Photos) -> dict[str, float]:
        texts = self.caption(photos.features)
        if not self.options.input:
            self.write(photos, texts)
        return ka.metrics.caption_scores(texts, photos.captions)

    def predict(self, photos: Photos) -> None:
        table = self.write(photos, texts := self.caption(photos.features))
        if count := self.options.n_best:
            found = self.model.n_best(photos.features, **self.decoding())
            print(text := as_lines(n_best_lines(found, count)), end="")
            return self.folder.write_text("n-best.tsv", text)
        is_folder = self.options.input and self.options.input.is_dir()
        print(table if is_folder else f"{texts[0]}\n", end="")

    def score(self, photos: Photos) -> Iterator[str]:
        size = self.inference_size
        scores = iter(self.model.log_likelihood(photos.features, photos.captions, batch_size=size))
        for name, captions in zip(photos.names, photos.captions, strict=True):
            yield from (f"{name}\t{next(scores):.4f}\t{caption}" for caption in captions)

    def caption(self, features: np.ndarray, return_attention: bool = False) -> Any:
        return self.model.caption(features, return_attention=return_attention, **self.decoding())

    def decoding(self) -> dict[str, Any]:
        usual = 120 if self.model.tokenizer.tokens == "char" else 30
        sizes = {"max_length": usual + self.options.min_length, "batch_size": self.inference_size}
        return sizes | self.options.pick("beam_size", "length_penalty", *CONTROLS)

    def write(self, photos: Photos, texts: list[str]) -> str:
        """Write the table of captions, and draw the attention of eight. Returns the table."""
        table = "".join(f"{name}\t{text}\n" for name, text in zip(photos.names, texts, strict=True))
        self.folder.write_text("captions.tsv", table)
        if self.model.attention is not None:
            rows = sample_rows(len(photos.images), 8, self.options.seed)
            _, gazes = self.caption(photos.features[rows], return_attention=True)
            plot, offset = ka.plotting.word_attention, ka.networks.grid_offset(self.model.backbone)
            for row, (tokens, weights) in zip(rows, gazes, strict=True):
                shown = photos.images[row], tokens[:-1], weights[:-1]
                self.folder.draw(f"attention/{row + 1}.png", plot, *shown, offset=offset)
        return table


main = Caption.main

if __name__ == "__main__":
    main()
