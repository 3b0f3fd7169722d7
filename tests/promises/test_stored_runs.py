"""A release's run folders resume, and its recipes' models and its pickles give what they gave."""

import pickle
import re
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attn as ka
import saved_runs
from helpers import close
from tiny_runs import RUNS

STORED = Path(__file__).with_name("stored")
NAMES = sorted(file.parent.name for file in STORED.glob("*/command.txt"))


def history(file):
    return np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.once
def test_every_recipe_has_a_stored_run():
    assert {*saved_runs.LINES} <= {*NAMES} and len(NAMES) >= len(RUNS), saved_runs.__doc__


@pytest.mark.once
def test_every_class_that_a_file_can_name_is_in_a_stored_file():
    configs = "".join(
        zipfile.ZipFile(file).read("config.json").decode()
        for file in STORED.parent.rglob("*.keras")
    )
    held = {*re.findall(r"keras_attn>\w+", configs)}
    for kind in ka.registry.KINDS:  # a plugin may be saved under its short name
        for name in ka.available(kind):
            if kind not in ("layer", "model") and f'"{name}"' in configs:
                held.add(keras.saving.get_registered_name(ka.registry.lookup(kind, name)))
    ours = {name for name in keras.saving.get_custom_objects() if name.startswith("keras_attn>")}
    assert ours - held == set()


@pytest.mark.parametrize("name", NAMES)
def test_a_recipes_model_gives_its_output(name):
    model = keras.saving.load_model(STORED / name / "model.keras")
    if not ka.backend.HAS_XLA:  # Keras takes a file's request for XLA as one for `torch.compile`
        model.jit_compile = False
    saved_runs.check_outputs(model, STORED / name / "expected.npz")


def resumed_runs():
    """Compiling all of them takes minutes, so only PyTorch resumes each before `test-thorough`."""
    is_slow = ka.backend.HAS_XLA
    for name in NAMES:
        is_usual = "som" in name or name in ("translate", "tag", "gan-of-a-table", "pix2pix")
        yield pytest.param(name, marks=[pytest.mark.thorough] * (is_slow and not is_usual))


@pytest.mark.recipe
@pytest.mark.parametrize("name", [*resumed_runs()])
def test_a_stopped_run_resumes(name, keras_attn):
    shutil.copytree(STORED / "files", ".", dirs_exist_ok=True)
    shutil.copytree(STORED / name / "stopped", "run")
    done = keras_attn(f"{(STORED / name / 'command.txt').read_text()} --out run --resume")
    assert done.status == 0 and "resuming after epoch 1" in done.stderr, done.stderr
    assert [file.name for file in Path("run").glob("checkpoint-*")] == ["checkpoint-2.keras"]
    found, expected = history("run/history.csv"), history(STORED / name / "history.csv")
    close(found[0], expected[0], 0)
    assert found.shape == expected.shape and np.isfinite(found).all()
    # The runs were stored on TensorFlow. Other backends draw other noise, but a map draws none.
    if keras.backend.backend() == "tensorflow" or name in ("som", "online-som", "som-of-documents"):
        close(found, expected, 1e-3)
        saved_runs.check_outputs(
            ka.load_model("run/model.keras"), STORED / name / "expected.npz", 2e-3
        )


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_pickled_pipeline_gives_its_output():
    pipeline = pickle.loads((STORED / "pipeline.pickle").read_bytes())
    expected = np.load(STORED / "pipeline.npz")
    close(pipeline.transform(saved_runs.ROWS), expected["transform"])
    close(pipeline.predict(saved_runs.ROWS), expected["predict"], 0)
    som = pipeline[-1].som_
    close(som.distances(pipeline[0].transform(saved_runs.ROWS)), expected["transform"], 1e-4)
    assert isinstance(som.lattice, ka.lattices.Hexagonal)


