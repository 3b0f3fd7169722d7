"""No text model assumes which ids are special. Each asks its tokenizer."""

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close
from tiny_models import IMAGES, LABELS, SENTENCES, TAGS, TEXTS, WORDS

ORDER = np.roll(np.arange(len(WORDS)), 7)  # the usual id of the token with each new id


class Shifted(ka.Tokenizer):
    """The same tokens with other ids, as a pretrained tokenizer has."""

    pad_id, unknown_id, start_id, end_id = range(7, 11)

    def __init__(self):
        super().__init__(WORDS.vocabulary)
        self.vocabulary = [WORDS.vocabulary[index] for index in ORDER]
        self._ids = {token: index for index, token in enumerate(self.vocabulary)}


MODELS = {
    "seq2seq": (
        lambda words: ka.Seq2Seq(words, words, 8),
        (TEXTS, TEXTS),
        lambda model: model.translate(TEXTS[:3], 2, max_length=4),
    ),
    "copying": (
        lambda words: ka.Seq2Seq(words, words, 8, copy=True),
        (TEXTS, TEXTS),
        lambda model: model.translate(["the zebra", *TEXTS[:2]], 2, max_length=4),
    ),
    "captioner": (
        lambda words: ka.Captioner(words, 8),
        (IMAGES, TEXTS),
        lambda model: model.caption(IMAGES[:3], max_length=4),
    ),
    "language_model": (
        lambda words: ka.LanguageModel(words, 8, "multi_head"),
        (TEXTS,),
        lambda model: model.generate(["the", "this film"], max_length=4, temperature=0),
    ),
    "classifier": (
        lambda words: ka.TextClassifier(words, set(LABELS), 8),
        (TEXTS, LABELS),
        lambda model: model.probabilities(["the zebra", *TEXTS[:2]]).round(3).tolist(),
    ),
    "tagger": (
        lambda words: ka.Tagger(words, set(np.hstack(TAGS)), 8, character_units=4),
        (SENTENCES, TAGS),
        lambda model: model.tag(["the zebra", *SENTENCES[:2]]),
    ),
}


@pytest.mark.once
@pytest.mark.parametrize("name", MODELS)
def test_other_special_ids_change_no_result(name):
    make, data, use = MODELS[name]
    usual, shifted = make(WORDS), make(Shifted())
    batches = [model.batches(*data, shuffle=False) for model in (usual, shifted)]
    for ours, theirs in zip(shifted.weights, usual.weights, strict=True):
        is_by_token = ours.name == "table" and ours.shape[0] == len(WORDS)
        ours.assign(theirs.numpy()[ORDER] if is_by_token else theirs)
    losses = []
    for model, own in zip((usual, shifted), batches, strict=True):
        model.compile(keras.optimizers.SGD(0.1))
        losses.append(model.evaluate(own, verbose=0))
    close(*losses)
    assert use(shifted) == use(usual)
