"""What the recipes for GANs and VAEs share: their training, their features and their files."""

from collections.abc import Callable, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from keras_attn_recipes._runner import flags, program
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.program import say
from keras_attn_recipes._runner.recipe import Recipe
from keras_attn_recipes._runner.sample_measures import compare_sets, is_photo, taking_samples
from keras_attn_recipes._runner.splits import rows_in_memory, sample_rows
from keras_attn_recipes._runner.training import schedule

import keras
import numpy as np
from PIL import Image

import keras_attn as ka
from keras_attn._core.types import Config
from keras_attn.distributing import outside
from keras_attn.errors import InputError
from keras_attn.networks.features import DINOV2

_OUTPUTS: tuple[str, ...] = ("samples.png", "samples.csv", "generated", "epochs")
_OUTPUTS += ("interpolation.png", "reconstructions.png", "reconstructions.csv")
_OUTPUTS += ("interpolation.gif", "neighbors.png", "latents.npy")
_MOST_TRACKED = 500


class EpochGrids(ka.callbacks.SampleGrid):
    """Draws the samples of each epoch into `epochs/` of a run's folder."""

    def __init__(self, run: RunFolder, conditions: Any) -> None:
        super().__init__(run.path / "epochs", conditions)
        self._run = run

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return self._run.writing(f"epochs/{name}")


