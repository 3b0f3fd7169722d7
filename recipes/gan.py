"""Train a GAN on images or a table, or generate with a saved one."""

import math
from dataclasses import dataclass
from typing import Any

from keras_attn_recipes import _onednn  # noqa: F401
from keras_attn_recipes._runner import flags, say, table_report
from keras_attn_recipes._runner.samples import SampleGANOptions, SampleRecipe
from keras_attn_recipes._runner.tables import as_frame
from keras_attn_recipes._runner.training import logging_also, schedule

import keras
import pandas as pd

import keras_attn as ka
from keras_attn._core.types import Config, FilePath
from keras_attn.data.readers.examples import Examples
from keras_attn.data.readers.headers import fold
from keras_attn.errors import InputError, check_positive
from keras_attn.models.gan import tabular

_TABLE_DEFAULTS: Config = {
    "loss": tabular.LOSS,
    "learning_rate": tabular.LEARNING_RATE,
    "batch_size": tabular.BATCH_SIZE,
    "epochs": tabular.EPOCHS,
    "filters": 64,
}
_LEAST_TO_HOLD_OUT, _MOST_HELD_OUT = 200, 5000
_MOST_CODE_UNITS, _IMAGES_PER_CODE_UNIT = 16, 50


@dataclass(frozen=True)
class Options(SampleGANOptions):
    """Train a GAN on images or on a table, or generate with a saved one.

    With no --data it learns scikit-learn's small digits. For photos, the defaults are --loss hinge
    with no penalty, --epochs 12, --batch-size 8 and --learning-rate 0.0007. For a table, they are
    --loss relativistic with the r1_r2 penalty, --epochs 20, --batch-size 128, --filters 64, and
    --learning-rate 0.003, of which the generator gets a sixth.
    """

    packing: int | None = None
    """How many samples the discriminator sees at once. By default 1."""
    perceptual_weight: float = 4.0
    """Beside a projected discriminator, the generator also reconstructs each photo from its code,
    which counters mode collapse. This multiplies that loss, and 0 turns it off."""
    where: tuple[str, ...] = ()
    """COLUMN=VALUE, to generate only rows with that category. COLUMN= asks for gaps."""

    with_model = (*SampleGANOptions.with_model, "where")

    @property
    def can_reconstruct(self) -> bool:
        is_packed = (self.packing or 1) > 1  # the backbone then sees several images as one
        return self.discriminator == "projected" and not is_packed

    @property
    def has_encoder(self) -> bool:
        return self.can_reconstruct and self.perceptual_weight > 0

    def check(self) -> None:
        super().check()
        check_positive(packing=self.packing)
        if not 0 <= (weight := self.perceptual_weight) < math.inf:
            raise InputError(f"--perceptual-weight must be 0 or more. Received: {weight}")
        if wrong := [pair for pair in self.where if "=" not in pair]:
            raise InputError(f"--where takes COLUMN=VALUE, such as plan=pro. Received: {wrong[0]}")


