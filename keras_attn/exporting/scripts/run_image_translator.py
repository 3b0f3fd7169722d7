"""Turn an image of any size into another:  python run.py IMAGE RESULT.png"""

import sys

import engine
import image_files
import numpy as np
from description import DESCRIPTION
from image_tiles import Tiler, resize
from PIL import Image, ImageOps

TASK = DESCRIPTION["task"] or {"name": None}


def translate(file: str, seed: int | None = None) -> np.ndarray:
    width, channels = DESCRIPTION["latent_dim"], image_files.SHAPE[2] - (TASK["name"] == "Inpaint")
    latent = np.random.default_rng(seed).standard_normal((1, width or 0), "float32")

    def generate(tiles: np.ndarray) -> np.ndarray:
        latents = [latent.repeat(len(tiles), axis=0)] if width else []
        return engine.run(*latents, tiles.astype("float32"))

    tiler = Tiler(generate, image_files.SHAPE)
    image = np.atleast_3d(image_files.open_image(file, channels)).astype("float32") / 255
    if TASK["name"] == "Upscale":
        return tiler.apply(resize(image, [TASK["scale"] * x for x in image.shape[:2]]).clip(0, 1))
    if TASK["name"] == "Inpaint":  # the transparent pixels
        holes = np.array(ImageOps.exif_transpose(Image.open(file)).convert("RGBA"))[..., 3:] < 255
        small = np.abs(tiler.shrunk(holes)) > 0.01
        found = tiler.apply(np.dstack([np.where(small, 0.5, tiler.shrunk(image)), small]))
        return np.where(holes, resize(found, image.shape), image)
    found = tiler.apply(tiler.shrunk(image))
    if TASK["name"] == "Colorize":  # keeps the photo's own brightness
        return image + resize(found - found @ [[0.299], [0.587], [0.114]], image.shape)
    return resize(found, image.shape)


if __name__ == "__main__":
    source, result = sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__)
    image_files.write(translate(source), result)
