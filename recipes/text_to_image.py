"""Learn to draw what a sentence describes, or do so with a saved model."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from keras_attn_recipes import _onednn  # noqa: F401
from keras_attn_recipes._runner import flags, say, schedule
from keras_attn_recipes._runner.generating import GeneratingRecipe
from keras_attn_recipes._runner.generating_options import LatentGANOptions
from keras_attn_recipes._runner.splits import rows_in_memory

import keras
import numpy as np

import keras_attn as ka
from keras_attn.data.readers.captions import Captioned
from keras_attn.errors import InputError, check_positive, check_rate

_MATCHER_STEPS, _MATCHER_BATCH, _MATCHER_RATE = 800, 64, 0.004
_PROJECTED_STEPS = 3000


@dataclass(frozen=True)
class Options(LatentGANOptions):
    """Train a GAN on captioned images, or draw sentences with a saved one."""

    data: str | None = None
    """A folder with a .txt of captions for each image, a table of image and caption, or
    tfds:NAME."""
    hold_out: float = 0.1
    """The share of the images to validate on, with their captions, if there is no --validation."""
    input: str | None = None
    """A file with a sentence to draw on each line. - is standard input."""
    count: int = 1
    """Images for each sentence."""
    latent_dim: int = 64
    """Width of a latent."""
    max_length: int = 24
    """The words of a training caption that are read."""
    mismatch_weight: float = 0.5
    """The share of the discriminator's fakes that are real images with the wrong caption."""
    matching_weight: float | None = None
    """Multiplies the contrastive loss by which a second network matches images with captions. By
    default 1 beside a projected discriminator, which then has no --mismatch-weight, and else 0."""
    size: int = 64
    mirror: bool = True
    epochs: int = 15
    batch_size: int = 32

    with_model = ("count", "truncation", "features", "batch_size")

    def idle(self) -> flags.Idle:
        idle = super().idle() | flags.unless(
            self.input, "there is no --input to draw", "count", "truncation"
        )
        return idle | flags.unless(not self.validation, "--validation is given", "hold_out")

    def check(self) -> None:
        super().check()
        check_rate(hold_out=self.hold_out)
        check_positive(max_length=self.max_length)
        self.require_work("draw", data="captioned images such as the Caltech-UCSD birds")


