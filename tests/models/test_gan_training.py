"""GANs under `fit`: turns, callbacks, saving and bad input."""

import keras
import numpy as np
import pytest
from keras import callbacks, layers, optimizers

import keras_attn as ka
from helpers import close, normal, numpy

X = normal(32, 2) * 0.5 + [3, -2]
QUIET = {"batch_size": 8, "shuffle": False, "verbose": 0}
mlp = ka.networks.mlp


def network(width):
    middle = layers.BatchNormalization(), layers.Dropout(0.2, seed=width)
    return keras.Sequential([layers.Dense(4), *middle, layers.Dense(width, use_bias=False)])


def plain(*compiling, **options):
    gan = ka.GAN(mlp([2]), mlp([4, 1]), 3, **options)
    gan.compile(*compiling)
    return gan


def changed(before, network):
    return [not np.array_equal(a, b) for a, b in zip(before, network.get_weights(), strict=True)]


def test_it_learns_where_the_data_is_and_generates_repeatably():
    gan = ka.GAN(mlp([2]), mlp([1]), 3)
    gan.compile(optimizers.SGD(0.3), optimizers.SGD(0.1), penalty=ka.gan_penalties.R1(2))
    logs = gan.fit(np.tile(X, (80, 1)), np.arange(32 * 80), verbose=0).history
    assert set(logs) == {"generator_loss", "discriminator_loss", "real_score", "fake_score"}
    samples, latents = gan.generate(200, seed=0), gan.sample_latents(200, seed=0)
    assert np.abs(samples.mean(axis=0) - [3, -2]).max() < 0.6
    close(gan.generate(latents=latents), samples, 0)
    close(gan.predict(latents, verbose=0), samples)


def test_turns_and_statistics():
    gan = ka.GAN(network(2), network(1), 3, discriminator_steps=3)
    gan.compile()
    for batch in range(1, 7):
        before = gan.generator.get_weights(), gan.discriminator.get_weights()
        gan.fit(X[:8], **QUIET)
        assert changed(before[0], gan.generator)[2:] == [batch % 3 == 0] * 5
        assert all(changed(before[1], gan.discriminator)[2:])
    counts = gan.generator_optimizer.iterations, gan.discriminator_optimizer.iterations
    assert [int(count.numpy()) for count in counts] == [2, 6]
    before = gan.get_weights()
    gan.generate(4)
    assert np.isfinite(gan.evaluate(X[:8], verbose=0)).all()
    assert not any(changed(before, gan))


@pytest.mark.parametrize("still", [0, 1])
def test_one_players_step_leaves_the_other_alone(still):
    gan = plain(*(optimizers.SGD(0.0 if player == still else 0.1) for player in (0, 1)))
    networks = gan.generator, gan.discriminator
    before = [network.get_weights() for network in networks]
    gan.fit(X, **QUIET)
    assert not any(changed(before[still], networks[still]))
    assert all(changed(before[1 - still], networks[1 - still]))


def test_resuming_from_a_file_is_exact(tmp_path):
    gan = ka.GAN(network(2), network(1), 3, 3, packing=2, average_decay=0.9)
    switch = ka.gan_losses.Switch("hinge", "wasserstein", at_step=6)
    falling = optimizers.schedules.ExponentialDecay(0.01, 2, 0.5)
    gan.compile(optimizers.Adam(falling), "rmsprop", switch, ka.gan_penalties.GradientPenalty(2))
    gan.fit(X, **QUIET)
    gan.save(tmp_path / "gan.keras")
    gan.fit(X, **QUIET)
    keras.utils.set_random_seed(1)
    resumed = keras.saving.load_model(tmp_path / "gan.keras")
    resumed.fit(X, **QUIET)
    assert not any(changed(gan.get_weights(), resumed))


def test_keras_callbacks_reach_both_networks(tmp_path):
    gan = plain(optimizers.Adam(0.01), optimizers.Adam(0.04))
    epochs = []
    watching = [
        callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        callbacks.LambdaCallback(on_epoch_end=lambda *_: epochs.append(gan.get_weights())),
        callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        callbacks.EarlyStopping("val_generator_loss", 99, patience=2, restore_best_weights=True),
    ]
    gan.fit(X, validation_data=X, epochs=9, callbacks=watching, **QUIET)
    assert len(epochs) == 3 and not any(changed(epochs[0], gan))
    assert not any(changed(epochs[1], keras.saving.load_model(tmp_path / "2.keras")))
    close(numpy([o.learning_rate for o in gan.optimizer.both]), [0.01 / 8, 0.04 / 8], 1e-7)


def test_backup_and_restore_ends_as_an_unbroken_run(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    def run(*watching):
        keras.utils.set_random_seed(0)
        gan = plain()
        return gan, gan.fit(X, epochs=2, callbacks=list(watching), **QUIET).epoch

    with pytest.raises(KeyboardInterrupt):
        run(callbacks.BackupAndRestore(tmp_path), callbacks.LambdaCallback(interrupt))
    resumed, epochs = run(callbacks.BackupAndRestore(tmp_path))
    assert epochs == [1] and not any(changed(run()[0].get_weights(), resumed))


def test_nan_stops_the_run_and_keeps_the_last_good_epoch():
    gan, epochs = plain(), []
    watching = [
        callbacks.LearningRateScheduler(lambda epoch, rate: 1e38 if epoch else rate),
        callbacks.LambdaCallback(on_epoch_end=lambda *_: epochs.append(gan.get_weights())),
    ]
    with pytest.warns(UserWarning, match="not finite in epoch 2"):
        gan.fit(X, epochs=5, callbacks=watching, **QUIET)
    assert len(epochs) == 2 and not any(changed(epochs[0], gan))
    assert np.isfinite(gan.fit(X, **QUIET).history["generator_loss"]).all()


def test_float16_scales_both_losses():
    keras.config.set_dtype_policy("mixed_float16")
    gan = plain(optimizers.SGD(0.01), optimizers.SGD(0.01), "non_saturating", "r1")
    before = gan.get_weights()
    gan.fit(X, epochs=4, **QUIET)
    assert all(isinstance(one, optimizers.LossScaleOptimizer) for one in gan.optimizer.both)
    steps = [np.abs(a - b).max() for a, b in zip(before, gan.get_weights(), strict=True)]
    assert all(step > 0 for step in steps) and sorted(steps)[-2] < 2  # the largest is the counter


@pytest.mark.once
@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda: ka.GAN(mlp([2]), mlp([1], "relu", "sigmoid"), 3), "ends in a sigmoid"),
        (lambda: ka.GAN(mlp([2]), ka.networks.mlp_discriminator([5]), 3), "discriminator cannot"),
        (lambda: ka.GAN(ka.networks.mlp_generator([2], 4), mlp([1]), 3), "latent_dim=3"),
        (lambda: ka.GAN(shared := mlp([3]), shared, 3), "share 2 weights"),
        (lambda: ka.GAN(mlp([2]), mlp([1]), None), "needs a `latent_dim`"),
        (lambda: plain(shared := optimizers.Adam(), shared), "of their own"),
        (lambda: plain(None, None, "hing"), "hinge"),
        (lambda: plain().compile(reconstruction_loss="mae"), "CGAN"),
        (lambda: plain().compile(feature_weight=1), "CGAN"),
        (lambda: plain().fit(normal(8, 5)), r"\(2,\), but the data's are \(5,\)"),
        (lambda: plain().fit([[1, 2], [3, np.nan]]), "Sample 1 .* NaN"),
        (lambda: plain().generate(latents=normal(2, 5)), r"\(n, 3\)"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
