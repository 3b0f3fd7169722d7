"""Scores by class and by entity, beside scikit-learn's and seqeval's."""

import numpy as np
import pytest
import seqeval.scheme
from seqeval.metrics import classification_report
from sklearn import metrics

import keras_attn as ka
from helpers import close
from keras_attn.data.preprocessing.tag_schemes import detect_scheme, find_spans, write_spans
from keras_attn.data.preprocessing.words import split_by_rule

pytestmark = pytest.mark.once
SCHEMES = ["IOB2", "IOB1", "IOE2", "IOE1", "IOBES", "BILOU"]


def random_tags(scheme, seed):
    """Return true tags, and predictions in which some are illegal."""
    random = np.random.default_rng(seed)
    names = ["O", *(f"{x}-{y}" for x in scheme.rstrip("12").replace("O", "") for y in ("A", "B-C"))]
    noise = random.choice(names, (2, 200, 6))
    right = [write_spans(find_spans(own), 6, scheme) for own in noise[0].tolist()]
    return np.where(random.random((200, 6)) < 0.2, noise[1], right).tolist(), right


def assert_equal_to_seqeval(ours, theirs):
    for name, row in theirs.items():
        if name != "weighted avg":
            close(ours.loc[name.replace("avg", "average")].to_numpy(), [*row.values()], 1e-12)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_entity_scores_are_seqevals(scheme):
    found, right = random_tags(scheme, 0)
    # Its default mode knows BILOU only by the letters of IOBES.
    renamed = (
        [[{"L": "E", "U": "S"}.get(x[0], x[0]) + x[1:] for x in own] for own in tags]
        for tags in (right, found)
    )
    theirs = classification_report(*renamed, output_dict=True)
    assert_equal_to_seqeval(ka.metrics.entity_scores(found, right), theirs)
    close(ka.metrics.tag_scores(found, right)["f1"], theirs["micro avg"]["f1-score"], 1e-12)
    assert detect_scheme(right) == scheme
    if not scheme.endswith("1"):
        strict = {"mode": "strict", "scheme": getattr(seqeval.scheme, scheme)}
        theirs = classification_report(right, found, output_dict=True, **strict)
        assert_equal_to_seqeval(ka.metrics.entity_scores(found, right, scheme), theirs)


def test_class_and_regression_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    right, found = random.choice([*"abc"], 50).tolist(), random.choice([*"abd"], 50).tolist()
    scores = ka.metrics.class_scores(found, right)
    theirs = metrics.precision_recall_fscore_support(right, found, zero_division=0)
    close(scores.iloc[:4].to_numpy(), np.transpose(theirs), 1e-12)
    close(scores.loc["macro average", "f1"], metrics.f1_score(right, found, average="macro"))
    confusion = ka.metrics.confusion_matrix(found, right).to_numpy()
    assert np.array_equal(confusion, metrics.confusion_matrix(right, found))

    x, y = random.random((2, 40, 3)) < 0.4
    scores = ka.metrics.class_scores(*([[*np.flatnonzero(row)] for row in z] for z in (x, y)))
    close(scores.loc["micro average", "f1"], metrics.f1_score(y, x, average="micro"))

    x, y = random.normal(size=(2, 30))
    scores = ka.metrics.regression_scores(x, y)
    close(scores["r2"], metrics.r2_score(y, x))
    close(scores["mae"], metrics.mean_absolute_error(y, x))
    close(scores["rmse"], metrics.root_mean_squared_error(y, x))


def test_running_text_is_split_as_corpora_of_entities_are():
    text = "@ada's U.S. trip (O'Neil, 3.5km)... see https://a.example/b. #NewYork 東京"
    words = "@ada 's U.S. trip ( O'Neil , 3.5km ) ... see https://a.example/b . #NewYork 東 京"
    assert split_by_rule(text) == words.split()