def test_a_gan_keeps_its_switch_of_losses():
    gan = keras.saving.load_model(STORED / "switching-gan.keras")
    saved_runs.check_outputs(gan, STORED / "switching-gan.npz")
    assert (type(gan.loss.first), type(gan.loss.second), gan.loss.at_step) == (
        ka.gan_losses.Hinge,
        ka.gan_losses.LeastSquares,
        2,
    )


def test_a_gan_keeps_its_penalty():
    gan = keras.saving.load_model(STORED / "penalized-gan.keras")
    saved_runs.check_outputs(gan, STORED / "penalized-gan.npz")
    assert isinstance(gan.penalty, ka.gan_penalties.GradientPenalty) and gan.penalty.weight == 3


def test_a_model_keeps_its_perplexity():
    model, ids = keras.saving.load_model(STORED / "perplexity.keras"), np.array([[1, 2, 3]])
    y_pred = model.predict(ids, verbose=0)
    expected = np.exp(-y_pred[0, [0, 1, 2], [1, 2, 3]].mean())
    close(model.evaluate(ids, ids, verbose=0, return_dict=True)["perplexity"], expected)


@pytest.mark.parametrize("name", ["stepping", "roll-out"])
def test_a_functional_model_keeps_its_one_decoder(name):
    model = keras.saving.load_model(STORED / f"{name}.keras")
    saved_runs.check_outputs(model, STORED / f"{name}.npz")


def test_a_map_keeps_its_encoder_and_its_schema():
    som = keras.saving.load_model(STORED / "mixed-table.keras")
    types = som.table_encoder.used_types
    assert [*types.values()] == ["number", "category", "date", "boolean", "text"]
    reader = ka.data.Reader(kind="table", columns=[*types], types=types, schema=som.schema)
    data = reader(STORED / "mixed-table.csv")
    assert data.labels.tolist() == [*"abab"]
    close(som.distances(data.values), np.load(STORED / "mixed-table.npz")["distances"], 1e-4)


def test_a_map_keeps_its_embedder_and_its_segments():
    som = keras.saving.load_model(STORED / "segmented-images.keras")
    expected = np.load(STORED / "segmented-images.npz")
    close(som.distances(expected["images"]), expected["distances"], 1e-4)
    assert som.assign(expected["images"])["segment"].tolist() == expected["segments"].tolist()


def test_a_gan_keeps_its_relativistic_loss_and_its_lazy_penalty():
    gan = keras.saving.load_model(STORED / "relativistic-gan.keras")
    saved_runs.check_outputs(gan, STORED / "relativistic-gan.npz")
    assert gan.loss.is_relativistic and isinstance(gan.penalty, ka.gan_penalties.R1R2)
    assert (gan.penalty.weight, gan.penalty_interval) == (2, 2)


def test_a_gan_keeps_its_projected_discriminator():
    gan, expected = (
        keras.saving.load_model(STORED / "photo-gan.keras"),
        np.load(STORED / "photo-gan.npz"),
    )
    close(images := gan.generate(expected["words"], seed=0), expected["images"], 1e-4)
    close(gan.discriminator([images, expected["words"]])[0], expected["logits"], 1e-4)


def test_a_discriminator_keeps_its_minibatch_standard_deviation():
    network = keras.saving.load_model(STORED / "minibatch-discriminator.keras")
    expected = np.load(STORED / "minibatch-discriminator.npz")
    close(network(expected["images"])[0], expected["logits"], 1e-4)


def test_a_gan_keeps_its_encoder_and_its_perceptual_loss():
    gan = keras.saving.load_model(STORED / "reconstructing-gan.keras")
    if not ka.backend.HAS_XLA:
        gan.jit_compile = False
    saved_runs.check_outputs(gan, STORED / "reconstructing-gan.npz")
    assert (gan.perceptual_weight, gan.generator_optimizer.momentum) == (2, 0.5)
    images = np.random.default_rng(0).random((6, 8, 8, 3), "float32")
    close(np.cov(gan.encoder.predict_on_batch(images).T, bias=True), np.eye(2), 1e-3)
