import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

import keras_attn as ka
from helpers import close, normal, numpy


def graves(cell, sequence):
    """Equations 1 to 9 of the paper, a head and a row at a time."""
    (rows, width), reach = cell.memory_shape, cell.max_shift
    core, aim, pen = (numpy(layer.weights) for layer in (cell.core, cell.aim, cell.pen))
    memory, reading = np.full((rows, width), 1e-6), np.zeros(cell.read_heads * width)
    weights = np.eye(rows)[[0] * cell.heads]
    for x in sequence:
        hidden = np.tanh(np.concatenate([x, reading]) @ core[0] + core[1])
        for head, raw in enumerate((hidden @ aim[0] + aim[1]).reshape(cell.heads, -1)):
            key, (beta, gate, gamma), shift = np.split(raw, [width, width + 3])
            key, shift = np.tanh(key), softmax(shift)
            cosine = memory @ key / np.linalg.norm(memory, axis=1) / np.linalg.norm(key)
            content = softmax(np.logaddexp(0, beta) * cosine)
            gated = expit(gate) * content + (1 - expit(gate)) * weights[head]
            moved = [
                sum(gated[(i - by) % rows] * shift[by + reach] for by in range(-reach, reach + 1))
                for i in range(rows)
            ]
            sharp = np.power(moved, 1 + np.logaddexp(0, gamma))
            weights[head] = sharp / sharp.sum()
        reading = (weights[: cell.read_heads] @ memory).ravel()
        erase, add = np.split((hidden @ pen[0] + pen[1]).reshape(cell.write_heads, -1), 2, axis=1)
        writes = weights[cell.read_heads :]
        memory = memory * np.prod(1 - writes[:, :, None] * expit(erase)[:, None], axis=0)
        memory = memory + writes.T @ np.tanh(add)
        yield np.concatenate([hidden, reading]), weights.copy()


def test_it_follows_the_paper():
    cell = ka.NTMCell(5, (7, 3), "dense", read_heads=2, write_heads=2, max_shift=2)
    x = normal(2, 6, 4)
    outputs = keras.layers.RNN(cell, return_sequences=True)(x)
    expected, weights = map(np.array, zip(*graves(cell, x[1]), strict=True))
    close(outputs[1], expected, 1e-4)
    close(np.concatenate(cell.trace(x), axis=2)[1], weights, 1e-4)


@pytest.mark.once
@pytest.mark.parametrize(
    "options, message",
    [({"memory_shape": 8}, "rows, width"), ({"controller": "cnn"}, "'dense'")],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ka.InputError, match=message):
        ka.NTMCell(4, **options)


@pytest.mark.once
def test_the_tasks_ask_for_what_they_showed():
    for inputs, targets, asked in zip(*ka.data.generate_episodes("copy", 30, 4), strict=True):
        length = int(asked.sum())
        assert (targets[asked > 0] == inputs[:length, :8]).all() and inputs[length, 8] == 1
        assert asked.argmax() == length + 1 and not inputs[length + 1 :].any()
    episodes = ka.data.generate_episodes("recall", 30, 4)
    for inputs, targets, asked in zip(*episodes, strict=True):
        *items, query = inputs[: asked.argmax() - 1].reshape(-1, 4, 8)[:, 1:, :6].tolist()
        assert targets[asked > 0].tolist() == items[items.index(query) + 1]
    assert episodes.bit_error(episodes.targets - 0.5) == 0
    assert episodes.bit_error(0.5 - episodes.targets) == 1
