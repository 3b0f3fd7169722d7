"""What the recipes for GANs and VAEs share: their flags, their training and their measures."""

from collections.abc import Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from keras_attn_recipes._runner import flags, program
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.options import Training
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.recipe import Recipe
from keras_attn_recipes._runner.splits import rows_in_memory, sample_rows
from keras_attn_recipes._runner.training import logging_also, schedule

import keras
import numpy as np
from PIL import Image

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.distributing import outside
from keras_attn.errors import InputError, check_positive, check_rate

_OUTPUTS: tuple[str, ...] = ("samples.png", "samples.csv", "generated", "epochs")
_OUTPUTS += ("interpolation.png", "reconstructions.png", "reconstructions.csv")


@dataclass(frozen=True)
class GeneratingOptions(Training):
    data: str | None = None
    """Images (a folder, or MNIST's layout), a table, or tfds:NAME."""
    size: int = 64
    """Shrink images to at most this many pixels on a side."""
    mirror: bool = False
    """Flip half of the training images left to right."""
    encoding: str | None = None
    """Needed unless text files are UTF-8, UTF-16 or Windows-1252."""
    features: str | None = None
    """Compare samples in the features of this .keras file or keras-hub preset."""

    filters: int = 32
    """Width of the outermost convolutions. Dense networks are four times as wide."""
    least_batches: int = 500
    """The fewest batches in an epoch. Small data is repeated."""

    for_new_model = (*Training.for_new_model, "size", "filters", "latent_dim")

    def idle(self) -> flags.Idle:
        return super().idle() | flags.unless(self.is_scored, "nothing is scored", "features")

    def check(self) -> None:
        super().check()
        sizes = ("size", "filters", "least_batches", "count")
        check_positive(**{name: getattr(self, name, None) for name in sizes})


@dataclass(frozen=True)
class GANOptions(GeneratingOptions):
    loss: str = "non_saturating"
    """A registered GAN loss; see `keras-attn list`."""
    penalty: str = "auto"
    """A registered penalty, or none. By default, gradient_penalty under --loss wasserstein, and
    otherwise r1 where images are made from noise."""
    penalty_weight: float | None = None
    """Multiplies the penalty. By default its own, but r1 on images has 0.2 or less."""
    penalty_interval: int = 1
    """Apply the penalty on one step in so many, that many times as strongly."""
    discriminator_steps: int = 1
    """The discriminator's updates for each of the generator's."""
    average_decay: float = 0.995
    """The decay of the exponential moving average (EMA) of the generator's weights."""

    for_new_model = (*GeneratingOptions.for_new_model, "loss", "penalty", "penalty_weight")
    for_new_model += ("discriminator_steps", "average_decay", "augment", "packing")
    for_new_model += ("l1_weight", "feature_weight", "mismatch_weight", "penalty_interval")

    def check(self) -> None:
        super().check()
        check_positive(**self.pick("discriminator_steps", "penalty_interval"))
        check_rate(average_decay=self.average_decay)

    def model_arguments(self) -> Config:
        return self.pick("discriminator_steps", "average_decay", "seed")

    def make_penalty(self, own_weight: float | None, own: str = "r1") -> Any:
        """Return the flags' penalty: by default the recipe's `own`, if that has a weight."""
        usual = own if own_weight else None
        usual = "gradient_penalty" if self.loss == "wasserstein" else usual
        name = {"auto": usual, "none": None}.get(self.penalty, self.penalty)
        weight = self.penalty_weight
        if name is None:
            if weight is not None:
                raise InputError("--penalty-weight needs a penalty, such as --penalty r1.")
            return None
        weight = own_weight if weight is None and name == own else weight
        return ka.get("gan_penalty", name, **({} if weight is None else {"weight": weight}))


class EpochGrids(ka.callbacks.SampleGrid):
    """Draws the samples of each epoch into `epochs/` of a run's folder."""

    def __init__(self, run: RunFolder, conditions: Any) -> None:
        super().__init__(run.path / "epochs", conditions)
        self._run = run

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return self._run.writing(f"epochs/{name}")


