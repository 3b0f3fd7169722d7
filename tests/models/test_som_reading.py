"""What a trained map says about rows."""

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, normal, numpy


def holding(codebook, **options):
    som = ka.SOM(np.shape(codebook)[:2], **options)
    som.set_codebook(codebook)
    return som


@pytest.mark.parametrize("cell", [(2, 2), (3, 2)])
def test_an_inner_hexagon_has_six_neighbours_at_distance_one(cell):
    positions = ka.SOM((6, 5), "hexagonal").positions
    apart = np.sort(np.linalg.norm(positions - positions[cell], axis=-1).ravel())
    close(apart[:8], np.array([0, 1, 1, 1, 1, 1, 1, np.sqrt(3)]))


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_distances_and_winners_skip_missing_values(distance):
    codebook, x = normal(3, 4, 5) + 1, normal(21, 5)
    x[::2, 1] = np.nan
    som = holding(codebook, distance=distance)
    w = np.where(np.isnan(x[:, None]), np.nan, codebook.reshape(12, 5))
    expected = np.sqrt(np.nansum((x[:, None] - w) ** 2, -1))
    if distance == "cosine":
        norms = np.sqrt(np.nansum(x[:, None] ** 2, -1) * np.nansum(w**2, -1))
        expected = 1 - np.nansum(x[:, None] * w, -1) / norms
    close(som.distances(x), expected)
    close(som.quantization_error(x, per_row=True), expected.min(1))
    close(som.quantization_error(x), expected.min(1).mean())
    close(som.predict(x), np.stack(np.divmod(expected.argmin(1), 4), -1))
    close(som(x), som.predict(x))
    close(som.hits(x).ravel(), np.bincount(expected.argmin(1), minlength=12))
    close(som.reconstruct(x), codebook.reshape(12, 5)[expected.argmin(1)])


def test_imputing():
    som = holding([[[0, 0], [9, 10]]])
    assert som.predict([[9, np.nan]]).tolist() == [[0, 1]]
    rows = [[9, np.nan], [1, 2], [np.nan, np.nan]]
    assert som.impute(rows).tolist() == [[9, 10], [1, 2], [4.5, 5]]
    assert som.hits(rows).tolist() == [[1, 1]]


def test_a_row_with_nothing_to_go_on_has_no_place_and_no_class():
    som = holding([[[1, 0], [0, 1]]], distance="cosine")
    rows = [[0, 3], [0, 0], [np.nan, np.nan]]
    som.calibrate(rows, ["a", "b", "b"])
    assert som.predict(rows).tolist() == [[0, 1], [-1, -1], [-1, -1]]
    assert som.classify(rows).tolist() == ["a", None, None]


def test_topographic_error_counts_8_neighbours_or_on_request_4():
    codebook = np.array([[0, 30, 11], [50, 1, 70], [10, 90, 99]])[..., None]
    corner, far, side = [0.4], [10.4], [95]
    assert holding(codebook).topographic_error([corner, far, side, side]) == 0.25
    assert holding(codebook).topographic_error([corner, far, side, side], neighbors=4) == 0.5
    assert holding(codebook, lattice="rectangular_torus").topographic_error([far]) == 0


def test_the_u_matrix():
    codebook = np.array([[0, 1], [3, 7]])[..., None]
    close(holding(codebook).u_matrix(), np.array([[11, 9], [9, 17]]) / 3)
    close(holding(codebook).u_matrix(4), np.array([[2, 3.5], [3.5, 5]]))
    close(holding(codebook, lattice="hexagonal").u_matrix(), np.array([[2, 3], [3, 5]]))


def test_classes_clusters_and_anomalies(tmp_path):
    som = holding([[[0], [1], [10], [12]]])
    x, y = [[0], [0.1], [0.2], [12], [12.3]], ["a", "a", "b", "c", None]
    assert som.label_map(x, y).tolist() == [["a", None, None, "c"]]
    assert som.purity(x, y) == 3 / 4
    som.calibrate(x, y)
    som.save(tmp_path / "som.keras")
    assert keras.saving.load_model(tmp_path / "som.keras").classify([[2], [9]]).tolist() == [
        "a",
        "c",
    ]
    a, b, c, d = som.cluster(2)[0]
    assert a == b != c == d
    close(som.anomaly_scores([[5], [0.15]]), np.array([4, 0.15]))
    close(som.anomaly_scores([[5], [0.15]], reference=x), np.array([1, 0.6]))


def test_timestamps_a_minute_apart_stay_apart(tmp_path):
    x = 1.8e9 + 60.0 * np.arange(8)[:, None]
    som = ka.SOM((1, 8), sigma=(1, 0.01), init="samples", seed=0)
    som.adapt(x)
    som.save(tmp_path / "som.keras")
    loaded = keras.saving.load_model(tmp_path / "som.keras")
    assert np.abs(loaded.reconstruct(x) - x).max() < 1e-3


