"""One quick comparison with a single device. `make test-thorough` has the rest."""

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, normal
from tiny_models import two_stages


def trained_weights():
    keras.utils.set_random_seed(0)
    gan = ka.GAN(ka.networks.mlp([4, 2]), ka.networks.mlp([4, 1]), 3)
    # Adam would hide a gradient of the wrong size.
    gan.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.1))
    gan.fit(normal(5, 2), batch_size=5, verbose=0)
    return gan.get_weights()


def reconstructing_weights():
    keras.utils.set_random_seed(0)
    images, backbone = np.random.default_rng(0).random((5, 8, 8, 3), "float32"), two_stages()
    hidden = [keras.layers.Dense(8 * 8 * 16), keras.layers.Reshape((8, 8, 16))]
    generator = keras.Sequential([*hidden, keras.layers.Conv2D(16, 1), keras.layers.Conv2D(3, 1)])
    plain = ka.networks.dcgan_discriminator((8, 8, 3), filters=1)
    discriminator = ka.networks.projected_discriminator(plain, backbone, filters=1)
    encoder = ka.networks.pca_encoder(images, 2, backbone)
    settings = {"simultaneous": True, "augmentation": ka.DiffAugment(), "encoder": encoder}
    gan = ka.GAN(generator, discriminator, 3, **settings)
    gan.compile(ka.optimizers.ConvMuon(0.01), keras.optimizers.SGD(0.1), perceptual_weight=1)
    gan.fit(images, batch_size=5, epochs=2, shuffle=False, verbose=0)
    return gan.get_weights()


@pytest.fixture(scope="module")
def strategy():
    """One for all tests, because a second would reuse the keys of the first's collectives."""
    if keras.backend.backend() != "tensorflow":
        pytest.skip("TensorFlow's own strategy")
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.mark.parametrize(
    "train, tolerance", [(trained_weights, 1e-5), (reconstructing_weights, 1e-3)]
)
def test_both_optimizers_of_a_gan_weigh_each_replica_by_its_rows(strategy, train, tolerance):
    with strategy.scope():
        found = train()
    for ours, expected in zip(found, train(), strict=True):
        close(ours, expected, tolerance)
