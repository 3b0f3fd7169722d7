"""Learn to classify images from a few glimpses, or classify with a saved model."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from keras_attn_recipes import flags, program
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.options import Training
from keras_attn_recipes.program import say
from keras_attn_recipes.training import (
    Record,
    begin,
    chosen_rows,
    report,
    rows_in_memory,
    settings_of,
    sized_for,
)

import keras
import numpy as np

import keras_attn as ka
from keras_attn.data.io.image_store import Images
from keras_attn.data.io.splits import find_split
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import check_positive

Labelled = tuple[Images, np.ndarray]


@dataclass(frozen=True)
class Options(Training):
    """Train a recurrent attention model on labelled images, or classify with a saved one.

    With no --data it learns scikit-learn's small digits.
    """

    data: str | None = None
    """A folder in MNIST's layout, a folder with one for each class, or tfds:NAME."""
    input: str | None = None
    """A file or a folder of images to classify. Each is scaled and cropped to the model's shape."""
    task: Literal["plain", "translated", "cluttered"] = "plain"
    """Leave each image as it is, put it anywhere on a larger canvas, or add clutter too."""
    canvas: int | None = None
    """The canvas's side. By default 60 for images of 28 pixels, and in proportion for others."""
    shift: int | None = None
    """Move plain training images by up to so many pixels. By default a 14th of their side."""
    image_size: int = 64
    """The most pixels on a side. All images are scaled and cropped to the commonest shape."""
    glimpses: int = 6
    """How many it takes of each image."""
    size: int | None = None
    """The side of a glimpse's sharp centre. By default 8, and 12 in images over 32 pixels wide."""
    scales: int | None = None
    """A glimpse's squares, each twice as wide as the last. By default 2, and 3 over 32 pixels."""
    units: int = 256
    """Width of the glimpse network and of the core."""
    reward: Literal["final", "every_step"] = "every_step"
    """Which glimpses' answers are trained and rewarded."""
    sigma: float = 0.1
    """The spread of a move in training, where the image spans -1 to 1."""
    paths: int = 1
    """Above 1, classify by the mean of so many drawn paths."""
    epochs: int = 30
    """Passes over the data. By default there are more of small data."""
    batch_size: int = 256
    """Examples in a batch. By default there are fewer of small data."""
    learning_rate: float = 0.003

    with_model = ("task", "image_size", "paths", "batch_size")

    def idle(self) -> flags.Idle:
        is_plain, is_scored = self.task == "plain", not self.model or self.test or self.validation
        reads_images = self.data or (self.model and not is_plain)
        return {
            **flags.unless(not is_plain, "--task is plain", "canvas"),
            **flags.unless(is_plain, f"--task {self.task} places the images itself", "shift"),
            **flags.unless(reads_images, "the images' size is fixed already", "image_size"),
            **flags.unless(is_scored, "--input is classified as it is", "task"),
            **super().idle(),
        }


def main() -> None:
    program.run(glimpse, Options)


def glimpse(options: Options) -> None:
    folder = begin("glimpse", options, ("glimpses.png",))
    check_positive(paths=options.paths, canvas=options.canvas, image_size=options.image_size)
    skipped, data = [], None

    def skip(problem: str) -> None:
        say(f"skipping a photo: {problem}")
        skipped.append(problem)

    reader = ka.data.Reader(
        kind="images", longest=options.image_size, on_unreadable=skip, stream=True
    )
    if options.model:
        model = program.load_model(options.model, ka.RecurrentAttentionModel)
        if not (options.input or options.test or options.validation):
            raise ka.InputError("--model needs --input to classify, or --test to be scored on.")
        options = replace(options, canvas=model.image_shape[0])
    else:
        data = reader(options.data) if options.data else ka.data.read_small_digits()
        side = round(max(data.values.shape[1:3]) * 60 / 28)
        options = replace(options, canvas=options.canvas or side)
        model = build(data, options)
    whole = replace(reader, image_shape=model.image_shape, longest=None)
    if options.task == "plain":
        reader = whole
    elif data:
        reader = replace(reader, image_shape=data.values.shape[1:])
    test, validation = (
        scenes(labelled(reader(source, split), model), options)
        if (source := given or find_split(options.data, split))
        else None
        for given, split in ((options.test, "test"), (options.validation, "validation"))
    )
    inputs = whole(options.input, "test") if options.input else None

    if data:
        training, held = split(labelled(data, model), validation is None, options)
        validation = validation or scenes(held, options)
        model = train(model, training, validation, folder, options)
    if scored := test or validation:
        accuracy = (classify(model, scored[0], options).argmax(axis=1) == scored[1]).mean()
        report({"accuracy": float(accuracy)}, folder, inputs is not None)
        shown = scored[0], [names_of(model)[label] for label in scored[1]]
    if inputs:
        found, files = classify(model, inputs.values, options), inputs.table.texts(0)
        rows = zip(files, np.take(names_of(model), found.argmax(1)), found.max(1), strict=True)
        cells = [(file, name, f"{share:.4f}") for file, name, share in rows]
        print(as_csv([("image", "class", "probability"), *cells]), end="")
        shown = inputs.values, files
    with folder.writing("glimpses.png") as path:
        some = chosen_rows(len(shown[0]), 6, options.seed)
        ka.plotting.glimpse_paths(model, shown[0][some], np.take(shown[1], some), path=path)
    say(f"wrote {folder.path}")
    program.count_skipped(skipped)


