"""Learn to turn one kind of image into another, or do so with a saved model."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keras_attn_recipes._runner import flags, say
from keras_attn_recipes._runner.generating import GeneratingRecipe
from keras_attn_recipes._runner.generating_options import GANOptions
from keras_attn_recipes._runner.splits import rows_in_memory

import numpy as np

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.data.io.image_store import Images
from keras_attn.data.io.images import find_images
from keras_attn.data.io.splits import split_folder
from keras_attn.data.io.tfds import is_tfds
from keras_attn.data.readers.image_pairs import ImagePairs
from keras_attn.errors import InputError


@dataclass(frozen=True)
class Options(GANOptions):
    """Train pix2pix on pairs of images that line up, or use a saved model."""

    data: tuple[str, ...] = ()  # type: ignore[assignment]
    """A folder of pictures with the image to make on the left and its condition on the right; or
    a folder of conditions and a folder of images, matched by name; or tfds:NAME. Folders inside
    named train, val and test are the splits."""
    validation: tuple[str, ...] = ()  # type: ignore[assignment]
    test: tuple[str, ...] = ()  # type: ignore[assignment]
    reverse: bool = False
    """Swap the conditions and the images to make."""
    input: Path | None = None
    """A condition to turn into an image, or a folder of them."""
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
        idle = super().idle() | {"encoding": "pix2pix reads no text"}
        return idle | flags.unless(self.reads_examples, "no pairs are read", "reverse")

    def check(self) -> None:
        super().check()
        self.require_work("turn", data="pairs of images such as the facades of the pix2pix paper")


class Pix2Pix(GeneratingRecipe):
    name, model_class, outputs = "pix2pix", ka.CGAN, (*GeneratingRecipe.outputs, "inputs.png")
    inference_size = 16
    options: Options

    def check_model(self) -> None:
        if len(self.model.condition_shape) != 3:
            raise InputError(f"{self.options.saved} was not trained with images as its condition.")

    def source(self, split: str) -> tuple[str, ...]:
        data = self.options.data
        has_split = all(split_folder(source, split) for source in data)
        return getattr(self.options, split) or (data if has_split else ())

    def read(self, sources: tuple[str, ...], split: str) -> ImagePairs:
        shared: Config = {"on_unreadable": self.skip_photo, "schema": self.schema, "stream": True}
        read = partial(ka.data.read_image_pairs, *sources, reverse=self.options.reverse, **shared)
        if self.model:
            shapes = self.model.condition_shape, self.model.sample_shape
            return read(split=split, longest=max(shapes[1][:2]), shapes=shapes)
        data = read(longest=self.options.size)
        if len(sources) == 1 and not is_tfds(sources[0]):
            say(f"taking each picture of {sources[0]} as two halves, side by side")
        return data

    def read_inputs(self) -> tuple[Images, list[Path]] | None:
        """Read the conditions, and name each result after its file."""
        if not (path := self.options.input):
            return None
        files = find_images(path)
        names = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
        stems = Counter(name.with_suffix("") for name in names)
        names = [x.with_suffix("") if stems[x.with_suffix("")] == 1 else x for x in names]
        images = ka.data.store_images(
            files,
            self.model.condition_shape,
            on_unreadable=self.skip_photo,
            peak=self.schema.peak(files),
        )
        return images, [names[row] for row in images.origins]

    def keys(self, data: ImagePairs) -> range:
        return range(len(data.samples))

    def take(self, data: ImagePairs, rows: np.ndarray) -> ImagePairs:
        return ImagePairs(data.conditions.take(rows, axis=0), data.samples.take(rows, axis=0))

    def build(self, data: ImagePairs) -> ka.CGAN:
        filters = self.options.filters
        source, target = data.conditions.shape[1:], data.samples.shape[1:]
        generator = ka.networks.unet(source, target[-1], filters=filters)
        depth = 3 if max(target[:2]) > 64 else 2  # so that a patch is only a part of the image
        discriminator = ka.networks.patch_gan(target, source[-1], filters=filters, depth=depth)
        discriminator = self.choose_discriminator(discriminator, None, is_usual=False)
        return ka.CGAN(generator, discriminator, None, **self.options.model_arguments())

    def train(self, training: ImagePairs, validation: ImagePairs | None) -> None:
        options = self.options
        batches = self.make_batches(training.samples, training.conditions, jitter=options.jitter)
        l1: Config = {"reconstruction_loss": "mae", "reconstruction_weight": options.l1_weight}
        self.compile_gan(batches, feature_weight=options.feature_weight, **l1)
        held = validation and self.in_memory(validation)
        self.fit_samples(batches, held, (validation or training).conditions[:16])

    def evaluate(self, data: ImagePairs) -> Config:
        conditions, real = self.in_memory(data)
        fake = self.model.generate(conditions, self.options.seed, batch_size=self.inference_size)
        self.draw({"condition": conditions, "generated": fake, "real": real}, "samples.png")
        is_held_out = self.training is not None and self.training is not data
        others = self.in_memory(self.training)[1][: len(real)] if is_held_out else None
        distances = self.compared(real, fake, others)
        return {"mean_absolute_error": float(np.abs(fake - real).mean()), **distances}

    def predict(self, inputs: tuple[Images, list[Path]]) -> None:
        (images, names), size = inputs, self.inference_size
        picture = "inputs.png" if self.options.is_scored else "samples.png"
        for start in range(0, len(images), size):
            conditions = images[start : start + size]
            fake = self.model.generate(conditions, self.options.seed)
            self.write_images(fake, names[start : start + size])
            if start == 0:
                self.draw({"condition": conditions, "generated": fake}, picture)

    def in_memory(self, data: ImagePairs) -> tuple[np.ndarray, np.ndarray]:
        rows = rows_in_memory(data.samples, self.options.seed)
        return data.conditions[rows], data.samples[rows]

    def draw(self, rows: dict[str, np.ndarray], name: str) -> None:
        tiles = [np.broadcast_to(x[:6], (*x[:6].shape[:3], 3)) for x in rows.values()]
        self.draw_grid(name, tiles, list(rows))


main = Pix2Pix.main

if __name__ == "__main__":
    main()
