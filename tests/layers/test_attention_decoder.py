import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_attn as ka
import reference
from helpers import close, lengths_mask, normal, numpy

INPUTS, MEMORY, LENGTHS = normal(2, 4, 3), normal(2, 6, 5), [6, 3]
MASK = lengths_mask(LENGTHS, 6)
WIRINGS = [("luong", True), ("luong", False), ("bahdanau", True)]


@pytest.mark.parametrize("wiring, feeding", WIRINGS)
def test_wirings_follow_the_papers(wiring, feeding):
    attention = ka.LuongAttention() if wiring == "luong" else ka.BahdanauAttention(7)
    decoder = ka.AttentionDecoder(layers.SimpleRNNCell(4), attention, wiring, feeding)
    state = normal(2, 4)
    output, weights = decoder(
        INPUTS, MEMORY, [state], memory_mask=MASK, return_attention_scores=True
    )
    kernel, recurrent, bias = decoder.cell.get_weights()

    def attend(score, query):
        parts = attention.score, attention.alignment
        found = reference.attend((score, "soft"), parts, query[:, None], MEMORY, MEMORY, LENGTHS)
        return found[0][:, 0], found[1][:, 0]

    fed = np.zeros((2, 4 * feeding))
    for time in range(4):
        if wiring == "bahdanau":
            fed, alignment = attend("concat", state)
        state = np.tanh(np.hstack([INPUTS[:, time], fed]) @ kernel + state @ recurrent + bias)
        expected = np.hstack([state, fed])
        if wiring == "luong":
            context, alignment = attend("general", state)
            expected = np.tanh(np.hstack([context, state]) @ numpy(attention.combine.kernel))
            fed = expected if feeding else fed
        close(output[:, time], expected)
        close(weights[:, time], alignment)


PAIRINGS = {
    "lstm": lambda: (layers.LSTMCell(4), ka.LuongAttention(alignment=ka.alignments.LocalM(1))),
    "stack": lambda: ([layers.GRUCell(3), layers.LSTMCell(4)], ka.MultiHead(2)),
    "stock": lambda: (layers.GRUCell(4), layers.MultiHeadAttention(2, 3)),
}


@pytest.mark.parametrize("wiring, feeding", WIRINGS)
@pytest.mark.parametrize("make", PAIRINGS.values(), ids=PAIRINGS)
def test_a_token_at_a_time_equals_the_whole_sequence(make, wiring, feeding):
    decoder = ka.AttentionDecoder(*make(), wiring, feeding)
    output, weights = decoder(INPUTS, MEMORY, memory_mask=MASK, return_attention_scores=True)
    state = decoder.start(ops.convert_to_tensor(MEMORY), MASK)
    for time in range(4):
        step_output, state, step_weights = decoder.step(INPUTS[:, time], state)
        close(step_output, output[:, time])
        close(step_weights, weights[..., time, :])
    assert not numpy(weights)[1, ..., 3:].any()


@pytest.mark.parametrize("wiring, feeding", WIRINGS)
def test_a_masked_step_is_skipped(wiring, feeding):
    decoder = ka.AttentionDecoder(*PAIRINGS["lstm"](), wiring, feeding)
    output = decoder(INPUTS, MEMORY, inputs_mask=np.array([[0, 1, 0, 1]] * 2))
    close(output[:, 1::2], decoder(INPUTS[:, 1::2], MEMORY))
    assert not numpy(output)[:, ::2].any()
    close(layers.GlobalAveragePooling1D()(output), numpy(output)[:, 1::2].mean(1))


@pytest.mark.parametrize("wiring, feeding", WIRINGS)
def test_it_trains_with_every_kind_of_randomness_and_any_batch(wiring, feeding):
    inputs, memory = keras.Input((None, 3)), keras.Input((None, 5))
    decoder = ka.AttentionDecoder(
        layers.GRUCell(4, dropout=0.2, recurrent_dropout=0.2, seed=1),
        ka.LuongAttention(alignment="hard", dropout=0.1),
        wiring,
        feeding,
    )
    model = keras.Model(
        [inputs, memory], layers.Dense(1)(decoder(inputs, layers.Masking()(memory)))
    )
    model.compile(keras.optimizers.Adam(0.05), "mse")
    x, y = [normal(6, 4, 3), normal(6, 6, 5)], np.ones((6, 4, 1))
    before = model.get_weights()
    losses = model.fit(x, y, batch_size=4, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert not any(map(np.array_equal, before, model.get_weights()))


def test_weights_over_a_grid_are_found_by_name():
    decoder = ka.AttentionDecoder(layers.GRUCell(4), ka.BahdanauAttention(3, name="eye"), name="d")
    inputs = [keras.Input((4, 3)), keras.Input((2, 3, 5))]
    model = keras.Model(inputs, decoder(*inputs))
    found = ka.attention_weights(model, [INPUTS, MEMORY.reshape(2, 2, 3, 5)])
    flat = decoder(INPUTS, MEMORY, return_attention_scores=True)[1]
    close(found["d/eye"], numpy(flat).reshape(2, 4, 2, 3))


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match="LSTMCell"):
        ka.AttentionDecoder(layers.LSTM(4), ka.Attention())
    with pytest.raises(ValueError, match="'luong', 'bahdanau'"):
        ka.AttentionDecoder(layers.GRUCell(4), ka.Attention(), "vaswani")
    with pytest.raises(ValueError, match="states of sizes"):
        ka.AttentionDecoder(layers.GRUCell(5), ka.Attention())(INPUTS, MEMORY, [normal(2, 4)])
    with pytest.raises(ValueError, match="Keras' Attention is called in another way"):
        ka.AttentionDecoder(layers.GRUCell(4), layers.Attention())
