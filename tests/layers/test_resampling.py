import numpy as np
import pytest
from scipy.signal import correlate

from helpers import close, normal
from keras_attn.layers.vision.resampling import DownsamplingBlock, UpsamplingBlock

IMAGE, KERNEL, BIAS = normal(6, 4, 2), normal(3, 3, 2, 3, seed=1), normal(3, seed=2)


def convolve(image, kernel):
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    return np.dstack([correlate(padded, k, "valid") for k in np.moveaxis(kernel, -1, 0)]) + BIAS


@pytest.mark.parametrize(
    "layer, expected",
    [
        (UpsamplingBlock, convolve(IMAGE.repeat(2, 0).repeat(2, 1), KERNEL[::-1, ::-1])),
        (DownsamplingBlock, convolve(IMAGE, KERNEL).reshape(3, 2, 2, 2, 3).mean(axis=(1, 3))),
    ],
)
def test_the_folded_kernel_equals_the_two_steps(layer, expected):
    layer = layer(3)
    layer.build((None, *IMAGE.shape))
    layer.set_weights([KERNEL, BIAS])
    close(layer(IMAGE[None])[0], expected, 1e-4)
