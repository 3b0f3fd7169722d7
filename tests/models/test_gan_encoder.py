"""A GAN that reconstructs its samples from their codes, against NumPy."""

import pickle

import keras
import numpy as np
import pytest
from keras import layers
from numpy.lib.stride_tricks import sliding_window_view

import keras_attn as ka
from helpers import close, normal, numpy
from keras_attn import networks
from keras_attn.layers.vision.resampling import UpsamplingBlock
from tiny_models import two_stages

IMAGES = np.random.default_rng(0).random((12, 8, 8, 3), "float32")
SHAPE = IMAGES.shape[1:]
DEEPER = {"self_modulation": True, "mapping_units": 5, "residual_blocks": True}
STILL = {"learning_rate": 0.0}


def linear(kernel):
    x = keras.Input(kernel.shape[:1])
    network = keras.Model(x, layers.Dense(kernel.shape[1], use_bias=False)(x))
    network.set_weights([kernel])
    return network


def projected(backbone=None, condition=None):
    plain = networks.dcgan_discriminator(SHAPE, condition, filters=1)
    return networks.projected_discriminator(plain, backbone or two_stages(), filters=1)


@pytest.mark.parametrize("mirror", [False, True])
def test_codes_are_the_whitened_principal_components(mirror):
    backbone, images = two_stages(), IMAGES.copy()
    encoder = networks.pca_encoder(IMAGES, 3, backbone, mirror=mirror)
    if mirror:
        images[1::2] = IMAGES[1::2, :, ::-1]
    first, last = map(numpy, backbone(images))
    parts = [x.reshape(12, -1) for x in (images, first, last.mean(axis=(1, 2)))]
    parts = [(x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum()) for x in parts]
    rows = np.hstack([0.5 * parts[0], 1.5 * parts[1], parts[2]])
    expected, codes = np.linalg.svd(rows)[0][:, :3] * 12**0.5, numpy(encoder(images))
    close(codes, expected * np.sign((codes * expected).sum(axis=0)), 1e-3)
    assert not encoder.trainable_weights


@pytest.mark.once
def test_directions_without_variance_give_codes_of_zero():
    codes = numpy(networks.pca_encoder(IMAGES[[0, 1, 0, 1]], 3, two_stages())(IMAGES[:2]))
    close(np.abs(codes), np.array([[1, 0, 0]] * 2), 1e-3)
    close(networks.pca_encoder(IMAGES[:1], 1, two_stages())(IMAGES[:2]), np.zeros((2, 1)))


def test_a_latent_begins_with_its_samples_code_and_keeps_a_variance_of_one():
    samples, kernel = np.tile(np.float32([4, 0, 0]), (20_000, 1)), np.eye(3, 1, dtype="float32")
    gan = ka.GAN(linear(np.eye(3)), linear(kernel), 3, seed=0, encoder=linear(kernel))
    gan.compile(reconstruction_loss="mse")
    logs = gan.fit(samples, batch_size=len(samples), verbose=0).history
    mean = 4 * np.sqrt(1 - 0.3**2)
    close(logs["fake_score"][0], mean, 0.01)
    close(logs["reconstruction_loss"][0], ((4 - mean) ** 2 + 0.3**2 + 1 + 1) / 3, 0.02)
    close(gan.encoder.get_weights()[0], kernel, 0)


def scaling_game(scale, backbone=None, **options):
    """Its generator multiplies the condition, an image, by a number."""
    x, condition = keras.Input(SHAPE), networks.Image(SHAPE)
    generator = keras.Model(x, layers.Conv2D(3, 1, use_bias=False)(x))
    generator.set_weights([scale * np.eye(3)[None, None]])
    return ka.CGAN(generator, projected(backbone, condition), None, **options)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_perceptual_loss_is_its_formula(simultaneous):
    x = keras.Input(SHAPE)
    backbone = keras.Model(x, [layers.Conv2D(4, 3, n, bias_initializer="ones")(x) for n in (1, 2)])
    game = scaling_game(0.2, backbone, simultaneous=simultaneous)
    game.discriminator.trainable = False
    game.compile(keras.optimizers.SGD(0.1), loss="hinge", perceptual_weight=3)
    logs = game.fit(IMAGES, IMAGES, verbose=0).history

    def unit(images):
        return [x / np.linalg.norm(x, axis=-1, keepdims=True) for x in numpy(backbone(images))]

    pairs = zip(unit(IMAGES), unit(0.2 * IMAGES), strict=True)
    expected = np.mean([np.square(a - b).sum(axis=-1).mean() for a, b in pairs])
    close(logs["perceptual_loss"][0], expected)
    close(logs["generator_loss"][0], 3 * expected - logs["fake_score"][0], 0.02)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_sample_and_its_partner_get_the_same_augmentation(simultaneous):
    game = scaling_game(1, simultaneous=simultaneous, augmentation=ka.DiffAugment(seed=0))
    game.compile(keras.optimizers.SGD(**STILL), keras.optimizers.SGD(**STILL), perceptual_weight=1)
    logs = game.fit(IMAGES, IMAGES, epochs=2, shuffle=False, verbose=0).history
    close(logs["perceptual_loss"], [0, 0])
    assert numpy(game.augmentation.seed_generator.state)[1] >= 2  # each step still draws anew


