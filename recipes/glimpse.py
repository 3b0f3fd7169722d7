"""Learn to classify images from a few glimpses, or classify with a saved model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from keras_attn_recipes._runner import Recipe, Training, flags, say, schedule
from keras_attn_recipes._runner.splits import rows_in_memory, sample_rows

import keras
import numpy as np

import keras_attn as ka
from keras_attn._core.types import FilePath
from keras_attn.data.io.image_store import Images
from keras_attn.data.io.table_files import as_csv
from keras_attn.errors import InputError, check_positive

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
    """The standard deviation of a move in training, where the image spans -1 to 1."""
    paths: int = 1
    """Above 1, classify by the mean of so many drawn paths."""
    epochs: int = 30
    """Passes over the data. By default there are more of small data."""
    batch_size: int = 256
    """Examples in a batch. By default there are fewer of small data."""
    learning_rate: float = 0.003

    with_model = ("task", "image_size", "paths", "batch_size")
    for_new_model = (
        *Training.for_new_model,
        "canvas",
        "glimpses",
        "size",
        "scales",
        "units",
        "reward",
        "sigma",
    )

    def idle(self) -> flags.Idle:
        is_plain = self.task == "plain"
        reads_images = not is_plain if self.saved else self.data
        return {
            **flags.unless(not is_plain, "--task is plain", "canvas"),
            **flags.unless(is_plain, f"--task {self.task} places the images itself", "shift"),
            **flags.unless(reads_images, "the images' size is fixed already", "image_size"),
            **flags.unless(self.is_scored, "--input is classified as it is", "task"),
            **super().idle(),
        }

    def check(self) -> None:
        super().check()
        check_positive(paths=self.paths, canvas=self.canvas, image_size=self.image_size)
        self.require_work("classify")


class Glimpse(Recipe):
    name, model_class, outputs = "glimpse", ka.RecurrentAttentionModel, ("glimpses.png",)
    monitor, curves = ("val_accuracy", "val_loss"), ("accuracy",)
    inference_size, most_held_out = 256, 3000
    options: Options

    def check_model(self) -> None:
        self.options = replace(self.options, canvas=self.model.image_shape[0])
        self.classes = self.model.classes or [*map(str, range(self.model.num_classes))]
        self.image_shape = self.model.image_shape if self.options.task == "plain" else None

    def reader(self, **sizes: Any) -> ka.data.Reader:
        shared: dict[str, Any] = {"on_unreadable": self.skip_photo, "schema": self.schema}
        return ka.data.Reader(kind="images", stream=True, **shared, **sizes)

    def read(self, source: FilePath | None, split: str) -> ka.data.Examples:
        longest = self.options.image_size
        if split != "train":
            return self.reader(longest=longest, image_shape=self.image_shape)(str(source), split)
        reader = self.reader(longest=longest, image_shape=self.model and self.image_shape)
        data = reader(source) if source else ka.data.read_small_digits()
        if self.options.init:
            self.classes = [*dict.fromkeys([*self.classes, *data.class_names])]
            self.image_shape = data.values.shape[1:]
            if (shape := self.scenes(data.values[:1]).shape[1:]) != tuple(self.model.image_shape):
                raise InputError(
                    f"{self.options.init} takes images of {self.model.image_shape}, not {shape}."
                )
            return data
        self.classes, self.image_shape = data.class_names, data.values.shape[1:]
        self.say_notes(data)
        canvas = self.options.canvas or round(max(self.image_shape[:2]) * 60 / 28)
        self.options = replace(self.options, canvas=canvas)
        return data

    def read_inputs(self) -> ka.data.Examples | None:
        reader = self.reader(image_shape=self.model.image_shape)
        return reader(self.options.input, "test") if self.options.input else None

    def prepare(self, data: ka.data.Examples, split: str) -> Labelled | ka.data.Examples:
        """Number the classes. Training places its images anew in each epoch, and the rest once."""
        if split == "input":
            return data
        numbers = {name: number for number, name in enumerate(self.classes)}
        if data.labels is None or None in (labels := data.labels.tolist()):
            raise InputError(f"{data.table.source} has images with no class. Give each a folder.")
        if new := sorted({*labels} - {*numbers}):
            raise InputError(
                f"{data.table.source} has the class {new[0]!r}, which the model has not."
            )
        images = data.values if split == "train" else self.scenes(data.values)
        return images, np.array([numbers[name] for name in labels], "int32")

    def build(self, data: ka.data.Examples) -> ka.RecurrentAttentionModel:
        options = self.options
        if len(classes := self.classes) < 2:
            raise InputError(
                f"{options.data} has no classes to tell apart. Give a folder for each."
            )
        side = max(data.values.shape[1:3])
        if side > (self.placing[0] or side):
            raise InputError(
                f"The images have {side} pixels. Raise --canvas or lower --image-size."
            )
        shape = self.scenes(data.values[:1]).shape
        is_large = max(shape[1:3]) > 32
        model = ka.RecurrentAttentionModel(
            len(classes),
            options.glimpses,
            (12 if is_large else 8) if options.size is None else options.size,
            (3 if is_large else 2) if options.scales is None else options.scales,
            options.reward,
            expected_reward=True,
            classes=classes,
            **options.pick("units", "sigma", "seed"),
        )
        model.build((None, *shape[1:]))
        return model

    def additions(self, data: ka.data.Examples) -> dict[str, Any]:
        is_unchanged = len(self.classes) == self.model.num_classes
        return {} if is_unchanged else {"classes": self.classes}

    def train(self, training: Labelled, validation: Labelled) -> None:
        self.adapt_to_small_data(len(training[0]), updates=3000)
        options = self.options
        batches = self.make_batches(training)
        rate = schedule(options.learning_rate, options.epochs * len(batches), decay=1)
        # XLA is twice as fast here, even on a CPU.
        self.model.compile(make_optimizer(rate), jit_compile=ka.backend.HAS_XLA)
        say(f"{len(training[0]):,} images to train on, {len(validation[0]):,} to validate on")
        rows = rows_in_memory(validation[0], options.seed)
        held = validation[0][rows], validation[1][rows]
        data = {"data": training, "validation": validation}
        self.fit(batches, held, data, validation_batch_size=options.batch_size)

    def evaluate(self, examples: Labelled) -> dict[str, float]:
        images, labels = examples
        if not self.options.input:
            self.draw(images, np.take(self.classes, labels))
        return {"accuracy": float((self.classify(images).argmax(axis=1) == labels).mean())}

    def predict(self, inputs: ka.data.Examples) -> None:
        found, files = self.classify(inputs.values), inputs.table.texts(0)
        rows = zip(files, np.take(self.classes, found.argmax(1)), found.max(1), strict=True)
        cells = [(file, name, f"{share:.4f}") for file, name, share in rows]
        print(as_csv([("image", "class", "probability"), *cells]), end="")
        self.draw(inputs.values, files)

    @property
    def placing(self) -> tuple[int | None, int]:
        """The canvas's side, if there is one, and the pieces of clutter."""
        task = self.options.task
        return None if task == "plain" else self.options.canvas, 4 if task == "cluttered" else 0

    def make_batches(self, data: Labelled) -> ka.data.SceneBatches:
        options = self.options
        shift = min(data[0].shape[1:3]) // 14 if options.shift is None else options.shift
        size, seed = options.batch_size, options.seed
        return ka.data.SceneBatches(*data, size, *self.placing, shift=shift, seed=seed)

    def scenes(self, images: Images) -> Images:
        side, pieces = self.placing
        return ka.data.scatter(images[:], side, pieces, seed=0) if side else images

    def classify(self, images: Images) -> np.ndarray:
        paths, seed = self.options.paths, self.options.seed
        run = partial(self.model.predict, verbose=0)
        if paths > 1:
            run = partial(self.model.average_paths, paths=paths, seed=seed)
        size = len(rows_in_memory(images, seed))
        parts = (images[start : start + size] for start in range(0, len(images), size))
        return np.concatenate([run(part, batch_size=self.inference_size) for part in parts])

    def draw(self, images: Images, labels: Any) -> None:
        rows = sample_rows(len(images), 6, self.options.seed)
        names = [labels[row] for row in rows]
        self.folder.draw("glimpses.png", ka.plotting.glimpse_paths, self.model, images[rows], names)


def make_optimizer(learning_rate: Any) -> keras.Optimizer:
    return keras.optimizers.AdamW(learning_rate, weight_decay=0.05)


main = Glimpse.main

if __name__ == "__main__":
    main()
