"""Reading and writing images, whose values go from 0 to 1."""

import numpy as np
from description import DESCRIPTION
from PIL import Image, ImageOps

SHAPE = DESCRIPTION["image_shape"]


def open_image(file: str, channels: int) -> Image.Image:
    """Return it upright, and on white where it is transparent."""
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("L" if channels == 1 else "RGB")


def read(files: list[str], stretch: bool = False) -> np.ndarray:
    """Bring images to the model's size, by cropping them or by stretching them."""
    size, images = (SHAPE[1], SHAPE[0]), (open_image(file, [*SHAPE, 1][2]) for file in files)
    fitted = [
        x.resize(size) if stretch else ImageOps.fit(x, size, Image.Resampling.LANCZOS)
        for x in images
    ]
    return np.array(fitted, "float32").reshape(-1, *SHAPE) / 255


def write(image: np.ndarray, file: str) -> None:
    """Save a new file, and print its name."""
    pixels = (255 * image.clip(0, 1)).round().astype("uint8")
    with open(file, "xb") as stream:
        Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(stream, "PNG")
    print(file)