def test_standardizing_makes_units_irrelevant_and_keeps_the_codebook_in_them():
    x = np.column_stack([normal(80, 2), np.full(80, 0.1)]).astype(float)
    units, shift = np.array([1000, 0.01, 1]), np.array([5, -3, 7])
    plain, other = (ka.SOM((3, 3), standardize=True, seed=0) for _ in "ab")
    plain.fit(x, verbose=0)
    other.fit(x * units + shift, verbose=0)
    close((other.codebook - shift) / units, plain.codebook, 1e-4)
    close(numpy(plain.scale), np.array([*x.std(0)[:2], 1]))


def test_a_data_frame_is_matched_by_column_name():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(normal(30, 2), columns=["height", "weight"])
    som = ka.SOM((2, 3))
    som.fit(frame, verbose=0)
    close(som.predict(frame[["weight", "height"]].assign(name="x")), som.predict(frame.to_numpy()))
    gappy = frame[["weight", "height"]].assign(name="x")
    gappy.loc[0, "height"] = np.nan
    filled = som.impute(gappy)
    assert filled.drop(columns="height").equals(gappy.drop(columns="height"))
    close(filled["height"][0], som.reconstruct(gappy)[0, 0])
    with pytest.raises(ValueError, match="'weight'"):
        som.predict(frame[["height"]])
    with pytest.raises(ValueError, match="'weight' does not hold numbers"):
        som.predict(frame.assign(weight="x"))


def test_a_map_of_documents_takes_strings(tmp_path):
    texts = ["the cat purrs", "a cat sleeps", "the bank lends", "a bank fails"] * 3
    som = ka.SOM((1, 2), distance="cosine", sigma=0.1, vectorizer=ka.data.TfIdf.from_texts(texts))
    som.fit(texts, verbose=0)
    som.save(tmp_path / "som.keras")
    loaded = keras.saving.load_model(tmp_path / "som.keras")
    cat, bank = loaded.predict(["My cat!", "Which bank?"])[:, 1]
    assert loaded.top_words(1) == {cat: ["cat"], bank: ["bank"]}


def test_the_layer_adds_the_distortion_and_follows_its_schedule():
    sigma = keras.optimizers.schedules.ExponentialDecay(2.0, 1, 0.5)
    layer, x = ka.SOMLayer((2, 3), loss_weight=0.5, sigma=sigma), normal(7, 4)
    layer.build(x.shape)
    layer.codebook.assign(normal(2, 3, 4))
    squares = ((x[:, None] - normal(2, 3, 4).reshape(6, 4)) ** 2).sum(-1)
    points = np.array([[r, c] for r in range(2) for c in range(3)])
    apart = ((points[squares.argmin(1), None] - points) ** 2).sum(-1)
    for training, width in ((False, 2), (True, 2), (True, 1), (False, 0.5)):
        close(layer(x, training=training), np.sqrt(squares))
        close(layer.losses[0], 0.5 * (np.exp(-apart / (2 * width**2)) * squares).sum(1).mean())


def test_an_autoencoder_and_its_map_train_together(tmp_path):
    data = ka.data.generate_clusters(320)
    x = data.values.copy()
    x[::9, 0] = np.nan
    sigma = keras.optimizers.schedules.ExponentialDecay(1.5, 200, 0.15)
    networks = ka.networks.mlp([32, 3]), ka.networks.mlp([32, 4])
    som = ka.DeepSOM(*networks, (3, 4), loss_weight=0.01, sigma=sigma, standardize=True)
    som.compile(keras.optimizers.Adam(0.01))
    history = som.fit(x, epochs=20, validation_data=data.values, verbose=0).history
    assert history["val_loss"][-1] < history["val_loss"][0] / 3
    assert som.purity(x, data.labels) > 0.9 and int(numpy(som.map.step)) == 200
    assert np.square(som.reconstruct(data.values) - data.values).mean() < 0.3 * data.values.var()
    som.save(tmp_path / "deep.keras")
    close(keras.saving.load_model(tmp_path / "deep.keras").distances(x), som.distances(x), 0)


def test_cosine_prototypes_of_images_decode_at_the_codes_own_length():
    x = np.repeat([0.1, 0.9], 8)[:, None, None] * np.ones((16, 6, 5))
    encoder = ka.networks.image_encoder((6, 5), 4)
    som = ka.DeepSOM(encoder, ka.networks.mlp([16, 30]), (1, 2), sigma=0.1, distance="cosine")
    som.compile(keras.optimizers.Adam(0.003))
    som.fit(x, epochs=60, verbose=0)
    lengths = np.linalg.norm(numpy(encoder(x.reshape(16, -1))), axis=1)
    close(som.code_length, lengths.mean(), 0.1)
    before = som.codebook
    som.map.codebook.assign(som.map.codebook * 50)
    close(som.codebook, before)
