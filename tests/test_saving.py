"""Saving, loading and cloning, within a process, across processes and across backends."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_attn as ka
from helpers import BACKENDS, close, normal, succeeds

X = normal(2, 5, 4) * (np.arange(5) < 4)[:, None]


def network():
    inputs = keras.Input((None, 4))
    memory = x = layers.Masking()(inputs)
    for layer in (
        ka.LuongAttention(6, ka.scores.Concat(3), alignment=ka.alignments.LocalP(2, 5), name="one"),
        ka.LuongAttention(4, dropout=0.25, seed=7, kernel_regularizer="l2", name="two"),
        ka.Attention(ka.scores.Cosine(3.0), "sparsemax"),
        ka.SelfAttention(2, "general", causal=True, key_dim=3, kernel_initializer="he_normal"),
    ):
        x = layer(x)
    x = ka.AttentionDecoder(layers.LSTMCell(3), ka.BahdanauAttention(5), "bahdanau")(x, memory)
    return keras.Model(inputs, ka.AttentionPooling(2)(x))


def outline(model):
    def plain(config):
        if not isinstance(config, dict):
            return config
        return {
            k: plain(v) for k, v in config.items() if k not in ("shared_object_id", "build_config")
        }

    return [
        (plain(layer.get_config()), [(w.name, tuple(w.shape)) for w in layer.weights])
        for layer in model.layers[1:]
    ]


def test_every_argument_and_weight_survives(tmp_path):
    model = network()
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert outline(loaded) == outline(model)
    assert len({id(weight) for weight in loaded.weights}) == len(model.weights)
    assert (loaded.get_layer("one").alignment.window, loaded.get_layer("two").seed) == (2, 7)
    close(loaded(X), model(X), 0)


def test_a_clone_has_the_structure_and_takes_the_weights(tmp_path):
    model = network()
    clone = keras.models.clone_model(model)
    assert outline(clone) == outline(model)
    assert not {id(w) for w in clone.weights} & {id(w) for w in model.weights}
    model.save_weights(tmp_path / "model.weights.h5")
    clone.load_weights(tmp_path / "model.weights.h5")
    close(clone(X), model(X), 0)


LOAD = """
import json, sys, keras, numpy as np, keras_attn
from pathlib import Path
for folder in map(Path, sys.argv[1:]):
    output = keras.saving.load_model(folder / "network.keras").predict(np.load(folder / "x.npy"))
    np.testing.assert_allclose(output, np.load(folder / "y.npy"), atol=1e-5)
    text, score = json.loads((folder / "best.json").read_text())
    translator = keras.saving.load_model(folder / "translator.keras")
    best = translator.n_best(["May 3, 1979"], 2, max_length=5)[0][0]
    assert best.text == text and abs(best.score - score) < 1e-4, best
    som = keras.saving.load_model(folder / "som.keras")
    distances = som.distances(np.load(folder / "x.npy")[0])
    np.testing.assert_allclose(distances, np.load(folder / "d.npy"), atol=1e-4)
    assert int(translator.optimizer.iterations.numpy()) == 1
    gan = keras.saving.load_model(folder / "gan.keras")
    np.testing.assert_allclose(gan.generate(3, seed=0), np.load(folder / "g.npy"), atol=1e-5)
    assert int(gan.generator_optimizer.iterations.numpy()) == 1
    kept = np.load(folder / "looking.npz")
    images = kept["images"]
    for name, inputs in {"glimpses": images, "captioner": [images, kept["ids"]]}.items():
        output = keras.saving.load_model(folder / f"{name}.keras").predict(inputs)
        np.testing.assert_allclose(output, kept[name], atol=1e-4)
"""
SAVE = """
import json, sys, keras, numpy as np, keras_attn as ka
from pathlib import Path
sys.path.insert(0, sys.argv[2])
from test_saving import X, network
folder, model = Path(sys.argv[1]), network()
folder.mkdir()
model.save(folder / "network.keras")
np.save(folder / "x.npy", X), np.save(folder / "y.npy", model.predict(X))
som = ka.SOM((2, 2), "hexagonal", standardize=True)
som.fit(X[1], epochs=1)
som.save(folder / "som.keras")
np.save(folder / "d.npy", som.distances(X[0]))
gan = ka.GAN(ka.networks.mlp([4]), ka.networks.mlp([1]), 2, average_decay=0.9)
gan.compile()
gan.fit(X[0])
gan.save(folder / "gan.keras")
np.save(folder / "g.npy", gan.generate(3, seed=0))
source, target = ka.data.generate_dates(20)
tokenizers = ka.Tokenizer.from_texts(source, "subword"), ka.Tokenizer.from_texts(target, "char")
translator = ka.Seq2Seq(*tokenizers, 8, dropout=0.1, bidirectional=False)
translator.compile("adam")
translator.fit(*translator.batches(source, target, buckets=1)[0])
translator.save(folder / "translator.keras")
best = translator.n_best(["May 3, 1979"], 2, max_length=5)[0][0]
(folder / "best.json").write_text(json.dumps([best.text, best.score]))
images, ids = X[..., None].astype("float32"), np.array([[2, 4], [2, 5]])
glimpses, captioner = ka.RecurrentAttentionModel(3, 2, 2), ka.Captioner(tokenizers[1], 8, "hard")
kept = {"glimpses": glimpses.predict(images), "captioner": captioner.predict([images, ids])}
np.savez(folder / "looking.npz", images=images, ids=ids, **kept)
glimpses.save(folder / "glimpses.keras"), captioner.save(folder / "captioner.keras")
"""


@pytest.mark.once
@pytest.mark.slow
def test_what_one_backend_saves_the_others_load_in_a_new_process(tmp_path, request):
    for backend in BACKENDS:
        succeeds("-c", SAVE, tmp_path / backend, request.path.parent, KERAS_BACKEND=backend)
    for backend in BACKENDS:
        others = [tmp_path / other for other in BACKENDS if other != backend or len(BACKENDS) == 1]
        succeeds("-c", LOAD, *others, KERAS_BACKEND=backend)
