import keras
import numpy as np
import pytest
from scipy.special import softmax

import keras_attn as ka
from helpers import close, normal, numpy
from keras_attn.layers.text.heads import SoftmaxHead

SENTENCES, TAGS, LABELS = ka.data.generate_reviews(200)
TEXTS = [*map(" ".join, SENTENCES)]
TOKENIZER = ka.Tokenizer.from_texts([*TEXTS, "do n't 's , ..."], "space")


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def test_the_classifier_learns_where_to_look_and_reloads(tmp_path):
    labels = np.array([int("not" in words) for words in SENTENCES])
    model = ka.TextClassifier(TOKENIZER, labels, 16, word_dropout=0.01, character_units=4, seed=0)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, 130)))
    model.fit(model.batches(TEXTS, labels, 16, buckets=1), epochs=10, verbose=0)
    loaded = reloaded(model, tmp_path)
    assert loaded.classify(TEXTS) == labels.tolist()
    close(loaded.probabilities(TEXTS[:2]), model.probabilities(TEXTS[:2]))
    # One label of seven is wrong. The row that fills the second batch must not count.
    labels[0] = 1 - labels[0]
    logs = loaded.evaluate(
        model.batches(TEXTS[:7], labels[:7], 4, buckets=1), return_dict=True, verbose=0
    )
    close(logs["accuracy"], 6 / 7)


@pytest.mark.once
@pytest.mark.parametrize("attention", ["pooling", "multi_head", "luong", "sparsemax", None])
def test_a_text_is_classified_alike_in_any_batch(attention, tmp_path):
    model = ka.TextClassifier(TOKENIZER, {*LABELS}, 4, attention, num_layers=2, max_length=40)
    texts = [TEXTS[0], "", "Zed Zed", "film " * 5000]
    with pytest.warns(UserWarning, match="first 40 tokens"):
        found = reloaded(model, tmp_path).probabilities(texts)
    close(found.sum(axis=1), 1)
    close(found[0], np.exp(numpy(model(np.array([TOKENIZER.encode(TEXTS[0])])))[0]))
    if attention:
        weights = model.classify(texts[:3], return_attention=True)[1]
        assert [*map(len, weights)] == [len(SENTENCES[0]), 1, 2]
        close([own.sum() for own in weights], 1)


def test_the_tagger_reads_the_spelling_of_new_words_and_reloads(tmp_path):
    stems = ["".join(x) for x in np.random.default_rng(0).choice([*"abkoprtu"], (200, 3))]
    words = [
        [a + "ing", b + "ly"][:: (-1) ** i]
        for i, (a, b) in enumerate(zip(stems, stems[::-1], strict=True))
    ]
    tags = [["V" if word.endswith("g") else "R" for word in own] for own in words]
    model = ka.Tagger(TOKENIZER, ["R", "V"], 4, character_units=16, seed=0)
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches([*words, []], [*tags, []], 20), epochs=3, verbose=0)
    found = reloaded(model, tmp_path).tag(["zzzly zzzly", [], ["zzzing", "x" * 40 + "ing"]])
    assert found == [["R", "R"], [], ["V", "V"]]


@pytest.mark.once
def test_ids_alone_are_spelled_from_the_vocabulary():
    model = ka.Tagger(TOKENIZER, TAGS[0], 4)
    ids, spellings = (x[None] for x in model.encode(SENTENCES[0]))
    padded = model.predict(np.pad(ids, ((0, 0), (0, 3))), verbose=0)
    close(padded[:, :-3], model((ids, spellings)))
    words = model.split("\"Zed's plot,\" I don't...")
    assert " ".join(words) == "\" Zed 's plot , \" I do n't ..."


@pytest.mark.once
def test_misuse_is_named():
    classifier, tagger = ka.TextClassifier(TOKENIZER, LABELS, 4), ka.Tagger(TOKENIZER, TAGS[0], 4)
    with pytest.raises(ka.InputError, match="no class 'so-so'"):
        classifier.batches(["a"], ["so-so"])
    with pytest.raises(ka.InputError, match="use `batches`"):
        classifier.fit(TEXTS, LABELS)
    with pytest.raises(ka.InputError, match="2 words and 1 tags"):
        tagger.batches(["the film"], [["DET"]])
    with pytest.raises(ka.InputError, match="two classes"):
        ka.TextClassifier(TOKENIZER, ["one"])


@pytest.mark.once
def test_spans_are_scored_whole():
    right = [["B-PER", "I-PER", "O", "B-LOC", "B-LOC"], ["I-ORG"]]
    found = [["B-PER", "O", "O", "B-LOC", "I-LOC"], ["B-ORG"]]
    assert ka.metrics.tag_scores(found, right) == {"accuracy": 0.5, "f1": 2 * 1 / (3 + 4)}
    assert ka.metrics.tag_scores([["X"]], [["NOUN"]]) == {"accuracy": 0}


def test_adversarial_training_adds_the_gradient_at_the_worst_nearby_text():
    model = ka.TextClassifier(TOKENIZER, LABELS, 2, None, cell="rnn", adversarial=0.5, seed=0)
    model.compile(keras.optimizers.SGD(1.0))
    model.head.bias.assign([1.0, 0.0])
    table, (kernel, bias) = numpy(model.embedding.table), model.head.get_weights()
    cells = [numpy(cell.weights) for cell in model.encoder.cells]
    into, offset = (np.concatenate([cell[i] for cell in cells], axis=-1) for i in (0, 2))

    def errors(vector):  # of a text of one word: the gradients at the logits and at the vector
        state = np.tanh(vector @ into + offset)
        error = softmax(state @ kernel + bias) - [1, 0]
        return error, into @ (kernel @ error * (1 - state**2))

    clean, slope = errors(vector := table[5] * 2**0.5)
    skill = 1 + np.log2(1 + clean[0])
    assert skill > 0.2
    moved = errors(vector + 0.5 * skill * slope / np.linalg.norm(slope))[0]
    model.train_on_batch(np.array([[5]]), np.array([0]))
    close(bias - numpy(model.head.bias), clean + moved)


def test_a_softmax_head_gives_each_positions_loss():
    head, states = SoftmaxHead(3), normal(2, 4, 5)
    labels, found = np.array([[0, 2, 1, 1], [2, 0, 0, 0]]), head.outputs(states)
    logits = states @ head.kernel.numpy() + head.bias.numpy()
    expected = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    close(head.loss(found, labels), -np.take_along_axis(expected, labels[..., None], -1)[..., 0])
