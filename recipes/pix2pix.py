"""Learn to turn one kind of image into another, or do so with a saved model."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from keras_attn_recipes import flags, program, training
from keras_attn_recipes.folder import RunFolder
from keras_attn_recipes.generating import steps
from keras_attn_recipes.generating.options import Game
from keras_attn_recipes.program import say

import numpy as np

import keras_attn as ka
from keras_attn.data.io.images import find_images
from keras_attn.data.io.splits import split_folder
from keras_attn.data.readers.image_pairs import ImagePairs


@dataclass(frozen=True)
class Options(Game):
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
    """Multiplies the error in the discriminator's features."""
    jitter: float = 0.2
    """Stretch each training pair by up to this share, and crop it at random."""
    size: int = 128
    mirror: bool = True
    batch_size: int = 2
    epochs: int = 20
    learning_rate: float = 0.0008

    with_model = ("reverse", "features", "batch_size")

    def idle(self) -> flags.Idle:
        has_pairs = self.data or self.validation or self.test
        idle = super().idle() | {"encoding": "pix2pix reads no text"}
        return idle | flags.unless(has_pairs, "no pairs are read", "reverse")


def main() -> None:
    program.run(pix2pix, Options)


def pix2pix(options: Options) -> None:
    folder, data = training.begin("pix2pix", options, (*steps.RESULTS, "inputs.png")), None
    if options.model:
        model = program.load_model(options.model, ka.CGAN)
        if len(model.condition_shape) != 3:
            raise ka.InputError(f"{options.model} is not told images: it is for another recipe.")
        if not (options.input or options.test or options.validation):
            raise ka.InputError("--model needs --input to turn, or --test to be scored on.")
    elif options.data:
        data = ka.data.read_image_pairs(
            *options.data, longest=options.size, reverse=options.reverse, stream=True
        )
        if len(options.data) == 1 and not options.data[0].startswith("tfds:"):
            say(f"taking each picture of {options.data[0]} as two halves, side by side")
        model = build(data, options)
    else:
        raise ka.InputError(
            "Give --data: pairs of images, such as the facades that were published with pix2pix."
        )
    validation = read_split(model, options.validation, "validation", options)
    test = read_split(model, options.test, "test", options)
    files = find_images(options.input) if options.input else []
    inputs = ka.data.store_images(files, model.condition_shape) if files else None
    features = steps.load_features(options)

    if data:
        batches = make_batches(data, options)
        l1 = {"reconstruction_loss": "mae", "reconstruction_weight": options.l1_weight}
        steps.compile_game(model, batches, options, feature_weight=options.feature_weight, **l1)
        held = validation and in_memory(validation, options)
        model = steps.train(
            model, batches, held, (validation or data).conditions[:16], folder, options
        )
    size = flags.inference_batch_size(options, 16)
    if scored := test or validation or data:
        conditions, real = in_memory(scored, options)
        made = model.generate(conditions, options.seed, batch_size=size)
        metrics = {"mean_absolute_error": float(np.abs(made - real).mean())}
        metrics |= steps.compare(real, made, features) if features else {}
        training.report(metrics, folder, inputs is not None)
        draw({"condition": conditions, "generated": made, "real": real}, "samples.png", folder)
    if options.input and inputs is not None:
        root = options.input if options.input.is_dir() else options.input.parent
        names = [file.relative_to(root) for file in files]
        stems = Counter(name.with_suffix("") for name in names)
        names = [x.with_suffix("") if stems[x.with_suffix("")] == 1 else x for x in names]
        for start in range(0, len(inputs), size):
            made = model.generate(told := inputs[start : start + size], options.seed)
            steps.write_images(made, names[start : start + size], folder)
            if not start:
                name = "inputs.png" if scored else "samples.png"
                draw({"condition": told, "generated": made}, name, folder)
    say(f"wrote {folder.path}")


def read_split(
    model: ka.CGAN, sources: tuple[str, ...], split: str, options: Options
) -> ImagePairs | None:
    if not sources and options.data and all(split_folder(path, split) for path in options.data):
        sources = options.data
    if not sources:
        return None
    shapes, longest = (model.condition_shape, model.sample_shape), max(model.sample_shape[:2])
    return ka.data.read_image_pairs(
        *sources, split=split, longest=longest, shapes=shapes, reverse=options.reverse, stream=True
    )


def in_memory(data: ImagePairs, options: Options) -> tuple[np.ndarray, np.ndarray]:
    rows = training.rows_in_memory(data.samples, options.seed)
    return data.conditions[rows], data.samples[rows]


def build(data: ImagePairs, options: Options) -> ka.CGAN:
    told, made = data.conditions.shape[1:], data.samples.shape[1:]
    generator = ka.networks.unet(told, made[-1], filters=options.filters)
    depth = 3 if max(made[:2]) > 64 else 2  # so that a patch is only a part of the image
    discriminator = ka.networks.patch_gan(made, told[-1], filters=options.filters, depth=depth)
    return ka.CGAN(generator, discriminator, None, **steps.game_settings(options))


def make_batches(data: ImagePairs, options: Options) -> ka.data.SampleBatches:
    rows = training.chosen_rows(len(data.samples), options.limit, options.seed)
    samples, conditions = (side.take(rows, axis=0) for side in (data.samples, data.conditions))
    return steps.make_batches(samples, conditions, options, jitter=options.jitter)


def draw(rows: dict[str, np.ndarray], name: str, folder: RunFolder) -> None:
    tiles = [np.broadcast_to(x[:6], (*x[:6].shape[:3], 3)) for x in rows.values()]
    with folder.writing(name) as path:
        ka.plotting.image_grid(np.concatenate(tiles), len(tiles[0]), row_labels=[*rows], path=path)


if __name__ == "__main__":
    main()
