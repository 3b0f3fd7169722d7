"""Decoding on made-up models whose answers are known."""

from itertools import product

import numpy as np
import pytest
from keras import ops, tree

import keras_attn as ka
from helpers import close, numpy
from keras_attn.decoding import beam_search, greedy, sample

END = 1


def random_table(rows, length, size, seed=0):
    """Log-probabilities by row, time and previous token."""
    return np.log(np.random.default_rng(seed).dirichlet(np.ones(size), (rows, length, size)))


def table_model(table):
    """Give a step function and its first state. The extras are the step's input and time."""
    rows, length, size, _ = table.shape
    flat = ops.convert_to_tensor(table.reshape(-1, size).astype("float32"))

    def step(ids, state):
        index = (state["row"] * length + state["time"]) * size + ids
        extras = {"seen": ops.stack([ids, state["time"]], axis=-1)}
        return ops.take(flat, index, axis=0), {**state, "time": state["time"] + 1}, extras

    return step, {"row": np.arange(rows, dtype="int32"), "time": np.zeros(rows, "int32")}


def total(table, tokens):
    return sum(
        table[time, a, b] for time, (a, b) in enumerate(zip([0, *tokens], tokens, strict=False))
    )


def every_hypothesis(table, penalty):
    length, size, _ = table.shape
    cut = {s[: s.index(END) + 1] if END in s else s for s in product(range(size), repeat=length)}
    return sorted(((total(table, s) / len(s) ** penalty, s) for s in cut), reverse=True)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_few_rows_at_once_find_the_same(beam_size):
    step, state = table_model(random_table(7, 6, 4))
    sizes = set()

    def counted(ids, state):
        sizes.add(ids.shape[0])
        return step(ids, state)

    expected = beam_search(step, state, 0, END, 5, beam_size, 1.0)
    found = beam_search(counted, state, 0, END, 5, beam_size, 1.0, at_once=2)
    tree.map_structure(close, found, expected)
    assert sizes == {2 * beam_size}


@pytest.mark.parametrize("size", [640, 671])
def test_the_best_of_a_large_vocabulary_are_found(size):
    logs = np.random.default_rng(0).uniform(-9, -1, (3, size)).astype("float32")
    logs[1, [33, 34, 35, -1]] = [-0.4, -0.2, -0.3, -0.1]  # three share a block
    logs[2, :-2] = -np.inf

    def step(ids, rows):
        return ops.take(logs, rows, axis=0), rows, ()

    ids, scores, _ = numpy(beam_search(step, np.arange(3), 0, END, 1, 5))
    close(scores, -np.sort(-logs)[:, :5])
    assert (ids[:2, :, 0] == np.argsort(-logs)[:2, :5]).all()


def padded(tokens, length):
    return [*tokens] + [0] * (length - len(tokens))


@pytest.mark.parametrize("penalty", [0.0, 0.7, 2.0])
def test_a_wide_beam_equals_exhaustive_search(penalty):
    table = random_table(2, 4, 3)
    ids, scores, _ = numpy(beam_search(*table_model(table), 0, END, 4, 40, penalty))
    for row in range(2):
        expected = every_hypothesis(table[row], penalty)
        assert ids[row, :31].tolist() == [padded(tokens, 4) for _, tokens in expected]
        close(scores[row, :31], np.array([score for score, _ in expected]))
        assert np.isneginf(scores[row, 31:]).all()


def test_a_longer_hypothesis_can_overtake_one_that_has_ended():
    table = np.full((1, 6, 3, 3), 1e-6)
    table[0, 0, 0] = [1e-6, 0.6, 0.4]
    table[0, 1:4, 2, 2] = table[0, 4, 2, END] = 1
    model = table_model(np.log(table))
    assert numpy(beam_search(*model, 0, END, 6, 2).ids)[0, 0].tolist() == padded([END], 6)
    ids, scores, _ = numpy(beam_search(*model, 0, END, 6, 2, length_penalty=1.0))
    assert ids[0].tolist() == [[2, 2, 2, 2, END, 0], padded([END], 6)]
    close(scores[0], np.log([0.4, 0.6]) / [5, 1])


