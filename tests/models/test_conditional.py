"""`CGAN` and `CVAE` with each kind of condition, and the networks built for them."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_attn as ka
from helpers import close, normal
from keras_attn import networks

CLASSES = np.arange(30) % 3
CENTRES = np.array([[2, 0], [-2, 0], [0, 2]], "f4")
POINTS = CENTRES[CLASSES] + 0.1 * normal(30, 2)


def cgan(told, **options):
    generator = networks.mlp_generator([2], 2, told, widths=[16])
    model = ka.CGAN(generator, networks.mlp_discriminator([2], told, widths=[16]), 2, **options)
    model.compile(keras.optimizers.Adam(2e-3, 0.5), keras.optimizers.Adam(0.01, 0.5))
    return model


def cvae(told, **options):
    decoder = networks.mlp_generator([2], 2, told, widths=[16])
    model = ka.CVAE(networks.gaussian_encoder([2], 2, told, widths=[16]), decoder, 2, **options)
    model.compile(keras.optimizers.Adam(0.01))
    return model


@pytest.mark.parametrize("make", [cgan, cvae])
def test_it_makes_the_class_asked_for(make):
    model = make(networks.Classes(3))
    model.fit(np.tile(CLASSES, 160), np.tile(POINTS, (160, 1)), verbose=0)
    made = model.generate(CLASSES, seed=0)
    assert (np.linalg.norm(made[:, None] - CENTRES, axis=-1).argmin(axis=1) == CLASSES).all()


def test_sentences_are_conditions_whatever_their_padding(tmp_path):
    texts = ["red bird", "a small blue bird", "wren"] * 10
    tokenizer = ka.Tokenizer.from_texts(texts)
    model = cgan(networks.Sentence(len(tokenizer.vocabulary)), tokenizer=tokenizer)
    logs = model.fit(texts, POINTS, validation_data=(texts, POINTS), verbose=0).history
    assert np.isfinite(logs["val_generator_loss"]).all()
    model.save(tmp_path / "model.keras")
    loaded, latents = keras.saving.load_model(tmp_path / "model.keras"), np.ones((2, 2))
    both = model.generate(texts[:2], latents=latents)
    close(loaded.generate("red bird", latents=latents[:1]), both[:1])
    assert not np.allclose(*both)


@keras.saving.register_keras_serializable("tests")
class Joined(keras.Layer):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.dense = layers.Dense(width)

    def build(self, shapes):
        self.dense.build((None, sum(shape[-1] for shape in shapes)))

    def call(self, inputs):
        return self.dense(keras.ops.concatenate(inputs, axis=-1))


def test_unbuilt_networks_are_built_from_the_first_batch_of_a_stream(tmp_path):
    model = ka.CGAN(Joined(2), Joined(1), 3)
    model.compile()
    model.fit(((normal(30, 4), POINTS) for _ in range(5)), steps_per_epoch=5, verbose=0)
    assert int(model.step.numpy()) == 5
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    close(loaded.generate(normal(2, 4), seed=0), model.generate(normal(2, 4), seed=0), 0)


def test_pix2pix_trains_on_images_of_odd_sizes_and_reloads(tmp_path):
    sketches, photos = np.abs(normal(2, 9, 6, 1)), normal(2, 9, 6, 3).clip(0, 1)
    judge = networks.patch_gan((9, 6, 3), 1, filters=2, depth=1)
    colours = ka.DiffAugment(shift=0)
    model = ka.CGAN(networks.unet((9, 6, 1), filters=2), judge, None, augmentation=colours)
    model.compile(reconstruction_loss="mae", reconstruction_weight=100, feature_weight=1)
    errors = model.fit(sketches, photos, epochs=3, verbose=0).history["reconstruction_loss"]
    assert errors[2] < errors[0] and model.generate(sketches).shape == photos.shape
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    close(loaded.generate(sketches), model.generate(sketches), 0)
    assert loaded.feature_weight == 1


@pytest.mark.once
@pytest.mark.parametrize("shape", [(28, 28, 1), (64, 64, 3), (45, 30, 3), (5, 5, 1)])
def test_builders_fit_any_image_size(shape):
    for told in (None, networks.Vector(3), networks.Image((12, 12, 1))):
        assert networks.dcgan_generator(shape, 4, told, filters=2).output_shape[1:] == shape
        assert networks.dcgan_discriminator(shape, told, filters=2).output_shape == (None, 1)
    assert networks.unet(shape, 2, filters=2).output_shape[1:] == (*shape[:2], 2)


@pytest.mark.once
@pytest.mark.parametrize("make", [cgan, cvae])
@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda model: model.fit(POINTS, CLASSES), "swapped"),
        (lambda model: model.fit(POINTS), "no samples"),
        (lambda model: model.fit(CLASSES + 1, POINTS), "Unknown class 3.*0 to 2"),
        (lambda model: model.generate([-1]), "Unknown class -1"),
        (lambda model: model.generate([1.7]), "fractions"),
        (lambda model: model.generate(["cat"]), "by its number"),
        (lambda model: model.generate(np.eye(3)), r"conditions of shape \(\)"),
        (lambda model: model.generate([1], latents=normal(2, 2)), "1 conditions and 2 latents"),
    ],
)
def test_misuse_is_named(make, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(make(networks.Classes(3)))
