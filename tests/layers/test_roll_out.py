"""`AttentionDecoder` returns its state, and rolls out numbers."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_attn as ka
from helpers import close, normal, numpy

INPUTS, MEMORY = normal(2, 6, 3), normal(2, 5, 4)
WIRINGS = [{}, {"input_feeding": False}, {"wiring": "bahdanau"}]


def decoder_of(**options):
    attention = ka.LuongAttention(alignment=ka.alignments.LocalM(1))  # which needs the position
    return ka.AttentionDecoder(layers.LSTMCell(4), attention, **options)


@pytest.mark.parametrize("options", WIRINGS, ids=str)
def test_a_returned_state_goes_on_where_it_left_off(options):
    decoder = decoder_of(**options)
    whole = numpy(decoder(INPUTS, MEMORY))
    _, state = decoder(INPUTS[:, :2], MEMORY, return_state=True)
    close(decoder(INPUTS[:, 2:], MEMORY, initial_state=state), whole[:, 2:])
    close(decoder.step(INPUTS[:, 2], state)[0], whole[:, 2])
    _, state = decoder(INPUTS, MEMORY, mask=np.arange(6) < [[2], [4]], return_state=True)
    close(decoder.step(INPUTS[[0, 1], [2, 4]], state)[0], whole[[0, 1], [2, 4]])


@pytest.mark.parametrize("options", WIRINGS, ids=str)
def test_rolling_out_is_teacher_forcing_with_its_own_outputs(options):
    decoder, head, known = decoder_of(**options), layers.Dense(2), normal(2, 4, 1)
    found = numpy(decoder.roll_out(INPUTS[:, 0, :2], MEMORY, 4, head, known=known))
    fed = np.concatenate([INPUTS[:, :1, :2], found[:, :-1]], axis=1)
    close(head(decoder(np.concatenate([fed, known], axis=-1), MEMORY)), found)


def test_a_functional_model_warms_up_rolls_out_trains_and_saves(tmp_path):
    past, decoder, head = keras.Input((6, 3)), decoder_of(), layers.Dense(3)
    memory = layers.Dense(4)(layers.Masking()(past))
    _, state = decoder(past[:, :-1], memory, return_state=True)
    model = keras.Model(past, decoder.roll_out(past[:, -1], memory, 2, head, state))
    x = INPUTS * (np.arange(6) != 1)[:, None]
    before = numpy(model(x))
    close(
        before[:, 0], head(decoder(x, keras.Model(past, memory)(x), memory_mask=x.any(-1)))[:, -1]
    )
    model.compile("adam", "mse")
    model.fit(x, normal(2, 2, 3), verbose=0)
    after = numpy(model(x))
    assert not np.allclose(after, before)
    model.save(tmp_path / "model.keras")
    loaded = ka.load_model(tmp_path / "model.keras")
    close(loaded(x), after)
    assert len(loaded.weights) == len(model.weights)
    assert [*ka.attention_weights(model, x).values()][-1].shape == (2, 2, 6)


@pytest.mark.once
def test_a_head_of_another_width_is_refused():
    with pytest.raises(ka.InputError, match="must have the width 3"):
        decoder_of().roll_out(INPUTS[:, 0], MEMORY, 2, layers.Dense(1))