def names_of(model: ka.RecurrentAttentionModel) -> list[str]:
    return model.classes or [*map(str, range(model.num_classes))]


def build(data: ka.data.Examples, options: Options) -> ka.RecurrentAttentionModel:
    if len(classes := data.class_names) < 2:
        raise ka.InputError(f"{options.data} has no classes to tell apart. Give a folder for each.")
    side = max(data.values.shape[1:3])
    if side > (placing(options)[0] or side):
        raise ka.InputError(f"The images have {side} pixels. Raise --canvas or lower --image-size.")
    shape = scenes((data.values[:1], np.zeros(1)), options)[0].shape
    is_large = max(shape[1:3]) > 32
    model = ka.RecurrentAttentionModel(
        len(classes),
        options.glimpses,
        (12 if is_large else 8) if options.size is None else options.size,
        (3 if is_large else 2) if options.scales is None else options.scales,
        options.reward,
        units=options.units,
        sigma=options.sigma,
        expected_reward=True,
        classes=classes,
        seed=options.seed,
    )
    model.build((None, *shape[1:]))
    return model


def labelled(data: ka.data.Examples, model: ka.RecurrentAttentionModel) -> Labelled:
    numbers = {name: number for number, name in enumerate(names_of(model))}
    if data.labels is None or None in (labels := data.labels.tolist()):
        raise ka.InputError(f"{data.table.source} has images with no class. Give each a folder.")
    for name in sorted({*labels} - {*numbers}):
        raise ka.InputError(f"{data.table.source} has the class {name!r}, which the model has not.")
    return data.values, np.array([numbers[name] for name in labels], "int32")


def split(data: Labelled, holds_out: bool, options: Options) -> tuple[Labelled, Labelled]:
    """Give the images to train on, and a tenth, but at most 3,000, to validate on."""
    order = np.random.default_rng(options.seed).permutation(len(data[0]))
    count = holds_out * min(3000, max(1, min(len(order), options.limit or len(order)) // 10))
    kept, held = order[count:][: options.limit], order[:count]
    training, validation = ((data[0].take(x, axis=0), data[1][x]) for x in (kept, held))
    return training, validation


def placing(options: Options) -> tuple[int | None, int]:
    """Give the canvas's side, if there is one, and the pieces of clutter."""
    return None if options.task == "plain" else options.canvas, 4 * (options.task == "cluttered")


def scenes(data: Labelled, options: Options) -> Labelled:
    side, pieces = placing(options)
    return (ka.data.scatter(data[0][:], side, pieces, seed=0), data[1]) if side else data


def make_batches(data: Labelled, options: Options) -> ka.data.SceneBatches:
    shift = min(data[0].shape[1:3]) // 14 if options.shift is None else options.shift
    return ka.data.SceneBatches(
        *data, options.batch_size, *placing(options), shift=shift, seed=options.seed
    )


def make_optimizer(rate: Any) -> keras.Optimizer:
    return keras.optimizers.AdamW(rate, weight_decay=0.05)


def train(
    model: keras.Model, data: Labelled, validation: Labelled, folder: RunFolder, options: Options
) -> keras.Model:
    options = sized_for(options, len(data[0]), folder, updates=3000)
    batches = make_batches(data, options)
    total = options.epochs * len(batches)
    rate = ka.schedules.Trapezoid(options.learning_rate, total, 1 + total // 100, total)
    model.compile(make_optimizer(rate), jit_compile=ka.backend.HAS_XLA)  # twice as fast on a CPU
    folder.keep_settings(settings_of(options, data=data, validation=validation))
    say(f"{len(data[0]):,} images of {len(model.classes)} classes")
    record = Record(folder, lambda row: (row["val_accuracy"], -row["val_loss"]))
    rows = rows_in_memory(validation[0], options.seed)
    held = validation[0][rows], validation[1][rows]
    record.fit(model, batches, held, options.epochs, validation_batch_size=options.batch_size)
    record.draw("accuracy")
    return record.best_model(model)


def classify(model: ka.RecurrentAttentionModel, images: Images, options: Options) -> np.ndarray:
    batch_size = flags.inference_batch_size(options, 256)

    def run(some: np.ndarray) -> np.ndarray:
        if options.paths > 1:
            return model.average_paths(
                some, options.paths, seed=options.seed, batch_size=batch_size
            )
        return model.predict(some, batch_size=batch_size, verbose=0)

    size = len(rows_in_memory(images, options.seed))
    return np.concatenate([run(images[at : at + size]) for at in range(0, len(images), size)])


if __name__ == "__main__":
    main()