def test_an_ended_hypothesis_has_one_end_token_its_own_score_and_its_own_extras():
    table = random_table(8, 7, 4)
    ids, scores, extras = numpy(beam_search(*table_model(table), 0, END, 7, 3))
    assert (ids == END).any() and (ids == END).sum(-1).max() == 1
    for row, beam in np.ndindex(8, 3):
        tokens = ids[row, beam].tolist()
        length = tokens.index(END) + 1 if END in tokens else 7
        close(scores[row, beam], total(table[row], tokens[:length]))
        assert not any(tokens[length:])
        assert extras["seen"][row, beam, :, 0].tolist() == padded([0, *tokens][:length], 7)


def test_a_row_decodes_alike_alone_and_in_a_batch():
    table = random_table(5, 7, 4)
    together = beam_search(*table_model(table), 0, END, 7, 3, 1.0)
    for row in range(5):
        alone = beam_search(*table_model(table[row : row + 1]), 0, END, 7, 3, 1.0)
        close(alone.ids[0], together.ids[row])
        close(alone.scores[0], together.scores[row])


def test_a_beam_of_one_is_greedy_and_so_is_the_narrowest_sampling():
    table = random_table(6, 5, 4)
    expected = []
    for row in table:
        tokens = [0]
        while len(tokens) <= 5 and tokens[-1] != END:
            tokens.append(int(row[len(tokens) - 1, tokens[-1]].argmax()))
        expected.append(padded(tokens[1:], 5))
    arguments = (*table_model(table), 0, END, 5)
    assert numpy(greedy(*arguments).ids).tolist() == expected
    assert numpy(beam_search(*arguments, 1, 2.0).ids)[:, 0].tolist() == expected
    for narrow in ({"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}):
        assert numpy(sample(*arguments, **narrow).ids).tolist() == expected


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, [4, 1, 3, 2]),
        ({"temperature": 0.5}, [16, 1, 9, 4]),
        ({"top_k": 2}, [4, 0, 3, 0]),
        ({"top_p": 0.75}, [4, 0, 3, 2]),
        ({"temperature": 0.5, "top_p": 0.75}, [16, 0, 9, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 0, 3, 0]),
    ],
)
def test_samples_follow_their_distribution(options, expected):
    log_probabilities = np.log([0.4, 0.1, 0.3, 0.2]).astype("float32")

    def step(ids, state):
        return ops.tile(log_probabilities[None], (5000, 1)), state, ()

    ids, scores, _ = numpy(sample(step, (), np.zeros(5000, "int32"), 9, 2, seed=0, **options))
    shares = np.array(expected) / sum(expected)
    close(np.bincount(ids.ravel(), minlength=4) / ids.size, shares, 0.015)
    close(np.mean(ids[:, 0] == ids[:, 1]), np.square(shares).sum(), 0.025)
    close(scores, log_probabilities[ids].sum(-1))


def test_sampling_follows_its_seed():
    arguments = (*table_model(random_table(20, 5, 4)), 0, END, 5)
    first, again, other = (numpy(sample(*arguments, seed=seed).ids) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_compiled_search_equals_the_eager_one():
    step, state = table_model(random_table(3, 6, 4))

    def search(state):
        return beam_search(step, state, 0, END, 6, 3, 1.0)

    state = {name: ops.convert_to_tensor(value) for name, value in state.items()}
    compiled = ka.backend.compile_inference(search, ka.Attention())(state)
    close(compiled.ids, search(state).ids)


@pytest.mark.parametrize(
    "method, options",
    [(beam_search, {"beam_size": 0}), (sample, {"top_p": 0}), (sample, {"temperature": -1})],
)
def test_bad_options_are_named(method, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        method(*table_model(random_table(1, 2, 3)), 0, END, 2, **options)
