import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, numpy

TEXTS = ["the dog barks", "the cat naps all day", "a bird sings"] * 8
once = pytest.mark.once
KINDS = [
    pytest.param({"attention": "multi_head", "num_layers": 2, "residual": True}, id="both"),
    pytest.param({"cell": None, "num_layers": 2, "attention": "general"}, id="attention"),
    pytest.param({"cell": "rnn", "tie_embeddings": False}, id="rnn", marks=once),
    pytest.param({"cell": "gru", "embedding_dim": 5, "attention": "luong"}, id="gru", marks=once),
    *(pytest.param({"attention": x}, id=x, marks=once) for x in ("bahdanau", "local_p", "hard")),
]


def make(units=8, **options):
    return ka.LanguageModel(ka.Tokenizer.from_texts(TEXTS), units, **{"num_heads": 2, **options})


@pytest.mark.parametrize("options", KINDS)
def test_no_position_sees_a_later_one_and_steps_agree(options):
    model = make(**options)
    ids = np.array([[2, 4, 5, 6, 7]] * 5)
    for place in range(1, 5):
        ids[place, place:] = 9
    logs = numpy(model(ids))
    for place in range(1, 5):
        close(logs[place, :place], logs[0, :place], 1e-6)
        assert np.abs(logs[place, place] - logs[0, place]).max() > 1e-4
    close(np.exp(logs).sum(axis=-1), 1)

    state = model.start(5, 7)
    for time in range(5):
        step, state, _ = model.step(keras.ops.convert_to_tensor(ids[:, time]), state)
        close(step, logs[:, time], 1e-4)


def test_it_learns_continues_and_reloads(tmp_path):
    model = make(16, attention="multi_head", dropout=0.05, seed=0)
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(model.batches(TEXTS, 4, buckets=1), epochs=16, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    found = loaded.generate(["the cat", "a", "the dog barks"], temperature=0, max_length=2)
    assert found == ["naps all", "bird sings", ""]
    logs = loaded.evaluate(model.batches(TEXTS[:3], buckets=1), return_dict=True, verbose=0)
    close(logs["perplexity"], model.perplexity(TEXTS[:3]), 1e-4)
    assert logs["perplexity"] < 1.5


@once
def test_a_likelihood_sums_the_tokens_after_the_prompt():
    model = make(cell=None)
    ids = np.array([2, *model.tokenizer.encode("the cat naps Zed"), 3])
    logs = numpy(model(ids[None, :-1]))[0, np.arange(5), ids[1:]]
    close(model.log_likelihood(["a", "the cat naps Zed", ""])[1], logs.sum())
    close(model.log_likelihood(["naps Zed"], prompts=["the cat"]), [logs[2:].sum()])
    close(model.perplexity(["naps Zed"], prompts=["the cat"]), np.exp(-logs[2:].mean()))


@once
def test_samples_follow_the_model_and_the_seed():
    model = make(seed=0)
    model.embedding.table.assign(model.embedding.table * 8)
    chances = np.exp(numpy(model(np.array([[2, model.tokenizer.id_of("the")]])))[0, 1, 3:])
    drawn = model.generate(["the"] * 2000, max_length=1, seed=1, batch_size=1024)
    counts = [drawn.count(word) for word in ["", *model.tokenizer.vocabulary[4:]]]
    close(np.array(counts) / 2000, chances / chances.sum(), 0.03)
    first, again, other = (model.generate([""] * 4, seed=s, max_length=5) for s in (1, 1, 2))
    assert first == again != other
    likeliest = model.generate(["Zed a"], temperature=0, max_length=3, include_prompt=True)
    assert likeliest[0].startswith("Zed a")
    for cut in ({"top_k": 1}, {"top_p": 1e-3}):
        assert model.generate(["Zed a"], **cut, max_length=3, include_prompt=True) == likeliest


@once
def test_states_and_long_texts():
    model = make(attention="multi_head", context=6)
    short, blank, long = model.encode(["the cat naps", "", "the cat naps " * 40], None)
    assert (short.shape, blank.shape, long.shape) == ((3, 8), (0, 8), (120, 8))
    close(long[:3], short)
    close(model.encode(["the cat naps", ""])[0], short.mean(axis=0))
    close(model.encode(["the cat naps"], "last"), short[-1:])
    assert np.isfinite(model.log_likelihood(["Zed " * 500])).all()
    prompts = ["a " * 300 + "the cat naps " * 2, "the cat naps " * 2]
    assert len({*model.generate(prompts, temperature=0, max_length=4)}) == 1


@once
def test_misuse_is_named():
    with pytest.raises(ka.InputError, match="use `batches`"):
        make().fit(TEXTS)
    with pytest.raises(ka.InputError, match="the one string"):
        make().generate("the")
    with pytest.raises(ka.InputError, match="Known: multi_head, luong"):
        make(attention="self")
    with pytest.raises(ka.InputError, match="width of 4"):
        make(attention=ka.LuongAttention(4))


def test_padding_counts_in_no_loss_and_no_metric():
    model = make(cell="rnn")
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    x, y = (np.pad(ids, ((0, 0), (0, 4))) for ids in model.batches(TEXTS[:3])[0])
    logs, is_real = numpy(model(x)), y > 0
    y = np.where(is_real, logs[..., 1:].argmax(axis=-1) + 1, 0)
    found = model.evaluate(x, y, return_dict=True, verbose=0)
    close(found["loss"], -logs[..., 1:].max(axis=-1)[is_real].mean())
    close(found["accuracy"], (logs.argmax(axis=-1) == y)[is_real].mean())


def test_perplexity_weighs_every_token_alike():
    metric = ka.metrics.Perplexity()
    for length, chance in ((1, 0.5), (3, 0.125)):
        metric.update_state(np.ones((1, length)), np.log(np.full((1, length, 2), chance, "f4")))
    close(metric.result(), (2 * 8**3) ** 0.25)
