"""pix2pix on the facades, beside the same U-Net trained with L1 alone.

    keras-attn pix2pix --data facades --out runs/facades
    python benchmarks/gan_facades.py --data facades --model runs/facades/model.keras

The other U-Net gets the recipe's batches, rates and averaging. Distances are in the features of
ResNet-18, which needs keras-hub. Windows and doors are darker than walls: `contrast` is by how
much, where the label map puts them. With another facade's map, it shows what chance gives.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keras_attn_recipes import pix2pix
from keras_attn_recipes._runner.sample_measures import compare

import keras
import numpy as np
import tyro

import keras_attn as ka

COLOURS = {"wall": (0, 48, 255), "window": (0, 128, 255), "door": (0, 208, 255)}


@dataclass
class Options:
    data: Path
    model: Path
    """What `keras-attn pix2pix` saved, with its defaults."""
    split: Literal["validation", "test"] = "test"
    picture: Path = Path("facades.png")


def train_with_l1(folder: Path) -> keras.Model:
    recipe = pix2pix.Pix2Pix(options := pix2pix.Options(data=(str(folder),)))
    data, unet = recipe.load()["train"], recipe.model.generator
    batches = recipe.make_batches(data.samples, data.conditions, jitter=options.jitter)
    config = recipe.adam(options.epochs * len(batches)).get_config()
    averaging = {"use_ema": True, "ema_momentum": options.average_decay}
    unet.compile(keras.optimizers.Adam.from_config(config | averaging), "mae")
    unet.fit(batches, epochs=options.epochs, shuffle=False, verbose=0)
    return unet


def contrast(images: np.ndarray, maps: np.ndarray, part: str) -> float:
    """Give the mean, over the facades that have both, of a wall's brightness less a part's."""
    walls, parts = (np.abs(255 * maps - COLOURS[name]).max(axis=-1) < 25 for name in ("wall", part))
    facades = zip(images.mean(axis=-1), walls, parts, strict=True)
    return np.mean([x[w].mean() - x[p].mean() for x, w, p in facades if min(w.sum(), p.sum()) > 30])


def report(real: ka.data.ImagePairs, others: np.ndarray, made: dict, picture: Path) -> None:
    features, maps, photos = ka.networks.pretrained_features(), real.conditions[:], real.samples[:]
    print("| images | Fréchet | kernel | L1 | window contrast, chance | door contrast, chance |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, images in {**made, "real": photos}.items():
        found = compare(photos, others if name == "real" else images, features)
        error = np.abs(images - photos).mean()
        contrasts = " | ".join(
            f"{contrast(images, maps, part):.3f}, {contrast(images, np.roll(maps, 1, 0), part):.3f}"
            for part in ("window", "door")
        )
        distances = "{frechet_distance:.1f} | {kernel_distance:.3f}".format(**found)
        print(f"| {name} | {distances} | {error:.3f} | {contrasts} |")
    rows = {"label map": maps, **made, "real": real.samples}
    tiles = np.concatenate([images[:6] for images in rows.values()])
    ka.plotting.image_grid(tiles, 6, row_labels=[*rows], path=picture)


def main(options: Options) -> None:
    model = ka.load_model(options.model, compile=False)
    data, real = (ka.data.read_image_pairs(options.data, split=s) for s in ("train", options.split))
    networks = {"L1 alone": train_with_l1(options.data), "pix2pix": model}
    made = {name: net.predict(real.conditions, 16, verbose=0) for name, net in networks.items()}
    report(real, data.samples[: len(real.samples)], made, options.picture)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
