"""The learning rules against NumPy, and `fit` in all its forms."""

import keras
import numpy as np
import pytest
from keras.optimizers.schedules import ExponentialDecay

import keras_attn as ka
from helpers import close, normal, succeeds

X, START = normal(45, 3), normal(4, 5, 3)
DAMPINGS = {
    "gaussian": lambda d, s: np.exp(-(d**2) / (2 * s**2)),
    "bubble": lambda d, s: 1.0 * (d <= s + 1e-9),
    "triangle": lambda d, s: np.maximum(1 - d / s, 0),
    "mexican_hat": lambda d, s: (1 - d**2 / s**2) * np.exp(-(d**2) / (2 * s**2)),
}
PAIRINGS = [
    ("rectangular", "gaussian"),
    ("hexagonal", "bubble"),
    ("rectangular_torus", "triangle"),
    ("hexagonal_torus", "mexican_hat"),
]


def lattice_distances(name):
    """Between the cells of a 4x5 map; on a torus, to the nearest of nine copies."""
    height, shift = (np.sqrt(0.75), 0.5) if "hex" in name else (1, 0)
    points = np.array([[r * height, c + shift * (r % 2)] for r in range(4) for c in range(5)])
    turns = (-1, 0, 1) if "torus" in name else (0,)
    copies = [points + np.array([4 * height * a, 5 * b]) for a in turns for b in turns]
    return np.min([np.linalg.norm(points[:, None] - copy, axis=-1) for copy in copies], axis=0)


def started(*arguments, **options):
    som = ka.SOM((4, 5), *arguments, **options)
    som.compile()
    som.set_codebook(START)
    return som


def with_gaps(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 7 == 3, np.nan, x)


@pytest.mark.parametrize("lattice, neighborhood", PAIRINGS)
def test_the_online_rule_step_for_step(lattice, neighborhood):
    som = started(
        lattice, neighborhood, "online", sigma=(2.5, 1), alpha=(0.4, 0.1), schedule_steps=45
    )
    w, apart = START.reshape(20, 3).astype(float), lattice_distances(lattice)
    for t, x in enumerate(X):
        alpha, sigma = 0.4 * (0.1 / 0.4) ** (t / 44), 2.5 * (1 / 2.5) ** (t / 44)
        winner = np.linalg.norm(x - w, axis=1).argmin()
        span = np.vstack([w, x])
        w = w + alpha * DAMPINGS[neighborhood](apart[winner], sigma)[:, None] * (x - w)
        w = np.clip(w, span.min(0), span.max(0))  # binds only where the damping is negative
        if t < 13:
            som.fit(x[None], epochs=1, verbose=0)
            close(som.codebook.reshape(20, 3), w)
    som.fit(X[13:], epochs=1, shuffle=False, verbose=0)
    close(som.codebook.reshape(20, 3), w, 1e-4)


@pytest.mark.parametrize("is_large", [False, True])
def test_wide_rows_follow_the_online_rule_too(is_large, monkeypatch):
    """They take another path, many at a time, and a large map yet another."""
    if is_large:
        monkeypatch.setattr(ka.models.som.rules, "_MOST_CELLS_IN_RINGS", 10)
    x, w, weights = normal(150, 70), normal(20, 70).astype(float), np.arange(150) % 3
    som = ka.SOM((4, 5), algorithm="online", sigma=(1.5, 1.5), alpha=(0.5, 0.5))
    som.set_codebook(w.reshape(4, 5, 70))
    logs = som.fit(x, epochs=1, shuffle=False, sample_weight=weights, batch_size=100, verbose=0)
    damping, errors = DAMPINGS["gaussian"](lattice_distances("rectangular"), 1.5), []
    for row, weight in zip(x, weights, strict=True):
        distances = np.linalg.norm(row - w, axis=1)
        errors.append(distances.min())
        w = w + 0.5 * weight * damping[distances.argmin(), :, None] * (row - w)
    close(som.codebook.reshape(20, 70), w, 1e-4)
    close(logs.history["loss"][0], np.average(errors, weights=weights), 1e-4)


@pytest.mark.parametrize("lattice, neighborhood", PAIRINGS)
def test_the_batch_rule_with_weights_and_gaps(lattice, neighborhood):
    som, x, weights = (
        started(lattice, neighborhood, sigma=(2.2, 1.3)),
        with_gaps(X),
        np.arange(45) % 3,
    )
    som.fit(x, epochs=2, sample_weight=weights, batch_size=16, verbose=0)
    w = START.reshape(20, 3).astype(float)
    for sigma in (2.2, 1.3):
        winners = np.nansum((x[:, None] - w) ** 2, axis=-1).argmin(1)
        pull = (
            DAMPINGS[neighborhood](lattice_distances(lattice)[:, winners], sigma).clip(0) * weights
        )
        totals = pull @ ~np.isnan(x)
        w = np.divide(pull @ np.nan_to_num(x), totals, out=w, where=totals > 0)
    close(som.codebook.reshape(20, 3), w, 1e-4)


