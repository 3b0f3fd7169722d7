"""What Keras users do by habit to GANs and VAEs."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, normal
from tiny_models import IMAGES, ROWS, coders, compiled


class MeanLoss(keras.Layer):
    def call(self, x):
        self.add_loss(ops.mean(x))
        return x


class Thousand(keras.Regularizer):
    def __call__(self, weights):
        return 1000 + 0 * ops.sum(weights)


def small_gan():
    return ka.GAN(ka.networks.mlp([8]), ka.networks.mlp([1]), 2)


def test_both_passes_of_the_discriminator_add_their_losses_and_its_weights_count_once():
    sevens = keras.layers.Dense(
        1, kernel_initializer="zeros", bias_initializer=lambda *_, **__: [7]
    )
    blind = keras.layers.Dense(1, kernel_initializer="zeros", kernel_regularizer=Thousand())
    gan = ka.GAN(keras.Sequential([sevens]), keras.Sequential([MeanLoss(), blind]), 2)
    gan.compile(loss="wasserstein")
    logs = gan.fit(np.full((4, 1), 100.0), verbose=0).history
    close(logs["discriminator_loss"], [100 + 7 + 1000])


@pytest.mark.once
def test_new_optimizers_keep_the_objective(tmp_path):
    gan = small_gan()
    gan.compile(loss="hinge", penalty=ka.gan_penalties.R1(0.2))
    gan.save(tmp_path / "gan.keras")
    gan = ka.load_model(tmp_path / "gan.keras")
    gan.compile("sgd", "sgd")
    assert isinstance(gan.loss, ka.gan_losses.Hinge) and gan.penalty.weight == 0.2
    with pytest.warns(UserWarning, match="`penalty` goes back from R1 to None"):
        gan.compile(loss="least_squares")
    assert gan.penalty is None

    vae = ka.VAE(*coders(), 2)
    vae.compile(loss="mae", kl_weight=4.0)
    vae.compile("sgd")
    assert (vae.loss, vae.kl_weight) == ("mae", 4.0)


@pytest.mark.once
@pytest.mark.parametrize(
    "options, message",
    [
        (
            {"callbacks": [keras.callbacks.EarlyStopping()]},
            "no single loss. It logs generator_loss",
        ),
        ({"callbacks": [keras.callbacks.SwapEMAWeights()]}, "average_decay"),
        ({"validation_data": (ROWS, None, np.ones(16))}, "sample weights"),
        ({"x": np.ma.masked_greater(ROWS, 0.9)}, "has a masked value"),
    ],
)
def test_what_would_do_nothing_is_refused(options, message):
    gan = small_gan()
    gan.compile()
    with pytest.raises(ka.InputError, match=message):
        gan.fit(**{"x": ROWS, **options})


def test_a_vaes_metric_compares_the_samples_with_their_reconstructions():
    vae = ka.VAE(*coders(), 2)
    vae.compile(loss="mse", metrics=["mse"])
    logs = vae.fit(ROWS, verbose=0).history
    close(8 * logs["mse"][0], logs["reconstruction_loss"][0])


@pytest.mark.once
@pytest.mark.parametrize("generator", ["unet", "own"])
def test_bytes_are_images_from_0_to_1_for_a_model_that_learned_those(generator, tmp_path):
    pixels = (255 * IMAGES).astype("uint8")
    if generator == "unet":
        network = ka.networks.unet((8, 8, 2), 2, filters=2)
    else:
        network = keras.Sequential([keras.Input((8, 8, 2)), keras.layers.Dense(2)])
    network.set_weights([normal(*weight.shape) for weight in network.weights])
    cgan = ka.CGAN(network, ka.networks.patch_gan((8, 8, 2), 2, filters=2, depth=1), None)
    if generator == "own":
        close(cgan.generate(pixels), cgan.generate(pixels.astype("float32")))  # it may want bytes
        cgan.compile()
        cgan.fit(IMAGES, IMAGES, verbose=0)
    cgan.save(tmp_path / "cgan.keras")
    close(ka.load_model(tmp_path / "cgan.keras").generate(pixels), cgan.generate(pixels / 255))


@pytest.mark.once
@pytest.mark.parametrize("name", ["gan", "vae"])
def test_targets_that_differ_from_the_samples_are_refused(name):
    model, (samples, *_) = compiled(name)
    with pytest.raises(ka.InputError, match="has no use for the targets"):
        model.fit(samples, 1 - samples, verbose=0)


@pytest.mark.once
@pytest.mark.parametrize("argument", ["optimizer", "loss_weights", "weighted_metrics"])
def test_a_gan_says_why_it_does_not_compile_like_other_models(argument):
    with pytest.raises(ka.InputError, match=f"does not take `{argument}`"):
        compiled("gan")[0].compile(**{argument: "adam"})


@pytest.mark.once
@pytest.mark.parametrize(
    "loss, message",
    [
        ("sparse_categorical_crossentropy", "compares classes"),
        ("categorical_crossentropy", "compares classes"),
        (keras.losses.BinaryCrossentropy(from_logits=True), "ends in a sigmoid"),
    ],
)
def test_a_vae_refuses_a_loss_that_would_train_nonsense(loss, message):
    encoder = ka.networks.gaussian_encoder((8, 8, 1), 2, filters=2)
    vae = ka.VAE(encoder, ka.networks.dcgan_generator((8, 8, 1), 2, filters=2), 2)
    vae.compile(loss=loss)
    with pytest.raises(ka.InputError, match=message):
        vae.fit(np.zeros((2, 8, 8, 1)), verbose=0)


@pytest.mark.once
def test_a_scheduler_keeps_the_ratio_of_a_gans_learning_rates():
    gan, data = compiled("gan")
    gan.compile(keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.04))
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch: 0.001)
    assert "learning_rate" in gan.fit(*data, callbacks=[scheduler], verbose=0).history
    assert float(gan.discriminator_optimizer.learning_rate.numpy()) == pytest.approx(0.004)
