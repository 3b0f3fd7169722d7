import gc
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The models here are tiny, so compiling is most of JAX's time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

from keras_attn_recipes import command

import keras
import pytest
from hypothesis import settings

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    # `gpu_conditions` puts int32 variables on the second.
    halves = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    # Tracing makes many short-lived objects, and each full collection would scan three backends.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def fresh_keras():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def real_data():
    if "KERAS_ATTN_DATA" not in os.environ:
        pytest.skip("KERAS_ATTN_DATA is not set")
    return Path(os.environ["KERAS_ATTN_DATA"])


@pytest.fixture(scope="module", params=[1280, 375])
def browser(request):
    from selenium import webdriver

    driver = shutil.which("chromedriver")
    assert driver, "Install Chromium and its chromedriver."
    options = webdriver.ChromeOptions()
    flags = ["headless", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        screen = {"width": request.param, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        yield chrome


@pytest.fixture
def store_tfds(tmp_path, monkeypatch):
    """Write a set where TensorFlow Datasets will find it by name."""
    tf, tfds = pytest.importorskip("tensorflow"), pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))

    def store(name, features, examples):
        return tfds.dataset_builders.store_as_tfds_dataset(
            name=name,
            version="1.0.0",
            features=tfds.features.FeaturesDict(found)
            if type(found := features(tfds)) is dict
            else found,
            split_datasets={"train": tf.data.Dataset.from_tensor_slices(examples)},
            data_dir=tmp_path,
            disable_shuffling=True,
        )

    return store


@pytest.fixture
def keras_attn(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])

    def run(line):
        status = 0
        try:
            command.main(line.split())
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        return SimpleNamespace(status=status, stdout=output.out, stderr=output.err)

    return run
