"""`ConvMuon` against NumPy."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, normal


def orthogonalized(kernel):
    """The Newton-Schulz iteration is a polynomial of each singular value."""
    matrix = kernel.reshape(-1, kernel.shape[-1]).astype(float)
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).reshape(kernel.shape) * max(matrix.shape) ** 0.5


def after_two_steps(shape):
    weight, gradients = keras.Variable(np.zeros(shape, "float32")), normal(2, *shape)
    optimizer = ka.optimizers.ConvMuon(0.1, momentum=0.5, beta_2=0.9, kernel_scale=3)
    for gradient in gradients:
        optimizer.apply([ops.convert_to_tensor(gradient)], [weight])
    return weight, *gradients


@pytest.mark.parametrize("shape", [(3, 3, 16, 20), (1, 1, 16, 24)])
def test_a_kernel_moves_along_its_orthogonalized_nesterov_momentum(shape):
    weight, first, second = after_two_steps(shape)
    steps = orthogonalized(first) + orthogonalized(second + 0.5 * (0.5 * first + second))
    close(weight, -0.3 * steps, 1e-3)


def test_a_large_kernel_moves_the_same_way_in_a_gans_step():
    """There a backend may put its own products in the place of Keras'."""
    gradient = normal(3, 3, 64, 128)
    weight = keras.Variable(np.zeros_like(gradient))
    optimizer = ka.optimizers.ConvMuon(0.1)
    optimizer.build([weight])
    ka.backend.apply_gradients(optimizer, [ops.convert_to_tensor(gradient)], [weight])
    close(weight, -0.2 * orthogonalized(gradient), 1e-3)


@pytest.mark.parametrize("shape", [(3, 3, 16, 3), (16, 16), (5,)])
def test_other_weights_follow_adam_without_momentum(shape):
    weight, first, second = after_two_steps(shape)
    square = (0.09 * first**2 + 0.1 * second**2) / (1 - 0.9**2)
    close(weight, -0.1 * (np.sign(first) + second / np.sqrt(square)), 1e-3)


def test_an_embedding_learns_from_its_sparse_gradient():
    model = keras.Sequential(
        [keras.Input((), dtype="int32"), keras.layers.Embedding(3, 1, "zeros")]
    )
    model.compile(ka.optimizers.ConvMuon(0.1), "mse")
    model.fit(np.array([1, 1]), np.ones((2, 1)), verbose=0)
    close(model.get_weights()[0], np.array([[0], [0.1], [0]]))