class GAN(SampleRecipe):
    """A table gets a `TabularGAN`, but for one that version 0.1.0 began to train as a `GAN`."""

    name, model_class = "gan", (ka.GAN, ka.TabularGAN)
    outputs = (*SampleRecipe.outputs, *table_report.OUTPUTS)
    # With no condition to follow, a generator would otherwise settle on a few scenes.
    projection = SampleRecipe.projection | {"minibatch_std": True}
    projected_defaults = SampleRecipe.projected_defaults | {"epochs": 12}
    options: Options
    is_tabular = False

    def check_model(self) -> None:
        super().check_model()
        self.suit_options(isinstance(self.model, ka.TabularGAN))

    def suit_options(self, is_tabular: bool) -> None:
        self.is_tabular = is_tabular
        flags.refuse_idle(self.given, flags.unless(is_tabular, "the model makes no table", "where"))
        self.take_defaults(_TABLE_DEFAULTS if is_tabular else {})

    def read(self, source: FilePath | None, split: str) -> Examples:
        data = super().read(source, split)
        if self.model is None:
            self.suit_options(data.kind != "images" and self.schema.version > 1)
        return data

    def read_inputs(self) -> Any:
        """Return the conditions of --where, after checking them."""
        nothing = super().read_inputs()
        if not self.is_tabular:
            return nothing
        names = {fold(str(name)): name for name in self.model.table_encoder.used_types}
        pairs = (pair.partition("=") for pair in self.options.where)
        conditions: dict[Any, str] = {}
        for name, _, value in pairs:
            if conditions.setdefault(names.get(fold(name), name), value) != value:
                raise InputError(f"--where gives {name!r} two values, and a row has only one.")
        self.model._wanted_modes(conditions)
        return conditions

    def held_count(self, distinct: int) -> int:
        rows = min(distinct, self.options.limit or distinct)
        is_held = self.is_tabular and rows >= _LEAST_TO_HOLD_OUT and not self.source("test")
        return min(_MOST_HELD_OUT, rows // 10) if is_held else 0

    @property
    def label_column(self) -> str | None:
        return self.schema.roles.get("label") if self.is_tabular else None

    def frame(self, data: Examples) -> pd.DataFrame:
        """Return the rows with their class, which is generated like any other column."""
        frame, label = as_frame(data).reset_index(drop=True), self.label_column
        if label is None:
            return frame
        if data.labels is None:
            raise InputError(f"{data.table.source} has no column {label!r}, which the model makes.")
        places = {name: place for place, name in enumerate(data.table.columns)}
        frame = frame.assign(**{label: data.labels})
        return frame[sorted(frame.columns, key=lambda name: places.get(name, len(places)))]

    def build(self, data: Examples) -> ka.GAN | ka.TabularGAN:
        model = self.build_for_kind(data)
        reason = "it needs a projected discriminator and no --packing"
        idle = flags.unless(self.options.can_reconstruct, reason, "perceptual_weight")
        flags.refuse_idle(self.given, idle)
        return model

    def build_for_kind(self, data: Examples) -> ka.GAN | ka.TabularGAN:
        options = self.options
        if not self.is_tabular:
            packing = options.packing or (1 if data.kind == "images" else 4)
            arguments = self.gan_arguments(data, packing=packing)
            return ka.GAN(**arguments, packing=packing, encoder=self.image_encoder(data))
        label = {self.label_column: "category"} if self.label_column else {}
        return ka.TabularGAN.from_frame(
            self.frame(data),
            types=(data.types or dict.fromkeys(data.columns, "number")) | label,
            units=4 * options.filters,
            latent_dim=options.latent_dim,
            packing=options.packing or 1,
            **options.model_arguments(),
        )

    def image_encoder(self, data: Examples) -> keras.Model | None:
        options = self.options
        if not options.has_encoder:
            return None
        units = min(_MOST_CODE_UNITS, options.latent_dim, len(data.values) // _IMAGES_PER_CODE_UNIT)
        backbone = self.backbone()
        return ka.networks.pca_encoder(data.values, max(1, units), backbone, mirror=options.mirror)

    def compile(self, batches: ka.data.SampleBatches) -> None:
        if self.model.encoder is None:
            return super().compile(batches)
        weights = dict.fromkeys(
            ("perceptual_weight", "reconstruction_weight"), self.options.perceptual_weight
        )
        return self.compile_gan(batches, self.r1_weight, reconstruction_loss="mae", **weights)

    def train(self, training: Examples, validation: Examples | None) -> None:
        if not self.is_tabular:
            return super().train(training, validation)
        options, model, rows = self.options, self.model, self.frame(training)
        batches = model.batches(rows, options.batch_size, least_batches=options.least_batches)
        self.compile_gan(batches, tabular.PENALTY_WEIGHT, tabular.PENALTY)
        what = f"{len(rows):,} examples of {rows.shape[1]} columns"
        say(f"{what}, in epochs of {len(batches):,} batches")
        held, callbacks = validation and self.frame(validation), []
        if options.patience:
            real, name = rows if held is None else held, "pair_distance"
            self.monitor = (name if held is None else f"val_{name}",)
            callbacks = [logging_also(lambda: {self.monitor[0]: self.distance_from(real)})]
        held = None if held is None else model.batches(held, least_batches=1)
        data = {"data": (batches.modes, batches.scores), "validation": held and (held.modes,)}
        return self.fit(batches, held, data, callbacks=callbacks)

    def gan_optimizers(self, generator_steps: int, steps: int) -> list[keras.Optimizer]:
        rate = self.options.learning_rate
        if self.is_tabular:
            rates = schedule(tabular.GENERATOR_SHARE * rate, generator_steps), schedule(rate, steps)
            return [keras.optimizers.Adam(own, 0.0, 0.99) for own in rates]
        of_generator, of_discriminator = super().gan_optimizers(generator_steps, steps)
        if self.model.encoder is not None:  # a reconstruction is steady enough for momentum
            of_generator = ka.optimizers.ConvMuon(schedule(rate, generator_steps))
        return [of_generator, of_discriminator]

    def distance_from(self, real: pd.DataFrame) -> float:
        generated = self.model.generate(5000, seed=0)
        scores = ka.metrics.pair_similarities(real, generated)
        scores = scores if len(scores) else ka.metrics.column_similarities(real, generated)
        return 1 - scores["similarity"].mean()

    def evaluate(self, examples: Examples) -> Config:
        if not self.is_tabular:
            return super().evaluate(examples)
        real, is_held_out = self.frame(examples), self.training and self.training is not examples
        training = self.frame(self.training) if is_held_out else None
        where = self.label_column, self.folder, self.options.seed
        return table_report.report(self.model, real, training, *where) | self.losses(real)

    def predict(self, requests: Any) -> None:
        if not self.is_tabular:
            return super().predict(requests)
        rows = self.model.generate(self.options.count or 1000, requests, self.options.seed)
        self.folder.write_text("samples.csv", text := table_report.frame_as_csv(rows))
        return print(text if self.prints_samples else "", end="")


main = GAN.main

if __name__ == "__main__":
    main()
