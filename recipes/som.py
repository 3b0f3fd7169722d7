"""Map a table, documents or images, or place new ones on a saved map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from math import ceil
from typing import Any, Literal

from keras_attn_recipes._runner import Recipe, flags, say, schedule
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.options import Precision, Training
from keras_attn_recipes._runner.tables import apply_types, as_frame, parse_types, results_last

import keras
import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config, FilePath, Shape
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.models.som.base import PrototypeModel

PICTURES = ("u-matrix", "hits", "classes", "components", "words", "prototypes")
_TABLES = ("numbers", "table")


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

    shape: str | None = None
    """Rows by columns, such as 8x8. By default about 5 sqrt(examples) cells, at most 20x20."""
    lattice: str = "hexagonal"
    """A registered lattice; see `keras-attn list`."""
    neighborhood: str = "gaussian"
    """A registered neighbourhood."""
    algorithm: Literal["batch", "online"] = "batch"
    """The learning rule."""
    distance: Literal["euclidean", "cosine"] | None = None
    """By default Euclidean, but cosine for documents as they are and for the codes of images."""
    sigma: tuple[float, float] | None = None
    """The neighbourhood's first and last radius, in cells."""
    standardize: bool = True
    """Give each column of a table the same weight. Without this, only its numbers are used."""
    subsample: bool = True
    """Show the batch rule's early epochs only a sample of large data."""
    autoencoder: bool = False
    """Map the codes of an autoencoder, which is trained jointly with the map."""
    units: int = 16
    """Width of the autoencoder's code."""
    regions: int = 10
    """How many regions of a map of documents get labelled with their words."""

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
    for_new_model += ("standardize", "subsample", "autoencoder", "units")

    def idle(self) -> flags.Idle:
        of_networks = () if self.init else ("units", "learning_rate", "precision")
        return {
            **flags.unless(self.autoencoder, "it is for --autoencoder", *of_networks),
            **flags.unless(not self.autoencoder, "--autoencoder trains by gradient", "algorithm"),
            **flags.unless(self.standardize, "--no-standardize uses only numbers", "type"),
            **flags.unless(self.algorithm == "batch", "it is for the batch rule", "subsample"),
            **super().idle(),
        }

    def check_for(self, kind: str) -> None:
        """Refuse the options that do nothing for numbers, documents or images."""
        reason = f"the examples are {kind}"
        flags.refuse_idle(self, flags.unless(kind == "documents", reason, "regions", "text"))
        flags.refuse_idle(self, flags.unless(kind in _TABLES, reason, "type"))
        is_asked = self.standardize and flags.is_given(self, "standardize") and not self.resume
        if is_asked and kind not in _TABLES:
            raise InputError(f"--standardize would do nothing, because {reason}. Leave it out.")

    def check(self) -> None:
        super().check()
        check_positive(units=self.units, regions=self.regions)
        check_rate(hold_out=self.hold_out)
        self.require_work("place", needs_data=self.input or self.reads_examples)
        if self.hold_out and self.validation:
            raise InputError("Give --hold-out or --validation, not both.")
        if self.sigma and not min(self.sigma) > 0:
            raise InputError(f"--sigma takes two radii above 0. Received: {self.sigma}")

    def grid(self, examples: int) -> tuple[int, int]:
        if self.shape is None:
            side = 2 * min(10, max(1, round((5 * examples**0.5) ** 0.5 / 2)))  # even, for a torus
            return side, side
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
        pictures = () if options.model else (f"{name}.png" for name in PICTURES)
        self.outputs = ("assignments.csv", *pictures) if options.input or not options.model else ()
        header, decimal = flags.ANSWERS[options.header], flags.DECIMALS[options.decimal]
        columns = options.label, options.drop, options.text
        self.reader = Reader(*columns, header, options.encoding, decimal=decimal, stream=True)
        self.reader = replace(self.reader, on_unreadable=self.skip_photo)

    @property
    def writes_files(self) -> bool:
        return bool(self.options.out or not self.options.model)

    def check_model(self) -> None:
        if isinstance(self.model, ka.CompetitiveLearning):
            raise InputError(f"{self.options.saved} has no lattice, so it is not a map.")
        self.suit_reader(self.model, self.model.row_shape)
        apply_types(self.options.type, self.model.table_encoder, self.model.columns or ())
        if self.options.init:
            is_deep = isinstance(self.model, ka.DeepSOM)
            flags.refuse_idle(
                self.given, flags.unless(is_deep, "it has no autoencoder", "learning_rate")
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
        if model.vectorizer:
            self.reader = replace(self.reader, kind="documents")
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
        return super().source(split) if split == "test" else self.options.validation

    def read(self, source: FilePath | None, split: str) -> Examples:
        options, reader = self.options, replace(self.reader, schema=self.schema)
        if not self.model and options.standardize and self.schema.version > 1:
            reader = replace(reader, types=parse_types(options.type))
        found = reader(source, split) if source else ka.data.generate_clusters(600, options.seed)
        if split == "train":
            self.all_data = found
        return found

    def read_inputs(self) -> Examples | None:
        options = self.options
        reader = replace(self.reader, label=None, drop=options.drop if options.model else ())
        return replace(reader, schema=self.schema)(options.input) if options.input else None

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
        shape, has_words = options.grid(len(data.values)), data.kind == "documents"
        common: dict[str, Any] = {
            "shape": shape,
            "standardize": options.standardize and data.kind == "numbers",
            "columns": data.columns if data.kind == "numbers" else None,
            "table_width": len(data.table.columns),
            **options.pick("lattice", "neighborhood", "seed"),
        }
        if has_words:
            common["vectorizer"] = ka.data.TfIdf.from_texts(
                data.values, version=self.schema.version
            )
        elif data.kind == "table":
            common["table_encoder"] = ka.TableEncoder.from_frame(data.values, types=data.types)
        model: PrototypeModel
        if options.autoencoder:
            model = build_autoencoder(data, options, common)
        else:
            distance = options.distance or ("cosine" if has_words else "euclidean")
            common |= options.pick("algorithm", "sigma", "subsample")
            model = ka.SOM(distance=distance, **common)
        compile_map(model, data, options)
        self.suit_reader(model, data.values.shape[1:])
        return model

    def train(self, data: Examples, validation: Examples | None) -> None:
        model, options = self.model, self.options
        self.say_notes(self.all_data)
        x = batches = model.vectorizer(data.values) if model.vectorizer else data.values
        if model.table_encoder:
            x = batches = model.table_encoder.features(x)
        if not options.init:
            model.adapt(x)
        if data.kind in _TABLES:
            note_odd_columns(as_frame(data))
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
        with self.folder.writing("model.keras") as path:
            self.model.save(path)
        draw(self.model, self.all_data, self.folder, options.regions)
        self.folder.write_text("assignments.csv", assignments(self.model, self.all_data))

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
        note_far_rows(self.model, inputs)
        print(table := assignments(self.model, inputs, self.model.labels is not None), end="")
        if self.options.model and self.writes_files:
            self.folder.write_text("assignments.csv", table)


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


def note_odd_columns(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        if column.iloc[:100].nunique() < 2 and column.nunique() < 2:
            say(f"column {name!r} is constant: another value in it only adds to `distance`")
        elif column.dtype.kind == "f" and len(column) > 5 and (np.diff(column) == 1).all():
            say(f"column {name!r} counts the rows: if it is only an id, --drop it")


def assignments(model: PrototypeModel, data: Examples, classify: bool = False) -> str:
    """Return the user's rows, in order, as CSV, each with its best matching unit, if it has one."""
    distances = model.quantization_error(data.values, per_row=True)
    added = dict(zip(("row", "column"), model.predict(data.values).T, strict=True))
    added["distance"] = [f"{distance:.6g}" for distance in distances]
    if classify:
        added["class"] = model.classify(data.values)
    is_placed = ~np.isnan(distances)
    added = {name: np.where(is_placed, np.asarray(x, object), "") for name, x in added.items()}
    return results_last(data.table, added, "som")


def note_far_rows(model: PrototypeModel, data: Examples) -> None:
    """Even a row in the wrong units has a nearest cell, so say when it is nowhere near."""
    if not model.standardize or model.vectorizer:
        return
    deviations = model.quantization_error(data.values, per_row=True) / np.sqrt(len(data.columns))
    if len(far := np.flatnonzero(deviations > 5)):
        line = data.table.cells.index[far[0]]
        say(
            f"warning: {data.table.source}, line {line} is over 5 standard "
            f"deviations a column from every cell ({len(far)} such in all). Are the units right?"
        )


def draw(model: PrototypeModel, data: Examples, folder: RunFolder, regions: int) -> None:
    pictures: dict[str, Any] = {
        "u-matrix": ka.plotting.u_matrix,
        "hits": partial(ka.plotting.hit_map, x=data.values),
    }
    if data.labels is not None:
        pictures["classes"] = partial(ka.plotting.class_map, x=data.values, y=data.labels)
    if data.kind in _TABLES:
        pictures["components"] = ka.plotting.component_planes
    elif data.kind == "documents":
        pictures["words"] = partial(ka.plotting.word_map, regions=regions)
    else:
        pictures["prototypes"] = ka.plotting.prototype_images
    for name, picture in pictures.items():
        folder.draw(f"{name}.png", picture, model)


main = Map.main

if __name__ == "__main__":
    main()
