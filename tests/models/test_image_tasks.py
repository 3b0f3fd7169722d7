"""Image-to-image models on images of any size, and the tasks that make their own pairs."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image

import keras_attn as ka
from helpers import close
from keras_attn.data.preprocessing.image_tiles import Tiler
from keras_attn.image_tasks import Colorize, Inpaint, Upscale

pytestmark = pytest.mark.once
PIXELS = np.random.default_rng(0).integers(60, 200, (21, 37, 3), "uint8")
IMAGES = np.random.default_rng(1).random((6, 8, 8, 3), "float32")


def pixelwise(kernel, bias=0.0, task=None):
    """A model of 8x8 images that mixes each pixel's channels."""
    shape = (8, 8, len(kernel))
    generator = keras.Sequential([keras.Input(shape), layers.Dense(3)])
    generator.set_weights([np.array(kernel), np.zeros(3) + bias])
    judge = ka.networks.patch_gan((8, 8, 3), len(kernel), filters=1, depth=1)
    return ka.CGAN(generator, judge, None, image_task=task)


@pytest.mark.parametrize("size", [(8, 8), (3, 20), (21, 37)])
def test_tiles_cover_an_image_with_no_seam(size):
    image, shapes = PIXELS[: size[0], : size[1]] / 255, set()
    close(Tiler(lambda x: shapes.add(x.shape[1:]) or 1 - x, (8, 8, 3)).apply(image), 1 - image)
    assert shapes == {(8, 8, 3)}


def test_an_image_of_any_size_keeps_its_size_and_its_layout():
    ramp = np.dstack(
        [*np.meshgrid(np.linspace(0, 1, 50), np.linspace(0, 1, 24)), np.ones((24, 50))]
    )
    close(pixelwise(-np.eye(3), 1).translate_image(ramp), 1 - ramp, 0.04)


def test_colorizing_keeps_the_brightness_of_every_pixel():
    grey, tint = PIXELS[..., 0], np.array([0.1, 0.0, -0.1])
    found = pixelwise(np.ones((1, 3)), tint, Colorize()).translate_image(grey)
    close(found, grey[..., None] / 255 + tint - tint @ [0.299, 0.587, 0.114], 1e-4)
    expected = np.asarray(Image.fromarray(PIXELS).convert("L")) / 255
    close(Colorize().degrade(PIXELS[None] / 255)[0, ..., 0], expected, 0.003)
    with pytest.raises(ka.InputError, match="all grey"):
        Colorize().degrade(IMAGES[..., :1])


def test_inpainting_changes_only_the_transparent_pixels(tmp_path):
    opacity = np.full((21, 37, 1), 255, "uint8")
    opacity[4:9, 10:30] = 0
    Image.fromarray(np.dstack([PIXELS, opacity])).save(file := tmp_path / "hole.png")
    gan = pixelwise(np.zeros((4, 3)), 0.25, Inpaint())
    close(gan.translate_image(file), np.where(opacity, PIXELS / 255, 0.25))
    with pytest.raises(ka.InputError, match="no transparent pixels"):
        gan.translate_image(PIXELS)


def test_each_batch_gets_new_holes_that_hide_what_was_there():
    batches = ka.data.SampleBatches(IMAGES[:1], batch_size=2, least_batches=2, task=Inpaint())
    (conditions, images), (others, _) = batches[0], batches[1]
    holes = conditions[..., 3:]
    close(conditions[..., :3], np.where(holes, 0.5, images))
    assert 0 < holes.mean() < 0.8 and (holes != others[..., 3:]).any()


def test_upscaling_starts_from_bicubic_interpolation():
    found = pixelwise(np.eye(3), task=Upscale(3)).translate_image(PIXELS)
    close(found, np.asarray(Image.fromarray(PIXELS).resize((111, 63))) / 255, 0.01)
    blurred = Upscale(4).degrade(IMAGES)
    assert blurred.shape == IMAGES.shape and blurred.std() < 0.5 * IMAGES.std()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_residual_unet_starts_from_its_input(channels):
    images = np.random.default_rng(0).uniform(0.1, 0.9, (2, 9, 6, channels))
    unet = ka.networks.unet((9, 6, channels), filters=2, full_resolution=True, residual=True)
    close(unet(images), np.broadcast_to(images[..., :3], (2, 9, 6, 3)), 1e-5)


@pytest.mark.parametrize("task", [Colorize, Inpaint, Upscale])
def test_a_stored_model_keeps_its_task(task):
    file = Path(__file__).parents[1] / "promises/stored" / f"{task.__name__.lower()}.keras"
    gan, expected = keras.saving.load_model(file), np.load(file.with_suffix(".npz"))
    assert type(gan.image_task) is task
    close(gan.translate_image(expected["image"]), expected["result"], 1e-4)


def test_other_models_and_batches_of_images_are_refused():
    with pytest.raises(ka.InputError, match="Expected one image"):
        pixelwise(np.eye(3)).translate_image(IMAGES)
    sizes = (8, 8, 3), ka.networks.Classes(2)
    pair = ka.networks.mlp_generator(sizes[0], 2, sizes[1]), ka.networks.mlp_discriminator(*sizes)
    with pytest.raises(ka.InputError, match="from images to images"):
        ka.CGAN(*pair, 2).translate_image(PIXELS)