class GeneratingRecipe(Recipe):
    outputs, inference_size, keeps_objective = _OUTPUTS, 256, True

    def held_count(self, distinct: int) -> int:
        return 0

    def prepare(self, examples: Any, split: str) -> Any:
        self.features  # noqa: B018 (a wrong --features is refused before training)
        return examples

    @cached_property
    def features(self) -> keras.Model | None:
        """The network in whose features samples are compared, on one device."""
        name = self.options.features
        if name and name.endswith(".keras"):
            return outside(program.load_model, Path(name), keras.Model)
        return outside(ka.networks.pretrained_features, name) if name else None

    def read_requests(self) -> list[str]:
        """Read a class or a sentence from each line of --input, and check that they are known."""
        source, encoding = self.options.input, self.options.encoding
        if not source:
            return []
        lines = [line.strip() for line in ka.data.read_lines(source, encoding) if line.strip()]
        if not lines:
            raise InputError(f"{source} is empty.")
        self.model.encode_conditions(lines)
        return lines

    def make_batches(self, samples: Any, conditions: Any, **kwargs: Any) -> ka.data.SampleBatches:
        sizes = self.options.pick("batch_size", "least_batches", "mirror", "seed")
        return ka.data.SampleBatches(samples, conditions, **sizes, **kwargs)

    def adam(self, steps: int, beta_1: float = 0.5) -> keras.Optimizer:
        return keras.optimizers.Adam(schedule(self.options.learning_rate, steps), beta_1, 0.99)

    def gan_optimizers(self, generator_steps: int, steps: int) -> list[keras.Optimizer]:
        return [self.adam(generator_steps), self.adam(steps)]

    def compile_gan(
        self,
        batches: Sized,
        penalty_weight: float | None = None,
        penalty: str = "r1",
        **kwargs: Any,
    ) -> None:
        options, steps = self.options, self.options.epochs * len(batches)
        if (ratio := self.model.discriminator_steps) > steps:
            raise InputError(
                f"--discriminator-steps is {ratio}, so the generator would "
                f"never be updated in the {steps:,} steps of this run."
            )
        optimizers = self.gan_optimizers(steps // ratio, steps)
        if self.model.compiled:  # by --init, and new optimizers alone leave its objective as it is
            self.model.compile(*optimizers)
        else:
            objective = options.loss, options.make_penalty(penalty_weight, penalty)
            kwargs |= options.pick("penalty_interval")
            self.model.compile(*optimizers, *objective, **kwargs)

    def fit_samples(self, batches: ka.data.SampleBatches, validation: Any, drawn: Any) -> None:
        """Train, and after each epoch draw samples of the conditions `drawn`."""
        shape = self.model.sample_shape
        what = "x".join(map(str, shape)) + (" numbers" if len(shape) == 1 else "")
        say(f"{len(batches.samples):,} examples of {what}, in epochs of {len(batches):,} batches")
        data = {"data": (batches.samples, batches.conditions), "validation": validation}
        callbacks = [EpochGrids(self.folder, drawn)] if len(shape) == 3 else []
        if self.options.patience:
            callbacks += self.rank_epochs(batches, validation)
        size = self.options.batch_size
        self.fit(batches, validation, data, callbacks=callbacks, validation_batch_size=size)

    def rank_epochs(self, batches: ka.data.SampleBatches, validation: Any) -> list[Any]:
        """Choose the `monitor` of --patience, and return any callbacks that it needs.

        A GAN's losses do not say how good it is, so its samples are compared with real ones.
        """
        if validation and len(validation[-1]) < 2:  # too few to measure a distance on
            validation = None
        model, prefix = self.model, "val_" if validation else ""
        is_gan = hasattr(model, "discriminator")
        if not is_gan or model.reconstruction_loss:
            self.monitor = (f"{prefix}reconstruction_loss" if is_gan else f"{prefix}loss",)
            return []
        *given, samples = validation or (batches.conditions, batches.samples)
        real, request = samples[rows_in_memory(samples, 0, 1000)], next(iter(given), None)
        if request is not None:
            request = np.asarray(request)[sample_rows(len(request), len(real), 0)]

        def distance() -> Config:
            fake = model.generate(len(real) if request is None else request, 0)
            found = ka.metrics.kernel_distance(*as_features(real, fake, self.features))
            return {self.monitor[0]: found}

        self.monitor = (f"{prefix}kernel_distance",)
        return [logging_also(distance)]

    def losses(self, *data: Any) -> dict[str, float]:
        if not self.model.compiled:
            return {}
        return self.model.evaluate(*data, batch_size=256, verbose=0, return_dict=True)

    def draw_grid(self, name: str, rows: Any, labels: Sequence[str]) -> None:
        """Draw rows of images, each with its label."""
        tiles = np.concatenate(rows)
        self.folder.draw(name, ka.plotting.image_grid, tiles, len(rows[0]), row_labels=labels)

    def write_images(self, images: np.ndarray, names: Sequence[Any] | None = None) -> None:
        """Write each image as `generated/NAME.png`, by default numbered, and print its path."""
        names = names or [f"{number + 1:05}" for number in range(len(images))]
        for image, name in zip(images, names, strict=True):
            pixels = (255 * image.clip(0, 1)).round().astype("uint8")
            with self.folder.writing(f"generated/{name}.png") as path:
                Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(path)
            print(self.folder.path / "generated" / f"{name}.png")


def compare(real: np.ndarray, fake: np.ndarray, features: Any = None) -> dict[str, float]:
    """Return the distances between two sets, if they are large enough to have any."""
    if min(len(real), len(fake)) < 4:
        return {}
    real, fake = as_features(real, fake, features)
    return {
        "frechet_distance": ka.metrics.frechet_distance(real, fake),
        "kernel_distance": ka.metrics.kernel_distance(real, fake),
        **ka.metrics.precision_recall(real, fake)._asdict(),
    }


def as_features(real: np.ndarray, fake: np.ndarray, features: Any) -> tuple[np.ndarray, np.ndarray]:
    if features is not None:
        if real.shape[3:] == (1,) and features.input_shape[-1] == 3:
            real, fake = (np.repeat(images, 3, axis=-1) for images in (real, fake))
        try:
            real, fake = (features.predict(x, batch_size=64, verbose=0) for x in (real, fake))
        except ValueError as error:
            raise InputError(f"--features cannot take samples of {real.shape[1:]}.") from error
    return real, fake
