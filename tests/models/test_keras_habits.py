"""What Keras users do by habit to the models that predict classes and tokens."""

import keras
import numpy as np
import pytest
from keras import losses, metrics
from sklearn.metrics import f1_score, precision_score, roc_auc_score

import keras_attn as ka
from helpers import close
from tiny_models import CLASSES, IMAGES, LABELS, SENTENCES, TAGS, TEXTS, WORDS, compiled

pytestmark = pytest.mark.once
NAMES = sorted({*LABELS})


def classifier(labels=NAMES, **options):
    return ka.TextClassifier(WORDS, labels, 4, seed=0, **options)


def probabilities_and_targets(model, batches):
    """Give them for the real tokens alone, as (N, classes) and (N,)."""
    x, y = batches[0]
    return np.exp(model.predict_on_batch(x).astype("float64"))[y > 0], y[y > 0]


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        losses.sparse_categorical_crossentropy,
        [losses.SparseCategoricalCrossentropy()],
        losses.SparseCategoricalCrossentropy(from_logits=True),
        "categorical_crossentropy",
    ],
)
@pytest.mark.parametrize("kind", ["translator", "classifier"])
def test_a_cross_entropy_learns_as_no_loss_does(loss, kind):
    def history(loss):
        keras.utils.set_random_seed(0)
        model = classifier() if kind == "classifier" else ka.Seq2Seq(WORDS, WORDS, 4, seed=0)
        model.compile(keras.optimizers.SGD(0.5), loss)
        batches = model.batches(TEXTS, LABELS if kind == "classifier" else TEXTS)
        return model.fit(batches, epochs=3, verbose=0).history["loss"]

    close(history(loss), history(None), 1e-4)


def test_stock_losses_and_metrics_see_probabilities_and_no_padding():
    model = ka.Seq2Seq(WORDS, WORDS, 4)
    focal = losses.CategoricalFocalCrossentropy(alpha=1.0, gamma=2.0)
    model.compile(loss=focal, metrics=["accuracy", "sparse_categorical_crossentropy"])
    batches = model.batches(TEXTS, TEXTS)
    logs = model.evaluate(batches, verbose=0, return_dict=True)
    probabilities, targets = probabilities_and_targets(model, batches)
    right = probabilities[np.arange(len(targets)), targets]
    close(logs["loss"], np.mean(-((1 - right) ** 2) * np.log(right)), 1e-4)
    close(logs["sparse_categorical_crossentropy"], -np.log(right).mean(), 1e-4)
    close(logs["accuracy"], np.mean(probabilities.argmax(axis=1) == targets))


def test_metrics_of_two_classes_are_scikit_learns(tmp_path):
    model = classifier()
    chosen = [metrics.Precision(name="p"), metrics.AUC(5000, name="auc"), metrics.F1Score("macro")]
    model.compile(keras.optimizers.Adam(0.03), metrics=chosen)
    batches = model.batches(TEXTS, LABELS, 4)
    model.fit(batches, epochs=2, verbose=0)
    model.save(tmp_path / "model.keras")
    logs = ka.load_model(tmp_path / "model.keras").evaluate(batches, verbose=0, return_dict=True)
    truth, found = np.array(LABELS) == NAMES[1], model.probabilities(TEXTS)[:, 1]
    close(logs["p"], precision_score(truth, found > 0.5, zero_division=0))
    close(logs["auc"], roc_auc_score(truth, found), 0.02)
    close(logs["f1_score"], f1_score(truth, found > 0.5, average="macro"), 1e-4)


@pytest.mark.parametrize("from_logits", [False, True])
def test_the_binary_cross_entropy_of_two_classes_is_the_built_in_loss(from_logits):
    model, found = classifier(), []
    for loss in (None, losses.BinaryCrossentropy(from_logits)):
        model.compile(loss=loss)
        found.append(model.evaluate(model.batches(TEXTS, LABELS), verbose=0)[0])
    close(*found, 1e-4)


def test_a_loss_weight_scales_the_built_in_loss():
    model, found = classifier(), []
    for weight in (None, 3.0):
        model.compile(loss_weights=weight)
        found.append(model.evaluate(model.batches(TEXTS, LABELS), verbose=0)[0])
    close(found[1], 3 * found[0])


@pytest.mark.parametrize(
    "labels, options",
    [
        (["bad", "good"], {"class_weight": {"bad": 1, "good": 9}}),
        ([1, 2], {"class_weight": {1: 1, 2: 9}}),
        (["bad", "good"], {"class_weight": {1: 9}}),
        (["bad", "good"], {"sample_weight": [1, 9] * 4}),
    ],
)
def test_weights_tip_identical_texts(labels, options):
    model = classifier(labels)
    model.compile(keras.optimizers.Adam(0.02, beta_1=0.5))
    model.fit(model.batches(["the film"] * 8, labels * 4), epochs=60, verbose=0, **options)
    close(model.probabilities(["the film"]), [[0.1, 0.9]], 0.02)
    logs = model.fit(model.batches(["the film"] * 2, labels), verbose=0).history
    close(logs["loss"][0], -np.log([0.1, 0.9]).mean(), 0.1)  # the weights were for one `fit`


def test_a_weight_is_not_cancelled_by_its_batch_of_one():
    model = classifier()
    model.compile()
    batches = model.batches(TEXTS, LABELS, 1)
    weights = np.arange(len(TEXTS), dtype="float32")
    right = model.probabilities(TEXTS)[np.arange(len(TEXTS)), [*map(NAMES.index, LABELS)]]
    found = model.evaluate(batches, sample_weight=weights, verbose=0)[0]
    close(found, np.mean(-weights * np.log(right)), 1e-4)


