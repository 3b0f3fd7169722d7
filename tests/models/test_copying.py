import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, numpy

NAMES = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
SOURCE = [f"{a} meets {b}" for a in NAMES for b in NAMES if a != b] * 4
TARGET = [f"{b} met {a}" for a, _, b in map(str.split, SOURCE)]


def make(mode="shared", **options):
    source, target = map(ka.Tokenizer.from_texts, (SOURCE, TARGET))
    layer = ka.CopyAttention(len(target), mode=mode, **options)
    return ka.Seq2Seq(source, target, 16, copy=layer, cell="gru", label_smoothing=0.1, seed=0)


def test_it_writes_words_that_it_never_saw_and_reloads(tmp_path):
    keras.utils.set_random_seed(0)
    model = make("gate", coverage=0.5)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches(SOURCE, TARGET, 16, word_dropout=0.3), epochs=4, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    found = loaded.n_best(["Xi meets Yu", "Ada meets Zed"], 2, return_attention=True)
    assert [best.text for best, _ in found] == ["Yu met Xi", "Zed met Ada"]
    close(found[0][0].copied[:3, :3], [[0, 0, 1], [0, 0, 0], [1, 0, 0]], 1e-4)


@pytest.mark.once
@pytest.mark.parametrize("options", [{}, {"mode": "gate", "coverage": 1.0}])
def test_a_hypothesis_scores_what_teacher_forcing_gives(options):
    model, text = make(**options), "Xi meets Ada Xi"
    if options:
        model.copier.attention.coverage_weight.assign(-2.0)
    for found in model.n_best([text], 3, length_penalty=0, max_length=3)[0]:
        source, target = (np.array([ids]) for ids in model.encode(text, found.text))
        logs = numpy(model([source, target[:, :-1]]))[0]
        close(logs[np.arange(len(logs)), target[0, 1:]].sum(), found.score, 1e-4)


def test_a_word_in_neither_is_trained_as_unknown():
    model = make()
    size, met = len(model.target_tokenizer), model.target_tokenizer.id_of("met")
    source, target = model.encode("met meets Xi Xi", "Xi Nobody meets met")
    assert target == [2, size + 2, 1, size + 1, met, 3]
    close(model.copier.target_ids(np.array([source])), [[met, size + 1, size + 2, size + 2, 3]])
    logs = numpy(model([np.array([source]), np.array([target[:-1]])]))[0]
    assert logs[np.arange(5), target[1:]].min() > -20


@pytest.mark.once
def test_word_dropout_hides_a_word_on_both_sides():
    model = make()
    (source, inputs), targets = model.batches(SOURCE, TARGET, 200, word_dropout=0.25)[0]
    ids = numpy(model.copier.target_ids(source))
    assert (targets[:, [2, 0]] == ids[:, [0, 2]]).all() and (inputs[:, 1:] == targets[:, :-1]).all()
    assert 0.15 < (targets[:, 0] >= len(model.target_tokenizer)).mean() < 0.35
