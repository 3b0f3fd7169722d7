"""The CRF against the enumeration of every sequence."""

from itertools import product

import keras
import numpy as np
import pytest
from scipy.special import logsumexp

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy

TAGS = ["O", "B-X", "I-X", "I-Y", "B-Y"]
MASK = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1]], bool)


def is_iob2(path):
    names = ["O", *(TAGS[number] for number in path)]
    return all(x[0] != "I" or names[i][2:] == x[2:] for i, x in enumerate(names[1:]))


def enumerate_paths(emissions, transitions, is_legal=is_iob2):
    """Return every legal path, and its log-probability."""
    paths = np.array([*filter(is_legal, product(range(len(TAGS)), repeat=len(emissions)))])
    states = np.pad(paths + 1, [(0, 0), (1, 1)])
    scores = emissions[np.arange(len(emissions)), paths].sum(1)
    scores = scores + transitions[states[:, :-1], states[:, 1:]].sum(1)
    return paths, scores - logsumexp(scores)


@pytest.mark.parametrize("scheme", ["auto", None])
def test_likelihood_marginals_and_best_path_are_those_of_enumeration(scheme):
    crf, emissions = ka.CRF(TAGS, scheme), 2 * normal(3, 4, 5)
    crf.transitions.assign(transitions := normal(6, 6))
    emissions[~MASK] = np.nan
    tags = np.array([[1, 2, 4, 3], [0, 4, 0, 0], [3, 4, 0, 3]])
    likelihoods, best = (
        numpy(crf.log_likelihood(emissions, tags, MASK)),
        crf.decode(emissions, MASK),
    )
    marginals = np.exp(numpy(crf(emissions, mask=MASK)))
    for row, mask in enumerate(MASK):
        paths, logs = enumerate_paths(emissions[row, mask], transitions, is_iob2 if scheme else len)
        close(likelihoods[row], logs[(paths == tags[row, mask]).all(1)][0])
        close(marginals[row, mask], np.einsum("p,ptk->tk", np.exp(logs), np.eye(5)[paths]))
        assert numpy(best)[row, mask].tolist() == paths[logs.argmax()].tolist()
    assert (numpy(best)[~MASK] == -1).all()


def test_the_gradient_is_the_observed_transitions_less_the_expected_ones():
    crf, emissions, tags = ka.CRF(TAGS), normal(1, 3, 5), np.array([[1, 2, 0]])
    paths, logs = enumerate_paths(emissions[0], np.zeros((6, 6)))

    def counts(path):
        states = np.eye(6)[np.pad(path + 1, 1)]
        return states[:-1].T @ states[1:]

    expected = counts(tags[0]) - sum(
        np.exp(x) * counts(y) for x, y in zip(logs, paths, strict=True)
    )
    found = gradients_of(lambda: crf.log_likelihood(emissions, tags)[0], [crf.transitions])
    close(found[0], expected)


@pytest.mark.once
@pytest.mark.parametrize("scheme", ["IOB2", "IOB1", "IOE2", "IOE1", "IOBES", "BILOU", "IO"])
def test_no_emissions_make_it_give_an_illegal_sequence(scheme):
    from keras_attn.data.preprocessing.tag_schemes import find_spans, write_spans

    tags = ["O", *(f"{x}-{y}" for x in scheme.rstrip("12").replace("O", "") for y in "XY")]
    for row in numpy(ka.CRF(tags, scheme).decode(1e4 * normal(200, 7, len(tags)))):
        found = [tags[number] for number in row]
        assert write_spans(find_spans(found), 7, scheme) == found


@pytest.mark.once
def test_the_scheme_comes_from_the_tags_and_a_wrong_one_is_refused():
    cases = {"O B-X I-X": "IOB2", "O I-X I-Y B-X": "IOB1", "O I-X": "IO", "O B I": "IOB2"}
    cases |= {"O E-X I-X": "IOE2", "O B-X E-X S-X": "IOBES", "O U-X": "BILOU", "NOUN VERB": None}
    assert {tags: ka.CRF(tags.split()).scheme for tags in cases} == cases
    with pytest.raises(ka.InputError, match="not those of IOE2"):
        ka.CRF(TAGS, "IOE2")


def test_a_tagger_trains_by_its_likelihood_and_gives_entities_with_their_probability():
    texts = ["Ada met New York .", "New York ."]
    tags = [["B-X", "O", "B-Y", "I-Y", "O"], ["B-Y", "I-Y", "O"]]
    tokenizer = ka.Tokenizer.from_texts(texts, "space")
    sizes = {"character_units": None, "word_dropout": 0.0, "cell": "gru"}
    model = ka.Tagger(tokenizer, TAGS, 4, crf=True, **sizes)
    model.compile(keras.optimizers.Adam(0.1))
    model.fit(batches := model.batches(texts, tags, buckets=1), epochs=12, verbose=0)

    def paths_of(text):
        ids = model.to_inputs([text])["ids"]
        emissions = numpy(model._emissions(*model._embed(ids), False))[0]
        return enumerate_paths(emissions, numpy(model.crf.transitions))

    total = 0
    for text, own in zip(texts, tags, strict=True):
        paths, logs = paths_of(text)
        total -= logs[(paths == [*map(TAGS.index, own)]).all(1)][0]
    close(model.evaluate(batches, verbose=0)[0], total / 8, 1e-4)
    [ada, york], nothing = model.entities([" Ada met  New\nYork.", ""])
    assert (ada[:4], york[:4], nothing) == (("Ada", "X", 1, 4), ("New\nYork", "Y", 10, 18), [])
    paths, logs = paths_of(texts[0])
    close(york.confidence, np.exp(logs[(paths[:, 2:4] == [4, 3]).all(1)]).sum(), 1e-4)
    with pytest.warns(UserWarning, match="not legal in IOB2"):
        assert model.batches(["New York"], [["I-Y", "I-Y"]])[0][1].tolist() == [[4, 3]]
