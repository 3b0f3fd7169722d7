"""Saves a tiny file of every layer and model with its output, and checks such files.

    python tests/saved_cases.py save tests/promises/saved    adds those that are missing
    python tests/saved_cases.py check FOLDER...

Save with the oldest Keras that is allowed, as an older one cannot open a newer one's files.
A file that has been committed stands for those that users hold, so it is never written again.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np

import keras_attn as ka
from tiny_encoders import hugging_face_folder
from tiny_models import CASES, LAYER_ARGUMENTS, WORDS, compiled

NAMES = [f"{kind}-{name}" for kind in ("layer", "model") for name in ka.available(kind)]
NAMES += ["plugins-attention", "plugins-map", "plugins-position"]
_STACK = {"architecture": "transformer", "num_heads": 2}
TRANSFORMERS = {
    "seq2seq": lambda: ka.Seq2Seq(WORDS, WORDS, 4, copy=True, **_STACK),
    "captioner": lambda: ka.Captioner(WORDS, 4, norm_first=False, **_STACK),
    "language_model": lambda: ka.LanguageModel(WORDS, 4, position="rotary", **_STACK),
}
NAMES += [f"transformer-{name}" for name in TRANSFORMERS]
_TEXTS = ["a fine film", "dull"]
_SPANS = [["B-X", "I-X", "O"], ["B-X"]]
TASKS = {
    "crf": (lambda: ka.Tagger(WORDS, _SPANS[0], 4, crf=True), _SPANS),
    "multi": (lambda: ka.TextClassifier(WORDS, ["a", "b"], 4, task="multi"), [["a", "b"], []]),
    "regression": (lambda: ka.TextClassifier(WORDS, None, 4, task="regression"), [10.0, 30.0]),
    "pretrained": (lambda: pretrained_classifier(), ["a", "b"]),
}
NAMES += [f"task-{name}" for name in TASKS]


def pretrained_classifier():
    with tempfile.TemporaryDirectory() as folder:
        preset = hugging_face_folder(Path(folder))
        return ka.TextClassifier.from_pretrained(preset, ["a", "b"], units=4)


def task_batches(name, model):
    return model.batches(_TEXTS, TASKS[name][1], shuffle=False, buckets=1)


def wrapped(name):
    """Put a layer in a model."""
    layer = ka.get("layer", name, **LAYER_ARGUMENTS.get(name, dict)())
    if name.startswith("glimpse"):
        inputs = [keras.Input((5, 6, 2)), keras.Input((2,))]
        return keras.Model(inputs, layer(*inputs))
    if name == "transformer_encoder":
        return keras.Model(x := keras.Input((3, 4)), layer(x)[0])
    count = 2 if isinstance(layer, ka.Attention | ka.AttentionDecoder | ka.CopyAttention) else 1
    count += name == "transformer_decoder"
    inputs = [keras.Input((3 + index, 4)) for index in range(count)]
    ids = [keras.ops.cast(inputs[-1][:, :, 0] > 0, "int32") + 1] * (name == "copy_attention")
    layer = keras.layers.RNN(layer) if name == "ntm_cell" else layer
    return keras.Model(inputs if count > 1 else inputs[0], layer(*inputs, *ids))


def with_plugins(family):
    """Put every plugin of attention, of position or of maps in one model."""
    x = keras.Input((3, 4))
    if family == "attention":
        layers = [ka.Attention(score) for score in ka.available("score")]
        layers += [ka.Attention("dot", name) for name in ka.available("alignment")]
    elif family == "position":
        options = {"num_key_value_heads": 1, "sliding_window": 2, "use_gate": True}
        layers = [ka.MultiHead(2, position=name, **options) for name in ka.available("position")]
    else:
        layers = [ka.SOMLayer((2, 2), name) for name in ka.available("lattice")]
        layers += [ka.SOMLayer((2, 2), neighborhood=name) for name in ka.available("neighborhood")]
    return keras.Model(x, keras.ops.concatenate([layer(x) for layer in layers], axis=-1))


def inputs_for(name, model):
    if name.startswith("task"):
        return task_batches(name.partition("-")[2], model)[0][0]
    if name.startswith(("model", "transformer")):
        return CASES[name.partition("-")[2]].data(model)[0]
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, (2, *x.shape[1:])).astype("float32") for x in model.inputs]


def output_of(model, inputs):
    if isinstance(model, ka.TabularGAN):
        rows = model.generate(8, seed=0)
        return np.stack([rows["size"], rows["kind"].map(ord)])
    if hasattr(model, "generate") and hasattr(model, "sample_shape"):
        latents = np.linspace(-1, 1, 2 * model.latent_dim, dtype="float32").reshape(2, -1)
        return model.generate(*inputs[:1] * hasattr(model, "condition_shape"), latents=latents)
    if hasattr(model, "distances"):
        return model.distances(inputs[0])
    return model.predict_on_batch(inputs if len(inputs) > 1 else inputs[0])


def state_of(model):
    """Sum up what training would go on from."""
    variables = model.weights + (model.optimizer.variables if model.compiled else [])
    return sum(np.abs(variable.numpy().astype(float)).sum() for variable in variables)


def save(folder, name):
    kind, _, short = name.partition("-")
    keras.utils.set_random_seed(0)
    if kind == "model":
        model, data = compiled(short, keras.optimizers.Adam)
        model.fit(*data, epochs=1, verbose=0)
    elif kind == "transformer":
        (model := TRANSFORMERS[short]()).compile("sgd")
        model.fit(*CASES[short].data(model), verbose=0)
    elif kind == "task":
        (model := TASKS[short][0]()).compile("sgd")
        model.fit(task_batches(short, model), verbose=0)
    else:
        model = wrapped(short) if kind == "layer" else with_plugins(short)
    inputs = [x[:2] for x in keras.tree.flatten(inputs_for(name, model))]
    model.save(file := folder / f"{name}.keras")
    arrays = {f"input_{index}": x for index, x in enumerate(inputs)}
    arrays |= {"output": output_of(model, inputs), "state": state_of(model)}
    tokenizer = getattr(model, "target_tokenizer", None) or getattr(model, "tokenizer", None)
    arrays["vocabulary"] = np.array(tokenizer.vocabulary if tokenizer else [], str)
    np.savez_compressed(file.with_suffix(".npz"), **arrays)


def check(file):
    with zipfile.ZipFile(file) as archive:
        assert {*archive.namelist()} == {"metadata.json", "config.json", "model.weights.h5"}
        config = json.dumps(json.loads(archive.read("config.json")))
    assert not any(word in config for word in ("__lambda__", "pickle", "keras.src.backend"))
    model = keras.saving.load_model(file, safe_mode=True)
    expected = np.load(file.with_suffix(".npz"))
    inputs = [expected[name] for name in sorted(expected) if name.startswith("input")]
    np.testing.assert_allclose(output_of(model, inputs), expected["output"], 1e-4, 1e-4, file.name)
    np.testing.assert_allclose(state_of(model), expected["state"], 1e-6, err_msg=file.name)
    tokenizer = getattr(model, "target_tokenizer", None) or getattr(model, "tokenizer", None)
    assert (tokenizer.vocabulary if tokenizer else []) == expected["vocabulary"].tolist()
    return model


if __name__ == "__main__":
    for folder in map(Path, sys.argv[2:]):
        folder.mkdir(exist_ok=True)
        for name in NAMES:
            if sys.argv[1] == "check":
                check(folder / f"{name}.keras")
            elif not (folder / f"{name}.keras").exists():
                save(folder, name)
