"""`ka.testing` over the whole registry, and over plugins that are wrong."""

import keras
import pytest
from keras import ops

import keras_attn as ka
from tiny_models import LAYER_ARGUMENTS


@pytest.mark.parametrize("name", ka.available("score"))
def test_scores(name):
    ka.testing.check_score(name)


@pytest.mark.parametrize("name", ka.available("alignment"))
def test_alignments(name):
    ka.testing.check_alignment(name)


@pytest.mark.parametrize("name", ka.available("position"))
def test_positions(name):
    ka.testing.check_position(name)


@pytest.mark.parametrize("name", ka.available("lattice"))
def test_lattices(name):
    ka.testing.check_lattice(name)


@pytest.mark.parametrize("name", ka.available("neighborhood"))
def test_neighborhoods(name):
    ka.testing.check_neighborhood(name)


@pytest.mark.parametrize("name", ka.available("gan_loss"))
def test_gan_losses(name):
    ka.testing.check_gan_loss(name)


@pytest.mark.parametrize("name", ka.available("gan_penalty"))
def test_gan_penalties(name):
    ka.testing.check_gan_penalty(name)


@pytest.mark.parametrize("name", ka.available("layer"))
def test_layers(name):
    shapes = [(3, 5, 6, 2), (3, 2)] if name.startswith("glimpse") else []
    layer = ka.get("layer", name, **LAYER_ARGUMENTS.get(name, dict)())
    if name == "crf":
        shapes = [(3, 6, len(layer.tags))]
    ka.testing.check_layer(layer, *shapes)


@keras.saving.register_keras_serializable("wrong")
class Transposed(ka.scores.Score):
    def call(self, query, key):
        return ops.einsum("bqd,bkd->bkq", query, key)


@keras.saving.register_keras_serializable("wrong")
class Centred(ka.scores.Dot):
    def project_keys(self, key):
        return key - ops.mean(key, axis=1, keepdims=True)


@keras.saving.register_keras_serializable("wrong")
class Leaky(ka.alignments.Alignment):
    def call(self, scores, mask, focus):
        return ops.softmax(ops.where(mask, scores, -1e9))


@keras.saving.register_keras_serializable("wrong")
class Deaf(keras.Layer):
    def call(self, x):
        return ops.mean(x, axis=1)

    def compute_mask(self, x, mask):
        return None


@keras.saving.register_keras_serializable("wrong")
class Overflowing(keras.Layer):
    def call(self, x):
        return x * x * x


class Counting(ka.positions.Position):
    def rotate(self, x, positions):
        return x * ops.arange(x.shape[2], dtype="float32")[:, None]


class Crowded(ka.lattices.Rectangular):
    def positions(self, shape):
        return super().positions(shape) / 2


class Pushy(ka.neighborhoods.Gaussian):
    def call(self, distance, sigma):
        return 1 - distance


class Backwards(ka.gan_losses.Hinge):
    def generator(self, fake):
        return ops.mean(fake)


class Naive(ka.gan_losses.NonSaturating):
    def generator(self, fake):
        return -ops.mean(ops.log(ops.sigmoid(fake)))


class Kinked(ka.gan_penalties.R1):
    def call(self, critic, real, fake, seed):
        return ops.mean(ops.sqrt(ka.gan_penalties.squared_gradient_norm(critic, real)))


class Forgetful(ka.scores.Cosine):
    def __init__(self, power=1, **kwargs):
        super().__init__(**kwargs)
        self.power = power


@pytest.mark.parametrize(
    "check, plugin, message",
    [
        (ka.testing.check_score, Transposed, "Expected scores of"),
        (ka.testing.check_score, Centred, "own query and key"),
        (ka.testing.check_score, Forgetful, "leaves out 'power'"),
        (ka.testing.check_position, Counting, "each token and each head alone"),
        (ka.testing.check_position, ka.positions.Position, "must rotate, or add"),
        (ka.testing.check_lattice, Crowded, "1 apart"),
        (ka.testing.check_neighborhood, Pushy, "repels"),
        (ka.testing.check_gan_loss, Backwards, "generator must gain"),
        (ka.testing.check_gan_loss, Naive, "extreme logits"),
        (ka.testing.check_gan_penalty, Kinked, "flat discriminator"),
        (ka.testing.check_alignment, Leaky, "masked position"),
        (ka.testing.check_layer, Deaf, "Padding"),
        (ka.testing.check_layer, Overflowing, "mixed_float16"),
    ],
)
def test_a_wrong_plugin_is_caught(check, plugin, message):
    with pytest.raises(AssertionError, match=message):
        check(plugin())
