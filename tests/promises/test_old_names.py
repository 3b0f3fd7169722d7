"""Renaming things in the code changes neither a saved file nor an import of version 0.1.0."""

import io
import pickle
import zipfile
from importlib import import_module
from pathlib import Path

import h5py
import keras
import pytest

import keras_attn as ka
from keras_attn._core import old_paths

pytestmark = pytest.mark.once
HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("saved/*.keras"), *HERE.glob("stored/*/model.keras")])


def weight_paths(file):
    paths = set()
    with h5py.File(io.BytesIO(zipfile.ZipFile(file).read("model.weights.h5"))) as weights:
        weights.visititems(lambda path, x: paths.add(path) if isinstance(x, h5py.Dataset) else None)
    return {path for path in paths if not path.startswith(("optimizer", "metrics"))}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_file_is_saved_again_with_the_same_weight_paths(file, tmp_path):
    if "pretrained" in file.stem:
        pytest.importorskip("keras_hub")
    keras.saving.load_model(file).save(tmp_path / "again.keras")
    assert weight_paths(tmp_path / "again.keras") == weight_paths(file)


@pytest.mark.parametrize("line", (HERE / "old_paths.txt").read_text().splitlines())
def test_a_class_is_found_where_a_pickle_names_it(line):
    module, name = line.split()
    found = pickle.loads(f"c{module}\n{name}\n.".encode())
    assert found.__name__ == name or found.__qualname__ == old_paths.CLASSES[name]


def test_every_old_module_imports():
    for old, new in old_paths.MODULES.items():
        module, current = (import_module(f"keras_attn.{name}") for name in (old, new))
        name = next(name for name in vars(current) if not name.startswith("_"))
        assert getattr(module, name) is getattr(current, name)


def test_a_model_without_a_lattice_has_no_such_attribute():
    model = ka.CompetitiveLearning(2)
    assert not any(hasattr(model, name) for name in ("shape", "lattice", "positions"))
    with pytest.raises(ka.InputError, match="has no lattice"):
        model.topographic_error([[0.0]])
