"""Losses, penalties and updates against NumPy, on linear networks whose gradients are known."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy

REAL, FAKE = normal(6, 2, seed=1) * 2, normal(6, 2, seed=2) * 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype("f8")))


CROSS_ENTROPY = -np.log(sigmoid(REAL)).mean() - np.log(1 - sigmoid(FAKE)).mean()
FORMULAS = {
    "minimax": (CROSS_ENTROPY, np.log(1 - sigmoid(FAKE)).mean()),
    "non_saturating": (CROSS_ENTROPY, -np.log(sigmoid(FAKE)).mean()),
    "relativistic": (-np.log(sigmoid(REAL - FAKE)).mean(), -np.log(sigmoid(FAKE - REAL)).mean()),
    "wasserstein": (FAKE.mean() - REAL.mean(), -FAKE.mean()),
    "hinge": (-np.minimum(0, REAL - 1).mean() - np.minimum(0, -1 - FAKE).mean(), -FAKE.mean()),
    "least_squares": (((REAL - 1) ** 2 + FAKE**2).mean() / 2, ((FAKE - 1) ** 2).mean() / 2),
}


def values(loss):
    real, fake = map(ops.convert_to_tensor, (REAL, FAKE))
    return np.array(
        numpy([loss.discriminator(real, fake), loss.relativistic_generator(real, fake)])
    )


@pytest.mark.parametrize("name", ka.available("gan_loss"))
def test_each_loss_is_its_formula(name):
    close(values(ka.get("gan_loss", name)), np.array(FORMULAS[name]))


@pytest.mark.parametrize("step, name", [(2, "hinge"), (3, "relativistic")])
def test_a_switch_changes_loss_at_its_step(step, name):
    switch = ka.gan_losses.Switch("hinge", "relativistic", at_step=3)
    close(values(switch.during(ops.convert_to_tensor(step))), np.array(FORMULAS[name]))


def test_penalties_and_their_gradients():
    weight, real, fake = keras.Variable([3.0, 4.0]), *map(ops.convert_to_tensor, (REAL, FAKE))

    def r1():
        return ka.gan_penalties.R1(2)(lambda x: ops.sum(x * x * weight, axis=1), real, fake)

    def two_sided():
        penalty = ka.gan_penalties.GradientPenalty(2)
        return penalty(lambda x: ops.sum(x * weight, axis=1), real, fake, 0)

    close(r1(), ((2 * REAL * [3, 4]) ** 2).sum(axis=1).mean())
    close(gradients_of(r1, [weight])[0], (8 * REAL**2 * [3, 4]).mean(axis=0))
    both = ka.gan_penalties.R1R2(2)(lambda x: ops.sum(x * x * weight, axis=1), real, fake)
    close(both, sum(((2 * x * [3, 4]) ** 2).sum(axis=1).mean() for x in (REAL, FAKE)))
    close(two_sided(), 2 * (5 - 1) ** 2)
    close(gradients_of(two_sided, [weight])[0], 4 * (5 - 1) * np.array([3, 4]) / 5)


def test_the_gradient_penalty_is_taken_evenly_between_real_and_fake():
    penalty, ends = ka.gan_penalties.GradientPenalty(1), ops.ones((4000, 1))
    value = penalty(lambda x: x[:, 0] ** 2 / 2, 4 * ends, ends, 0)
    close(value, 3.0, 0.05)  # the mean of (x - 1)^2 from 1 to 4


CONDITIONS, A, W = normal(6, 3), normal(3, 2), normal(5, 1)


def linear_game(**options):
    """The generator is c A, and the discriminator [x, c] W."""
    x, c = keras.Input((2,)), keras.Input((3,))
    judge = keras.Model([x, c], layers.Dense(1, use_bias=False)(layers.Concatenate()([x, c])))
    game = ka.CGAN(keras.Model(c, layers.Dense(2, use_bias=False)(c)), judge, None, **options)
    game.generator.set_weights([A])
    game.discriminator.set_weights([W])
    return game


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_step_is_gradient_descent_for_each_player(simultaneous):
    game = linear_game(simultaneous=simultaneous, mismatch_weight=0.25)
    rates = keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.3)
    game.compile(*rates, "least_squares", reconstruction_loss="mse", reconstruction_weight=2)
    logs = game.fit(CONDITIONS, REAL, shuffle=False, verbose=0).history

    made = CONDITIONS @ A
    real, fake = np.hstack([REAL, CONDITIONS]), np.hstack([made, CONDITIONS])
    wrong = np.hstack([REAL, np.roll(CONDITIONS, 1, axis=0)])
    slope = real.T @ (real @ W - 1) + 0.75 * fake.T @ fake @ W + 0.25 * wrong.T @ wrong @ W
    updated = W - 0.3 * slope / 6
    seen = W if simultaneous else updated
    push = (fake @ seen - 1) @ seen[:2].T + 2 * (made - REAL)
    close(game.discriminator.get_weights()[0], updated)
    close(game.generator.get_weights()[0], A - 0.1 * CONDITIONS.T @ push / 6)
    error = ((made - REAL) ** 2).mean()
    close(logs["reconstruction_loss"][0], error)
    close(logs["generator_loss"][0], ((fake @ seen - 1) ** 2).mean() / 2 + 2 * error)
    close(logs["real_score"][0], (real @ W).mean())
    close(logs["fake_score"][0], (fake @ W).mean())


def test_a_relativistic_step_with_a_discriminator_of_two_outputs():
    x, c, weights = keras.Input((2,)), keras.Input((3,)), [W, normal(5, 4, seed=4)]
    both = layers.Concatenate()([x, c])
    judge = keras.Model([x, c], [layers.Dense(n, use_bias=False)(both) for n in (1, 4)])
    judge.set_weights(weights)
    game = ka.CGAN(linear_game().generator, judge, None, simultaneous=True)
    game.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.3), "relativistic")
    game.fit(CONDITIONS, REAL, shuffle=False, verbose=0)

    gaps, push = np.hstack([CONDITIONS @ A - REAL, 0 * CONDITIONS]), 0
    for w, found in zip(weights, judge.get_weights(), strict=True):
        share = 1 / (2 * (gaps @ w).size)  # each output weighs a half, whatever its size
        close(found, w - 0.3 * share * gaps.T @ sigmoid(gaps @ w))
        push -= share * sigmoid(-gaps @ w) @ w[:2].T
    close(game.generator.get_weights()[0], A - 0.1 * CONDITIONS.T @ push)
    judge = keras.Model([x, c], [layers.Dense(1, "sigmoid")(both), layers.Dense(1)(both)])
    with pytest.raises(ka.InputError, match="ends in a sigmoid"):
        ka.CGAN(linear_game().generator, judge, None)


def test_a_lazy_penalty_is_applied_on_every_kth_step_and_k_times_as_strongly(tmp_path):
    game, expected = linear_game(), W.copy()
    rates = keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.1)
    game.compile(*rates, "wasserstein", ka.gan_penalties.R1(0.5), penalty_interval=3)
    game.fit(CONDITIONS, REAL, epochs=5, verbose=0)
    for step in range(5):
        expected[:2] -= 0.1 * (step % 3 == 0) * 3 * 0.5 * expected[:2]
        expected[:2] -= 0.1 * (CONDITIONS @ A - REAL).mean(axis=0)[:, None]
    close(game.discriminator.get_weights()[0], expected)
    game.save(tmp_path / "gan.keras")
    assert keras.saving.load_model(tmp_path / "gan.keras").penalty_interval == 3
    with pytest.raises(ka.InputError, match="needs a `penalty`"):
        linear_game().compile(penalty_interval=2)


def contrastive(x, y):
    x, y = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, y))
    chances = np.exp(x @ y.T / 0.1)
    return -np.mean([np.log(np.diag(chances) / chances.sum(axis)) for axis in (0, 1)])


def slope(function, at):
    nudges = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([function(at + x) - function(at - x) for x in nudges], at.shape) / 2e-6


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_matcher_learns_from_real_pairs_and_teaches_the_generator(simultaneous, tmp_path):
    x, c, first, second = keras.Input((2,)), keras.Input((3,)), normal(2, 4), normal(3, 4, seed=7)
    matcher = keras.Model([x, c], [layers.Dense(4, use_bias=False)(own) for own in (x, c)])
    matcher.set_weights([first, second])
    game = linear_game(simultaneous=simultaneous, matcher=matcher, matching_weight=2)
    game.discriminator.set_weights([0 * W])
    game.discriminator.trainable = False
    game.compile(keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.03))
    logs = game.fit(CONDITIONS, REAL, shuffle=False, verbose=0).history

    close(logs["real_matching_loss"][0], contrastive(REAL @ first, CONDITIONS @ second), 1e-4)
    push = slope(lambda w: contrastive(REAL @ w, CONDITIONS.astype(float) @ second), first)
    close(matcher.get_weights()[0], first - 0.03 * push, 1e-4)
    u, v = (first, second) if simultaneous else matcher.get_weights()
    push = slope(lambda a: contrastive(CONDITIONS @ a @ u, CONDITIONS.astype(float) @ v), A)
    close(game.generator.get_weights()[0], A - 0.01 * 2 * push, 1e-4)
    game.save(tmp_path / "gan.keras")
    loaded = keras.saving.load_model(tmp_path / "gan.keras")
    close(loaded.matcher.get_weights()[1], matcher.get_weights()[1], 0)
    assert loaded.matching_weight == 2
    with pytest.raises(ka.InputError, match="needs a `matcher`"):
        linear_game(matching_weight=2)


def test_a_matcher_trains_alone():
    x, c, first, second = keras.Input((2,)), keras.Input((3,)), normal(2, 4), normal(3, 4, seed=7)
    matcher = keras.Model([x, c], [layers.Dense(4, use_bias=False)(own) for own in (x, c)])
    matcher.set_weights([first, second])
    game = linear_game(matcher=matcher)
    game.fit_matcher(CONDITIONS, REAL, keras.optimizers.SGD(0.03), verbose=0)
    push = slope(lambda w: contrastive(REAL @ w, CONDITIONS.astype(float) @ second), first)
    close(matcher.get_weights()[0], first - 0.03 * push, 1e-4)
    close(game.generator.get_weights()[0], A, 0)
    with pytest.raises(ka.InputError, match="no `matcher`"):
        linear_game().fit_matcher(CONDITIONS, REAL)


def test_an_empty_sentence_has_a_finite_embedding_and_others_ignore_their_padding():
    encoder = keras.Model(*ka.networks.Sentence(4).embed(3))
    embedded = numpy(encoder(np.array([[1, 2, 0], [0, 0, 0]], "int32")))
    assert np.isfinite(embedded).all()
    close(encoder(np.array([[1, 2]], "int32")), embedded[:1])


def test_a_sentence_styles_the_maps_through_the_matchers_encoder():
    shape, words = (8, 8, 3), ka.networks.Sentence(4)
    generator = ka.networks.fastgan_generator(shape, 2, words, filters=2)
    matcher = ka.networks.matcher(shape, words, filters=1)
    plain = ka.networks.dcgan_discriminator(shape, words, filters=1)
    gan = ka.CGAN(generator, plain, 2, matcher=matcher)
    ids, images = np.array([[1, 2], [3, 0]]), np.random.default_rng(0).random((2, *shape))

    def encoder_gap():
        pair = (x.get_layer("condition_encoder").get_weights() for x in (generator, matcher))
        return max(np.abs(a - b).max() for a, b in zip(*pair, strict=True))

    def sentence_effect():
        return np.ptp(gan.generate(ids, latents=np.ones((2, 2))), axis=0).max()

    assert encoder_gap() > 0.1
    gan.fit_matcher(ids, images, verbose=0)
    assert encoder_gap() == 0 and sentence_effect() < 1e-6
    gan.compile()
    gan.fit(ids, images, verbose=0)
    gan.fit_matcher(ids, images, verbose=0)  # which must not undo the generator's own training
    assert encoder_gap() > 0 and sentence_effect() > 1e-5


@pytest.mark.parametrize(
    ("augmentation", "simultaneous"), [(None, False), ("identity", False), (None, True)]
)
def test_feature_matching_pulls_the_activations_toward_the_real_ones(augmentation, simultaneous):
    x, c, hidden = keras.Input((2,)), keras.Input((3,)), normal(5, 4, seed=3)
    features = layers.ReLU()(layers.Dense(4, use_bias=False)(layers.Concatenate()([x, c])))
    judge = keras.Model([x, c], layers.Dense(1, use_bias=False)(features))
    judge.set_weights([hidden, np.zeros((4, 1))])
    options = {"augmentation": augmentation and layers.Identity(), "simultaneous": simultaneous}
    game = ka.CGAN(linear_game().generator, judge, None, **options)
    game.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.0), feature_weight=2)
    logs = game.fit(CONDITIONS, REAL, shuffle=False, verbose=0).history

    real, fake = ((np.hstack([x, CONDITIONS]) @ hidden).clip(0) for x in (REAL, CONDITIONS @ A))
    error = np.abs(fake - real).sum() / real.sum()
    push = 2 * (np.sign(fake - real) * (fake > 0)) @ hidden[:2].T / real.sum()
    close(logs["feature_loss"][0], error)
    close(logs["generator_loss"][0], np.log(2) + 2 * error)
    close(game.generator.get_weights()[0], A - 0.1 * CONDITIONS.T @ push)
    with pytest.raises(ValueError, match="layers of its own"):
        linear_game().compile(feature_weight=1)


def test_generating_uses_the_moving_average():
    game, average = linear_game(average_decay=0.15), A
    game.compile("sgd", "sgd", "wasserstein")
    for decay in (0, 1 / 11, 0.15):
        game.fit(CONDITIONS, REAL, verbose=0)
        average = decay * average + (1 - decay) * game.generator.get_weights()[0]
    close(game.generate(CONDITIONS), CONDITIONS @ average)
    assert np.abs(average - game.generator.get_weights()[0]).max() > 1e-4


def test_augmentation_moves_and_cuts_images_and_passes_gradients():
    images = np.abs(normal(20, 8, 6, 3)) + 1
    close(ka.DiffAugment()(images), images, 0)
    padded = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])
    moved = numpy(ka.DiffAugment(0, 0.25, 0, seed=0)(images, training=True))
    found = [
        (top, left)
        for before, after in zip(padded, moved, strict=True)
        for top, left in np.ndindex(5, 5)
        if np.allclose(before[top : top + 8, left : left + 6], after)
    ]
    assert len(found) == 20 and len(set(found)) > 8
    cut = (numpy(ka.DiffAugment(0, 0, 0.5, seed=0)(images, training=True)) == 0).sum((1, 2, 3))
    assert cut.min() > 0 and cut.max() == 4 * 3 * 3
    layer, x = ka.DiffAugment(seed=0), keras.Variable(images)
    layer(images)
    (gradient,) = gradients_of(lambda: ops.sum(layer(ops.convert_to_tensor(x), training=True)), [x])
    assert gradient.any(axis=(1, 2, 3)).all()
