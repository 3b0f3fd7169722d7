import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, numpy

TEXTS = ["red", "big", "red big", "plain"]
LABELS = [["colour"], ["size"], ["colour", "size"], []]
WORDS = ka.Tokenizer.from_texts(TEXTS)


def classifier(labels, task):
    return ka.TextClassifier(WORDS, labels, 4, task=task, cell="rnn", bidirectional=False)


def test_several_labels_have_a_weighted_binary_cross_entropy(tmp_path):
    model = classifier(LABELS, "multi")
    p, y = model.probabilities(TEXTS), np.array([[1, 0], [0, 1], [1, 1], [0, 0]])
    model.compile(keras.optimizers.Adam(0.1), metrics=["auc"])
    batches = model.batches(TEXTS, LABELS, buckets=1)
    history = model.fit(batches, epochs=40, class_weight={"size": 3}, verbose=0).history
    close(history["loss"][0], -np.mean([1, 3] * y * np.log(p) + (1 - y) * np.log(1 - p)))
    close([history["f1"][-1], history["auc"][-1]], [1, 1])
    model.save(tmp_path / "model.keras")
    assert ka.load_model(tmp_path / "model.keras").classify(TEXTS) == LABELS
    assert model.classify(TEXTS, threshold=1.0) == [[]] * 4


def test_regression_learns_in_any_units_and_keeps_its_scale():
    prices = np.array([1e6, 3e6, 4e6, 0.5e6])
    model = classifier(None, "regression")
    standardized = np.array(model.classify(TEXTS))
    model.compile(keras.optimizers.Adam(0.05))
    history = model.fit(model.batches(TEXTS, prices, buckets=1), epochs=80, verbose=0).history
    close(
        history["loss"][0], np.mean((standardized - (prices - prices.mean()) / prices.std()) ** 2)
    )
    assert np.abs(model.classify(TEXTS) - prices).max() < 2e5
    model.fit(model.batches(TEXTS, prices / 2, buckets=1), verbose=0)
    close(numpy(model.head.mean), [prices.mean()])


@pytest.mark.once
def test_keras_losses_and_arrays_work_in_regression():
    model, y = classifier(["price"], "regression"), np.array([1.0, 2, 3, 4], "float32")
    model.compile("sgd", "mae")
    ids = model.to_inputs(TEXTS)["ids"]
    close(model.evaluate(ids, y, verbose=0), [np.abs(model.classify(TEXTS) - y).mean()] * 2)


@pytest.mark.once
def test_the_order_of_a_pair_matters_and_its_longer_text_is_cut_first():
    model = ka.TextClassifier(WORDS, ["a", "b"], 4, max_length=4, character_units=2)
    red, big = WORDS.encode("red big")
    with pytest.warns(UserWarning, match="first 4 tokens"):
        ids = model.to_inputs([("red red red red", "big"), ("big", "red")])["ids"]
        weights = model.classify([("red red red red", "big")], return_attention=True)[1][0]
    assert ids.tolist() == [[red, red, red, WORDS.end_id, big], [big, WORDS.end_id, red, 0, 0]]
    assert (weights > 0).tolist() == [True, True, True, False, True]


@pytest.mark.once
@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: classifier(LABELS, "single"), 'task="multi"'),
        (lambda: classifier(LABELS, "many"), "`task` must be one of"),
        (lambda: classifier(LABELS, "multi").batches(["red"], [["shape"]]), "no class 'shape'"),
        (lambda: classifier(None, "regression").batches(["red"], [np.nan]), "Text 0 has nan"),
        (lambda: classifier(None, "regression").probabilities(["red"]), "no probabilities"),
        (lambda: classifier([0, 1], "single").classify(["red"], threshold=0.3), "is for `task"),
        (lambda: classifier([0, 1], "single").classify([("a", "b", "c")]), "strings or of pairs"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(act, message):
    with pytest.raises(ka.InputError, match=message):
        act()
