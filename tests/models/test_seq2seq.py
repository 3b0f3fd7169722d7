import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, normal, numpy

SOURCE = ["a b c", "b", "c a", "d a b c", "c c d", "a", "b d", "d c b a b"]
TARGET = [" ".join(reversed(text.upper().split())) for text in SOURCE]


def make(*arguments, **options):
    tokenizers = [ka.Tokenizer.from_texts(texts) for texts in (SOURCE, TARGET)]
    return ka.Seq2Seq(*tokenizers, *arguments or [8], **options)


def forced(model, source, tokens):
    """Give the log-probability of some target tokens, and the attention while reading them."""
    ids = [model.target_tokenizer.vocabulary.index(token) for token in tokens]
    x = [np.array([[*model.source_tokenizer.encode(source), 3]]), np.array([[2, *ids[:-1]]])]
    total = numpy(model(x))[0, range(len(ids)), ids].sum()
    weights = ka.attention_weights(model, x).popitem()[1][0] if model.attention else None
    return total, weights


@pytest.fixture(scope="module")
def trained():
    keras.utils.set_random_seed(0)
    model = make(32, cell="gru", residual=True)
    model.compile(keras.optimizers.Adam(ka.schedules.Trapezoid(0.01, 120, 10, 80)))
    x, y = model.batches(SOURCE, TARGET, buckets=1)[0]
    for _ in range(120):
        model.train_on_batch(x, y)
    return model


def test_it_learns_and_translates_in_order(trained):
    assert trained.translate(SOURCE) == TARGET
    assert trained.translate(SOURCE, beam_size=1, batch_size=3) == TARGET
    assert trained.sample(SOURCE, top_k=1) == TARGET
    assert trained.translate(["", "a b c", " "]) == ["", "C B A", ""]
    assert trained.translate([]) == []
    assert len(trained.translate(["a b c"], max_length=2)[0].split()) <= 2


def test_validation_scores_reach_the_logs(trained):
    callback, logs = ka.callbacks.TranslationScores(SOURCE, ["X", *TARGET[1:]]), {}
    callback.set_model(trained)
    callback.on_epoch_end(0, logs)
    assert logs["val_exact_match"] == 7 / 8


def test_a_sentence_has_the_same_n_best_alone_and_among_longer_ones(trained):
    alone = trained.n_best(["c a"])[0]
    together = trained.n_best(["d " * 12, "c a", "a b " * 3])[1]
    assert len(alone) == 5
    assert [h.text for h in alone] == [h.text for h in together]
    close(np.array([h.score for h in alone]), np.array([h.score for h in together]), 1e-4)


VARIANTS = {
    "bahdanau": {"attention": "bahdanau", "cell": "rnn", "bidirectional": False},
    "deep": {"num_layers": 2, "output_layers": 1, "residual": True, "attention": "local_p"},
    "heads": {"attention": lambda: ka.MultiHead(2), "input_feeding": False, "embedding_dim": 6},
    "none": {"attention": None, "cell": "gru", "tie_embeddings": False},
}


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_beam_search_agrees_with_forced_decoding(options):
    model = make(**{name: value() if callable(value) else value for name, value in options.items()})
    attends = model.attention is not None
    found = model.n_best(["a b", "c d a b"], 3, max_length=4, return_attention=attends)
    for hypothesis in found[0]:
        total, weights = forced(model, "a b", hypothesis.tokens)
        close(hypothesis.score, total / len(hypothesis.tokens), 1e-4)
        assert "<unk>" not in hypothesis.tokens and hypothesis.tokens.count("</s>") == 1
        if attends:
            close(hypothesis.attention, weights)


@pytest.mark.parametrize("input_feeding", [False, True])
def test_more_sentences_than_a_batch_translate_alike(input_feeding):
    model = make(input_feeding=input_feeding)
    texts = ["a b", "c d a", "b", "d d", "a c b"]
    expected = model.translate(texts, 2, max_length=4)
    assert model.translate(texts, 2, max_length=4, batch_size=2) == expected


def test_the_loss_is_smoothed_cross_entropy_of_real_tokens_whatever_the_padding():
    model = make(label_smoothing=0.2)
    model.compile()
    (source, inputs), target = model.batches(SOURCE, TARGET, buckets=1)[0]
    log_probabilities = model.predict((source, inputs), verbose=0)[target > 0]
    close(np.exp(log_probabilities).sum(-1), 1)
    right = log_probabilities[range(len(log_probabilities)), target[target > 0]].mean()
    source, inputs, target = (np.pad(x, ((0, 2), (0, 3))) for x in (source, inputs, target))
    logs = model.evaluate((source, inputs), target, return_dict=True, verbose=0)
    close(logs["loss"], -0.8 * right - 0.2 * log_probabilities.mean())
    close(logs["perplexity"], np.exp(-right))


def test_resumed_training_equals_unbroken_training(tmp_path):
    model = make(8, ka.LuongAttention(alignment="hard"), dropout=0.3, cell="rnn")
    model.compile(keras.optimizers.Adam(ka.schedules.Trapezoid(0.01, 4, 1, 3)))
    x, y = model.batches(SOURCE, TARGET, buckets=1)[0]
    model.fit(x, y, epochs=2, shuffle=False, verbose=0)
    model.save(tmp_path / "half.keras")
    before = model.n_best(["a b"], 1)[0][0].score
    model.fit(x, y, epochs=2, shuffle=False, verbose=0)
    assert model.n_best(["a b"], 1)[0][0].score != before  # compiled decoding sees new weights

    keras.utils.set_random_seed(99)
    resumed = keras.saving.load_model(tmp_path / "half.keras")
    resumed.fit(x, y, epochs=2, shuffle=False, verbose=0)
    for ours, theirs in zip(model.get_weights(), resumed.get_weights(), strict=True):
        close(ours, theirs, 1e-6)


def test_a_finished_schedule_is_warned_of():
    model = make(8, None)
    model.compile(keras.optimizers.Adam(ka.schedules.Trapezoid(0.01, 1, 1, 1)))
    model.optimizer.iterations.assign(1)
    with pytest.warns(UserWarning, match="fallen to 0"):
        model.fit(model.batches(SOURCE, TARGET), epochs=0)


def test_mixed_precision_trains_and_decodes():
    keras.config.set_dtype_policy("mixed_float16")
    model = make(8, "local_p", residual=True, cell="gru")
    model.compile("adam")
    loss = model.fit(model.batches(SOURCE, TARGET, buckets=1), verbose=0).history["loss"][0]
    assert 1 < loss < 4
    assert np.isfinite(model.n_best(["a b"], 2, max_length=3)[0][0].score)


def test_pretrained_vectors_are_what_the_encoder_reads():
    model = make(embeddings={"b": normal(5), "unused": normal(5)})
    close(model.source_embedding(np.array(model.source_tokenizer.encode("b")))[0], normal(5))


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: make(8, "lung"), "Unknown attention 'lung'.*luong"),
        (lambda: make(8, "dot", encoder_units=3), "width 8.*width 6"),
        (lambda: make(cell="elman"), "'lstm', 'gru', 'rnn'"),
        (lambda: make().fit(SOURCE, TARGET), "use `batches`"),
        (lambda: make().predict(SOURCE), "use `batches` or `translate`"),
        (lambda: make().translate(["a"], length_penalty=np.nan), "finite"),
        (lambda: make().translate("a b"), "list of strings"),
        (lambda: make().batches(SOURCE, TARGET[1:]), "8 sources and 7 targets"),
        (lambda: make(8, None).translate(["a"], return_attention=True), "no attention"),
    ],
)
def test_errors_name_the_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