def test_residual_blocks_are_modulated_by_the_mapped_latent():
    generator = networks.fastgan_generator((16, 16, 3), 3, filters=2, **DEEPER)
    rng = np.random.default_rng(0)
    for weight in generator.trainable_weights:
        weight.assign(rng.normal(0, 0.4, weight.shape))
    latents = normal(2, 3)

    def leaky(x):
        return np.where(x > 0, x, 0.2 * x)

    def value_of(tensor):
        return numpy(keras.Model(generator.input, tensor)(latents))

    def readers_of(tensor):
        return [x for x in generator.layers[1:] if x.input is tensor]

    (convolution,) = (
        x for x in generator.layers if isinstance(x, layers.Conv2D) and not x.use_bias
    )
    (mapping,) = (x for x in readers_of(generator.input) if getattr(x, "units", 0) == 5)
    (normalization,) = readers_of(convolution.output)
    kernel, bias = mapping.get_weights()
    style = np.hstack([latents, leaky(latents @ kernel + bias)]) / 4
    # Kernels that read the style come in pairs, and the residual block's is the second.
    modulations = [w for w in generator.trainable_weights if w.shape[0] == 8 and len(w.shape) == 2]
    scale, shift = ((style @ numpy(w))[:, None, None] for w in modulations[2:4])
    x, (gamma, beta, _, variance) = value_of(convolution.input), normalization.get_weights()
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    y = np.einsum("bhwcij,ijcf->bhwf", windows, convolution.get_weights()[0])
    y = gamma * y / np.sqrt(variance + 1e-3) + beta
    last = [x for x in generator.layers if isinstance(x, UpsamplingBlock)][-1]
    close(value_of(last.input), x + leaky(y * (1 + scale) + shift), 1e-4)


def test_a_model_whose_networks_were_given_one_backbone_is_saved_whole(tmp_path):
    backbone = two_stages()
    generator = networks.fastgan_generator(SHAPE, 4, filters=16, **DEEPER)
    encoder = networks.pca_encoder(IMAGES, 2, backbone)
    gan = ka.GAN(generator, projected(backbone), 4, simultaneous=True, encoder=encoder)
    gan.compile(ka.optimizers.ConvMuon(momentum=0.5), perceptual_weight=2)
    gan.fit(IMAGES, verbose=0)
    gan.save(tmp_path / "gan.keras")
    for loaded in (ka.load_model(tmp_path / "gan.keras"), pickle.loads(pickle.dumps(gan))):
        assert (loaded.perceptual_weight, loaded.generator_optimizer.momentum) == (2, 0.5)
        close(loaded.encoder(IMAGES), numpy(encoder(IMAGES)))
        close(loaded.discriminator(IMAGES)[0], numpy(gan.discriminator(IMAGES)[0]))
        close(loaded.generate(2, seed=0), gan.generate(2, seed=0))
        for found, kept in zip(loaded.optimizer.variables, gan.optimizer.variables, strict=True):
            close(found, numpy(kept), 0)


@pytest.mark.once
def test_a_loss_without_its_parts_is_refused():
    networks_of_rows = linear(normal(2, 3)), linear(normal(3, 1))
    with pytest.raises(ka.InputError, match="an `encoder`"):
        ka.GAN(*networks_of_rows, 2).compile(perceptual_weight=1)
    with pytest.raises(ka.InputError, match="projected_discriminator"):
        ka.GAN(*networks_of_rows, 2, encoder=linear(normal(3, 2))).compile(perceptual_weight=1)
    with pytest.raises(ka.InputError, match="at most 2"):
        ka.GAN(*networks_of_rows, 2, encoder=linear(normal(3, 3)))
    with pytest.raises(ka.InputError, match="shares 1 weights"):
        ka.GAN(*networks_of_rows, 2, encoder=networks_of_rows[1])
    with pytest.raises(ka.InputError, match="from 0 up"):
        scaling_game(1).compile(perceptual_weight=-1)
    with pytest.raises(ka.InputError, match="needs `self_modulation"):
        networks.fastgan_generator(SHAPE, 4, mapping_units=5)
    with pytest.raises(ka.InputError, match="`residual_blocks` must be one of"):
        networks.fastgan_generator(SHAPE, 4, residual_blocks=3)


@pytest.mark.once
@pytest.mark.parametrize(
    "images, backbone, cause",
    [
        (IMAGES[0], two_stages, "Expected images"),
        (255 * IMAGES, two_stages, "from 0 to 1"),
        (list(np.nan * IMAGES), two_stages, "Received: nan"),
        (IMAGES[..., :1], two_stages, "3 channels, not 1"),
        (IMAGES, lambda: networks.dcgan_discriminator((4, 4, 3)), "cannot take images"),
        (IMAGES, layers.GlobalMaxPooling2D, "must give feature maps"),
        (IMAGES, lambda: None, "a preset or a Keras model"),
    ],
)
def test_an_encoder_refuses_images_and_backbones_that_do_not_suit_it(images, backbone, cause):
    with pytest.raises(ka.InputError, match=cause):
        networks.pca_encoder(images, 2, backbone())
