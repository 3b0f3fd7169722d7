"""A keras-hub preset gets its own preprocessing. A stand-in for keras-hub needs no network."""

import json
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import keras_attn as ka

pytestmark = pytest.mark.once


@pytest.fixture
def hub(monkeypatch):
    def install(backbone, converter=None):
        def of(x):
            return SimpleNamespace(from_preset=lambda preset: x)

        models, layers = SimpleNamespace(Backbone=of(backbone)), SimpleNamespace()
        layers.ImageConverter = of(converter)
        monkeypatch.setitem(sys.modules, "keras_hub", SimpleNamespace(models=models, layers=layers))

    return install


def test_the_preset_sets_the_size_and_the_scaling(hub):
    images = keras.Input((None, None, 3))
    converter = SimpleNamespace(scale=[2 / 255] * 3, offset=[-1.0] * 3, image_size=(6, 6))
    hub(keras.Model(images, keras.layers.Identity()(images)), converter)
    pixels = np.random.default_rng(0).random((1, 6, 6, 3), "float32")
    grid = ka.networks.pretrained_grid("a-preset").predict(pixels, verbose=0)
    np.testing.assert_allclose(grid, 2 * pixels - 1, atol=1e-5)


def test_a_vision_transformer_s_patches_become_a_grid(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=None))
    scaling = {"image_mean": [0.0] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    images = keras.Input((2, 2, 3))
    with_class_token = keras.layers.ZeroPadding1D((1, 0))(keras.layers.Reshape((4, 3))(images))
    hub(keras.Model(images, with_class_token))
    pixels = np.random.default_rng(0).random((1, 2, 2, 3), "float32")
    grid = ka.networks.pretrained_grid(str(tmp_path)).predict(pixels, verbose=0)
    np.testing.assert_allclose(grid, 2 * pixels, atol=1e-5)
    with pytest.raises(ka.InputError, match="takes images of 2 pixels, and not 4"):
        ka.networks.pretrained_grid(str(tmp_path), 4)