def test_at_sigma_zero_only_the_winner_learns_and_only_what_it_was_shown():
    row = np.array([[0.3, np.nan, -0.2]])
    winner = np.nansum((START.reshape(20, 3) - row) ** 2, axis=1).argmin()
    expected = START.reshape(20, 3).copy()
    expected[winner, ::2] += 0.5 * 0.4 * (row[0, ::2] - expected[winner, ::2])
    plain = ka.CompetitiveLearning(20, algorithm="online", alpha=0.4)
    plain.set_codebook(START.reshape(20, 3))
    for model in (started(algorithm="online", sigma=0, alpha=0.4), plain):
        model.fit(row, epochs=1, sample_weight=[0.5], verbose=0)
        close(model.codebook.reshape(20, 3), expected)


@pytest.mark.parametrize("algorithm, steps", [("online", 300), ("batch", 2)])
def test_schedules_go_on_after_loading(tmp_path, algorithm, steps):
    x = normal(150, 3)
    whole, half = (ka.SOM((4, 5), algorithm=algorithm, schedule_steps=steps, seed=1) for _ in "ab")
    half.compile()
    whole.fit(x, epochs=2, verbose=0)
    half.fit(x, epochs=1, verbose=0)
    half.save(tmp_path / "half.keras")
    keras.utils.set_random_seed(5)
    loaded = keras.saving.load_model(tmp_path / "half.keras")
    assert np.abs(loaded.codebook - whole.codebook).max() > 0.05
    loaded.fit(x, epochs=1, verbose=0)
    close(loaded.codebook, whole.codebook, 1e-6)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return X[16 * index : 16 * index + 16], "labels are ignored"


def endless():
    while True:
        yield from np.split(X, 3)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_a_stream_gives_the_map_of_the_array(algorithm):
    def trained(x, **options):
        som = ka.SOM((3, 4), algorithm=algorithm, standardize=True, seed=0)
        som.fit(x, epochs=3, shuffle=False, verbose=0, **options)
        return som

    expected = trained(X)
    close(trained(Batches()).codebook, expected.codebook, 1e-4)
    close(trained(endless(), steps_per_epoch=3).codebook, expected.codebook, 1e-4)
    close(expected.predict(Batches()), expected.predict(X))


@pytest.mark.once
def test_the_backends_own_data_sets_stream():
    tf, torch = pytest.importorskip("tensorflow"), pytest.importorskip("torch")
    expected = started()
    expected.fit(X, epochs=2, verbose=0)
    for stream in (
        tf.data.Dataset.from_tensor_slices((X, X[:, 0])).batch(16),
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X)), 16),
    ):
        som = started()
        som.fit(stream, epochs=2, verbose=0)
        close(som.codebook, expected.codebook)


def test_one_nan_leaves_the_map_as_good():
    x = normal(400, 3)
    holed = x.copy()
    holed[7, 1] = np.nan
    maps = [ka.SOM((5, 5), seed=0) for _ in "ab"]
    for som, data in zip(maps, (x, holed), strict=True):
        som.fit(data, verbose=0)
    close(maps[1].quantization_error(x), maps[0].quantization_error(x), 0.01)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("neighborhood", DAMPINGS)
def test_the_defaults_give_an_ordered_map(neighborhood, algorithm):
    x = np.random.default_rng(0).random((512, 2))
    som = ka.SOM((6, 6), "hexagonal", neighborhood, algorithm, seed=0)
    som.fit(x, verbose=0)
    repels = (neighborhood, algorithm) == ("mexican_hat", "online")
    assert som.quantization_error(x) < (0.16 if repels else 0.1)  # k-means reaches 0.06
    assert som.topographic_error(x) < 0.2  # unordered, 0.85


def test_early_epochs_see_a_sample_unless_told_not_to():
    def blocks_by_epoch(subsample):
        counts = []
        counter = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_, **__: counts.append(0),
            on_train_batch_end=lambda *_, **__: counts.append(counts.pop() + 1),
        )
        som = ka.SOM((2, 2), subsample=subsample)
        som.fit(normal(20_480, 2), batch_size=2048, epochs=4, callbacks=[counter], verbose=0)
        return counts

    assert blocks_by_epoch(True) == [3, 3, 3, 10]
    assert blocks_by_epoch(False) == [10] * 4


def wide_rows(rank=8, noise=0.05):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(10_000, rank)) @ generator.normal(size=(rank, 256)) / rank**0.5
    return (100 + x + noise * generator.normal(size=x.shape)).astype("float32")


def wide_map(x, callbacks=None, sample_weight=None, **options):
    som = ka.SOM((15, 15), seed=0, **options)
    som.fit(x, epochs=3, callbacks=callbacks, sample_weight=sample_weight, verbose=0)
    return som


