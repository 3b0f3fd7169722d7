"""Measuring, walking between and drawing generated samples."""

import keras
import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist

import keras_attn as ka
from helpers import close, normal

pytestmark = pytest.mark.once

X, Y = normal(600, 3).astype("f8"), (normal(530, 3) @ normal(3, 3) + 1).astype("f8")


def test_frechet_distance():
    first, second = np.cov(X.T), np.cov(Y.T)
    spread = np.trace(first + second - 2 * sqrtm(first @ second).real)
    close(ka.metrics.frechet_distance(X, Y), ((X.mean(0) - Y.mean(0)) ** 2).sum() + spread)
    few = normal(4, 50)
    close(ka.metrics.frechet_distance(few, few + 1), 50.0)


def test_kernel_distance():
    xx, yy, xy = ((a @ b.T / 3 + 1) ** 3 for a, b in ((X, X), (Y, Y), (X, Y)))
    within = [k[~np.eye(len(k), dtype=bool)].mean() for k in (xx, yy)]
    close(ka.metrics.kernel_distance(X, Y), sum(within) - 2 * xy.mean())


def test_precision_and_recall():
    def among(points, members):
        return (cdist(points, members) <= np.sort(cdist(members, members))[:, 3]).any(1).mean()

    assert ka.metrics.precision_recall(X, Y) == (among(Y, X), among(X, Y))
    collapsed = ka.metrics.precision_recall(X, normal(100, 3) / 10)
    assert collapsed.precision > 0.9 and collapsed.recall < 0.1


def test_features_are_a_model_or_a_function():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, use_bias=False)])
    (kernel,) = model.get_weights()
    expected = ka.metrics.frechet_distance(X @ kernel, Y @ kernel)
    for features in (model, lambda rows: rows @ kernel):
        close(ka.metrics.frechet_distance(X, Y, features), expected, 1e-4)


def test_mode_coverage():
    samples = [[0, 0.29], [0, 0], [5, 0.31], [9, 9]]
    assert ka.metrics.mode_coverage(samples, [[0, 0], [5, 0], [9, 9]], 0.1) == (2, 0.75)


@pytest.mark.parametrize(
    "fake, message", [(Y[:1], "2 samples"), (Y[:, :2], "3 and 2"), (Y * np.nan, "NaN")]
)
def test_sets_that_cannot_be_compared(fake, message):
    with pytest.raises(ValueError, match=message):
        ka.metrics.frechet_distance(X, fake)


def test_interpolation():
    close(ka.latents.interpolate([0, 2], [4, 0], 3), [[0, 2], [2, 1], [4, 0]], 0)
    arc, line = ka.latents.interpolate([[2, 0], [1, 1]], [[0, 2], [4, 4]], 4, spherical=True)
    angles = np.radians([0, 30, 60, 90])
    close(arc, 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1))
    close(line, np.repeat([[1], [2], [3], [4]], 2, axis=1))


def test_arithmetic_with_group_means():
    means = ka.latents.group_means([[0, 0], [2, 4], [7, 7]], ["a", "a", "b"])
    assert {name: mean.tolist() for name, mean in means.items()} == {"a": [1, 2], "b": [7, 7]}
    close(ka.latents.arithmetic([[0, 0], [2, 4]], [1, 1], [[5, 0], [7, 0]]), np.array([6, 1]))


def sheet(figure):
    return np.asarray(figure.axes[0].images[0].get_array())


@pytest.mark.parametrize("scale", [lambda x: x, lambda x: 255 * x, lambda x: 2 * x - 1])
def test_a_grid_is_filled_row_by_row_in_any_usual_range(scale):
    images = np.ones((3, 2, 2)) * np.reshape([0, 0.5, 0.75], (3, 1, 1))
    figure = ka.plotting.image_grid(scale(images), 2, row_labels=["$a", "b"])
    close(sheet(figure)[::3, ::3, 0], np.array([[0, 0.5], [0.75, 1]]))
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["$a", "b"]


class Flat:
    def generate(self, latents):
        return latents.reshape(-1, 1, 1)


def test_latent_pictures_show_the_walk_and_the_sum():
    walk = ka.plotting.latent_interpolation(Flat(), [0.2], [0.6], 3)
    close(sheet(walk)[0, ::2, 0], np.array([0.2, 0.4, 0.6]))
    total = ka.plotting.latent_arithmetic(Flat(), [[0.4], [0.6]], [[0.1], [0.3]], [[0.3], [0.3]])
    close(sheet(total)[-1, ::2, 0], np.array([0.5, 0.7, 0.6]))


@pytest.mark.parametrize("conditions", [None, [0, 1]])
def test_a_callback_draws_a_grid_each_epoch(tmp_path, conditions):
    told = conditions and ka.networks.Classes(2)
    networks = (
        ka.networks.mlp_generator((4, 4), 2, told),
        ka.networks.mlp_discriminator((4, 4), told),
    )
    model = (ka.CGAN if told else ka.GAN)(*networks, 2)
    model.compile()
    data = ([0, 1], normal(2, 4, 4)) if told else (normal(2, 4, 4),)
    model.fit(*data, epochs=2, callbacks=[ka.callbacks.SampleGrid(tmp_path, conditions)], verbose=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["001.png", "002.png"]


def test_symmetric_precision_does_not_praise_samples_that_crowd_at_the_centre():
    real, others, noise = np.random.default_rng(0).normal(size=(3, 200, 64))
    assert ka.metrics.precision_recall(real, 0.3 * noise).precision > 0.95
    assert ka.metrics.precision_recall(real, 0.3 * noise, symmetric=True).precision < 0.05

    def shares(members, points):
        radii = np.sort(np.linalg.norm(members[:, None] - members, axis=2))[:, 3]
        inside = np.linalg.norm(points[:, None] - members, axis=2) <= radii
        return inside.any(axis=1).mean(), inside.any(axis=0).mean()

    expected = np.minimum(shares(real, others), shares(others, real)[::-1])
    np.testing.assert_allclose(ka.metrics.precision_recall(real, others, symmetric=True), expected)
