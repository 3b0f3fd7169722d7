"""What users have saved opens, whole, in every later version and on every backend."""

import pickle
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attn as ka
import saved_cases
from helpers import BACKENDS, succeeds
from tiny_models import CASES

SAVED = Path(__file__).with_name("saved")
FILES = sorted(SAVED.glob("*.keras"))


@pytest.mark.once
def test_every_layer_and_model_has_a_file():
    assert {*saved_cases.NAMES} <= {file.stem for file in FILES}, saved_cases.__doc__


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_saved_file_gives_its_output(file):
    if "pretrained" in file.stem:
        pytest.importorskip("keras_hub")
    saved_cases.check(file)


@pytest.mark.parametrize("name", ["gan", "recurrent_attention"])
def test_training_goes_on_from_a_saved_file(name):
    model = keras.saving.load_model(SAVED / f"model-{name}.keras")
    logs = model.fit(*CASES[name].data(model), verbose=0).history
    assert np.isfinite([*logs.values()]).all()
    assert int(getattr(model, "generator_optimizer", model.optimizer).iterations.numpy()) == 2


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("backend", BACKENDS)
def test_what_one_backend_saves_the_others_load_in_a_new_process(backend, tmp_path):
    succeeds(saved_cases.__file__, "save", tmp_path, KERAS_BACKEND=backend)
    for other in {*BACKENDS} - {backend} or BACKENDS:
        succeeds(saved_cases.__file__, "check", tmp_path, KERAS_BACKEND=other)


@pytest.mark.once
def test_a_cut_off_or_foreign_file_gets_one_message(tmp_path):
    whole, file = (SAVED / "model-som.keras").read_bytes(), tmp_path / "model.keras"
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("data.pkl", pickle.dumps([]))
    foreign = pickle.dumps([]), (tmp_path / "other.zip").read_bytes()
    for content in (b"", whole[:middle], whole[:-1], flipped, *foreign):
        file.write_bytes(content)
        with pytest.raises(
            ka.InputError, match=r"model\.keras cannot be loaded: it is not a whole"
        ):
            ka.load_model(file)
    keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)]).save(file)
    with pytest.raises(ka.InputError, match="holds Python code"):
        ka.load_model(file)
