"""Whether a generated bird has the colour that its caption names.

    keras-attn text-to-image --data cub_birds --out runs/birds
    python benchmarks/gan_birds.py --data cub_birds --model runs/birds/model.keras

It takes the captions of the held-out photos that name exactly one colour. A fixed rule on hue,
saturation and value names each pixel. A colour shows if it covers 15% of the image's middle, which
is half as wide and high. Shuffling the captions shows what chance gives.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from keras_attn_recipes import text_to_image

import numpy as np
import tyro
from matplotlib.colors import rgb_to_hsv

import keras_attn as ka

COLOURS = ("black", "white", "grey", "brown", "red", "orange", "yellow", "green", "blue")
OTHER_COLOURS = ("tan", "beige", "cream", "gold", "golden", "pink", "purple", "teal", "silver")


@dataclass
class Options:
    data: str
    model: Path
    """What `keras-attn text-to-image` saved, with the default --hold-out and --seed."""


def only_colour(caption: str) -> str | None:
    words = set(re.findall("[a-z]+", caption.lower().replace("gray", "grey")))
    named = [*words.intersection(COLOURS + OTHER_COLOURS)]
    return named[0] if len(named) == 1 and named[0] in COLOURS else None


def shows(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    top, left = np.array(images.shape[1:3]) // 4
    hue, saturation, value = np.moveaxis(rgb_to_hsv(images[:, top:-top, left:-left]), -1, 0)
    hue = 360 * hue
    rules = {  # the first that holds names the pixel
        "black": value < 0.22,
        "white": (saturation < 0.2) & (value > 0.75),
        "grey": saturation < 0.2,
        "red": (hue < 15) | (hue > 335),
        "brown": (hue < 45) & ((value < 0.7) | (saturation < 0.5)),
        "orange": hue < 40,
        "yellow": hue < 68,
        "green": hue < 170,
        "blue": hue < 260,
    }
    names = np.select([*rules.values()], [*rules], "")
    return (names == colours[:, None, None]).mean(axis=(1, 2)) >= 0.15


def main(options: Options) -> None:
    model = ka.load_model(options.model, compile=False)
    held = text_to_image.TextToImage(text_to_image.Options(data=options.data)).load()["validation"]
    rows = [row for row, caption in enumerate(held.captions) if only_colour(caption)]
    captions = np.array(held.captions)[rows]
    colours = np.array([*map(only_colour, captions)])
    shuffled = np.random.default_rng(0).permutation(captions)
    found = [
        shows(images, colours)
        for images in (
            model.generate(captions, seed=0),
            model.generate(shuffled, seed=0),
            held.images[held.owners[rows]],
        )
    ]
    print("| colour | captions | generated | with shuffled captions | the real photos |")
    print("| --- | --- | --- | --- | --- |")
    for name in (*(colour for colour in COLOURS if colour in colours), "all"):
        chosen = (colours == name) | (name == "all")
        rates = " | ".join(f"{shown[chosen].mean():.1%}" for shown in found)
        print(f"| {name} | {chosen.sum()} | {rates} |")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
