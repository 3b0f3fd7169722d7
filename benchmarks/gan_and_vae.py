"""A DCGAN and a VAE, trained on MNIST for the same time, and real digits as the floor.

    python benchmarks/gan_and_vae.py --data mnist

Both have their recipe's networks and optimizers. 10,000 samples are compared with the test set, in
the features of a classifier. It also draws samples, interpolation and arithmetic.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keras_attn_recipes import gan, vae
from keras_attn_recipes._runner.sample_measures import compare
from keras_attn_recipes._runner.splits import sample_rows

import keras
import numpy as np
import tyro
from clock import Clock

import keras_attn as ka


@dataclass
class Options:
    data: Path
    """A folder in MNIST's layout."""
    seconds: float = 900
    out: Path = Path("runs/gan-and-vae")


def train(recipe: Any, data: ka.data.Examples, seconds: float) -> tuple[Any, int]:
    keras.utils.set_random_seed(0)
    options = recipe.options
    model = recipe.model = recipe.build(data)
    adam = partial(keras.optimizers.Adam, options.learning_rate / 100, beta_2=0.99)
    if isinstance(model, ka.GAN):
        penalty = options.make_penalty(recipe.r1_weight)
        model.compile(adam(beta_1=0.5), adam(beta_1=0.5), penalty=penalty)
    else:
        model.compile(adam())
    batches = recipe.make_batches(data.values, None)
    clock = Clock(options.learning_rate, seconds)
    model.fit(batches, epochs=10_000, shuffle=False, callbacks=[clock], verbose=0)
    return model, clock.batches


def draw_arithmetic(model: ka.GAN, classifier: keras.Model, path: Path) -> None:
    """Draw bold 0 - thin 0 + thin 7. The classifier names the digits, and ink measures boldness."""
    latents = model.sample_latents(10_000, seed=1)
    images = model.generate(latents=latents)
    logits, ink = classifier.predict(images, verbose=0), images.sum(axis=(1, 2, 3))

    def by_ink(digit: int) -> np.ndarray:
        margins = logits[:, digit] - np.delete(logits, digit, axis=1).max(axis=1)
        surest = np.argsort(-margins)[:300]
        return latents[surest[np.argsort(ink[surest])]]

    groups = by_ink(0)[-6:], by_ink(0)[:6], by_ink(7)[:6]
    ka.plotting.latent_arithmetic(model, *groups, ("bold 0", "thin 0", "thin 7"), path=path)


def main(options: Options) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    data, test = (ka.data.Reader()(options.data, split) for split in ("train", "test"))
    assert data.labels is not None
    keras.utils.set_random_seed(0)
    classifier = ka.networks.trained_classifier(data.values, data.labels.astype(int))
    count = len(test.values)
    sets = {"real": ("", data.values[sample_rows(len(data.values), count, 0)])}
    for name, recipe in (("DCGAN", gan.GAN(gan.Options())), ("VAE", vae.VAE(vae.Options()))):
        model, batches = train(recipe, data, options.seconds)
        model.save(options.out / f"{name}.keras")
        sets[name] = (f"{batches:,}", model.generate(count, seed=0))
        if isinstance(model, ka.GAN):
            ends = model.sample_latents(8, seed=0).reshape(2, 4, -1)
            ka.plotting.latent_interpolation(model, *ends, path=options.out / "interpolation.png")
            draw_arithmetic(model, classifier, options.out / "arithmetic.png")
    tiles = np.concatenate([images[:14] for _, images in sets.values()])
    ka.plotting.image_grid(tiles, 14, row_labels=[*sets], path=options.out / "samples.png")
    print("| samples | batches | Fréchet distance | precision | recall |")
    print("| --- | --- | --- | --- | --- |")
    for name, (trained, images) in sets.items():
        found = compare(test.values, images, classifier.layers[0])
        figures = "{frechet_distance:.2f} | {precision:.3f} | {recall:.3f}".format(**found)
        print(f"| {name} | {trained} | {figures} |")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
