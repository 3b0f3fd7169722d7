"""The recipe that `gan`, `cgan` and `vae` extend: images or rows, with classes or without."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Literal

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.generating import GeneratingRecipe
from keras_attn_recipes._runner.generating_options import GeneratingOptions, LatentGANOptions
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.sample_measures import compare_sets, is_photo
from keras_attn_recipes._runner.splits import rows_in_memory
from keras_attn_recipes._runner.tables import apply_types, as_frame, parse_types

import keras
import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config, FilePath, Shape
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.errors import InputError, listed

_MOST_COMPARED, _MOST_IN_A_HALF = 10_000, 1000


@dataclass(frozen=True)
class SampleOptions(GeneratingOptions):
    label: str | None = None
    """A table's class column: a name, or a number from 1."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    type: tuple[str, ...] = ()
    """COLUMN=KIND, where a guess is wrong. The kinds are number, category, boolean, date,
    date-dmy, date-mdy, text and id."""
    header: Literal["auto", "yes", "no"] = "auto"
    """Whether a table's first row names its columns."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """A table's decimal mark, where its cells do not show what 1,234 means."""
    latent_dim: int = 64
    """Width of a latent."""
    count: int | None = None
    """Write this many samples, or so many for each class."""

    with_model: ClassVar[tuple[str, ...]] = ("label", "drop", "header", "decimal", "count")
    with_model += ("type", "features", "batch_size")


@dataclass(frozen=True)
class SampleGANOptions(LatentGANOptions, SampleOptions):
    augment: Literal["auto", "yes", "no"] = "auto"
    """Apply DiffAugment to what the discriminator sees. By default, under 10,000 images."""

    with_model = (*SampleOptions.with_model, "truncation")