class TextToImage(GeneratingRecipe):
    name, model_class = "text-to-image", ka.CGAN
    projected_defaults = GeneratingRecipe.projected_defaults | {"mismatch_weight": 0.0}
    projected_defaults |= {"matching_weight": 1.0}
    options: Options

    def check_model(self) -> None:
        if self.model.tokenizer is None:
            raise InputError(
                f"{self.options.saved} was not trained with sentences as its condition."
            )

    def source(self, split: str) -> str | None:
        return getattr(self.options, split)

    def read(self, source: str, split: str) -> Captioned:
        shape = self.model.sample_shape if self.model else None
        self.take_defaults({"size": 32} if self.schema.version == 1 else {})  # a resumed run's
        size, encoding = self.options.size, self.options.encoding
        return ka.data.read_captioned(
            source,
            split,
            longest=size,
            shape=shape,
            encoding=encoding,
            stream=True,
            on_unreadable=self.skip_photo,
            schema=self.schema,
        )

    def read_inputs(self) -> list[str] | None:
        sentences, tokenizer = self.read_requests(), self.model.tokenizer
        words = {word for sentence in sentences for word in tokenizer.tokenize(sentence)}
        if unknown := sorted(words - set(tokenizer.vocabulary)):
            say(f"warning: the model knows none of these words: {', '.join(unknown[:20])}")
        return sentences or None

    def keys(self, data: Captioned) -> range:
        return range(len(data.images))

    def held_count(self, distinct: int) -> int:
        return int(self.options.hold_out * distinct)

    def build(self, data: Captioned) -> ka.CGAN:
        options = self.options
        tokenizer = ka.Tokenizer.from_texts(
            data.captions, min_count=min_count(data), lowercase=True, version=self.schema.version
        )
        condition, shape = ka.networks.Sentence(len(tokenizer.vocabulary)), data.images.shape[1:]
        plain = ka.networks.dcgan_discriminator(shape, condition, filters=options.filters)
        # Only the pixels are scored with the sentence. The features' job is the shapes.
        discriminator = self.choose_discriminator(plain)
        options, matching = self.options, {}
        if options.matching_weight:
            matcher = ka.networks.matcher(shape, condition, filters=options.filters)
            matching = {"matcher": matcher, **options.pick("matching_weight")}
        return ka.CGAN(
            options.image_generator(shape, condition),
            discriminator,
            options.latent_dim,
            tokenizer=tokenizer,
            mismatch_weight=options.mismatch_weight,
            augmentation=options.augmentation(color=0.15),
            **matching,
            **options.model_arguments(),
        )

    def additions(self, data: Captioned) -> dict[str, Any]:
        return {"texts": data.captions, "min_count": min_count(data)}

    def train(self, training: Captioned, validation: Captioned | None) -> None:
        ids = self.model.encode_conditions(training.captions)[:, : self.options.max_length]
        batches = self.make_batches(training.images, ids, owners=training.owners)
        if self.options.discriminator == "projected":  # an image is in an epoch once a caption
            self.take_defaults({"epochs": ceil(_PROJECTED_STEPS / len(batches))})
        if self.model.matcher is not None and not (self.options.init or self.folder.resumed):
            self.pretrain_matcher(training, ids, len(batches))
        self.compile_gan(batches, penalty_weight=0.05)
        held = validation and in_memory(validation, self.options.seed)
        self.fit_samples(batches, held, first_captions(validation or training)[:8])

    def pretrain_matcher(self, training: Captioned, ids: np.ndarray, epoch_steps: int) -> None:
        steps, options = min(_MATCHER_STEPS, 2 * epoch_steps), self.options.pick("mirror", "seed")
        say(f"matching images with their captions, for {steps:,} batches")
        batches = ka.data.SampleBatches(
            training.images,
            ids,
            _MATCHER_BATCH,
            owners=training.owners,
            least_batches=steps,
            **options,
        )
        optimizer = keras.optimizers.Adam(schedule(_MATCHER_RATE, steps, warmup=0.05))
        self.model.fit_matcher(
            batches, optimizer=optimizer, steps_per_epoch=steps, shuffle=False, verbose=0
        )

    def evaluate(self, data: Captioned) -> dict[str, Any]:
        captions, images = in_memory(data, self.options.seed)
        metrics: dict[str, Any] = self.losses(captions, images)
        if self.features:
            others = self.other_samples(data, lambda own: own.images, len(images))
            metrics |= self.compared(images, self.generate(captions), others)
        if not self.options.input:
            self.draw(first_captions(data))
        return metrics

    def predict(self, sentences: list[str]) -> None:
        self.write_images(self.generate_images(np.repeat(sentences, self.options.count)))
        self.draw(sentences)

    def generate(self, sentences: Any) -> np.ndarray:
        return self.model.generate(sentences, self.options.seed, batch_size=self.inference_size)

    def draw(self, sentences: list[str]) -> None:
        some = sentences[:: max(1, len(sentences) // 8)][:8]
        self.draw_grid("samples.png", np.split(self.generate(np.repeat(some, 6)), len(some)), some)


def min_count(data: Captioned) -> int:
    return 3 if len(data.captions) > 5000 else 1


def first_captions(data: Captioned) -> list[str]:
    """Return one caption of each image."""
    return [data.captions[row] for row in np.unique(data.owners, return_index=True)[1]]


def in_memory(data: Captioned, seed: int) -> tuple[list[str], np.ndarray]:
    rows, captions = rows_in_memory(data.images, seed), first_captions(data)
    return [captions[row] for row in rows], data.images[rows]


main = TextToImage.main

if __name__ == "__main__":
    main()
