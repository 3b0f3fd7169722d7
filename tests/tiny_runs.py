"""A tiny run of every recipe, and the files that it reads."""

from pathlib import Path

import keras
import numpy as np
from PIL import Image

import keras_attn as ka

_TEXT = "--units 8 --layers 1 --batch-size 8"
_IMAGES = "--filters 2 --least-batches 3 --batch-size 4 --mirror"
RUNS = {
    "translate": "translate --data a.txt b.txt --units 8 --encoder-layers 1 --output-layers 0"
    " --tokens word --batch-size 8 --copy",
    "classify": f"classify --data classes.txt {_TEXT} --character-units 4",
    "tag": f"tag --data tags.tsv {_TEXT} --character-units 4",
    "language-model": f"language-model --data a.txt {_TEXT} --tokens subword --min-count 1",
    "memory": "memory --length 2 --units 8 --memory-shape 4 3 --steps 2 --batch-size 2",
    "forecast": "forecast --data table.csv --horizon 2 --units 4 --steps 2 --batch-size 4",
    "som": "som --data table.csv --shape 2x2",
    "online som": "som --data table.csv --shape 2x2 --algorithm online --batch-size 8",
    "deep som": "som --data pets --shape 2x2 --autoencoder --units 2 --batch-size 4",
    "gan": f"gan --data pets {_IMAGES}",
    "cgan": f"cgan --data pets {_IMAGES} --discriminator-steps 2",
    "vae": f"vae --data pets {_IMAGES}",
    "pix2pix": f"pix2pix --data pairs {_IMAGES}",
    "text-to-image": f"text-to-image --data captions.csv {_IMAGES}",
    "glimpse": "glimpse --data pets --glimpses 2 --units 8 --batch-size 4 --task cluttered",
    "caption": "caption --data captions.csv --backbone backbone.keras --cache cache --units 8"
    " --batch-size 4 --attention hard",
}


def write_files():
    random = np.random.default_rng(0)
    sentences, tags, labels = ka.data.generate_reviews(20)
    texts = [" ".join(words[:4]) for words in sentences]
    photos = [f"pets/{('cat', 'dog')[number % 2]}/{number}.png" for number in range(12)]
    sizes = dict.fromkeys(photos, (8, 8)) | {f"pairs/{n}.png": (16, 32) for n in range(4)}
    for name, size in sizes.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (*size, 3), "uint8")).save(name)
    tagged = zip(sentences, tags, strict=True)
    files = {
        "a.txt": texts,
        "b.txt": map(str.upper, texts),
        "classes.txt": map("{} {}".format, labels, texts),
        "tags.tsv": ["".join(map("{}\t{}\n".format, words[:4], own)) for words, own in tagged],
        "captions.csv": ["image,caption", *map("{},{}".format, photos, texts)],
        "table.csv": ["x,y", *(f"{x:.2f},{y:.2f}" for x, y in random.random((20, 2)))],
    }
    for name, lines in files.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines))
    images = keras.Input((8, 8, 3))
    keras.Model(images, keras.layers.Conv2D(6, 4, 4)(images)).save("backbone.keras")
