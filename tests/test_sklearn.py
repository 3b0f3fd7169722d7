import keras
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances
from sklearn.utils.estimator_checks import check_clustering, parametrize_with_checks

import keras_attn as ka
from helpers import close, normal

pytestmark = pytest.mark.once


X = normal(200, 3)
# These may fail by rounding. `test_a_weight_counts_as_repeats` compares at float32's precision.
INEXACT = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a map trains in float32"
    for kind in ("dense", "sparse")
}


@pytest.fixture(autouse=True)
def repeatable_sums():
    """scikit-learn expects two fits to agree exactly, and a GPU adds in any order unless asked."""
    if keras.backend.backend() != "torch" or ka.backend.device_name() == "CPU":
        yield
        return
    import torch

    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@parametrize_with_checks(
    [ka.sklearn.SOM((4, 5), epochs=3)], expected_failed_checks=lambda _: INEXACT
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_map_with_no_empty_cell_passes_the_checks_of_a_clusterer():
    check_clustering("SOM", ka.sklearn.SOM((1, 3), sigma=(1, 0.1)))


def fitted(x, weights=None, **options):
    return ka.sklearn.SOM((3, 3), random_state=0, **options).fit(x, sample_weight=weights)


def test_a_weight_counts_as_repeats():
    repeats = np.arange(200) % 3
    weighted, repeated = fitted(X, repeats), fitted(X.repeat(repeats, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-4)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, 1e-4)


def test_sparse_rows_have_cosine_distances():
    rows = sparse.csr_array(np.vstack([X.clip(0), [0, 0, 0]]))
    som, has_value = fitted(rows, distance="cosine"), rows.sum(axis=1) > 0
    close(som.transform(rows)[has_value], cosine_distances(rows, som.cluster_centers_)[has_value])
    assert (som.predict(rows) >= 0).tolist() == has_value.tolist()


def test_partial_fit_learns_from_every_call_and_keeps_the_names():
    frame = pd.DataFrame(X + np.repeat([0, 9], 100)[:, None], columns=["a", "b", "c"])
    som = ka.sklearn.SOM((3, 3), random_state=0, partial_rows=200).partial_fit(frame[:100])
    before = som.score(frame[100:])
    assert som.partial_fit(frame[100:]).score(frame[100:]) > before / 10
    assert som.som_.columns == ["a", "b", "c"]
    assert som.set_output(transform="pandas").transform(frame[5:7]).index.tolist() == [5, 6]
