"""Learn to draw what a sentence describes, or do so with a saved model."""

from dataclasses import dataclass
from typing import Any

from keras_attn_recipes import flags, program, training
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating import steps
from keras_attn_recipes.generating.options import Game
from keras_attn_recipes.program import say

import numpy as np

import keras_attn as ka
from keras_attn.data.readers.captions import Captioned
from keras_attn.errors import check_positive, check_rate


@dataclass(frozen=True)
class Options(Game):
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
    size: int = 32
    mirror: bool = True
    epochs: int = 15
    batch_size: int = 32

    with_model = ("count", "features", "batch_size")

    def idle(self) -> flags.Idle:
        idle = super().idle() | flags.unless(self.input, "there is no --input to draw", "count")
        return idle | flags.unless(not self.validation, "--validation is given", "hold_out")


def main() -> None:
    program.run(text_to_image, Options)


def text_to_image(options: Options) -> None:
    folder, data, validation = training.begin("text-to-image", options, steps.RESULTS), None, None
    if options.model:
        model = program.load_model(options.model, ka.CGAN)
        if model.tokenizer is None:
            raise ka.InputError(f"{options.model} reads no sentences: it is for another recipe.")
        if not (options.input or options.test or options.validation):
            raise ka.InputError("--model needs --input to draw, or --test to be scored on.")
    else:
        data, validation = read_training(options)
        model = build(data, options)
    validation = read_like(model, options.validation, "validation", options) or validation
    test = read_like(model, options.test, "test", options)
    sentences = steps.read_requests(model, options.input, options)
    words = (word for sentence in sentences for word in model.tokenizer.tokenize(sentence))
    if unknown := {*words} - {*model.tokenizer.vocabulary}:
        say(f"warning: the model knows none of these words: {', '.join(sorted(unknown)[:20])}")
    features = steps.load_features(options)

    if data:
        ids = model.encode_conditions(data.captions)[:, : options.max_length]
        batches = steps.make_batches(data.images, ids, options, owners=data.owners)
        steps.compile_game(model, batches, options, r1_weight=0.05)
        held = validation and in_memory(validation, options.seed)
        model = steps.train(
            model, batches, held, first_captions(validation or data)[:8], folder, options
        )
    if scored := test or validation or data:
        training.report(measure(model, scored, features, options), folder, bool(sentences))
    if sentences:
        made = model.generate(
            np.repeat(sentences, options.count),
            options.seed,
            batch_size=flags.inference_batch_size(options, 256),
        )
        steps.write_images(made, None, folder)
    draw(model, sentences or (first_captions(scored) if scored else []), folder, options.seed)
    say(f"wrote {folder.path}")


def read_training(options: Options) -> tuple[Captioned, Captioned | None]:
    """Give the images to train on, and any that are held out."""
    check_rate(hold_out=options.hold_out)
    check_positive(max_length=options.max_length)
    if not options.data:
        raise ka.InputError("Give --data: captioned images, such as the Caltech-UCSD birds.")
    data = ka.data.read_captioned(
        options.data, longest=options.size, encoding=options.encoding, stream=True
    )
    count = 0 if options.validation else int(options.hold_out * len(data.images))
    data, held = data.split(count, options.seed)
    if options.limit:
        data = data.split(options.limit, options.seed)[1]
    return data, held if count else None


def read_like(model: Any, source: str | None, split: str, options: Options) -> Captioned | None:
    if not source:
        return None
    shape = model.sample_shape
    return ka.data.read_captioned(
        source, split, shape=shape, encoding=options.encoding, stream=True
    )


def build(data: Captioned, options: Options) -> ka.CGAN:
    min_count = 3 if len(data.captions) > 5000 else 1
    tokenizer = ka.Tokenizer.from_texts(data.captions, min_count=min_count, lowercase=True)
    told, shape = ka.networks.Sentence(len(tokenizer.vocabulary)), data.images.shape[1:]
    return ka.CGAN(
        ka.networks.dcgan_generator(shape, options.latent_dim, told, filters=options.filters),
        ka.networks.dcgan_discriminator(shape, told, filters=options.filters),
        options.latent_dim,
        tokenizer=tokenizer,
        mismatch_weight=options.mismatch_weight,
        augmentation=ka.DiffAugment(color=0.15),
        **steps.game_settings(options),
    )


def first_captions(data: Captioned) -> list[str]:
    """Give one caption of each image."""
    return [data.captions[row] for row in np.unique(data.owners, return_index=True)[1]]


def in_memory(data: Captioned, seed: int) -> tuple[list[str], np.ndarray]:
    rows, captions = training.rows_in_memory(data.images, seed), first_captions(data)
    return [captions[row] for row in rows], data.images[rows]


def measure(model: ka.CGAN, data: Captioned, features: Any, options: Options) -> dict[str, float]:
    captions, images = in_memory(data, options.seed)
    metrics = steps.losses(model, captions, images)
    if features:
        made = model.generate(
            captions, options.seed, batch_size=flags.inference_batch_size(options, 256)
        )
        metrics |= steps.compare(images, made, features)
    return metrics


def draw(model: ka.CGAN, sentences: list[str], folder: RunFolder, seed: int) -> None:
    shown = sentences[:: max(1, len(sentences) // 8)][:8]
    made = model.generate(np.repeat(shown, 6), seed)
    with folder.writing("samples.png") as path:
        ka.plotting.image_grid(made, 6, row_labels=shown, path=path)


if __name__ == "__main__":
    main()