class GeneratingRecipe(Recipe):
    options: Any
    outputs, inference_size, keeps_objective = _OUTPUTS, 256, True
    projected_defaults: ClassVar[Config] = {"loss": "hinge", "batch_size": 8, "learning_rate": 7e-4}
    projected_defaults |= {"epochs": 8}
    # From noise, objects take shape only if the backbone can recognize them and has its say.
    projection: ClassVar[Config] = {"least_size": 128, "separate_stages": True}

    images_written = 0  # by `reply`

    def held_count(self, distinct: int) -> int:
        return 0

    def prepare(self, examples: Any, split: str) -> Any:
        if self.options.is_scored:
            self.features  # noqa: B018 (a wrong --features is refused before training)
        return examples

    @cached_property
    def features(self) -> keras.Model | None:
        """The network in whose features samples are compared, on one device."""
        name = self.options.features
        if name is None and is_photo(self.model.sample_shape) and self._folder_format > 1:
            try:
                return outside(ka.networks.photo_features)
            except InputError as error:
                say(f"warning: the photos are not compared with real ones. {error}")
        if name in (None, "none"):
            return None
        if name.endswith(".keras"):
            return outside(program.load_model, Path(name), keras.Model)
        is_dinov2 = "dinov2" in name.lower()
        load = ka.networks.photo_features if is_dinov2 else ka.networks.pretrained_features
        return outside(load, name)

    def compared(self, real: np.ndarray, fake: np.ndarray, others: Any = None) -> Config:
        """Compare samples in `features`, and for a floor, `others` that are real."""
        if self.features is None:
            return {}
        name = self.options.features or f"{DINOV2}, its class token at 112 pixels"
        return compare_sets(real, fake, others, self.features, symmetric=True) | {"features": name}

    def choose_discriminator(self, plain: keras.Model, condition: Any = None) -> keras.Model:
        """Return the plain discriminator or the projected one, and take the latter's defaults."""
        options = self.options
        is_usual = is_photo(plain.inputs[0].shape[1:]) and self.schema.version > 1
        is_asked = options.discriminator == "projected" or flags.is_given(self.given, "backbone")
        if options.discriminator == "plain" or not (is_asked or is_usual):
            return plain
        backbone = self.backbone()
        try:
            found = ka.networks.projected_discriminator(
                plain, backbone, condition, filters=options.filters, **self.projection
            )
        except InputError as error:
            if is_asked:
                raise
            say(f"warning: using a plain discriminator, which gives worse photos. {error}")
            return plain
        self.suit_projection()
        say(f"the discriminator also sees the frozen features of {options.backbone}")
        return found

    def backbone(self) -> str | keras.Model:
        """Return the preset that --backbone names, or a new copy of the model in its file."""
        name = self.options.backbone
        return program.load_model(Path(name), keras.Model) if name.endswith(".keras") else name

    def suit_projection(self) -> None:
        options = self.options = replace(self.options, discriminator="projected")
        asks_for_penalty = options.loss == "wasserstein" or options.penalty_weight is not None
        self.take_defaults(
            self.projected_defaults | ({} if asks_for_penalty else {"penalty": "none"})
        )

    def start_from_saved(self, training: Any) -> keras.Model:
        if len(getattr(getattr(self.model, "discriminator", None), "outputs", ())) > 1:
            self.suit_projection()
        return super().start_from_saved(training)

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

    @property
    def answers_lines(self) -> bool:
        """A model that makes images for classes or sentences does."""
        return isinstance(self.model, ka.CGAN) and len(self.model.sample_shape) == 3

    def reply(self, lines: list[str], done: int) -> None:
        model, wanted = self.model, [line.strip() for line in lines if line.strip()]
        if not len(request := np.repeat(wanted, self.options.count or 1)):
            return
        first = self.images_written
        # A longer draw begins as a shorter one does, so these are the latents of the whole run.
        latents = model.sample_latents(first + len(request), self.options.seed)[first:]
        latents *= self.options.truncation
        images = model.generate(request, latents=latents, batch_size=self.inference_size)
        self.write_images(images, [f"{first + number + 1:05}" for number in range(len(images))])
        self.images_written += len(images)

    def make_batches(self, samples: Any, conditions: Any, **kwargs: Any) -> ka.data.SampleBatches:
        sizes = self.options.pick("batch_size", "least_batches", "mirror", "seed")
        return ka.data.SampleBatches(samples, conditions, **sizes, **kwargs)

    def adam(self, steps: int, beta_1: float = 0.5) -> keras.Optimizer:
        return keras.optimizers.Adam(schedule(self.options.learning_rate, steps), beta_1, 0.99)

    def gan_optimizers(self, generator_steps: int, steps: int) -> list[keras.Optimizer]:
        beta_1 = 0.0 if self.options.discriminator == "projected" else 0.5
        return [self.adam(generator_steps, beta_1), self.adam(steps, beta_1)]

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
        is_tracked = self.features is not None and self._folder_format > 1
        if self.options.patience or (is_tracked and isinstance(self.model, ka.GAN | ka.CGAN)):
            callbacks += self.rank_epochs(batches, validation)
        size = self.options.batch_size
        self.fit(batches, validation, data, callbacks=callbacks, validation_batch_size=size)

    def rank_epochs(self, batches: ka.data.SampleBatches, validation: Any) -> list[Any]:
        """Choose the `monitor` that finds the best epoch, and return any callbacks that it needs.

        A GAN's losses do not say how good it is, so its samples are compared with real ones.
        """
        if validation and len(validation[-1]) < 2:  # too few to measure a distance on
            validation = None
        model, prefix = self.model, "val_" if validation else ""
        is_gan = hasattr(model, "discriminator")
        if not is_gan or (model.reconstruction_loss and self.features is None):
            self.monitor = (f"{prefix}reconstruction_loss" if is_gan else f"{prefix}loss",)
            return []
        *given, samples = validation or self.training_pairs(batches)
        rows = rows_in_memory(samples, 0, _MOST_TRACKED)
        if len(rows) < 2:
            return []
        request = next(iter(given), None)
        if request is not None:
            request = np.asarray(request) if isinstance(request, list) else request
            request = request[
                rows if len(request) == len(samples) else sample_rows(len(request), len(rows), 0)
            ]
        self.monitor = (f"{prefix}kernel_distance",)
        with taking_samples(samples.shape[1:]):
            return [
                ka.callbacks.SampleDistances(samples[rows], self.features, request, prefix=prefix)
            ]

    def training_pairs(self, batches: ka.data.SampleBatches) -> tuple[Any, Any]:
        """Return any conditions, and the samples, of the training set or of a part of it."""
        return batches.conditions, batches.samples

    def other_samples(
        self, scored: Any, samples_of: Callable[[Any], Any], count: int
    ) -> np.ndarray | None:
        """Return real samples to set beside the `scored` ones, if those were not trained on."""
        if self.training is None or self.training is scored:
            return None
        samples = samples_of(self.training)
        return samples[rows_in_memory(samples, self.options.seed, count)]

    def losses(self, *data: Any) -> dict[str, float]:
        if not self.model.compiled:
            return {}
        return self.model.evaluate(*data, batch_size=256, verbose=0, return_dict=True)

    def draw_grid(self, name: str, rows: Any, labels: Sequence[str]) -> None:
        """Draw rows of images, each with its label."""
        tiles = np.concatenate(rows)
        self.folder.draw(name, ka.plotting.image_grid, tiles, len(rows[0]), row_labels=labels)

    def generate_images(self, request: Any) -> np.ndarray:
        """Generate a count, or for conditions, and keep the latents that gave these samples."""
        is_count, model = isinstance(request, int), self.model
        latents = model.sample_latents(request if is_count else len(request), self.options.seed)
        latents *= getattr(self.options, "truncation", 1)
        with self.folder.writing("latents.npy") as path, path.open("wb") as file:
            np.save(file, latents)
        given = None if is_count else request
        return model.generate(given, latents=latents, batch_size=self.inference_size)

    def write_images(self, images: Any, names: Sequence[Any] | None = None) -> None:
        """Write each image as `generated/NAME.png`, by default numbered, and print its path."""
        names = names or [f"{number + 1:05}" for number in range(len(images))]
        for image, name in zip(images, names, strict=True):
            pixels = (255 * image.clip(0, 1)).round().astype("uint8")
            with self.folder.writing(f"generated/{name}.png") as path:
                Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(path)
            print(self.folder.path / "generated" / f"{name}.png")
