"""The lines of docs/moving.md give their peers' numbers from the same weights."""

import json
import os
import re
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, lengths_mask, normal

PAGE = (Path(__file__).parents[1] / "docs/moving.md").read_text("utf-8")
TABLES = re.findall(r"^\| `(.+)` \| keras-attn \| Weights \|\n.*\n((?:\|.*\n)+)", PAGE, re.M)
ROWS = [
    (package, *(cell.strip(" `") for cell in row.split("|")[1:4]))
    for package, rows in TABLES
    for row in rows.splitlines()
]
X = normal(2, 5, 4)


def peer(package):
    if package != "keras.layers" and keras.backend.backend() != "tensorflow":
        pytest.skip(f"{package} runs on TensorFlow alone")
    return pytest.importorskip(package)


def stirred(layer, *inputs):
    """Build a layer with random weights, and give them by the names of its attributes."""
    layer(*inputs)
    layer.set_weights([normal(1, *w.shape, seed=i)[0] for i, w in enumerate(layer.weights)])
    found = {name: getattr(x, "kernel", x) for name, x in vars(layer).items()}
    return {name: x.numpy() for name, x in found.items() if isinstance(x, keras.Variable)}


def test_the_page_has_its_three_tables():
    assert [name for name, _ in TABLES] == ["keras.layers", "attention", "keras_self_attention"]


@pytest.mark.parametrize("package, their_line, our_line, weights", ROWS)
def test_a_line_gives_the_peers_numbers(package, their_line, our_line, weights):
    module = peer(package)
    theirs = eval(f"module.{their_line}", {"module": module})
    ours = eval(our_line, {"ka": ka})
    inputs = [normal(2, 3, 4), X] if package == "keras.layers" else X
    inputs = keras.tree.map_structure(keras.ops.convert_to_tensor, inputs)
    named = stirred(theirs, inputs)
    ours(inputs)
    ours.set_weights(eval(f"[{weights}]", {"np": np, "width": 4, **named}))
    close(ours(inputs), theirs(inputs), 1e-4)


def test_a_hidden_bias_and_a_history_come_along():
    theirs = peer("keras_self_attention").SeqSelfAttention(6, history_only=True)
    named = stirred(theirs, X)
    ours, key = ka.BahdanauAttention(6), np.dstack([X, np.ones((2, 5), "float32")])
    ours(X, X, key)
    ours.set_weights([np.vstack([named["Wx"], named["bh"]]), named["Wt"], named["Wa"]])
    close(ours(X, X, key, use_causal_mask=True), theirs(X), 1e-4)


def test_a_minisom_comes_along():
    rows = normal(60, 3).astype(float)
    theirs = pytest.importorskip("minisom").MiniSom(4, 5, 3, random_seed=0)
    theirs.train(rows, 60)
    ours = ka.SOM((4, 5))
    ours.set_codebook(theirs.get_weights())
    assert ours.predict(rows).tolist() == [list(theirs.winner(row)) for row in rows]
    close(ours.distances(rows), [theirs.activate(row).flatten() for row in rows], 1e-4)
    close(ours.hits(rows), theirs.activation_response(rows))
    close(ours.reconstruct(rows), theirs.quantization(rows))
    close(ours.quantization_error(rows), theirs.quantization_error(rows))
    assert 0 < ours.topographic_error(rows) == pytest.approx(theirs.topographic_error(rows))


@pytest.mark.once
@pytest.mark.skipif("ADDONS_PYTHON" not in os.environ, reason="`make test-addons` runs it")
def test_addons_mechanisms_and_wrapper():
    script = Path(__file__).with_name("addons_peer.py")
    output = subprocess.check_output([os.environ["ADDONS_PYTHON"], script])
    theirs = {name: np.array(x, "float32") for name, x in json.loads(output).items()}
    inputs, memory, mask = theirs["inputs"], theirs["memory"], lengths_mask(theirs["lengths"], 5)

    general = theirs["luong_memory"].T
    additive = [theirs["bahdanau_memory"], theirs["bahdanau_query"], theirs["v"][:, None]]
    for name, ours, weights in [
        ("luong", ka.Attention("general"), [general]),
        ("bahdanau", ka.BahdanauAttention(4), additive),
    ]:
        ours.build(inputs[:, 0].shape, memory.shape)
        ours.set_weights(weights)
        found = ours(inputs[:, 0], memory, value_mask=mask, return_attention_scores=True)[1]
        close(found, theirs[name])

    decoder = ka.AttentionDecoder(keras.layers.LSTMCell(4), ka.LuongAttention(4))
    decoder(inputs, memory)
    decoder.cell.set_weights([theirs[name] for name in ("kernel", "recurrent", "bias")])
    decoder.attention.set_weights([general, np.roll(theirs["combine"], -4, axis=0)])
    close(decoder(inputs, memory, memory_mask=mask), theirs["decoded"])
