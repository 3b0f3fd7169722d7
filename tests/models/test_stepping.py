"""Decoding by hand, a step at a time, and what is compiled for it."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, lengths_mask, normal, numpy
from tiny_models import TEXTS, WORDS


def transformer():
    model = ka.LanguageModel(WORDS, 8, cell=None, num_heads=2, seed=0)
    model.set_weights([normal(*w.shape, seed=i) for i, w in enumerate(model.weights)])
    return model


def test_rows_that_wait_their_turn_keep_their_own_place_in_the_cache():
    model, starts = transformer(), np.arange(4, 9)
    found, expected = (
        numpy(ka.decoding.beam_search(model.step, model.start(5, 6), starts, 3, 6, 2, at_once=n))
        for n in (2, None)
    )
    close(found.ids, expected.ids, 0)
    close(found.scores, expected.scores, 1e-4)


def test_a_full_cache_is_an_error():
    model = transformer()
    state, ids = model.start(2, 3), ops.convert_to_tensor([4, 5])
    for _ in range(3):
        logs, state, _ = model.step(ids, state)
        assert np.isfinite(numpy(logs)).all()
    with pytest.raises(ka.InputError, match="full after 3 steps"):
        model.step(ids, state)
    with pytest.raises(ka.InputError, match="full"):  # inside a loop that JAX compiles
        ka.decoding.greedy(model.step, model.start(2, 3), 2, end_id=-1, max_length=5)


def test_new_temperatures_and_penalties_compile_nothing_new(monkeypatch):
    compiled, compile = [], ka.backend.compile_inference
    monkeypatch.setattr(
        ka.backend, "compile_inference", lambda *args: compiled.append(1) or compile(*args)
    )
    model, translator = transformer(), ka.Seq2Seq(WORDS, WORDS, 4)
    options = {"seed": 0, "max_length": 4}
    texts = [
        model.generate(["the"] * 4, temperature=t, top_p=1 - t / 1000, **options)
        for t in (1e-3, 3.0, 100.0)
    ]
    scores = [
        translator.n_best(TEXTS[:1], 1, length_penalty=x, max_length=2)[0][0] for x in (0.0, 1.0)
    ]
    assert len(compiled) == 2
    assert texts[0] == model.generate(["the"] * 4, temperature=0, **options) != texts[2]
    close(scores[0].score / len(scores[0].tokens), scores[1].score)
    with pytest.raises(ka.InputError, match="temperature"):
        model.generate(["the"], temperature=-1)


@pytest.mark.once
def test_only_so_many_compiled_functions_are_kept():
    model = ka.LanguageModel(WORDS, 4)
    for top_k in range(1, 40):
        model._compiled(top_k, model.call)
    assert len(model._compile_cache) == 32


class Looping(keras.Model):
    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def call(self, inputs):
        return unrolled(self.decoder, *inputs)


def unrolled(decoder, inputs, memory):
    state, outputs = decoder.start(memory), []
    for time in range(inputs.shape[1]):
        output, state, _ = decoder.step(inputs[:, time], state)
        outputs.append(output)
    return ops.stack(outputs, axis=1)


INPUTS, MEMORY = normal(2, 3, 4), normal(2, 5, 6) * lengths_mask([5, 2], 5)[..., None]


def test_attention_weights_sees_each_step():
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(4), ka.LuongAttention())
    expected = decoder(INPUTS, MEMORY, return_attention_scores=True)[1]
    found = ka.attention_weights(Looping(decoder), [INPUTS, MEMORY])
    close(np.stack([*found.values()], axis=1), expected)


@pytest.mark.parametrize(
    "attention", [lambda: ka.MultiHead(2), lambda: None], ids=["heads", "none"]
)
def test_a_functional_model_steps_on_keras_inputs(attention, tmp_path):
    cells = [keras.layers.LSTMCell(4), keras.layers.GRUCell(4)]
    decoder = ka.AttentionDecoder(cells, attention(), "bahdanau")
    expected = numpy(decoder(INPUTS, MEMORY, memory_mask=lengths_mask([5, 2], 5)))
    inputs, memory = keras.Input((3, 4)), keras.Input((None, 6))
    model = keras.Model([inputs, memory], unrolled(decoder, inputs, keras.layers.Masking()(memory)))
    close(model([INPUTS, MEMORY]), expected)
    assert len(model.trainable_weights) == len(decoder.trainable_weights)
    model.compile("sgd", "mse")
    first, second = model.fit([INPUTS, MEMORY], 0 * expected, epochs=2, verbose=0).history["loss"]
    assert second < first
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.trainable_weights) == len(decoder.trainable_weights)
    close(loaded([INPUTS, MEMORY]), model([INPUTS, MEMORY]))


def test_a_memory_is_prepared_and_read_on_keras_inputs():
    layer = ka.BahdanauAttention(4)
    expected = layer(INPUTS, MEMORY)
    query, value = keras.Input((None, 4)), keras.Input((None, 6))
    model = keras.Model([query, value], layer.attend(query, layer.prepare(value))[0])
    close(model([INPUTS, MEMORY]), expected)


@pytest.mark.parametrize("wiring", ["luong", "bahdanau"])
def test_a_decoders_rows_may_stand_at_different_positions(wiring):
    model = ka.Seq2Seq(WORDS, WORDS, 4, "local_m", wiring=wiring, output_layers=1)
    model.attention.alignment.window = 1  # so that a wrong position would show
    memory, mask = model.encoder(normal(2, 6, 4), lengths_mask([6, 4], 6))
    inputs = keras.ops.convert_to_tensor(normal(2, 3, 4))
    whole = numpy(model.decoder(inputs, memory, mask))
    states = [model.decoder.start(memory, mask)]
    for time in range(2):
        states.append(model.decoder.step(inputs[:, time], states[-1])[1])
    # The first row is at its third step, and the second at its first.
    mixed = keras.tree.map_structure(lambda a, b: ops.stack([a[0], b[1]]), states[2], states[0])
    output = model.decoder.step(ops.stack([inputs[0, 2], inputs[1, 0]]), mixed)[0]
    close(output, [whole[0, 2], whole[1, 0]])
