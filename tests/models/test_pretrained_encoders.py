import sys

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, numpy, python
from tiny_encoders import VOCABULARY, WINDOW, hugging_face_folder, keras_hub_folder

SENTENCES, TAGS, LABELS = ka.data.generate_reviews(32)
TEXTS = [" ".join(words) for words in SENTENCES]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return hugging_face_folder(tmp_path_factory.mktemp("bert"))


def backbone_states(model, tokens, segments=None):
    """Call the keras-hub network itself, on one row with no padding."""
    ids = np.array([[VOCABULARY.index(token) for token in tokens.split()]])
    inputs = {"token_ids": ids, "padding_mask": ids * 0 + 1}
    inputs["segment_ids"] = ids * 0 if segments is None else np.array([segments])
    return numpy(model.backbone(inputs)["sequence_output"])[0]


def pooled_by_hand(model, states):
    pooled, weights = model.attention(states[None], return_attention_scores=True)
    return np.exp(numpy(model.head.outputs(pooled)))[0], numpy(weights)[0]


def test_a_classifier_fine_tunes_and_opens_without_its_preset(tmp_path):
    folder = hugging_face_folder(tmp_path / "bert")
    model = ka.TextClassifier.from_pretrained(folder, LABELS, units=4, seed=0)
    table = numpy(model.backbone.token_embedding.embeddings).copy()
    model.compile(keras.optimizers.Adam(0.02))
    texts, labels = ["fine film", "a dull film"] * 8, model.labels * 8
    model.fit(model.batches(texts, labels, 8, buckets=1), epochs=8, verbose=0)
    assert model.classify(texts) == labels
    assert not np.allclose(numpy(model.backbone.token_embedding.embeddings), table)
    model.save(tmp_path / "model.keras")
    folder.rename(tmp_path / "gone")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    close(loaded.probabilities(texts), model.probabilities(texts))


def test_a_long_text_is_pooled_over_its_chunks_and_a_pair_has_its_segments(bert):
    model = ka.TextClassifier.from_pretrained(bert, ["a", "b"], units=4)
    long = " ".join(TEXTS[:5])
    tokens, room = model.tokenizer.tokenize(long), WINDOW - 2
    assert len(tokens) > 2 * room
    chunks = [f"[CLS] {' '.join(tokens[i : i + room])} [SEP]" for i in range(0, len(tokens), room)]
    states = np.concatenate([backbone_states(model, chunk)[1:-1] for chunk in chunks])
    pair = backbone_states(model, "[CLS] dull film [SEP] fine [SEP]", [0, 0, 0, 0, 1, 1])
    texts = [long, ("Dull film", "fine")]
    weights = model.classify(texts, return_attention=True)[1]
    for row, own in enumerate((states, pair[[1, 2, 4]])):
        close(model.probabilities(texts)[row], pooled_by_hand(model, own)[0])
        close(weights[row], pooled_by_hand(model, own)[1])
    page = ka.plotting.shaded_page(model.tokenizer, texts, ["a", "b"], weights)
    assert f'title="{weights[1][0]:.3f}">Dull<' in page
    model.compile("adam")
    batches = model.batches([*texts, ""], ["a", "b", "a"], 2, buckets=1)
    assert np.isfinite(model.fit(batches, verbose=0).history["loss"][0])


def test_a_tagger_reads_first_subwords_and_a_frozen_encoder_stays_as_it_is(bert, tmp_path):
    tags = ["O", "B-X", "I-X"]
    model = ka.Tagger.from_pretrained(bert, tags, crf=False, freeze=True)
    states = backbone_states(model, "[CLS] z ##q film _ dull [SEP]")[[1, 3, 4, 5]]
    words = ["Zq", "film", "\u200b", "dull"]
    batches = model.batches([words, ["film"]], [["B-X", "I-X", "O", "O"], ["O"]], shuffle=False)
    close(model.predict(batches, verbose=0)[0, :4], model.head.outputs(states))
    before, kernel = model.backbone.get_weights(), numpy(model.head.kernel).copy()
    model.compile("adam")
    model.fit(batches, verbose=0)
    assert all(map(np.array_equal, before, model.backbone.get_weights()))
    assert not np.allclose(kernel, numpy(model.head.kernel))
    model.save(tmp_path / "model.keras")
    loaded = ka.load_model(tmp_path / "model.keras")
    assert len(loaded.optimizer.variables) == len(model.optimizer.variables) == 6
    assert loaded.tag([words, []]) == [*model.tag([words]), []]


@pytest.mark.once
@pytest.mark.parametrize(
    ("kind", "text", "tokens"),
    [("distilbert", "Wörld film", "w ##o ##r ##l ##d film"), ("roberta", "Ab a", "A b \u0120a")],
)
def test_presets_of_keras_hub_work_whatever_they_pad_with(kind, text, tokens, tmp_path):
    model = ka.Tagger.from_pretrained(keras_hub_folder(tmp_path, kind), ["O", "B-X", "I-X"])
    assert model.tokenizer.tokenize(text) == tokens.split()
    assert model.tokenizer.pad_id == (kind == "roberta")
    long = " ".join([text] * 12)
    alone, padded = (model.to_inputs(texts).values() for texts in ([text], [text, long]))
    close(numpy(model([*padded]))[0, :2], numpy(model([*alone]))[0, :2])
    assert len(model.tag([long])[0]) == 24


@pytest.mark.once
def test_what_cannot_work_is_refused(bert, monkeypatch):
    with pytest.raises(ka.InputError, match="does not take `adversarial`"):
        ka.TextClassifier.from_pretrained(bert, ["a", "b"], adversarial=1.0)
    with pytest.raises(ka.InputError, match="hf://OWNER/NAME"):
        ka.TextClassifier.from_pretrained("distilbert-base-uncased", ["a", "b"])
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(ka.InputError, match=r"install keras-attn\[pretrained\]"):
        ka.Tagger.from_pretrained(bert, ["a", "b"])


@pytest.mark.once
@pytest.mark.slow
def test_with_no_network_one_message_says_what_to_do(tmp_path):
    pytest.importorskip("keras_hub")
    command = "-m keras_attn_recipes classify --encoder hf://distilbert/distilbert-base-uncased"
    done = python(*command.split(), cwd=tmp_path, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "With no network, fetch its folder" in done.stderr


@pytest.mark.once
@pytest.mark.slow
def test_a_real_preset_has_its_own_tokens_and_knows_what_words_mean():
    pytest.importorskip("keras_hub")
    preset = "hf://sentence-transformers/all-MiniLM-L6-v2"
    try:
        model = ka.TextClassifier.from_pretrained(preset, ["food", "animal"], freeze=True, seed=0)
    except ka.InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip("the preset cannot be downloaded")
    assert model.to_inputs(["Hello, wörld!"])["ids"].tolist() == [[101, 7592, 1010, 2088, 999, 102]]
    texts = ["bread", "soup", "cheese", "rice", "a dog", "a horse", "a tiger", "a rabbit"]
    model.compile(keras.optimizers.Adam(0.02))
    model.fit(model.batches(texts, ["food"] * 4 + ["animal"] * 4), epochs=15, verbose=0)
    assert model.classify(["pasta", "a wolf"]) == ["food", "animal"]
