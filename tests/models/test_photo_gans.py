"""The networks for photos, projecting to a latent, and the measures that follow training."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from PIL import Image

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy
from keras_attn import networks
from keras_attn.layers.vision.minibatch import MinibatchStandardDeviation
from keras_attn.layers.vision.spectral import SpectralConv2D
from tiny_models import photo_gan, two_stages

IMAGES = np.random.default_rng(0).random((4, 18, 20, 3), "float32")
A = normal(3, 12)


def test_a_spectral_convolution_divides_by_the_largest_singular_value():
    layer, x = SpectralConv2D(3, 1), normal(2, 1, 1, 4)
    for _ in range(40):
        layer(x, training=True)
    w = numpy(layer.kernel).reshape(4, 3)
    u, s, v = np.linalg.svd(w)
    close(layer(x), x @ w / s[0], 1e-3)
    gradient = gradients_of(lambda: ops.sum(layer(x)), [layer.kernel])[0].reshape(4, 3)
    direct = np.outer(x.sum(axis=(0, 1, 2)), np.ones(3))
    close(gradient, (direct - (x @ w).sum() / s[0] * np.outer(u[:, 0], v[0])) / s[0], 1e-2)


def test_the_minibatch_standard_deviation_is_appended_for_each_channel():
    x = normal(5, 2, 3, 4)
    expected = np.broadcast_to(x.std(axis=0).mean(axis=(0, 1)), x.shape)
    close(MinibatchStandardDeviation()(x), np.concatenate([x, expected], axis=-1))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_batch_of_one_has_no_deviation_and_a_finite_gradient(policy):
    layer, x = MinibatchStandardDeviation(dtype=policy), keras.Variable(normal(1, 2, 2, 1))
    close(layer(x.value)[..., 1], np.zeros((1, 2, 2)), 1e-3)
    close(gradients_of(lambda: ops.sum(layer(x.value)), [x])[0], np.ones(x.shape))


@pytest.mark.once
@pytest.mark.parametrize("minibatch_std", [False, True])
def test_only_with_the_minibatch_deviation_do_a_samples_neighbours_matter(minibatch_std):
    plain = networks.dcgan_discriminator(IMAGES.shape[1:], filters=1)
    network = networks.projected_discriminator(plain, two_stages(), minibatch_std=minibatch_std)
    varied, alike = (numpy(network(x)[0])[0] for x in (IMAGES, IMAGES[[0] * 4]))
    assert (np.abs(varied - alike).max() > 1e-4) == minibatch_std


@pytest.mark.once
def test_a_projected_gan_trains_all_but_its_backbone_and_its_projections():
    gan = photo_gan()
    gan.compile(loss="hinge", feature_weight=1)
    before = {id(weight): numpy(weight).copy() for weight in gan.weights}
    # The sentence's modulation starts at 0, so its encoder has a gradient from the second step on.
    gan.fit(np.array([[1, 2, 0]] * 4), IMAGES, epochs=2, verbose=0)
    moved = {id(w) for w in gan.weights if (numpy(w) != before[id(w)]).any()}
    kernels = [w for w in gan.generator.weights + gan.discriminator.weights if w.name == "kernel"]
    frozen = [w for w in kernels if not w.trainable]
    assert len(frozen) == 4 and not moved & {*map(id, frozen)}
    assert all(id(w) in moved for w in kernels if w.trainable)
    padded, bare, other = (gan.generate([ids], seed=0) for ids in ([1, 2, 0], [1, 2], [2, 2]))
    close(padded, bare)
    assert padded.shape == (1, 18, 20, 3) and np.abs(other - bare).max() > 1e-4


@pytest.mark.once
@pytest.mark.parametrize(
    "options, side, widths",
    [
        ({"least_size": 8}, 16, [32, 1]),
        ({"least_size": 24, "separate_stages": True}, 24, [9, 9, 1]),
        ({"least_size": 32, "separate_stages": True}, 32, [16, 1]),
    ],
)
def test_a_preset_sees_enlarged_images(options, side, widths, monkeypatch):
    def stages(preset, size):
        assert size == side
        x = keras.Input((size, size, 3))
        return keras.Model(x, [layers.Conv2D(2, 1, strides)(x) for strides in (2, 4)])

    monkeypatch.setattr("keras_attn.networks.features.pretrained_stages", stages)
    plain = networks.dcgan_discriminator((16, 16, 3), filters=1)
    found = networks.projected_discriminator(plain, "preset", filters=1, **options)
    assert [x.shape[1] for x in found.outputs] == widths


def linear_gan():
    generator = keras.Sequential([keras.Input((3,)), layers.Dense(12), layers.Reshape((2, 2, 3))])
    generator.set_weights([A, np.zeros(12)])
    return ka.GAN(generator, networks.mlp_discriminator((2, 2, 3), widths=[2]), 3)


def test_projecting_finds_the_least_squares_latent():
    gan, wanted = linear_gan(), normal(3, 12, seed=5)
    expected = np.linalg.lstsq(A.T, wanted.T)[0].T
    close(gan.project(wanted.reshape(3, 2, 2, 3), steps=100), expected, 0.02)
    first = keras.Sequential([layers.Flatten(), layers.Dense(1)])
    first(wanted.reshape(3, 2, 2, 3))
    found = gan.project(wanted.reshape(3, 2, 2, 3), features=first, steps=100)
    errors = [((z @ A - wanted) @ first.get_weights()[0]) ** 2 for z in (found, expected)]
    assert (errors[0] < errors[1]).all()


@pytest.mark.once
def test_projecting_takes_files_and_refuses_what_a_generator_cannot_make(tmp_path):
    gan, pixels = linear_gan(), (255 * IMAGES[:1, :2, :2]).astype("uint8")
    Image.fromarray(pixels[0]).save(tmp_path / "a.png")
    close(gan.project([tmp_path / "a.png"], steps=2), gan.project(pixels / 255, steps=2))
    with pytest.raises(ka.InputError, match="`features` must be a Keras model"):
        gan.project(pixels / 255, features="none")
    with pytest.raises(ka.InputError, match="`count` must be a positive integer"):
        gan.generate(np.ones((2, 3)))
    with pytest.raises(ka.InputError, match=r"must be a \.gif"):
        ka.plotting.latent_animation(gan, np.ones((2, 3)), tmp_path / "walk.mp4")
    bounded = keras.Sequential([*gan.generator.layers, layers.Activation("sigmoid")])
    bounded = ka.GAN(bounded, gan.discriminator, 3)
    with pytest.raises(ka.InputError, match="divided by 255"):
        bounded.project(pixels)


@pytest.mark.once
def test_truncation_shrinks_the_latents():
    gan = linear_gan()
    close(gan.generate(4, 0, truncation=0.5).reshape(4, 12), 0.5 * gan.sample_latents(4, 0) @ A)
    with pytest.raises(ka.InputError, match="from 0 up"):
        gan.generate(4, truncation=-1)


@pytest.mark.once
def test_the_distances_are_logged_and_the_pictures_are_drawn(tmp_path):
    gan, real = linear_gan(), IMAGES[:, :2, :2]
    gan.compile()
    logs = gan.fit(real, verbose=0, callbacks=[ka.callbacks.SampleDistances(real)]).history
    close(logs["kernel_distance"][0], ka.metrics.kernel_distance(real, gan.generate(4, 0)))
    close(logs["frechet_distance"][0], ka.metrics.frechet_distance(real, gan.generate(4, 0)))

    sheet = ka.plotting.nearest_neighbors(IMAGES[[2]], IMAGES, count=1).axes[0].images[0]
    close(np.asarray(sheet.get_array()[-18:]), IMAGES[2])
    ka.plotting.latent_animation(gan, 0.1 * normal(4, 2, 3), tmp_path / "walk.gif", steps=3)
    assert Image.open(tmp_path / "walk.gif").n_frames == 6


@pytest.mark.once
def test_a_generator_of_one_channel_trains_in_float16(request):
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    keras.config.set_dtype_policy("mixed_float16")
    grey = IMAGES[:, :8, :8, :1]
    generator = networks.fastgan_generator(grey.shape[1:], 2, filters=4)
    gan = ka.GAN(generator, networks.dcgan_discriminator(grey.shape[1:], filters=1), 2)
    gan.compile()
    assert np.isfinite(gan.fit(grey, verbose=0).history["generator_loss"]).all()
