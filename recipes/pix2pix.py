"""Learn to turn one kind of image into another, or do so with a saved model."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from keras_attn_recipes import _onednn  # noqa: F401
from keras_attn_recipes._runner import flags, say
from keras_attn_recipes._runner.generating import GeneratingRecipe
from keras_attn_recipes._runner.generating_options import GANOptions
from keras_attn_recipes._runner.splits import rows_in_memory

import numpy as np

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.io.images import find_images, read_opacity
from keras_attn.data.io.splits import split_folder
from keras_attn.data.io.tfds import is_tfds
from keras_attn.data.readers.image_pairs import ImagePairs
from keras_attn.errors import InputError
from keras_attn.image_tasks import Colorize, ImageTask, Inpaint, Upscale

_SHOWN = 6


@dataclass(frozen=True)
class Options(GANOptions):
    """Train pix2pix on pairs of images that line up, or on photos alone, or use a saved model."""

    data: tuple[str, ...] = ()  # type: ignore[assignment]
    """A folder of pictures with the image to make on the left and its condition on the right; or
    a folder of conditions and a folder of images, matched by name; or tfds:NAME. Under --task,
    one folder of photos. Folders inside named train, val and test are the splits."""
    validation: tuple[str, ...] = ()  # type: ignore[assignment]
    test: tuple[str, ...] = ()  # type: ignore[assignment]
    task: Literal["pairs", "colorize", "inpaint", "upscale"] = "pairs"
    """All but pairs make their conditions from the photos."""
    scale: int = 2
    """How many times upscale enlarges each side."""
    reverse: bool = False
    """Swap the conditions and the images to make."""
    input: Path | None = None
    """An image of any size to translate, or a folder of them. To inpaint one, make the part to
    fill in transparent."""
    l1_weight: float = 10.0
    """Multiplies the mean absolute error, of pixels from 0 to 1."""
    feature_weight: float = 10.0
    """Multiplies the feature matching loss."""
    jitter: float = 0.2
    """Stretch each training pair by up to this share, and crop it at random."""
    size: int = 128
    mirror: bool = True
    batch_size: int = 2
    epochs: int = 20
    learning_rate: float = 0.0008

    with_model = ("reverse", "features", "batch_size")

    def idle(self) -> flags.Idle:
        idle = flags.unless(self.task == "upscale", "--task is not upscale", "scale")
        idle |= super().idle() | {"encoding": "pix2pix reads no text"}
        return idle | flags.unless(self.reads_examples, "no pairs are read", "reverse")

    def check(self) -> None:
        super().check()
        self.require_work(
            "translate", data="pairs of images such as the facades of the pix2pix paper"
        )

    def image_task(self) -> ImageTask | None:
        if self.task == "upscale":
            return Upscale(self.scale)
        return {"pairs": None, "colorize": Colorize(), "inpaint": Inpaint()}[self.task]


class Pix2Pix(GeneratingRecipe):
    name, model_class, outputs = "pix2pix", ka.CGAN, (*GeneratingRecipe.outputs, "inputs.png")
    inference_size, most_held_out = 16, 100
    projected_defaults: ClassVar[Config] = {"loss": "hinge", "epochs": 10, "average_decay": 0.99}
    projected_defaults |= {"l1_weight": 5.0, "feature_weight": 2.0}
    projection: ClassVar[Config] = {}
    options: Options

    @property
    def task(self) -> ImageTask | None:
        """Under a task, the conditions that are read are the photos, until they are degraded."""
        return self.model.image_task if self.model else self.options.image_task()

    def check_model(self) -> None:
        if len(self.model.condition_shape) != 3:
            raise InputError(f"{self.options.saved} was not trained with images as its condition.")

    def source(self, split: str) -> tuple[str, ...]:
        data = self.options.data
        has_split = all(split_folder(source, split) for source in data)
        return getattr(self.options, split) or (data if has_split else ())

    def read(self, sources: tuple[str, ...], split: str) -> ImagePairs:
        if self.task:
            return self.read_photos(sources, split)
        shared: Config = {"on_unreadable": self.skip_photo, "schema": self.schema, "stream": True}
        read = partial(ka.data.read_image_pairs, *sources, reverse=self.options.reverse, **shared)
        if self.model:
            shapes = self.model.condition_shape, self.model.sample_shape
            return read(split=split, longest=max(shapes[1][:2]), shapes=shapes)
        data = read(longest=self.options.size)
        if len(sources) == 1 and not is_tfds(sources[0]):
            say(f"taking each picture of {sources[0]} as two halves; photos need a --task")
        return data

    def read_photos(self, sources: tuple[str, ...], split: str) -> ImagePairs:
        reason = "the task makes its own conditions"
        flags.refuse_idle(self.given, {"reverse": reason})
        if len(sources) != 1:
            raise InputError(f"Give one folder of photos, because {reason}. Received: {sources}")
        reader = ka.data.Reader(kind="images", longest=self.options.size, stream=True)
        reader = replace(reader, image_shape=self.model.sample_shape if self.model else None)
        photos = replace(reader, on_unreadable=self.skip_photo, schema=self.schema)(
            sources[0], split
        )
        return ImagePairs(photos.values, photos.values)

    def read_inputs(self) -> dict[Path, Path] | None:
        """Find the images, and name each result after its file."""
        if not (path := self.options.input):
            return None
        files = find_images(path)
        names = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
        stems = Counter(name.with_suffix("") for name in names)
        names = [x.with_suffix("") if stems[x.with_suffix("")] == 1 else x for x in names]
        self.schema.peak(files)
        self.model.schema = self.schema  # by which `translate_image` reads images of floats
        readable = ka.data.store_images(files, (1, 1, 1), on_unreadable=self.skip_photo).origins
        found = {files[row]: names[row] for row in readable}
        return self.with_holes(found) if isinstance(self.task, Inpaint) else found

    def with_holes(self, inputs: dict[Path, Path]) -> dict[Path, Path]:
        """Skip the images that have nothing to fill in."""
        found = {file: name for file, name in inputs.items() if read_opacity(file).min() < 1}
        if not found:
            where = self.options.input
            raise InputError(f"{where} has no transparent pixels. Erase the part to fill in.")
        for file in (file for file in inputs if file not in found):
            say(f"skipping {file}, which has no transparent pixels to fill in")
        return found

    def held_count(self, distinct: int) -> int:
        return min(self.most_held_out, distinct // 10) if self.task else 0

    def keys(self, data: ImagePairs) -> range:
        return range(len(data.samples))

    def take(self, data: ImagePairs, rows: np.ndarray) -> ImagePairs:
        return ImagePairs(data.conditions.take(rows, axis=0), data.samples.take(rows, axis=0))

    def build(self, data: ImagePairs) -> ka.CGAN:
        filters, task = self.options.filters, self.task
        source, target = self.conditions(data.conditions[:1]).shape[1:], data.samples.shape[1:]
        is_new = self.schema.version > 1  # a run of version 0.1.0 resumes with its own network
        generator = ka.networks.unet(
            source, target[-1], filters=filters, full_resolution=is_new, residual=bool(task)
        )
        depth = 3 if max(target[:2]) > 64 else 2  # so that a patch is only a part of the image
        plain = ka.networks.patch_gan(target, source[-1], filters=filters, depth=depth)
        discriminator = self.choose_discriminator(plain)
        return ka.CGAN(
            generator, discriminator, None, image_task=task, **self.options.model_arguments()
        )

    def train(self, training: ImagePairs, validation: ImagePairs | None) -> None:
        options, task = self.options, self.task
        conditions = None if task else training.conditions
        batches = self.make_batches(training.samples, conditions, jitter=options.jitter, task=task)
        l1: Config = {"reconstruction_loss": "mae", "reconstruction_weight": options.l1_weight}
        self.compile_gan(batches, feature_weight=options.feature_weight, **l1)
        held = validation and self.in_memory(validation)
        self.fit_samples(batches, held, self.conditions((validation or training).conditions[:16]))

    def training_pairs(self, batches: ka.data.SampleBatches) -> tuple[np.ndarray, np.ndarray]:
        return self.in_memory(self.training)

    def evaluate(self, data: ImagePairs) -> Config:
        conditions, real = self.in_memory(data)
        fake = self.model.generate(conditions, self.options.seed, batch_size=self.inference_size)
        shown = conditions[..., :-1] if isinstance(self.task, Inpaint) else conditions
        self.draw({"condition": shown, "generated": fake, "real": real}, "samples.png")
        others = self.other_samples(data, lambda own: own.samples, len(real))
        distances = self.compared(real, fake, others)
        return {"mean_absolute_error": float(np.abs(fake - real).mean()), **distances}

    def predict(self, inputs: dict[Path, Path]) -> None:
        shape = (*self.model.sample_shape[:2], 3)
        results: list[np.ndarray] = []
        for file, name in inputs.items():
            result = self.model.translate_image(file, self.options.seed)
            self.write_images([result], [name])
            if len(results) < _SHOWN:
                results.append(ka.data.store_images([result], shape)[0])
        given = ka.data.store_images([*inputs][:_SHOWN], shape, peak=self.schema.image_peak)
        picture = "inputs.png" if self.options.is_scored else "samples.png"
        self.draw({"condition": given[:], "generated": np.stack(results)}, picture)

    def conditions(self, images: np.ndarray) -> np.ndarray:
        return self.task.degrade(images) if self.task else images

    def in_memory(self, data: ImagePairs) -> tuple[np.ndarray, np.ndarray]:
        rows = rows_in_memory(data.samples, self.options.seed)
        return self.conditions(data.conditions[rows]), data.samples[rows]

    def draw(self, rows: dict[str, np.ndarray], name: str) -> None:
        tiles = [np.broadcast_to(x[:_SHOWN], (*x[:_SHOWN].shape[:3], 3)) for x in rows.values()]
        self.draw_grid(name, tiles, list(rows))


main = Pix2Pix.main

if __name__ == "__main__":
    main()
