import keras
import numpy as np
import pytest
from keras import layers

import keras_attn as ka
from helpers import close, normal

X = np.abs(normal(16, 3)).clip(0, 1)


def linear_vae(activation=None):
    x = keras.Input((3,))
    encoder = keras.Model(x, [layers.Dense(2)(x), layers.Dense(2)(x)])
    return ka.VAE(encoder, ka.networks.mlp([3], output_activation=activation), 2, seed=0)


def code(vae):
    return vae.encoder.predict(X, verbose=0)


def test_the_loss_is_the_negative_lower_bound():
    vae = linear_vae()
    vae.compile(kl_weight=0.5)
    logs = vae.evaluate(np.tile(X, (2000, 1)), batch_size=32000, verbose=0, return_dict=True)
    (mean, log_variance), (kernel, bias) = code(vae), vae.decoder.get_weights()
    variance = np.exp(log_variance)
    kl = (-np.log(np.sqrt(variance)) + (variance + mean**2) / 2 - 0.5).sum(axis=1).mean()
    error = ((mean @ kernel + bias - X) ** 2 + variance @ kernel**2).sum(axis=1).mean()
    close(logs["kl_loss"], kl, 1e-4)
    close(logs["reconstruction_loss"], error, 0.02)
    close(logs["loss"], logs["reconstruction_loss"] + kl / 2, 1e-4)
    close(vae.encode(X, batch_size=5), mean)
    close(vae.reconstruct(X), mean @ kernel + bias)


def test_a_sigmoid_decoder_is_scored_by_cross_entropy():
    vae = linear_vae("sigmoid")
    vae.decoder.set_weights([np.zeros((2, 3)), np.log([0.25] * 3)])
    vae.compile()
    expected = -(X * np.log(0.2) + (1 - X) * np.log(0.8)).sum(axis=1).mean()
    close(vae.evaluate(X, verbose=0, return_dict=True)["reconstruction_loss"], expected)
    with pytest.raises(ValueError, match="from 0 to 255"):
        vae.fit(255 * np.eye(3))


def test_it_learns_and_resumes_exactly(tmp_path):
    vae, quiet = linear_vae(), {"epochs": 2, "batch_size": 1, "shuffle": False, "verbose": 0}
    vae.compile(keras.optimizers.Adam(0.05), "mae", kl_weight=0.1)
    before = np.abs(vae.reconstruct(X) - X).mean()
    vae.fit(X, **{**quiet, "epochs": 6})
    assert np.abs(vae.reconstruct(X) - X).mean() < before / 2
    vae.save(tmp_path / "vae.keras")
    vae.fit(X, **quiet)
    resumed = keras.saving.load_model(tmp_path / "vae.keras")
    resumed.fit(X, **quiet)
    close(resumed.generate(4, seed=0), vae.generate(4, seed=0), 0)


def test_an_encoder_must_give_a_mean_and_a_log_variance():
    with pytest.raises(ValueError, match=r"log-variance, each of \(2,\). It gives \(4,\)"):
        ka.VAE(ka.networks.mlp([4]), ka.networks.mlp([3]), 2)
