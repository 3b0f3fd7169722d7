"""Images in odd modes and folders, and sets that stay on disk."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attn as ka
from keras_attn.data import Reader, read_images
from keras_attn.data.io import image_store
from keras_attn.data.io.idx import read_idx

pytestmark = pytest.mark.once
GREY = np.tile(np.arange(0, 256, 17, dtype="uint8"), (8, 1))


@pytest.mark.parametrize(
    "image",
    [
        *(Image.fromarray(GREY).convert(mode) for mode in ("LA", "RGBA", "CMYK", "I", "F")),
        Image.fromarray(GREY.astype("float32") / 255),
        Image.fromarray(GREY.astype("uint16") * 257),
    ],
    ids=lambda image: image.mode,
)
def test_every_mode_gives_the_same_grey(image):
    image.save("a.TIF")
    assert (read_images(["a.TIF"]) == GREY[..., None]).all()


def test_strays_are_passed_over_and_links_are_followed():
    for name in ("set/a/desktop.png", "set/a/@eaDir/1.png", "set/a/._1.png", "far/license.PNG"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(GREY).save(name, "png")
    for name in (".DS_Store", "a/Thumbs.db", "README.md"):
        Path("set", name).write_bytes(b"\0")
    os.symlink("../far", "set/e\u0301")
    os.symlink("..", "set/a/loop")
    data = Reader()("set")
    assert data.table.texts(0) == ["a/desktop.png", "e\u0301/license.PNG"]
    assert data.labels.tolist() == ["a", "\u00e9"] and not data.notes


def test_one_late_colour_image_makes_all_colour():
    red = np.full((8, 16, 3), (255, 0, 0), "uint8")
    images = read_images([*[GREY] * 300, red])
    assert (images[0] == GREY[..., None]).all() and (images[-1] == red).all()


def test_stored_images_act_as_their_array_does():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 4, 5, 3), "uint8")
    stored, array = ka.data.store_images(pixels), pixels / np.float32(255)
    for rows in (3, -1, slice(2, 7, 2), [5, 0, 5], np.arange(9) % 2 == 0):
        np.testing.assert_array_equal(stored[rows], array[rows])
    np.testing.assert_array_equal(stored.take([8, 1, 4]).take([2, 0]), array[[4, 8]])
    batches = (ka.data.SampleBatches(x, None, 4, mirror=True)[1] for x in (stored, array))
    np.testing.assert_array_equal(*batches)


def test_a_large_set_is_never_in_memory_at_once(monkeypatch):
    monkeypatch.setattr(image_store, "IN_MEMORY", 2**16)
    tracemalloc.start()
    stored = ka.data.store_images((np.full((64, 64), n % 256, "u1") for n in range(2000)), (64, 64))
    batches = ka.data.SampleBatches(stored, np.arange(2000) % 256, 8)
    for index in range(len(batches)):
        shades, images = batches[index]
        assert (np.round(255 * images[:, 0, 0, 0]) == shades).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 64 * 64 / 4


def save(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)
    return name


def test_images_of_floats_share_one_scale():
    values = [1, 200, 250, 300, 1400]
    pixels = [np.full((2, 2), value, "float32") for value in values]
    pixels[1][0, 0] = np.nan
    files = [save(f"set/{n}.tif", image) for n, image in enumerate(pixels)]
    assert ka.data.read_images(files)[:, 1, 1, 0].tolist() == [
        round(255 * x / 1400) for x in values
    ]
    reader = ka.data.Reader(schema=ka.data.Schema())
    assert (reader("set").values[3] == reader(files[3]).values[0]).all()


@pytest.mark.parametrize(
    "folders, classes",
    [
        ("invoice license passport", ["invoice", "license", "passport"]),
        ("training/a training/b testing/a testing/b", ["a", "b"]),
    ],
)
def test_folders_are_classes_or_splits(folders, classes):
    for folder in folders.split():
        save(f"set/{folder}/1.png", np.zeros((2, 2), "uint8"))
    assert [ka.data.Reader()("set", x).class_names for x in ("train", "test")] == [classes] * 2


def test_the_halves_of_a_pair_do_not_bleed():
    save("pairs/1.png", np.repeat([[0, 255]], 600, axis=1).repeat(600, axis=0).astype("uint8"))
    pairs = ka.data.read_image_pairs("pairs", longest=19)
    assert pairs.samples.max() == 0 and pairs.conditions.min() == 1


def test_an_idx_file_of_any_name_is_not_its_own_labels():
    header = bytes([0, 0, 8, 3]) + np.array([1, *GREY.shape], ">i4").tobytes()
    Path("digits.idx").write_bytes(header + GREY.tobytes())
    images, labels = read_idx("digits.idx")
    assert images.shape[:3] == (1, *GREY.shape) and labels is None
