"""What users of Keras, NumPy and pandas do by habit to a map."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from helpers import close, normal

ROWS = normal(64, 3).astype("float64")
FRAME = pd.DataFrame(ROWS, columns=["a", "b", "c"])


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_an_uncompiled_map_is_restored_from_a_backup(algorithm, tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def train(*callbacks):
        som = ka.SOM((2, 2), algorithm=algorithm, seed=0)
        return som, som.fit(ROWS, epochs=4, verbose=0, callbacks=[*callbacks]).epoch

    with pytest.raises(KeyboardInterrupt):
        stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
        train(keras.callbacks.BackupAndRestore(tmp_path / "backup"), stop)
    som, epochs = train(keras.callbacks.BackupAndRestore(tmp_path / "backup"))
    assert epochs == [2, 3]
    close(som.codebook, train()[0].codebook)
    assert som.fit(ROWS, epochs=1, verbose=0).epoch == [0]


@pytest.mark.parametrize("algorithm, steps", [("batch", 0), ("online", 16)])
def test_training_stops_within_an_epoch(algorithm, steps):
    som, seen = ka.SOM((2, 2), algorithm=algorithm), []

    def stop(batch, logs):
        seen.append(batch)
        som.stop_training = batch == 1

    stopping = keras.callbacks.LambdaCallback(on_train_batch_end=stop)
    som.fit(ROWS, batch_size=8, verbose=0, callbacks=[stopping])
    assert seen == [0, 1] and int(som.map.step.numpy()) == steps


def test_callbacks_know_that_a_lower_error_is_better_and_hear_of_validation():
    heard = []
    listening = keras.callbacks.LambdaCallback(on_test_end=heard.append)
    early = keras.callbacks.EarlyStopping("val_quantization_error", patience=1)
    som = ka.SOM((3, 3), seed=0)
    som.fit(ROWS, epochs=4, verbose=0, validation_data=ROWS, callbacks=[early, listening])
    assert len(heard) == 4 and early.best == heard[-1]["loss"] < heard[0]["loss"]


def test_evaluate_takes_a_streams_weights_and_no_unknown_argument():
    som = ka.SOM((2, 2))
    som.fit(ROWS, epochs=1, verbose=0)
    weights = np.arange(64.0)
    stream = ((ROWS[at : at + 8], None, weights[at : at + 8]) for at in range(0, 64, 8))
    errors = som.quantization_error(ROWS, per_row=True)
    close(som.evaluate(stream, steps=2), np.average(errors[:16], weights=weights[:16]))
    with pytest.raises(TypeError, match="sample_weights"):
        som.evaluate(ROWS, sample_weights=weights)


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_a_masked_value_is_a_missing_one(dtype):
    values, mask = (100 * ROWS).astype(dtype), normal(64, 3, seed=1) > 1
    masked = np.ma.array(np.where(mask, -9999, values), mask=mask)
    gapped = np.where(mask, np.nan, values)
    ours, theirs = ka.SOM((2, 2), seed=0), ka.SOM((2, 2), seed=0)
    ours.fit(masked, verbose=0)
    theirs.fit(gapped, verbose=0)
    close(ours.impute(masked), theirs.impute(gapped))
    estimator = ka.sklearn.SOM((2, 2), random_state=0)
    close(estimator.fit(masked).cluster_centers_, estimator.fit(gapped).cluster_centers_)


@pytest.mark.parametrize("value", [1e37, -1e20, 1e300])
def test_a_value_that_float32_cannot_square_names_its_column(value):
    frame, som = FRAME.copy(), ka.SOM((2, 2))
    frame.loc[5, "b"] = value
    with pytest.raises(ka.InputError, match=r"Column 'b' .* too large"):
        som.fit(frame, verbose=0)
    som.fit(FRAME, epochs=1, verbose=0)
    with pytest.raises(ka.InputError, match="Column 'b'"):
        som.predict(frame)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_cosine_map_imputes_in_the_datas_units(algorithm, standardize):
    corners = np.array([[900, 10, 500, 20], [100, 90, 100, 80], [100, 10, 900, 90]], "float64")
    rows = np.tile(corners, (30, 1)) * (1 + 0.01 * normal(90, 4))
    som = ka.SOM(
        (3, 3),
        "rectangular",
        "gaussian",
        algorithm,
        0,
        sigma=(1.0, 0.1),
        distance="cosine",
        standardize=standardize,
    )
    som.fit(rows, verbose=0)
    gapped = rows.copy()
    gapped[:, 3] = np.nan
    np.testing.assert_allclose(som.impute(gapped), rows, 0.1)
    if standardize:
        np.testing.assert_allclose(som.reconstruct(rows), rows, 0.1)


def test_a_row_with_no_value_is_at_no_distance():
    estimator = ka.sklearn.SOM((2, 2), 1).fit(ROWS)
    found = estimator.transform([[np.nan] * 3, [0, np.nan, 1]])
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()


@pytest.mark.once
def test_component_planes_take_a_frames_columns():
    som = ka.SOM((2, 2))
    som.fit(ROWS, epochs=1, verbose=0)
    titles = [axes.get_title() for axes in ka.plotting.component_planes(som, FRAME.columns).axes]
    assert [*filter(None, titles)] == ["a", "b", "c"]
