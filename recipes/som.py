"""Map a table, documents or images, or place new ones on a saved map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from math import ceil
from typing import Any, Literal

from keras_attn_recipes._runner import Recipe, flags, maps, say, schedule
from keras_attn_recipes._runner.maps import TABLES, Embedded
from keras_attn_recipes._runner.options import Precision, Training
from keras_attn_recipes._runner.tables import apply_types, as_frame, parse_types, parse_weights

import keras
import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config, FilePath, Shape
from keras_attn.data.io.text import read_text
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.models.som.base import PrototypeModel
from keras_attn.models.som.initialization import default_shape

_PHOTO = (224, 224, 3)  # at which a pretrained encoder sees an image


@dataclass(frozen=True)
class Options(Training):
    """Train a self-organizing map, or place new rows on a saved one.

    With no --data it maps generated points from five clusters.
    """

    data: str | None = None
    """A table, a folder of documents or images, MNIST's layout, or tfds:NAME."""
    validation: str | None = None
    """Examples like --data, to measure after each epoch."""
    test: str | None = None
    """Examples to score the map on. MNIST's layout brings its own."""
    hold_out: float = 0.0
    """The share of --data to validate on, and not to train on. Repeated rows stay together."""
    label: str | None = None
    """A table's class column, which is left out of training: a name, or a number from 1."""
    drop: tuple[str, ...] = ()
    """Columns to leave out of training."""
    type: tuple[str, ...] = ()
    """COLUMN=KIND, where a guess is wrong. The kinds are number, category, boolean, date,
    date-dmy, date-mdy, text and id."""
    text: str | None = None
    """A table's column of documents. By default, one of long texts if there is one."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether a table's first row names its columns."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A table's decimal mark, where its cells do not show what 1,234 means."""
    encoding: str | None = None
    """Needed unless the files are UTF-8, UTF-16 or Windows-1252."""
    input: str | None = None
    """New examples to place on the map. - is standard input."""
    encoder: str | None = None
    """Map documents or photos by this model's embeddings: a preset, hf://NAME or a folder."""
    embeddings: str | None = None
    """Map these embeddings, such as a .npy file, with a row for each example of --data."""
    stop_words: str | None = None
    """A file of words to leave out of documents, in place of the English stop words."""

    shape: str | None = None
    """Rows by columns, such as 8x8. By default about 5 sqrt(examples) cells, at most 20x20."""
    lattice: str = "hexagonal"
    """A registered lattice; see `keras-attn list`."""
    neighborhood: str = "gaussian"
    """A registered neighbourhood."""
    algorithm: Literal["batch", "online"] = "batch"
    """The learning rule."""
    distance: Literal["euclidean", "cosine"] | None = None
    """By default Euclidean, but cosine for documents, embeddings and the codes of images."""
    sigma: tuple[float, float] | None = None
    """The neighbourhood's first and last radius, in cells."""
    standardize: bool = True
    """Give each column of a table the same weight. Without this, only its numbers are used."""
    robust: bool = False
    """Scale numbers by their interquartile range, which outliers do not stretch."""
    weight: tuple[str, ...] = ()
    """COLUMN=WEIGHT, to make a column count for more or less than the others' 1."""
    subsample: bool = True
    """Let the batch rule use samples of large data, and principal components of wide data."""
    autoencoder: bool = False
    """Map the codes of an autoencoder, which is trained jointly with the map."""
    units: int = 16
    """Width of the autoencoder's code."""
    segments: int | None = None
    """How many segments to group the cells into. By default, the best of 2 to 12 by silhouette."""
    regions: int = 10
    """Another name for --segments. It counts only if it is given."""

    epochs: int | None = None  # type: ignore[assignment]
    """Passes over the data. By default 20, or for the autoencoder 30 or more."""
    batch_size: int | None = None  # type: ignore[assignment]
    """Examples in a batch. By default up to 256 for the autoencoder, and thousands otherwise."""
    learning_rate: float = 0.002
    """Adam's peak learning rate, for the autoencoder."""
    precision: Precision = "float32"
    """Keras' dtype policy, for the autoencoder. A map's distances are always in float32."""

    with_model = ("label", "drop", "type", "text", "header", "decimal")
    for_new_model = (
        *Training.for_new_model,
        "shape",
        "lattice",
        "neighborhood",
        "algorithm",
        "distance",
    )
    for_new_model += ("standardize", "subsample", "autoencoder", "units", "robust", "weight")
    for_new_model += ("encoder",)

    def idle(self) -> flags.Idle:
        of_networks = () if self.init else ("units", "learning_rate", "precision")
        return {
            **flags.unless(self.autoencoder, "it is for --autoencoder", *of_networks),
            **flags.unless(not self.autoencoder, "--autoencoder trains by gradient", "algorithm"),
            **flags.unless(self.standardize, "--no-standardize uses only numbers", "type"),
            **flags.unless(self.standardize, "--no-standardize scales nothing", "robust"),
            **flags.unless(not self.embeddings, "--embeddings are given", "encoder"),
            **flags.unless(
                not (self.embeddings and self.init), "--init takes them as --data", "embeddings"
            ),
            **flags.unless(self.algorithm == "batch", "it is for the batch rule", "subsample"),
            **super().idle(),
        }

    def check_for(self, kind: str) -> None:
        """Refuse the options that do nothing for numbers, documents or images."""
        reason = f"the examples are {kind}"
        flags.refuse_idle(self, flags.unless(kind == "documents", reason, "text", "stop_words"))
        flags.refuse_idle(self, flags.unless(kind in TABLES, reason, "type", "robust", "weight"))
        flags.refuse_idle(self, flags.unless(kind not in TABLES, reason, "encoder"))
        is_asked = self.standardize and flags.is_given(self, "standardize") and not self.resume
        if is_asked and kind not in TABLES:
            raise InputError(f"--standardize would do nothing, because {reason}. Leave it out.")

    def check(self) -> None:
        super().check()
        check_positive(units=self.units, regions=self.regions, segments=self.segments)
        if self.segments and flags.is_given(self, "regions"):
            raise InputError("--regions is another name for --segments. Give one of them.")
        check_rate(hold_out=self.hold_out)
        self.require_work(
            "place", needs_data=self.input or self.reads_examples or self.encoder or self.embeddings
        )
        if self.embeddings and not self.model and (self.validation or self.test or self.input):
            raise InputError(
                "--embeddings are those of --data alone. Validate with --hold-out, and give other "
                "embeddings to the saved --model as its --input or --test."
            )
        if self.hold_out and self.validation:
            raise InputError("Give --hold-out or --validation, not both.")
        if self.sigma and not min(self.sigma) > 0:
            raise InputError(f"--sigma takes two radii above 0. Received: {self.sigma}")

    def grid(self, examples: int) -> tuple[int, int]:
        if self.shape is None:
            return default_shape(examples)
        if not (match := re.fullmatch(r"(\d+)(?:[xX×,](\d+))?", self.shape)):
            raise InputError(
                f"--shape must be rows by columns, such as 8x8. Received: {self.shape}"
            )
        return int(match[1]), int(match[2] or match[1])