def test_a_projection_gives_nearly_the_map_of_the_whole_rows():
    x, weights = wide_rows(), np.random.default_rng(1).integers(0, 3, 10_000)
    exact = wide_map(x, sample_weight=weights, project=False)
    found = wide_map(x, sample_weight=weights)
    assert 0 < np.abs(found.codebook - exact.codebook).mean() < 0.01
    assert found.quantization_error(x) == pytest.approx(exact.quantization_error(x), rel=1e-3)
    assert found.history.history["loss"] == pytest.approx(exact.history.history["loss"], rel=5e-3)
    # Prototypes that had stayed in the projection would span only its 63 components.
    spread = np.linalg.svd(found.codebook.reshape(225, -1) - x.mean(axis=0), compute_uv=False)
    assert spread[70] > 1e-3


def test_a_callback_that_stops_a_projected_map_leaves_means_of_whole_rows():
    class Stop(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.stop_training = True

    x = wide_rows()
    exact, found = wide_map(x, [Stop()], project=False), wide_map(x, [Stop()])
    assert np.abs(found.codebook - exact.codebook).max() < 2e-3


@pytest.mark.once
@pytest.mark.parametrize("reason", ["noise", "gap", "no subsample"])
def test_rows_that_a_projection_would_not_serve_stay_whole(reason):
    x = wide_rows(noise=1.0 if reason == "noise" else 0.05)
    x[-1, 3] = np.nan if reason == "gap" else x[-1, 3]
    options = {"subsample": reason != "no subsample"}
    exact = wide_map(x, project=False, **options)
    rounding = 0 if ka.backend.device_name() == "CPU" else 2e-6  # a GPU adds in any order
    assert np.abs(wide_map(x, **options).codebook - exact.codebook).max() <= rounding


def test_a_projection_is_refused_where_it_cannot_act():
    with pytest.raises(ka.InputError, match="needs the batch rule"):
        ka.SOM((2, 2), algorithm="online", project=True)


def test_keras_callbacks_and_validation(tmp_path):
    som = ka.SOM((3, 3), seed=0)
    som.compile()
    history = som.fit(
        X,
        validation_split=0.2,
        callbacks=[
            keras.callbacks.EarlyStopping(min_delta=9, patience=2, restore_best_weights=True),
            keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        ],
    ).history
    assert len(history["val_quantization_error"]) == 3
    close(som.codebook, keras.saving.load_model(tmp_path / "1.keras").codebook, 0)
    close(som.evaluate(X[36:]), history["val_loss"][0])


def test_competitive_learning_is_k_means_and_reseeding_revives_dead_units():
    x = np.repeat([[0.0], [1], [10], [11], [20], [21]], 3, axis=0)
    for reseed, expected in ((False, [10.5, 90, 99]), (True, [0.5, 10.5, 20.5])):
        model = ka.CompetitiveLearning(3, reseed)
        model.set_codebook([[5], [90], [99]])
        model.fit(x, verbose=0)
        close(np.sort(model.codebook[:, 0]), np.array(expected))
    assert model.predict(x).shape == (18,) and model.hits(x).tolist() == [6, 6, 6]


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: ka.SOM((0, 3)), "both positive"),
        (lambda: ka.SOM((3, 4), "hexagonal_torus"), "even number of rows"),
        (lambda: ka.SOM((3, 4), "round"), "Unknown lattice 'round'. Known: hexagonal"),
        (lambda: ka.SOM((3, 4), sigma=-1), "sigma"),
        (lambda: ka.SOMLayer((3, 4), sigma=ExponentialDecay(3, 9, 0.1)), "Start it from a float"),
        (lambda: ka.SOM((3, 4)).predict(X), "Call `fit` first"),
        (lambda: ka.SOM((3, 4)).fit(X[:0]), "empty"),
        (lambda: ka.SOM((3, 4)).fit(X * np.nan), "every value is missing"),
        (lambda: ka.SOM((3, 4)).fit([[1, np.inf]]), "Column 1 holds an infinite"),
        (lambda: ka.SOM((3, 4)).fit([[1, "red"]]), "red"),
        (lambda: ka.SOM((3, 4)).fit(endless()), "steps_per_epoch"),
        (lambda: started().fit(X, sample_weight=-np.ones(45)), "none negative"),
        (lambda: started().predict(X[:, :2]), "rows of 3 values. Received: 2"),
        (lambda: started().predict(X[0]), r"give `\[x\]`"),
    ],
)
def test_errors_name_the_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.once
def test_validation_data_goes_before_a_split_as_in_keras():
    def train(**options):
        som = ka.SOM((2, 2), seed=0)
        history = som.fit(X, validation_data=X[:5] + 3, epochs=2, verbose=0, **options).history
        return [*som.codebook.ravel(), *history["val_loss"]]

    close(train(validation_split=0.5), train())


@pytest.mark.once
@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows_under_the_recipes_allocator():
    script = """
import resource, keras_attn_recipes, numpy as np, keras_attn as ka
x = np.random.default_rng(0).standard_normal((200_000, 4), "float32")
som = ka.SOM((64, 64), seed=0)
for rows in (x[:20_000], x):
    som.fit(rows, epochs=1, verbose=0)
    som.predict(rows)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""
    few, many = map(float, succeeds("-c", script, KERAS_BACKEND="torch").stdout.split())
    assert many - few < 400  # megabytes; the tables of distances add up to 3,000
