"""Starting a run, training, and writing what was made."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from keras_attn_recipes import program
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating.options import Game, Run
from keras_attn_recipes.program import say
from keras_attn_recipes.training import Record, settings_of

import keras
import numpy as np
from PIL import Image

import keras_attn as ka
from keras_attn.distributing import outside

RESULTS: tuple[str, ...] = (
    "samples.png",
    "samples.csv",
    "generated",
    "epochs",
    "interpolation.png",
)
RESULTS += ("reconstructions.png", "reconstructions.csv")


class EpochGrids(ka.callbacks.SampleGrid):
    """Draws the samples of each epoch into `epochs/` of a run's folder."""

    def __init__(self, run: RunFolder, conditions: Any) -> None:
        super().__init__(run.path / "epochs", conditions)
        self._run = run

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return self._run.writing(f"epochs/{name}")


def make_batches(samples: Any, conditions: Any, options: Run, **kwargs: Any) -> Any:
    return ka.data.SampleBatches(
        samples,
        conditions,
        options.batch_size,
        least_batches=options.least_batches,
        mirror=options.mirror,
        seed=options.seed,
        **kwargs,
    )


def adam(options: Run, steps: int, beta_1: float = 0.5) -> keras.Optimizer:
    rate = ka.schedules.Trapezoid(options.learning_rate, steps, 1 + steps // 100, 1 + steps // 2)
    return keras.optimizers.Adam(rate, beta_1, beta_2=0.99)


def game_settings(options: Game) -> dict[str, Any]:
    names = ("discriminator_steps", "average_decay", "seed")
    return {name: getattr(options, name) for name in names}


def compile_game(
    gan: Any, batches: Sequence[Any], options: Game, r1_weight: float | None = None, **kwargs: Any
) -> None:
    steps = options.epochs * len(batches)
    gan.compile(
        adam(options, max(1, steps // options.discriminator_steps)),
        adam(options, steps),
        options.loss,
        make_penalty(options, r1_weight),
        **kwargs,
    )


def make_penalty(options: Game, r1_weight: float | None) -> Any:
    """Give the penalty that the flags ask for. `r1_weight` is the recipe's own, if it uses R1."""
    usual = "gradient_penalty" if options.loss == "wasserstein" else "r1" if r1_weight else None
    name = {"auto": usual, "none": None}.get(options.penalty, options.penalty)
    weight = options.penalty_weight
    if name is None:
        if weight is not None:
            raise ka.InputError("--penalty-weight needs a penalty, such as --penalty r1.")
        return None
    weight = r1_weight if weight is None and name == "r1" else weight
    return ka.get("gan_penalty", name, **({} if weight is None else {"weight": weight}))


def train(
    model: Any, batches: Any, validation: Any, shown: Any, folder: RunFolder, options: Run
) -> Any:
    """Give the trained model. After each epoch, draw samples of the conditions `shown`."""
    data = batches.samples, batches.conditions
    folder.keep_settings(settings_of(options, data=data, validation=validation))
    shape = "x".join(map(str, model.sample_shape))
    shape += " numbers" * (len(model.sample_shape) == 1)
    say(f"{len(batches.samples):,} examples of {shape}, in epochs of {len(batches):,} batches")
    record, is_image = Record(folder), len(model.sample_shape) == 3
    grids = [EpochGrids(folder, shown)] if is_image else []
    record.fit(model, batches, validation, options.epochs, grids, options.batch_size)
    record.draw(*(name for name in record.rows[0] if not name.startswith(("val_", "epoch"))))
    return record.last_model(model)


def read_requests(model: Any, source: str | None, options: Run) -> list[str]:
    """Read a class or a sentence from each line, and check that the model knows them."""
    if not source:
        return []
    lines = [line.strip() for line in ka.data.read_lines(source, options.encoding) if line.strip()]
    if not lines:
        raise ka.InputError(f"{source} is empty.")
    model.encode_conditions(lines)
    return lines


def losses(model: Any, *data: Any) -> dict[str, float]:
    if not model.compiled:
        return {}
    return model.evaluate(*data, batch_size=256, verbose=0, return_dict=True)


def load_features(options: Run) -> keras.Model | None:
    """Load the network for the report, which one device writes."""
    if options.features is None:
        return None
    if options.features.endswith(".keras"):
        return outside(program.load_model, Path(options.features), keras.Model)
    return outside(ka.networks.pretrained_features, options.features)


def compare(real: np.ndarray, fake: np.ndarray, features: Any = None) -> dict[str, float]:
    """Give the distances between two sets, if they are large enough to have any."""
    if min(len(real), len(fake)) < 4:
        return {}
    if features is not None:
        if real.shape[3:] == (1,) and features.input_shape[-1] == 3:
            real, fake = (np.repeat(images, 3, axis=-1) for images in (real, fake))
        try:
            real, fake = (features.predict(x, batch_size=64, verbose=0) for x in (real, fake))
        except ValueError as error:
            raise ka.InputError(f"--features cannot take samples of {real.shape[1:]}.") from error
    return {
        "frechet_distance": ka.metrics.frechet_distance(real, fake),
        "kernel_distance": ka.metrics.kernel_distance(real, fake),
        **ka.metrics.precision_recall(real, fake)._asdict(),
    }


def write_images(images: np.ndarray, names: Sequence[Any] | None, folder: RunFolder) -> None:
    """Write each image as `generated/NAME.png`, by default numbered, and print its path."""
    names = names or [f"{number + 1:05}" for number in range(len(images))]
    for image, name in zip(images, names, strict=True):
        pixels = (255 * image.clip(0, 1)).round().astype("uint8")
        with folder.writing(f"generated/{name}.png") as path:
            Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(path)
        print(folder.path / "generated" / f"{name}.png")