class Map(Recipe):
    name, model_class = "som", PrototypeModel
    keeps_objective = True
    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        placed = ["assignments.csv", "map.html"] if options.input or not options.model else []
        described = [] if options.model else ["segments.csv", *(f"{x}.png" for x in maps.PICTURES)]
        self.outputs = (*placed, *described)
        self.embedder: ka.Embedder | None = None
        header, decimal = flags.ANSWERS[options.header], flags.DECIMALS[options.decimal]
        columns = options.label, options.drop, options.text
        self.reader = Reader(*columns, header, options.encoding, decimal=decimal, stream=True)
        self.reader = replace(self.reader, on_unreadable=self.skip_photo)
        if options.encoder:
            self.reader = replace(self.reader, image_shape=_PHOTO)

    @cached_property
    def stop_words(self) -> list[str] | None:
        file = self.options.stop_words
        return read_text(file, self.options.encoding).split() if file else None

    @property
    def writes_files(self) -> bool:
        return bool(self.options.out or not self.options.model)

    def check_model(self) -> None:
        if isinstance(self.model, ka.CompetitiveLearning):
            raise InputError(f"{self.options.saved} has no lattice, so it is not a map.")
        self.embedder = self.model.embedder
        self.suit_reader(self.model, self.model.row_shape)
        apply_types(self.options.type, self.model.table_encoder, self.model.columns or ())
        if self.options.init:
            is_deep = isinstance(self.model, ka.DeepSOM)
            flags.refuse_idle(
                self.given, flags.unless(is_deep, "it has no autoencoder", "learning_rate")
            )
            flags.refuse_idle(
                self.given,
                flags.unless(not self.model.vectorizer, "it has its own words", "stop_words"),
            )
            self.adopt_options(autoencoder=is_deep)

    def start_from_saved(self, data: Examples) -> PrototypeModel:
        model = super().start_from_saved(data)
        compile_map(model, data, self.options)
        return model

    def additions(self, data: Examples) -> Config:
        sigma = self.options.sigma
        if sigma and self.options.autoencoder:
            return {"sigma": falling_radius(sigma, count_steps(data, self.options))}
        return {"sigma": sigma} if sigma else {}

    def suit_reader(self, model: PrototypeModel, shape: Shape) -> None:
        """Make the reader give what the model takes."""
        if self.options.embeddings:  # the reader is for --data, which is only shown
            return
        if model.vectorizer or (model.embedder and model.embedder.tokenizer):
            self.reader = replace(self.reader, kind="documents")
        elif model.embedder:
            self.reader = replace(self.reader, kind="images", image_shape=_PHOTO)
        elif model.table_encoder:
            types = {str(name): kind for name, kind in model.table_encoder.used_types.items()}
            self.reader = replace(self.reader, kind="table", columns=[*types], types=types)
        elif len(shape) > 1:
            self.reader = replace(self.reader, kind="images", image_shape=(*shape, 1)[:3])
        else:
            columns = model.columns or [str(number + 1) for number in range(shape[0])]
            width = model.table_width
            self.reader = replace(self.reader, kind="numbers", columns=columns, table_width=width)
        self.options.check_for(str(self.reader.kind))

    def source(self, split: str) -> Any:
        is_in_data = split == "test" and not self.options.embeddings
        return super().source(split) if is_in_data else getattr(self.options, split)

    def read(self, source: FilePath | None, split: str) -> Examples:
        options, reader = self.options, replace(self.reader, schema=self.schema)
        if not self.model and options.standardize and self.schema.version > 1:
            reader = replace(reader, types=parse_types(options.type))
        if options.embeddings and source:
            found = self.with_embeddings(replace(reader, schema=ka.data.Schema())(source, split))
        elif source:
            found = self.embedded(reader(source, split))
        else:
            found = ka.data.generate_clusters(600, options.seed)
        if split == "train":
            self.all_data = found
        return found

    def read_inputs(self) -> Examples | None:
        options = self.options
        reader = replace(self.reader, label=None, drop=options.drop if options.model else ())
        self.inputs = None
        if options.input:
            self.inputs = self.embedded(replace(reader, schema=self.schema)(options.input))
        return self.inputs

    def embedded(self, data: Examples) -> Examples:
        """Embed documents or photos once, for all that follows."""
        if self.options.encoder and not self.embedder:
            self.options.check_for(data.kind)
            load = ka.Embedder.for_texts if data.kind == "documents" else ka.Embedder.for_images
            self.embedder = load(self.options.encoder)
        if not self.embedder:
            return data
        say(f"embedding {len(data.values):,} {data.kind}")
        return Embedded.of(data, self.embedder.embed(data.values))

    def with_embeddings(self, data: Examples) -> Examples:
        options = self.options
        options.check_for("documents" if data.kind == "documents" else "embeddings")
        values = Reader(kind="numbers", schema=self.schema)(str(options.embeddings)).values
        if len(values) != len(data.values):
            raise InputError(
                f"{options.embeddings} has {len(values):,} rows, but {options.data} has "
                f"{len(data.values):,} examples. Give an embedding for each, in the same order."
            )
        return Embedded.of(data, values)

    def keys(self, data: Examples) -> Sequence[Any]:
        if not self.options.hold_out:
            return super().keys(data)
        if data.kind == "table":
            return pd.util.hash_pandas_object(data.values, index=False).tolist()
        return [x if isinstance(x, str) else sha256(x.tobytes()).digest() for x in data.values]

    def held_count(self, distinct: int) -> int:
        return ceil(self.options.hold_out * distinct)

    def build(self, data: Examples) -> PrototypeModel:
        options = self.options
        if data.kind != "embeddings":
            options.check_for(data.kind)
        shape, has_words = options.grid(len(data.values)), data.kind == "documents"
        common: dict[str, Any] = {
            "shape": shape,
            "standardize": "robust"
            if options.robust
            else options.standardize and data.kind == "numbers",
            "column_weights": parse_weights(options.weight, data.columns)
            if data.kind in TABLES
            else None,
            "embedder": self.embedder,
            "columns": data.columns if data.kind == "numbers" else None,
            "table_width": data.values.shape[1] if options.embeddings else len(data.table.columns),
            **options.pick("lattice", "neighborhood", "seed"),
        }
        if has_words:
            common["vectorizer"] = ka.data.TfIdf.from_texts(
                data.values, stop_words=self.stop_words, version=self.schema.version
            )
        elif data.kind == "table":
            common["table_encoder"] = ka.TableEncoder.from_frame(data.values, types=data.types)
        model: PrototypeModel
        if options.autoencoder:
            model = build_autoencoder(data, options, common)
        else:
            has_directions = has_words or data.kind == "embeddings"
            distance = options.distance or ("cosine" if has_directions else "euclidean")
            common |= options.pick("algorithm", "sigma", "subsample")
            model = ka.SOM(distance=distance, **common)
        compile_map(model, data, options)
        self.suit_reader(model, data.values.shape[1:])
        return model

    def train(self, data: Examples, validation: Examples | None) -> None:
        model, options = self.model, self.options
        self.say_notes(self.all_data)
        stop_words, wanted = self.stop_words, options.segments
        if flags.is_given(options, "regions"):
            wanted = options.regions
        x = batches = model.vectorizer(data.values) if model.vectorizer else data.values
        if model.table_encoder:
            x = batches = model.table_encoder.features(x)
        if not options.init:
            model.adapt(x)
        if data.kind in TABLES:
            maps.note_odd_columns(as_frame(data))
        rows, columns = model.shape
        if len(data.values) < rows * columns:
            say(f"there are more cells than rows ({len(data.values)}), so some will stay empty")
        lattice = "saved map" if options.init else f"{options.lattice} map"
        say(f"{len(data.values):,} examples on a {lattice} of {rows}x{columns}")
        self.curves = ["loss" if options.autoencoder else "quantization_error"]
        if options.patience:
            self.monitor = (f"{'val_' if validation else ''}{self.curves[0]}",)
        epochs, size = lengths(data, options)
        fit_options: Config = {"batch_size": size, "shuffle": True}
        if options.autoencoder:  # which would get Keras' shuffling, and that cannot be resumed
            dense = x.toarray() if hasattr(x, "toarray") else x
            batch_size = min(size or 1, len(dense))
            batches = ka.data.SampleBatches(dense, None, batch_size, seed=options.seed)
            fit_options = {"validation_batch_size": size}
        held = validation and (validation.values,)
        if held and model.table_encoder:
            held = (model.table_encoder.features(*held),)
        checked = {
            "data": (x if model.table_encoder else data.values, data.labels),
            "validation": held,
        }
        self.fit(batches, held, checked, epochs=epochs, **fit_options)
        if data.labels is not None:
            self.model.calibrate(x, data.labels)
        used = np.count_nonzero(self.model.hits(x))
        if wanted and wanted > used:
            say(f"warning: only {used} cells have examples, so there are that many segments")
        self.model.segment(wanted and min(wanted, used), x)
        self.model.calibrate_anomalies(x)
        with self.folder.writing("model.keras") as path:
            self.model.save(path)
        self.report(self.all_data, stop_words)

    def report(self, data: Examples, stop_words: list[str] | None) -> None:
        model, folder = self.model, self.folder
        folder.write_text("assignments.csv", maps.assignments(model, data))
        profile = maps.profile_of(model, data, maps.shown_columns(data, self.schema), stop_words)
        folder.write_text("segments.csv", maps.profile_as_csv(profile))
        maps.describe_segments(profile)
        maps.draw(model, data, folder, stop_words)
        maps.write_page(model, data, self.inputs, folder, stop_words, profile)

    def evaluate(self, data: Examples) -> dict[str, float]:
        model = self.model
        metrics = {
            "quantization_error": model.quantization_error(data.values),
            "topographic_error": model.topographic_error(data.values),
        }
        if data.labels is not None:
            metrics["purity"] = model.purity(data.values, data.labels)
            if model.labels is not None:
                # A rare class may have no cell, so the model's own list is not whole.
                self.note_new_classes(data.labels, self.schema.classes or model.labels)
                known = np.array([label is not None for label in data.labels])
                guesses = model.classify(data.values[known]).astype(str)
                metrics["accuracy"] = float(np.mean(guesses == data.labels[known]))
        return metrics

    def predict(self, inputs: Examples) -> None:
        maps.note_far_rows(self.model, inputs)
        print(table := maps.assignments(self.model, inputs, self.model.labels is not None), end="")
        if self.options.model and self.writes_files:
            self.folder.write_text("assignments.csv", table)
            maps.write_page(self.model, inputs, None, self.folder, None)


