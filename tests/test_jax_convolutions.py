"""A convolution whose kernel is larger than its image gives the same numbers when it is swapped."""

import keras
import numpy as np
import pytest

from helpers import close, normal

pytestmark = pytest.mark.skipif(keras.backend.backend() != "jax", reason="This is JAX's alone.")


@pytest.mark.parametrize(
    ("strides", "padding", "image_dilation", "kernel_dilation"),
    [
        ((1, 1), [(1, 1), (1, 2)], (1, 1), (1, 1)),
        ((2, 3), [(3, 2), (4, 5)], (1, 1), (1, 2)),
        ((1, 2), [(2, 1), (-1, 4)], (2, 3), (1, 1)),
    ],
)
def test_a_swapped_convolution_is_the_same(strides, padding, image_dilation, kernel_dilation):
    import jax

    from keras_attn.backend._jax_convolutions import with_swapped_convolutions

    def convolve():
        arrays, axes = (normal(2, 2, 3, 5), normal(3, 4, 5, 6, seed=1)), ("NHWC", "HWIO", "NHWC")
        sizes = strides, padding, image_dilation, kernel_dilation
        return jax.lax.conv_general_dilated(*arrays, *sizes, axes)

    assert "rev[" in str(jax.make_jaxpr(lambda: with_swapped_convolutions(convolve))())
    close(with_swapped_convolutions(convolve), np.asarray(convolve()), 1e-4)
