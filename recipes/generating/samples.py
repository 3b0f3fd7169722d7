"""The course of `gan`, `cgan` and `vae`, which all learn images or rows, with classes or not."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keras_attn_recipes import flags, program, training
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating import sample_report, steps
from keras_attn_recipes.generating.options import SampleGame, Samples
from keras_attn_recipes.generating.sample_report import classes_of, values_of
from keras_attn_recipes.program import say

import numpy as np

import keras_attn as ka
from keras_attn.data.io.splits import find_split
from keras_attn.data.readers.examples import Examples, Reader

Build = Callable[[Examples, Any], Any]


def load_or_build(
    options: Samples, expected: Any, build: Build, conditional: bool
) -> tuple[Any, Examples | None]:
    """Give the saved model, or a new one and the data that it is to learn."""
    if options.model:
        model = program.load_model(options.model, expected)
        if hasattr(model, "condition_shape") and not model.classes:
            raise ka.InputError(f"{options.model} has no named classes: it is for another recipe.")
        return model, None
    data = _reader(options)(options.data) if options.data else ka.data.read_small_digits()
    if data.kind == "documents":
        raise ka.InputError(
            f"{options.data} holds documents, not images or numbers. In a table, --drop the texts."
        )
    if conditional and data.labels is None:
        raise ka.InputError(
            f"{options.data} has no classes. Give a folder for each, or a table's --label."
        )
    is_read_as_images = data.kind == "images" and options.data
    flags.refuse_idle(options, flags.unless(is_read_as_images, "no image file is read", "size"))
    for note in data.notes:
        say(note)
    data = _whole(data, conditional)
    data = data.take(training.chosen_rows(len(data.values), options.limit, options.seed))
    if conditional:
        say(f"classes: {textwrap.shorten(', '.join(data.class_names), 200)}")
    return build(data, options), data


def read_like(model: Any, source: Any, split: str, options: Samples) -> Examples | None:
    """Read examples of the kind and shape that a model makes."""
    if not source:
        return None
    if len(model.sample_shape) == 3:
        reader = replace(_reader(options), kind="images", image_shape=model.sample_shape)
    else:
        names = model.columns.names if model.columns else None
        reader = replace(_reader(options), kind="numbers", columns=names)
        if names and classes_of(model):
            reader = replace(reader, label=options.label or model.columns.label)
    data = reader(source, split)
    if classes_of(model):
        if data.labels is None:
            raise ka.InputError(f"{source} has no classes, and the model needs them.")
        data = _whole(data, True)
        model.encode_conditions(data.labels)
    return _whole(data, False)


def _reader(options: Samples) -> Reader:
    header = program.ANSWERS[options.header]
    reader = Reader(options.label, options.drop, None, header, options.encoding, stream=True)
    return replace(reader, longest=options.size, decimal=program.DECIMALS[options.decimal])


def _whole(data: Examples, needs_class: bool) -> Examples:
    is_table = data.kind == "numbers"
    has_gap = np.isnan(data.values).any(axis=1) if is_table else np.zeros(len(data.values), bool)
    if needs_class:
        has_gap |= np.equal(data.labels, None)  # type: ignore[call-overload]
    if has_gap.all():
        raise ka.InputError(f"Every row of {data.table.source} has a missing value.")
    if has_gap.any():
        say(f"leaving out the rows of {data.table.source} with a missing value: {has_gap.sum():,}")
    return data.take(np.flatnonzero(~has_gap)) if has_gap.any() else data


def columns_of(data: Examples, options: Samples) -> ka.data.Columns | None:
    if data.kind != "numbers":
        return None
    label = options.label and data.table.columns[data.table.find(options.label)]
    return ka.data.Columns.from_rows(data.values, data.columns, label)


def make_generator(data: Examples, options: Samples, told: Any = None) -> Any:
    shape, latent_dim = data.values.shape[1:], options.latent_dim
    if data.kind == "images":
        return ka.networks.dcgan_generator(shape, latent_dim, told, filters=options.filters)
    return ka.networks.mlp_generator(shape, latent_dim, told, widths=[4 * options.filters] * 3)


def make_game(data: Examples, options: SampleGame, told: Any = None, packing: int = 1) -> Any:
    """Give the arguments of a `GAN` or a `CGAN`."""
    shape = (*data.values.shape[1:-1], packing * data.values.shape[-1])
    augment = program.ANSWERS[options.augment]
    if data.kind == "images":
        discriminator = ka.networks.dcgan_discriminator(shape, told, filters=options.filters)
        augment = len(data.values) < 10_000 if augment is None else augment
    else:
        discriminator = ka.networks.mlp_discriminator(shape, told, widths=[4 * options.filters] * 3)
    return {
        "generator": make_generator(data, options, told),
        "discriminator": discriminator,
        "latent_dim": options.latent_dim,
        "augmentation": ka.DiffAugment() if augment else None,
        "columns": columns_of(data, options),
        **steps.game_settings(options),
    }


def r1_weight(data: Examples) -> float | None:
    """Left free, a discriminator of images wins in the end, and the samples lose variety.

    Too much flattens it, the sooner where images are tiny and so lie close together.
    """
    return min(0.2, data.values[0].size / 4000) if data.kind == "images" else None


def train_and_report(
    model: Any, data: Examples | None, folder: RunFolder, options: Any, asked: Any = None
) -> Any:
    """Train unless the model is a saved one, measure it, and write samples of `asked` classes."""
    test, validation = (
        read_like(model, source or find_split(options.data, split), split, options)
        for split, source in (("test", options.test), ("validation", options.validation))
    )
    features = steps.load_features(options)
    if data:
        conditions, samples = _pair(model, data)
        batches = steps.make_batches(samples, conditions, options)
        if isinstance(options, SampleGame):
            steps.compile_game(model, batches, options, r1_weight(data))
        else:
            model.compile(steps.adam(options, options.epochs * len(batches), beta_1=0.9))
        some = validation and sample_report.in_memory(validation, options.seed)
        held = some and tuple(x for x in _pair(model, some) if x is not None)
        shown = classes_of(model)[:20] or None
        model = steps.train(model, batches, held, shown, folder, options)
    has_input = bool(getattr(options, "input", None))
    writes_samples = bool(options.count or asked or not (data or test or validation or has_input))
    if real := test or validation or data:
        metrics = sample_report.measure(model, real, data, features, options)
        training.report(metrics, folder, writes_samples or has_input)
    sample_report.write(model, asked, writes_samples, folder, options)
    say(f"wrote {folder.path}")
    return model


def _pair(model: Any, data: Examples) -> tuple[np.ndarray | None, np.ndarray]:
    conditions = model.encode_conditions(data.labels) if classes_of(model) else None
    return conditions, values_of(model, data)
