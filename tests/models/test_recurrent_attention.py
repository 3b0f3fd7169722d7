import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy

IMAGES, LABELS = normal(8, 6, 7, 2), np.arange(8) % 3


def make(**options):
    model = ka.RecurrentAttentionModel(3, 3, 2, 2, units=8, seed=0, **options)
    model.build(IMAGES.shape)
    for head in (model.location_network, model.baseline_network):
        head.kernel.assign(0.3 * normal(*head.kernel.shape))
    return model


def test_the_sample_is_a_constant():
    mean = keras.Variable([0.0])

    def loss():
        at = ops.convert_to_tensor(mean)
        density = ka.reinforce.gaussian_log_density(at + 0.25, at, 0.5)
        return ka.reinforce.policy_loss(density, ops.ones(()))

    close(gradients_of(loss, [mean])[0], -1.0)


@pytest.mark.parametrize("reward, expected", [("final", False), ("every_step", True)])
def test_the_losses_follow_the_paper(reward, expected):
    model, noise = make(reward=reward, discount=0.5, expected_reward=expected), normal(8, 3, 2)
    episode = model.episode(*map(ops.convert_to_tensor, (IMAGES, noise)))
    losses, (_, logs, _, baselines) = model.episode_losses(episode, LABELS), numpy(episode)
    right = logs[np.arange(8), :, LABELS]
    rewards = np.exp(right) if expected else (logs.argmax(-1) == LABELS[:, None]) * [0, 0, 1]
    advantages = np.c_[rewards[:, 1] + 0.5 * rewards[:, 2], rewards[:, 2]] - baselines[:, :2]
    densities = -(noise[:, :2] ** 2).sum(-1) / 2 - np.log(2 * np.pi * 0.1**2)
    close(losses["policy"], -(densities * advantages).sum(1), 1e-4)
    close(losses["baseline"], (advantages**2).sum(1))
    close(losses["classification"], -(right.mean(1) if expected else right[:, -1]))


@pytest.mark.once
@pytest.mark.parametrize("part", ["policy", "baseline"])
def test_a_loss_reaches_only_its_own_layers(part):
    model, inputs = make(), [*map(ops.convert_to_tensor, (IMAGES, normal(8, 3, 2)))]
    weights = model.trainable_variables
    gradients = gradients_of(
        lambda: ops.sum(model.episode_losses(model.episode(*inputs), LABELS)[part]), weights
    )
    reached = {id(w) for w, gradient in zip(weights, gradients, strict=True) if gradient.any()}
    policy = [model.glimpse_network, model.core, model.normalization, model.location_network]
    own = policy if part == "policy" else [model.baseline_network]
    assert reached == {id(weight) for layer in own for weight in layer.weights}


@pytest.mark.once
@pytest.mark.parametrize("reward, rewards", [("final", [0.5, 1, 0]), ("every_step", [1.5, 1, 0])])
def test_a_new_model_stays_in_place_and_expects_its_own_confidence(reward, rewards):
    model, noise = ka.RecurrentAttentionModel(3, 3, 2, 2, reward, 0.5, units=8), normal(8, 3, 2)
    model.build(IMAGES.shape)
    episode = numpy(model.episode(*map(ops.convert_to_tensor, (IMAGES, noise))))
    close(episode.locations[:, 1:], 0.1 * noise[:, :2].cumsum(axis=1))
    close(episode.baselines, (np.exp(episode.log_probabilities) ** 2).sum(-1) * rewards)


def test_it_trains_its_policy_and_resumes_exactly(tmp_path):
    model = make(classes=["a", "b", "c"])
    before = numpy(model.location_network.kernel).copy()
    model.compile("adam")
    model.train_on_batch(IMAGES, LABELS)
    assert (numpy(model.location_network.kernel) != before).any()
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(IMAGES, LABELS)
    assert loaded.classes == ["a", "b", "c"]
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        close(ours, theirs, 1e-6)
    path = loaded.glimpse_path(IMAGES)
    assert path.shape == (8, 3, 2) and not path[:, 0].any() and path[:, 1].all()


@pytest.mark.once
def test_it_learns_to_look_where_a_cue_points():
    sides, labels = np.random.default_rng(0).integers(2, size=(2, 256))
    images = np.zeros((256, 1, 9, 1), "float32")
    images[:, 0, 4, 0] = 2 * sides - 1
    for distance in (2, 3, 4):
        images[np.arange(256), 0, 4 + distance * (2 * sides - 1), 0] = 2 * labels - 1
    model = ka.RecurrentAttentionModel(2, 2, 1, units=32, sigma=0.4, policy_weight=1)
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(images, labels, batch_size=64, epochs=50, verbose=0)
    assert model.evaluate(images, labels, 256, verbose=0, return_dict=True)["accuracy"] == 1
    assert ((model.glimpse_path(images)[:, 1, 1] > 0) == sides).all()


@pytest.mark.once
def test_frames_are_seen_in_turn_and_paths_are_averaged():
    model, frames = make(), np.stack([IMAGES, IMAGES, -IMAGES], axis=1)
    still, moving = (model.look(x).log_probabilities for x in (IMAGES, frames))
    close(moving[:, :2], still[:, :2])
    assert np.abs(moving[:, 2] - still[:, 2]).max() > 0.01
    close(model.predict(IMAGES, verbose=0), np.exp(still[:, -1]))
    few, many = ([model.average_paths(IMAGES, n, seed=s) for s in (0, 1)] for n in (1, 16))
    assert np.ptp(many, axis=0).mean() < np.ptp(few, axis=0).mean() / 2
    model.compile("adam")
    assert np.isfinite(model.train_on_batch(frames, np.tile(LABELS[:, None], 3))).all()


@pytest.mark.once
@pytest.mark.parametrize(
    "images, labels, message",
    [
        (IMAGES[..., 0], LABELS, "height, width, channels"),
        (IMAGES[..., :1], LABELS, "of 2 channels"),
        (IMAGES, LABELS + 1, "from 0 to 2"),
        (IMAGES, np.eye(3)[LABELS], "number of each image's class"),
    ],
)
def test_bad_input_names_its_cause(images, labels, message):
    model = make()
    model.compile("adam")
    with pytest.raises(ValueError, match=message):
        model.fit(images, labels, verbose=0)


@pytest.mark.once
def test_sample_weights_may_be_a_column():
    model, weights = make(), np.arange(8.0)
    model.compile()
    flat, column = (
        model.evaluate(IMAGES, LABELS, sample_weight=x, verbose=0, return_dict=True)["loss"]
        for x in (weights, weights[:, None])
    )
    close(column, flat)
    with pytest.raises(ka.InputError, match="batch_size"):
        model.look(IMAGES, batch_size=0)