@pytest.mark.parametrize("shapes_are_few", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_predict_keeps_the_order_of_the_texts(shuffle, shapes_are_few, monkeypatch):
    monkeypatch.setattr(ka.backend, "compiles_each_shape", lambda: shapes_are_few)
    model = classifier()
    batches = model.batches(TEXTS, LABELS, 5, shuffle=shuffle)
    close(np.exp(model.predict(batches, verbose=0)), model.probabilities(TEXTS))
    assert batches.epoch == 0

    tagger = ka.Tagger(WORDS, sorted({*np.hstack(TAGS)}), 4, character_units=2)
    found = tagger.predict(tagger.batches(SENTENCES, TAGS, 5, shuffle=shuffle), verbose=0)
    rows = zip(found.argmax(axis=-1), SENTENCES, strict=True)
    assert [[tagger.tags[i] for i in row[: len(s)]] for row, s in rows] == tagger.tag(SENTENCES)

    translator = ka.Seq2Seq(WORDS, WORDS, 4, copy=True)
    found = translator.predict(translator.batches(TEXTS, TEXTS, 5, shuffle=shuffle), verbose=0)
    alone = translator.predict(translator.batches(TEXTS[3:4], TEXTS[3:4]), verbose=0)
    close(found[3:4, : alone.shape[1], : alone.shape[2]], alone)


class Stream(keras.utils.PyDataset):
    def __init__(self, *batches):
        super().__init__()
        self.batches = batches

    def __getitem__(self, index):
        return self.batches[index]

    def __len__(self):
        return len(self.batches)


def cgan():
    told = ka.networks.Classes(2)
    networks = ka.networks.mlp_generator([8], 2, told), ka.networks.mlp_discriminator([8], told)
    return ka.CGAN(*networks, 2)


IDS, ROWS = np.full((16, 3), 4), IMAGES[:, 0, :, 0]
WITH_LABELS = {
    "classifier": (classifier, lambda labels: (IDS, labels)),
    "tagger": (
        lambda: ka.Tagger(WORDS, [0, 1], 4),
        lambda labels: (IDS, labels[:, None] + 0 * IDS),
    ),
    "language model": (lambda: ka.LanguageModel(WORDS, 4), lambda y: (IDS, IDS * y[:, None] ** 9)),
    "glimpses": (lambda: ka.RecurrentAttentionModel(2, 2, 3, units=4), lambda y: (IMAGES, y)),
    "cgan": (cgan, lambda labels: (labels, ROWS)),
}


@pytest.mark.parametrize("form", ["arrays", "validation", "data set", "generator"])
@pytest.mark.parametrize("name", WITH_LABELS)
def test_a_class_id_out_of_range_is_refused(name, form):
    make, batch = WITH_LABELS[name]
    good, bad = batch(CLASSES), batch(2 * CLASSES)
    model = make()
    model.compile()
    calls = {
        "arrays": lambda: model.fit(*bad),
        "validation": lambda: model.fit(*good, validation_data=bad),
        "data set": lambda: model.fit(Stream(good, bad)),
        "generator": lambda: model.evaluate(x for x in (good, bad)),
    }
    with pytest.raises(ka.InputError, match=r"0 to \d+"):
        calls[form]()


def test_an_id_that_no_check_saw_makes_the_loss_nan():
    model = classifier()
    model.compile()
    assert np.isnan(model.test_on_batch(IDS, 2 * CLASSES)[0])


def test_labels_on_padding_or_with_no_weight_are_free():
    model = ka.Tagger(WORDS, [0, 1], 4)
    model.compile()
    ids, tags, weights = np.array([[4, 5, 0]]), np.array([[1, -1, -100]]), np.array([[1, 0, 1]])
    assert np.isfinite(model.evaluate(ids, tags, sample_weight=weights, verbose=0)).all()
    model = ka.LanguageModel(WORDS, 4)
    model.compile()
    found = [model.evaluate(ids, np.array([[5, pad, 0]]), verbose=0) for pad in (0, -100)]
    close(*found)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"class_weight": {"so-so": 2}}, "names 'so-so', but the classes are"),
        ({"class_weight": "balanced"}, "must be a dict"),
        ({"sample_weight": [1, 2]}, "each of the 16 examples"),
        ({"validation_split": 0.2}, "grouped by length"),
    ],
)
def test_what_cannot_work_on_batches_is_refused(options, message):
    model = classifier()
    model.compile()
    with pytest.raises(ka.InputError, match=message):
        model.fit(model.batches(TEXTS, LABELS), **options)


@pytest.mark.filterwarnings("ignore:Layer .* does not have a `quantize`")
@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_a_users_model_with_our_layers_is_quantized_and_loaded(mode, tmp_path):
    layers = [ka.SelfAttention(2), ka.LuongAttention(), keras.layers.RNN(ka.NTMCell(4, (4, 2)))]
    model = keras.Sequential([keras.Input((8, 8)), *layers])
    x = IMAGES[..., 0]
    before = model.predict(x, verbose=0)
    model.quantize(mode)
    model.save(tmp_path / "model.keras")
    after = model.predict(x, verbose=0)
    assert 0 < np.abs(after - before).max() < 0.2
    close(keras.saving.load_model(tmp_path / "model.keras").predict(x, verbose=0), after, 0)


@pytest.mark.once
@pytest.mark.parametrize("name", ["recurrent_attention", "text_classifier", "seq2seq"])
@pytest.mark.parametrize("weight", [-1.0, np.nan])
def test_a_wrong_sample_weight_is_refused(name, weight):
    model, data = compiled(name)
    with pytest.raises(ka.InputError, match="finite and not negative"):
        model.fit(*data, sample_weight=np.full(len(data[1]), weight), verbose=0)
