import numpy as np
import pytest
from keras import ops
from scipy.ndimage import map_coordinates

import keras_attn as ka
from helpers import close, normal, numpy


def retina(image, location, size, scales):
    """Sample each square at full resolution, then average it down."""
    centre = (location + 1) / 2 * (np.array(image.shape[:2]) - 1)
    channels = np.moveaxis(image, -1, 0)
    for stride in 2 ** np.arange(scales):
        offsets = np.arange(size * stride) - (size * stride - 1) / 2
        points = np.meshgrid(centre[0] + offsets, centre[1] + offsets, indexing="ij")
        planes = [map_coordinates(x, points, order=1, mode="grid-constant") for x in channels]
        yield np.dstack(planes).reshape(size, stride, size, stride, -1).mean(axis=(1, 3))


def test_the_centre_of_a_counted_image():
    patches = ka.GlimpseSensor(3)(np.arange(49.0).reshape(1, 7, 7, 1), np.zeros((1, 2)))
    close(patches[0, 0, ..., 0], np.array([[16, 17, 18], [23, 24, 25], [30, 31, 32]]), 0)


@pytest.mark.parametrize("size, scales", [(3, 3), (4, 2)])
def test_the_sensor_equals_sampling_and_averaging(size, scales):
    images = normal(4, 9, 14, 2)
    locations = np.array([[0.13, -0.41], [-1, 1], [0.9, -1.3], [5, 5]], "float32")
    expected = [[*retina(*pair, size, scales)] for pair in zip(images, locations, strict=True)]
    close(ka.GlimpseSensor(size, scales)(images, locations), np.array(expected))


def test_a_location_keeps_its_precision_under_bfloat16():
    image = np.zeros((1, 1, 2001, 1), "float32")
    image[0, 0, 1701] = 1
    patch = ka.GlimpseSensor(1, dtype="mixed_bfloat16")(image, np.array([[0, 0.701]], "float32"))
    close(ops.cast(patch, "float32"), 1.0, 0.01)


def test_the_network_joins_what_and_where():
    layer, images, locations = ka.GlimpseNetwork(2, 2, 6), normal(3, 5, 5, 1), normal(3, 2)
    output = layer(images, locations)
    seen = numpy(layer.sensor(images, locations)).reshape(3, -1)
    a, _, b, _, w, _ = layer.get_weights()
    close(output, np.hstack([(seen @ a).clip(0), (locations @ b).clip(0)]).dot(w).clip(0))
