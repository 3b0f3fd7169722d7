import pytest
from sklearn.utils.estimator_checks import check_clustering, parametrize_with_checks

import keras_attn as ka

pytestmark = pytest.mark.once


@parametrize_with_checks([ka.sklearn.SOM((4, 5), epochs=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_map_with_no_empty_cell_passes_the_checks_of_a_clusterer():
    check_clustering("SOM", ka.sklearn.SOM((1, 3), sigma=(1, 0.1)))
