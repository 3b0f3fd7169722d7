"""Models of the facades beside each other, and beside real photos.

    keras-attn pix2pix --data facades --out runs/facades
    python benchmarks/gan_facades.py --data facades --models runs/facades/model.keras

Distances are in DINOv2's features, which needs keras-hub. Windows are darker than walls: the
contrast is by how much, where the label map puts them. With another facade's map, it shows what
chance gives. Fringes are changes of colour from one pixel to the next, of which photos have few.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keras_attn_recipes._runner.sample_measures import compare

import numpy as np
import tyro

import keras_attn as ka

WALL, WINDOW = (0, 48, 255), (0, 128, 255)


@dataclass
class Options:
    data: Path
    models: tuple[Path, ...]
    """What `keras-attn pix2pix` saved. Each is named after its folder."""
    split: Literal["validation", "test"] = "test"
    picture: Path = Path("facades.png")


def contrast(images: np.ndarray, maps: np.ndarray) -> float:
    """Give the mean, over the facades that have both, of a wall's brightness less a window's."""
    walls, windows = (np.abs(255 * maps - colour).max(axis=-1) < 25 for colour in (WALL, WINDOW))
    facades = zip(images.mean(axis=-1), walls, windows, strict=True)
    return np.mean([x[w].mean() - x[p].mean() for x, w, p in facades if min(w.sum(), p.sum()) > 30])


def fringes(images: np.ndarray) -> float:
    """Give the mean step in chroma between neighbouring pixels, in levels of 255."""
    chroma = images - images.mean(axis=-1, keepdims=True)
    return 255 * float(np.mean([np.abs(np.diff(chroma, axis=axis)).mean() for axis in (1, 2)]))


def main(options: Options) -> None:
    data, real = (ka.data.read_image_pairs(options.data, split=s) for s in ("train", options.split))
    features, maps, photos = ka.networks.photo_features(), real.conditions[:], real.samples[:]
    made = {
        file.parent.name: ka.load_model(file, compile=False).generate(maps, batch_size=16)
        for file in options.models
    }
    print("| images | Fréchet | kernel | L1 | window contrast, chance | fringes |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, images in {**made, "real": photos}.items():
        found = compare(photos, data.samples[: len(photos)] if name == "real" else images, features)
        distances = "{frechet_distance:,.0f} | {kernel_distance:.1f}".format(**found)
        contrasts = f"{contrast(images, maps):.3f}, {contrast(images, np.roll(maps, 1, 0)):.3f}"
        error = np.abs(images - photos).mean()
        print(f"| {name} | {distances} | {error:.3f} | {contrasts} | {fringes(images):.2f} |")
    rows = {"label map": maps, **made, "real": photos}
    tiles = np.concatenate([images[:6] for images in rows.values()])
    ka.plotting.image_grid(tiles, 6, row_labels=[*rows], path=options.picture)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
