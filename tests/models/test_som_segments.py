"""Segments, their profiles, anomalies, and the sizing and scaling of a map of a table."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import keras_attn as ka
from helpers import close, normal
from keras_attn.models.som.segmentation import cut_tree, ward_merges
from tiny_encoders import hugging_face_folder


def customers():
    random, group = np.random.default_rng(0), np.repeat([0, 1, 2], [150, 100, 50])
    columns = {
        "age": random.normal(np.array([25, 45, 70])[group], 3),
        "spend": random.normal(np.array([10, 90, 10])[group], 5),
        "plan": np.array(["free", "pro", "basic"])[group],
        "joined": pd.to_datetime(random.normal(np.array([54, 50, 44])[group], 0.5) * 365, unit="D"),
    }
    return pd.DataFrame(columns, [f"c{n}" for n in range(300)]), group


FRAME, GROUP = customers()


@pytest.fixture(scope="module")
def som():
    model = ka.SOM(shape=None, seed=0)
    model.fit(FRAME, verbose=0)
    model.segment()
    model.calibrate_anomalies(FRAME)
    return model


def test_weighted_ward_equals_scipy_s_on_repeated_points():
    points, counts = normal(12, 3).astype(float), 1 + np.arange(12) ** 2 % 7
    merges = ward_merges(points, counts, [{*range(12)} - {i} for i in range(12)])
    tree = hierarchy.ward(points.repeat(counts, axis=0))
    for k in (2, 4, 7):
        theirs = hierarchy.fcluster(tree, k, "maxclust")
        assert adjusted_rand_score(cut_tree(merges, 12, k).repeat(counts), theirs) == 1


def test_segments_are_connected_even_where_far_cells_are_alike():
    model = ka.SOM((5, 6))
    model.set_codebook(rows := normal(5, 6, 2))
    segments = model.segment(4, rows.reshape(30, 2))
    assert [ndimage.label(segments == n)[1] for n in range(4)] == [1] * 4


def test_the_groups_are_found_largest_first_and_a_blank_row_has_none(som):
    assert som.shape == (10, 10)
    placed = som.assign(FRAME.reindex([*FRAME.index, "blank"]))
    assert [*placed.columns] == ["row", "column", "distance", "segment"]
    assert placed["segment"][FRAME.index].tolist() == GROUP.tolist()
    assert placed[["row", "column"]][:300].to_numpy().tolist() == som.predict(FRAME).tolist()
    assert placed.loc["blank"].isna().all()


def test_the_profile_has_the_table_s_own_figures(som):
    table = FRAME.assign(
        churned=GROUP == 2,
        note=[f"row {n} says " + ["ab", "cd", "ef"][g] * 2 + " here" for n, g in enumerate(GROUP)],
    )
    profile = som.profile(table)
    assert profile["rows"].tolist() == [150, 100, 50]
    close(profile["age: mean"].to_numpy(), FRAME["age"].groupby(GROUP).mean().to_numpy())
    assert profile["spend: overall mean"][1] == pytest.approx(FRAME["spend"].mean())
    assert profile["plan: commonest"].tolist() == ["free", "pro", "basic"]
    close(profile["plan: overall share"].to_numpy(), np.array([1 / 2, 1 / 3, 1 / 6]))
    assert profile["joined: mean"].dt.year.tolist()[1:] in ([2019, 2013], [2019, 2014])
    assert [words.split(",")[0] for words in profile["words"]] == ["abab", "cdcd", "efef"]
    assert "churned is yes for 100% (against 17%)" in profile["description"][2]
    assert (
        "spend is high" in profile["description"][1] and "age" not in profile["description"][1][:5]
    )
    scaled = pd.DataFrame(som.table_encoder.encode(FRAME), FRAME.index)
    ranks = (
        np.square(scaled - scaled.groupby(GROUP).transform("mean"))
        .sum(axis=1)
        .groupby(GROUP)
        .rank(pct=True)
    )
    for segment, names in profile["typical rows"].items():
        assert (GROUP[FRAME.index.get_indexer(names)] == segment).all() and ranks[names].max() < 0.3


def test_an_anomaly_names_its_column(som):
    odd = FRAME[:3].copy()
    odd.loc["c1", "age"], odd.loc["c2", "spend"] = -40, 500
    found = som.anomalies(odd.reindex([*odd.index, "blank"]))
    assert found["column_1"][["c1", "c2"]].tolist() == ["age", "spend"]
    assert found["score"]["c0"] < 0.95 and found["score"][["c1", "c2"]].tolist() == [1, 1]
    assert found["share_1"]["c2"] > 0.9 and found.loc["blank"].isna().all()


@pytest.mark.parametrize("gaps", [0, 2, 4])
def test_gaps_do_not_lower_the_score(gaps):
    usual, new = normal(1500, 6), normal(1000, 6, seed=1)
    model = ka.SOM((5, 5), seed=0)
    model.fit(usual, verbose=0)
    model.calibrate_anomalies(usual)
    new[:, :gaps] = np.nan
    assert model.anomalies(new)["score"].mean() == pytest.approx(0.5, abs=0.06)
    assert not gaps or model.anomaly_scores(new, usual).mean() < 0.3  # which the distance alone is


def test_all_is_saved_until_the_map_trains_again(som, tmp_path):
    som.save(tmp_path / "map.keras")
    loaded = keras.saving.load_model(tmp_path / "map.keras")
    pd.testing.assert_frame_equal(loaded.assign(FRAME), som.assign(FRAME))
    pd.testing.assert_frame_equal(loaded.anomalies(FRAME), som.anomalies(FRAME))
    assert loaded.segment(2).max() == 1
    loaded.fit(FRAME, epochs=1, verbose=0)
    assert loaded.assign(FRAME)["segment"].isna().all()
    for call, message in [(loaded.profile, "Call `segment"), (loaded.anomalies, "calibrate_anom")]:
        with pytest.raises(ka.InputError, match=message):
            call(FRAME)
    with pytest.raises(ka.InputError, match="cells that have rows"):
        loaded.segment(101)


@pytest.mark.parametrize("standardize", [False, True, "robust"])
def test_columns_are_weighted_and_scaled(standardize):
    x = normal(200, 2) * [1, 50]
    x[0, 0] = 300
    model = ka.SOM((2, 2), standardize=standardize, column_weights={"b": 4})
    model.fit(pd.DataFrame(x, columns=["a", "b"]), epochs=2, verbose=0)
    spread = {
        False: 1,
        True: x.std(axis=0),
        "robust": np.ptp(np.percentile(x, [25, 75], 0), 0) / 1.349,
    }
    squares = np.square((x[:, None] - model.codebook.reshape(4, 2)) / spread[standardize])
    np.testing.assert_allclose(model.distances(x)[1:], np.sqrt(squares @ [1, 4])[1:], 1e-3, 1e-2)


def test_a_wrong_weight_or_an_unsized_map_gets_a_message():
    with pytest.raises(
        ka.InputError, match="names 'size', but the map's columns are: age, spend, plan"
    ):
        ka.SOM(column_weights={"size": 2}).fit(FRAME)
    with pytest.raises(ka.InputError, match="Call `fit` first"):
        ka.plotting.u_matrix(ka.SOM())
    assert ka.SOM.from_config(ka.SOM().get_config()).get_config()["shape"] is None


def test_a_text_is_the_mean_of_its_tokens_and_the_embedder_is_saved(tmp_path):
    embedder = ka.Embedder.for_texts(hugging_face_folder(tmp_path / "bert"))
    texts = ["the film", "a dull plot " * 20, "", "the film"]
    found, ids = embedder.embed(texts), np.array([[2, *embedder.tokenizer.encode(texts[0]), 3]])
    mean = keras.ops.convert_to_numpy(embedder.network(ids))[0].mean(axis=0)
    close(found[[0, 3]], np.tile(mean / np.linalg.norm(mean), (2, 1)))
    model = ka.SOM((2, 2), distance="cosine", embedder=embedder)
    model.fit(texts, epochs=2, verbose=0)
    model.save(tmp_path / "map.keras")
    loaded = keras.saving.load_model(tmp_path / "map.keras")
    close(loaded.embedder.embed(texts), found)
    assert loaded.assign(texts)["row"].isna().tolist() == [False, False, True, False]


def test_images_are_embedded(tmp_path):
    backbone = keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalMaxPooling2D()])
    images = np.ones((2, 4, 4, 1)) * np.array([[0.3, 0.4, 0], [0, 0, 0.5]])[:, None, None]
    model = ka.SOM((1, 2), distance="cosine", embedder=ka.Embedder(backbone))
    model.fit(images, verbose=0)
    model.save(tmp_path / "map.keras")
    loaded = keras.saving.load_model(tmp_path / "map.keras")
    close(loaded.embedder.embed(images), np.array([[0.6, 0.8, 0], [0, 0, 1]]))
    assert len({*loaded.assign(images)["column"]}) == 2


def test_segments_of_one_unscaled_column_get_a_warning():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)) * [1000, 1], columns=[*"gm"])
    model = ka.SOM((3, 3), seed=0)
    model.fit(frame, verbose=0)
    with pytest.warns(UserWarning, match="'g' alone decides the segments"):
        model.segment(2)