class SampleRecipe(GeneratingRecipe):
    is_conditional = False

    @property
    def classes(self) -> list[str]:
        return getattr(self.model, "classes", None) or []

    @property
    def prints_samples(self) -> bool:
        return bool(self.options.count or not (self.options.is_scored or super().prints_results))

    @property
    def prints_results(self) -> bool:
        return self.prints_samples or super().prints_results

    @property
    def label_column(self) -> str | None:
        """The class column of a table, if the model's encoder has it among the others."""
        return None

    def check_model(self) -> None:
        if hasattr(self.model, "condition_shape") and not self.classes:
            raise InputError(
                f"{self.options.saved} has no named classes: it is for another recipe."
            )
        apply_types(self.options.type, self.encoder)

    @cached_property
    def encoder(self) -> ka.TableEncoder | None:
        """That of a model of a table. One from version 0.1.0 has only its columns of numbers."""
        columns = self.model.columns
        return self.model.table_encoder or (columns and ka.TableEncoder.from_columns(columns))

    def read(self, source: FilePath | None, split: str) -> Examples:
        options, model = self.options, self.model
        header, decimal = flags.ANSWERS[options.header], flags.DECIMALS[options.decimal]
        reader = Reader(options.label, options.drop, None, header, options.encoding)
        reader = replace(reader, longest=options.size, decimal=decimal, stream=True)
        reader = replace(reader, on_unreadable=self.skip_photo, schema=self.schema)
        if split == "train" and not (options.init and source):
            reader = replace(
                reader, types=parse_types(options.type) if self.schema.version > 1 else None
            )
            return self._check_training(reader(source) if source else ka.data.read_small_digits())
        if len(model.sample_shape) == 3:
            reader = replace(reader, kind="images", image_shape=model.sample_shape)
        elif self.encoder:
            types = {str(name): kind for name, kind in self.encoder.used_types.items()}
            types.pop(self.label_column or "", None)
            label = options.label or (
                model.columns and model.columns.label if self.classes else None
            )
            reader = replace(reader, kind="table", columns=[*types], types=types, label=label)
        else:
            reader = replace(reader, kind="numbers")
        data = reader(str(source), split)
        if self.classes and data.labels is None:
            raise InputError(f"{source} has no classes, and the model needs them.")
        data = self.usable_rows(data, bool(self.classes))
        if split == "train":
            return self._check_training(data)
        if self.classes:
            model.encode_conditions(data.labels)
        return data

    def additions(self, data: Examples) -> Config:
        return {"classes": data.class_names} if self.classes else {}

    def usable_rows(self, data: Examples, needs_class: bool) -> Examples:
        """Leave out rows that lack a class, and those with gaps if no encoder will fill them."""
        is_incomplete = np.zeros(len(data.values), bool)
        is_filled = self.encoder if self.options.saved else self.schema.version > 1
        if data.kind != "images" and not is_filled:
            is_incomplete = as_frame(data).isna().any(axis=1).to_numpy()
        if needs_class:
            is_incomplete = is_incomplete | pd.isna(data.labels)
        what = "class" if is_filled else "value"
        if is_incomplete.all():
            raise InputError(f"Every row of {data.table.source} has a missing {what}.")
        if count := is_incomplete.sum():
            say(f"leaving out the rows of {data.table.source} with a missing {what}: {count:,}")
        return data.take(np.flatnonzero(~is_incomplete)) if is_incomplete.any() else data

    def _check_training(self, data: Examples) -> Examples:
        options = self.options
        if data.kind == "documents":
            raise InputError(
                f"{options.data} holds documents, not images or numbers. "
                f"In a table, --drop the texts."
            )
        if self.is_conditional and data.labels is None:
            raise InputError(
                f"{options.data} has no classes. Give a folder for each, or a table's --label."
            )
        reads_images = data.kind == "images" and options.data
        flags.refuse_idle(options, flags.unless(reads_images, "no image file is read", "size"))
        flags.refuse_idle(options, flags.unless(data.kind != "images", "no table is read", "type"))
        of_images = ("architecture", "discriminator", "backbone", "attention")
        flags.refuse_idle(
            options, flags.unless(data.kind == "images", "--data is a table", *of_images)
        )
        if data.kind != "images" and (options.mirror or getattr(options, "augment", "") == "yes"):
            raise InputError("--mirror and --augment are for images, and --data is a table.")
        self.say_notes(data)
        return self.usable_rows(data, self.is_conditional)

    def read_inputs(self) -> Any:
        is_image = len(self.model.sample_shape) == 3
        flags.refuse_idle(self.given, flags.unless(is_image, "the model makes rows", "truncation"))
        return []  # samples are generated whether or not any are asked for

    def table_arguments(self, data: Examples) -> Config:
        """Return the `table_encoder` and the `columns` that a model of a table saves."""
        if data.kind == "images":
            return {}
        label = self.schema.roles.get("label")
        if self.schema.version == 1:
            return {"columns": ka.data.Columns.from_rows(data.values, data.columns, label)}
        encoder = ka.TableEncoder.from_frame(as_frame(data), types=data.types, fill_missing=True)
        if texts := [name for name, kind in encoder.types.items() if kind == "text"]:
            say(f"leaving out {listed(texts)}: free text cannot be generated")
        encoder.scaling.label = label
        return {"table_encoder": encoder, "columns": encoder.scaling}

    def generator(self, shape: Shape, condition: Any) -> keras.Model:
        latent_dim, filters = self.options.latent_dim, self.options.filters
        if len(shape) == 3:
            return ka.networks.dcgan_generator(shape, latent_dim, condition, filters=filters)
        return ka.networks.mlp_generator(shape, latent_dim, condition, widths=[4 * filters] * 3)

    def gan_arguments(self, data: Examples, condition: Any = None, packing: int = 1) -> Config:
        options, filters, of_table = self.options, self.options.filters, self.table_arguments(data)
        samples = sample_shape(data, of_table)
        shape = (*samples[:-1], packing * samples[-1])
        augment = flags.ANSWERS[options.augment]
        if data.kind == "images":
            plain = ka.networks.dcgan_discriminator(shape, condition, filters=filters)
            discriminator = self.choose_discriminator(plain, condition)
            generator = self.options.image_generator(samples, condition)
            augment = len(data.values) < 10_000 if augment is None else augment
        else:
            widths = [4 * filters] * 3
            discriminator = ka.networks.mlp_discriminator(shape, condition, widths=widths)
            generator = self.generator(samples, condition)
        return {
            "generator": generator,
            "discriminator": discriminator,
            "latent_dim": options.latent_dim,
            "augmentation": self.options.augmentation() if augment else None,
            **of_table,
            **self.options.model_arguments(),
        }

    def train(self, training: Examples, validation: Examples | None) -> None:
        batches = self.make_batches(self.values(training), self.conditions(training))
        self.compile(batches)
        held = None
        if validation:
            some = in_memory(validation, self.options.seed)
            held = tuple(x for x in (self.conditions(some), self.values(some)) if x is not None)
        self.fit_samples(batches, held, self.classes[:20] or None)

    def compile(self, batches: ka.data.SampleBatches) -> None:
        self.compile_gan(batches, self.r1_weight)

    @property
    def r1_weight(self) -> float | None:
        # Without R1, a discriminator of images wins in the end, and the samples lose variety. Too
        # much of it flattens the discriminator, the sooner where images are tiny and so are close.
        shape = self.model.sample_shape
        return min(0.2, prod(shape) / 4000) if len(shape) == 3 else None

    def evaluate(self, examples: Examples) -> Config:
        """Compare the examples with as many generated samples."""
        model, features, seed = self.model, self.features, self.options.seed
        training = self.training or examples
        is_held_out = training is not examples
        real, others = in_memory(examples, seed, limit=_MOST_COMPARED), None
        if is_held_out:
            others = in_memory(training, seed, limit=len(real.values))
        elif features is not None:  # half of the rows are the floor for the other half
            rows = np.random.default_rng(seed).permutation(len(real.values))
            count = min(_MOST_IN_A_HALF, len(rows) // 2)
            real, others = (
                (real.take(rows[:count]), real.take(rows[-count:])) if count else (real, None)
            )
        x = self.values(real)
        metrics: Config = {}
        request = real.labels if self.classes else len(x)
        fake = model.generate(request, seed, batch_size=self.inference_size)
        if encoder := model.table_encoder:  # as the user gets them, with one category to a cell
            fake = encoder.encode(encoder.decode(fake, clip=True))
        is_declined = self.options.features == "none"
        # A small classifier's features would give mush a high precision.
        needs_features = features is None and not (is_declined or is_photo(model.sample_shape))
        if training.labels is not None and (self.classes or needs_features):
            some = in_memory(training, 0, megabytes=192)
            names, numbers = np.unique(np.asarray(some.labels, str), return_inverse=True)
            keras.utils.set_random_seed(0)  # one classifier for every run on this data
            classifier = ka.networks.trained_classifier(self.values(some), numbers)
            if needs_features and real.kind == "images":
                features, metrics["features"] = classifier.layers[0], "a classifier of these images"
            if self.classes:
                judged = {"accuracy": fake} | ({"real_accuracy": x} if is_held_out else {})
                for name, samples in judged.items():
                    found = classifier.predict(samples, batch_size=256, verbose=0).argmax(axis=1)
                    metrics[name] = float(np.mean(names[found] == real.labels))
        floor = others and self.values(others)
        if self.features is not None:
            metrics |= self.compared(x, fake, floor)
        elif features is not None or real.kind != "images":  # distances between pixels favour blur
            metrics |= compare_sets(x, fake, floor, features)
        elif not is_declined:
            say("these images are compared with real ones only if --features names a network")
        if real.kind == "images" and self.training:
            known = in_memory(training, seed).values
            shown = fake[:8], known, features, min(4, len(known))
            self.folder.draw("neighbors.png", ka.plotting.nearest_neighbors, *shown)
        return metrics | (self.losses(real.labels, x) if self.classes else self.losses(x))

    def predict(self, requests: Any) -> None:
        """Write a table or a grid of samples, of the classes that are requested or of all."""
        model, folder, count, seed = self.model, self.folder, self.options.count, self.options.seed
        names, is_table = requests or self.classes, len(model.sample_shape) != 3
        prints_all, size = requests or self.prints_samples, self.inference_size
        each = count or (1 if requests else 100 if is_table else 10)
        labels = np.repeat(names, each) if names else None
        request = count or (1000 if is_table else 64) if labels is None else labels
        samples = (
            model.generate(request, seed, batch_size=size)
            if is_table
            else self.generate_images(request)
        )
        if is_table:
            table = self.as_columns(samples, labels)
            folder.write_text(
                "samples.csv",
                text := as_csv(zip(*([x, *cells] for x, cells in table.items()), strict=True)),
            )
            print(text if prints_all else "", end="")
            return
        if names:
            shown = samples.reshape(len(names), each, *model.sample_shape)[:20, :10]
            self.draw_grid("samples.png", shown, names[:20])
        else:
            folder.draw("samples.png", ka.plotting.image_grid, samples[:100])
            ends = model.sample_latents(12, seed).reshape(2, 6, -1)
            folder.draw("interpolation.png", ka.plotting.latent_interpolation, model, *ends)
            loops = model.sample_latents(9 * 3, seed).reshape(9, 3, -1)
            folder.draw("interpolation.gif", ka.plotting.latent_animation, model, loops, steps=8)
        if prints_all:
            self.write_images(samples)

    def values(self, data: Examples) -> np.ndarray:
        return np.nan_to_num(self.encoder.encode(as_frame(data))) if self.encoder else data.values

    def conditions(self, data: Examples) -> np.ndarray | None:
        return self.model.encode_conditions(data.labels) if self.classes else None

    def as_columns(self, samples: np.ndarray, labels: Any) -> dict[str, list[Any]]:
        """Return the cells of each column, in the terms of the table that the model learned."""
        if self.encoder:
            frame = self.encoder.decode(samples, clip=True)
        else:
            frame = pd.DataFrame(samples.reshape(len(samples), -1)).rename(columns=lambda x: x + 1)
        table = {str(name): [*map(as_cell, cells.array)] for name, cells in frame.items()}
        if labels is not None:
            name = (self.model.columns and self.model.columns.label) or "class"
            table[f"generated_{name}" if name in table else name] = [*labels]
        return table


def sample_shape(data: Examples, of_table: Config) -> Shape:
    return (len(of_table["columns"].names),) if of_table else data.values.shape[1:]


def as_cell(value: Any) -> Any:
    if pd.isna(value):
        return ""
    return (
        np.format_float_positional(value, trim="-")
        if isinstance(value, float | np.floating)
        else value
    )


def in_memory(data: Examples, seed: int, **bounds: Any) -> Examples:
    """Return the examples in an array, or a sample of them if they are many."""
    some = data.take(rows_in_memory(data.values, seed, **bounds))
    return replace(some, values=some.values[:])