def lengths(data: Examples, options: Options) -> tuple[int, int | None]:
    """Return the epochs and the batch size."""
    if not options.autoencoder:
        return options.epochs or 20, options.batch_size
    size = options.batch_size or min(256, ceil(len(data.values) / 10))
    return options.epochs or max(30, 1000 // ceil(len(data.values) / size)), size


def count_steps(data: Examples, options: Options) -> int:
    epochs, size = lengths(data, options)
    return epochs * max(1, len(data.values) // (size or 1))


def falling_radius(ends: tuple[float, float], steps: int) -> Any:
    return keras.optimizers.schedules.ExponentialDecay(ends[0], steps, ends[1] / ends[0])


def compile_map(model: PrototypeModel, data: Examples, options: Options) -> None:
    if options.autoencoder:
        rate = schedule(options.learning_rate, count_steps(data, options), warmup=0.02)
        model.compile(keras.optimizers.Adam(rate))
    else:
        model.compile()


def build_autoencoder(data: Examples, options: Options, common: dict[str, Any]) -> ka.DeepSOM:
    if data.kind == "documents":
        width = len(common["vectorizer"].words)
    else:
        width = common["table_encoder"].width if data.kind == "table" else data.values[0].size
    if data.kind == "images":
        encoder = ka.networks.image_encoder(data.values.shape[1:], options.units, jitter=0.1)
        decoder = ka.networks.mlp([128, 256, width], output_activation="sigmoid")
    else:
        hidden = [512, 512] if width > 100 else [64, 64]
        encoder = ka.networks.mlp([*hidden, options.units], input_dropout=0.2 if width > 100 else 0)
        decoder = ka.networks.mlp([*hidden, width])
    distance = options.distance or ("cosine" if data.kind == "images" else "euclidean")
    radii = options.sigma or (max(common["shape"]) / 4, 0.2)
    return ka.DeepSOM(
        encoder,
        decoder,
        # Cosine distances are far smaller than squared Euclidean ones.
        loss_weight=0.02 if distance == "cosine" else 0.001,
        sigma=falling_radius(radii, count_steps(data, options)),
        distance=distance,
        **common,
    )


main = Map.main

if __name__ == "__main__":
    main()
