"""What Keras exports gives the model's own output, at other sizes than it was made with."""

import keras
import numpy as np
import pytest
from packaging.version import Version

import keras_attn as ka
from helpers import close, normal
from saved_cases import inputs_for, wrapped
from tiny_models import CASES, ROWS, TEXTS, WORDS

BACKEND = keras.backend.backend()
FORMATS = {"tensorflow": ["onnx", "tf_saved_model"], "jax": ["tf_saved_model"]}.get(BACKEND, [])
IDS = np.array([[1, 2, 3, 4, 5, 6], [3, 4, 0, 0, 0, 0], [0] * 6], "int32")
LAYERS = {
    **{f"score {n}": lambda n=n: ka.Attention(n) for n in ka.available("score")},
    **{f"alignment {n}": lambda n=n: ka.Attention("dot", n) for n in ka.available("alignment")},
    "wide concat": lambda: ka.BahdanauAttention(128),
    "last step": lambda: ka.LuongAttention(return_sequences=False),
    "causal heads": lambda: ka.SelfAttention(2, causal=True),
    "pooling": ka.AttentionPooling,
}


def served(model, format, folder, *inputs):
    """Export, and run what was written without Keras."""
    if BACKEND == "torch" and Version(keras.__version__) < Version("3.14"):
        pytest.skip("this Keras exports fixed sizes only")
    model.export(path := str(folder / "exported"), format, verbose=False)
    if format == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        names = [x.name for x in session.get_inputs()]
        return session.run(None, dict(zip(names, inputs, strict=True)))[0]
    loaded = pytest.importorskip("tensorflow").saved_model.load(path)
    return loaded.serve(list(inputs) if len(inputs) > 1 else inputs[0]).numpy()


def padded(layer):
    ids = keras.Input((None,), dtype="int32")
    embedding = keras.layers.Embedding(9, 4, embeddings_initializer="he_normal", mask_zero=True)
    return keras.Model(ids, layer(embedding(ids)))


def each(names, always=()):
    """SavedModel's path is Keras' and is slow, so most of its cases wait for test-thorough."""
    return [
        pytest.param(
            name,
            format,
            marks=[pytest.mark.thorough] * (format != "onnx" and name not in always),
        )
        for name in names
        for format in FORMATS
    ]


@pytest.mark.parametrize("name, format", each(LAYERS, ["wide concat"]))
def test_padded_rows_of_any_length(name, format, tmp_path):
    expected = (model := padded(LAYERS[name]()))(IDS)
    close(served(model, format, tmp_path, IDS), expected)


@pytest.mark.parametrize("name, format", each(ka.available("layer")))
def test_every_layer(name, format, tmp_path):
    model = wrapped(name)
    inputs = inputs_for("layer", model)
    expected = model(inputs if inputs[1:] else inputs[0])
    close(served(model, format, tmp_path, *inputs), expected)


@pytest.mark.parametrize("name, format", each(CASES, ["som"]))
def test_every_model_as_it_was_loaded(name, format, tmp_path, request):
    file = request.config.rootpath / "tests/promises/saved" / f"model-{name}.keras"
    model = ka.load_model(file, compile=False)
    inputs = [x for key, x in sorted(np.load(file.with_suffix(".npz")).items()) if "input" in key]
    if hasattr(model, "latent_dim"):
        is_conditional = hasattr(model, "condition_shape") or name == "tabular_gan"
        conditions = [inputs[0].astype("int32")] if is_conditional else []
        inputs = [normal(2, model.latent_dim), *conditions]
    found = served(model, format, tmp_path, *inputs)
    if hasattr(model, "latent_dim") and name != "tabular_gan":  # which serves encoded rows
        close(found, model.generate(*inputs[1:], latents=inputs[0]))
    else:
        close(found, model.predict(inputs if inputs[1:] else inputs[0], verbose=0))


@pytest.mark.parametrize("format", FORMATS[:1])
def test_a_classifier_serves_words_that_it_has_not_seen(format, tmp_path):
    model = ka.TextClassifier(WORDS, ["a", "b"], 4, character_units=4)
    texts = [TEXTS[0], "zyzzyva", ""]
    inputs = model.to_inputs(texts)
    assert list(inputs) == ["ids", "spellings"]
    close(np.exp(served(model, format, tmp_path, *inputs.values())), model.probabilities(texts))


@pytest.mark.parametrize("format", FORMATS or ["onnx"])
def test_a_map_scales_its_rows_and_allows_gaps(format, tmp_path):
    rows = ROWS * 10 ** np.arange(8, dtype="float32") + 100
    som = ka.SOM((3, 4), standardize=True)
    som.fit(rows, epochs=2, verbose=0)
    rows[0], rows[1, 3:] = np.nan, np.nan
    found = served(som, format, tmp_path, rows)
    assert found.tolist() == som.predict(rows).tolist() and found[0].tolist() == [-1, -1]


@pytest.mark.skipif(BACKEND != "torch", reason="the others keep a length open")
@pytest.mark.filterwarnings("ignore")
def test_a_trace_of_one_step_is_right_or_refused(tmp_path):
    expected = (model := padded(ka.Attention("concat")))(IDS)
    close(served(model, "onnx", tmp_path, IDS), expected)
    with pytest.raises(ka.InputError, match="one length only"):
        ka.TextClassifier(WORDS, ["a", "b"], 4).export(tmp_path / "classifier.onnx", "onnx")
