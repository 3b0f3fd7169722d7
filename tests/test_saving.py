"""Saving, loading and cloning, within a process."""

import keras
import numpy as np
from keras import layers

import keras_attn as ka
from helpers import close, normal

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
