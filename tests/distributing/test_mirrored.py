"""One quick comparison with a single device. `make test-thorough` has the rest."""

import keras
import pytest

import keras_attn as ka
from helpers import close, normal


def trained_weights():
    keras.utils.set_random_seed(0)
    gan = ka.GAN(ka.networks.mlp([4, 2]), ka.networks.mlp([4, 1]), 3)
    # Adam would hide a gradient of the wrong size.
    gan.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.1))
    gan.fit(normal(5, 2), batch_size=5, verbose=0)
    return gan.get_weights()


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="TensorFlow's own strategy")
def test_both_optimizers_of_a_gan_weigh_each_replica_by_its_rows():
    import tensorflow as tf

    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        found = trained_weights()
    for ours, expected in zip(found, trained_weights(), strict=True):
        close(ours, expected, 1e-5)
