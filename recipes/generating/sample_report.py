"""What `gan`, `cgan` and `vae` measure and write."""

from dataclasses import replace
from typing import Any

from keras_attn_recipes import flags, training
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating import steps
from keras_attn_recipes.program import say

import keras
import numpy as np

import keras_attn as ka
from keras_attn.data.io.table_files import as_csv
from keras_attn.data.readers.examples import Examples

_MOST_COMPARED = 10_000


def classes_of(model: Any) -> list[str]:
    return getattr(model, "classes", None) or []


def values_of(model: Any, data: Examples) -> np.ndarray:
    return model.columns.standardize(data.values) if model.columns else data.values


def in_memory(data: Examples, seed: int, **bounds: Any) -> Examples:
    """Give the examples in an array, or a sample of them if they are many."""
    some = data.take(training.rows_in_memory(data.values, seed, **bounds))
    return replace(some, values=some.values[:])


def measure(
    model: Any, real: Examples, data: Examples | None, features: Any, options: Any
) -> dict[str, float]:
    """Compare as many samples as there are `real` examples. `data` is what was trained on."""
    seed, size = options.seed, flags.inference_batch_size(options, 256)
    is_held_out = data is not None and data is not real
    taught = data or real
    real = in_memory(real, seed, limit=_MOST_COMPARED)
    x, metrics = values_of(model, real), {}
    fake = model.generate(real.labels if classes_of(model) else len(x), seed, batch_size=size)
    if taught.labels is not None and (classes_of(model) or features is None):
        lesson = in_memory(taught, 0, megabytes=192)
        names, numbers = np.unique(np.asarray(lesson.labels, str), return_inverse=True)
        keras.utils.set_random_seed(0)  # one judge for every run on this data
        judge = ka.networks.trained_classifier(values_of(model, lesson), numbers)
        features = features or (judge.layers[0] if real.kind == "images" else None)
        judged = {"accuracy": fake, **({"real_accuracy": x} if is_held_out else {})}
        for name, samples in judged.items() if classes_of(model) else ():
            read = names[judge.predict(samples, batch_size=256, verbose=0).argmax(axis=1)]
            metrics[name] = float(np.mean(read == real.labels))
    if features is not None or real.kind == "numbers":  # distances between pixels favour blur
        metrics |= steps.compare(x, fake, features)
        if is_held_out:
            others = in_memory(taught, seed, limit=len(x))
            floor = steps.compare(x, values_of(model, others), features)
            metrics |= {f"real_{name}": value for name, value in floor.items()}
    else:
        say("images without classes are compared with real ones only under --features")
    told = (real.labels,) if classes_of(model) else ()
    return metrics | steps.losses(model, *told, x)


def write(model: Any, asked: Any, in_full: bool, folder: RunFolder, options: Any) -> None:
    """Write a table or a grid of samples. `in_full` also gives each to standard output."""
    count, seed, size = options.count, options.seed, flags.inference_batch_size(options, 256)
    names, is_table = asked or classes_of(model), len(model.sample_shape) != 3
    if names:
        each = count or (1 if asked else 100 if is_table else 10)
        labels = np.repeat(names, each)
        samples = model.generate(labels, seed, batch_size=size)
    else:
        count = count or (1000 if is_table else 64)
        labels, samples = None, model.generate(count, seed, batch_size=size)
    if is_table:
        folder.write_text("samples.csv", text := as_csv(as_table(model, samples, labels)))
        print(text * in_full, end="")
        return
    with folder.writing("samples.png") as path:
        if names:
            shown = samples.reshape(len(names), each, *model.sample_shape)[:20, :10]
            tiles, columns = np.concatenate(shown), shown.shape[1]
            ka.plotting.image_grid(tiles, columns, row_labels=names[:20], path=path)
        else:
            ka.plotting.image_grid(samples[:100], path=path)
    if not names:
        with folder.writing("interpolation.png") as path:
            ends = model.sample_latents(12, seed).reshape(2, 6, -1)
            ka.plotting.latent_interpolation(model, *ends, path=path)
    if in_full:
        steps.write_images(samples, None, folder)


def as_table(model: Any, samples: np.ndarray, labels: Any = None) -> list[list[Any]]:
    """Give a header and rows, in the units of the table that the model learned."""
    rows = model.columns.restore(samples) if model.columns else samples.reshape(len(samples), -1)
    table = [model.columns.names if model.columns else [*range(1, rows.shape[1] + 1)]]
    table += [[np.format_float_positional(x, trim="-") for x in row] for row in rows]
    if labels is not None:
        name = (model.columns and model.columns.label) or "class"
        table = [[*row, label] for row, label in zip(table, [name, *labels], strict=True)]
    return table
