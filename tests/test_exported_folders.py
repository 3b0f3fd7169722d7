"""An export's own script gives the Keras model's answers, without this package."""

import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_attn as ka
from helpers import close, normal
from tiny_encoders import hugging_face_folder
from tiny_models import CASES, TEXTS, WORDS

STORED = Path(__file__).parent / "promises" / "stored"
PHOTOS = [*map(str, sorted((STORED / "files" / "pets").rglob("*.*"))[:3])]
LINES = [*TEXTS[:3], "", "The film, (sadly), was Zyzzyva!", "the"]
ON_TENSORFLOW = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="the others hand the model over to it"
)
FRAME = pd.DataFrame(
    {
        "size": np.r_[np.nan, normal(39)].round(2),
        "kind": ["a", "b", None, "NA"] * 10,
        "active": ["yes", "no"] * 20,
        "joined": pd.date_range("2024-03-01", periods=40, freq="3D").strftime("%d/%m/%Y"),
    }
)


def formats(onnx=False, saved_model=False):
    """Converting is slow, so most cases wait for test-thorough."""
    return [
        pytest.param(name, marks=[ON_TENSORFLOW, *[pytest.mark.thorough] * (not is_usual)])
        for name, is_usual in {"onnx": onnx, "saved_model": saved_model}.items()
    ]


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Export, and return what run.py defines. With `arguments`, run it as a program."""
    folder = tmp_path / "served"

    def load(model, format, arguments=None, **options):
        ka.export(model, folder, format, **options)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["run.py", *(arguments or ())])
        return runpy.run_path(folder / "run.py", run_name=arguments and "__main__")

    yield load
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)


def stored(name):
    file = STORED / name
    return ka.load_model(file / "model.keras" if file.is_dir() else f"{file}.keras", compile=False)


def opinionated(model):
    """Fresh weights give nearly even odds, among which rounding would choose."""
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(0.6 * normal(*weight.shape, seed=seed))
    return model


def transformer(kind, tokens=WORDS, **options):
    sides = [tokens] * (2 if kind is ka.Seq2Seq else 1)
    sizes = {"architecture": "transformer", "num_heads": 2, "num_layers": 2, **options}
    return opinionated(kind(*sides, 8, **sizes))


@pytest.mark.parametrize("format", formats(onnx=True, saved_model=True))
def test_a_transformer_translates(script, format):
    model = transformer(ka.Seq2Seq, ka.Tokenizer.from_texts(TEXTS, "subword", lowercase=True))
    found = script(model, format, beam_size=3)["translate"](LINES)
    assert found == model.translate(LINES, 3) and len({*found}) > 2


@pytest.mark.parametrize("format", formats(onnx=True))
def test_a_recurrent_translator_copies(script, format):
    model = opinionated(CASES["seq2seq"].make())
    found = script(model, format, max_length=6, length_penalty=2.0)["translate"](LINES)
    assert found == model.translate(LINES, max_length=6, length_penalty=2.0)


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize(
    "make",
    [
        lambda: stored("language-model"),
        lambda: opinionated(CASES["language_model"].make()),
        lambda: transformer(ka.LanguageModel, ka.Tokenizer.from_texts(TEXTS, "char"), context=9),
        lambda: transformer(ka.LanguageModel, position="rotary", sliding_window=3),
    ],
)
def test_a_language_model_searches_and_samples(script, format, make):
    generate = script(model := make(), format, max_length=7)["generate"]
    assert generate(LINES) == model.generate(LINES, temperature=0, max_length=7)
    assert generate([""]) == model.generate([""], temperature=0, max_length=7)
    assert len({*generate(["the"] * 8, 5.0)}) > 1


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize("name", ["caption", "caption-by-default"])
def test_a_captioner_has_its_backbone(script, format, name):
    model = opinionated(stored(name))
    assert script(model, format)["caption"](PHOTOS) == model.caption(PHOTOS)


@pytest.mark.once
@pytest.mark.parametrize(
    "kind, options",
    [
        (ka.Seq2Seq, {}),
        (ka.Seq2Seq, {"position": "rotary", "score": "dot", "embedding_dim": 6}),
        (ka.Seq2Seq, {"position": None, "norm_first": False, "tie_embeddings": False}),
        (ka.LanguageModel, {"activation": "relu", "embedding_dim": 6}),
        (ka.LanguageModel, {"position": "rotary", "num_heads": 4, "num_key_value_heads": 2}),
        (ka.LanguageModel, {"position": "alibi", "num_key_value_heads": 1}),
    ],
)
def test_ctranslate2_has_the_same_probabilities(script, kind, options):
    pytest.importorskip("ctranslate2")
    model = transformer(kind, **options)
    run = script(model, "ctranslate2", beam_size=1, max_length=6)
    tokens, engine = [*map(WORDS.tokenize, TEXTS[:3])], run["engine"].MODEL
    if kind is ka.Seq2Seq:
        scores = engine.score_batch([[*own, "</s>"] for own in tokens], tokens)
        expected = model.log_likelihood(TEXTS[:3], TEXTS[:3])
        assert run["translate"](LINES) == model.translate(LINES, 1, max_length=6)
    else:
        scores = engine.score_batch([["<s>", *own, "</s>"] for own in tokens])
        expected = model.log_likelihood(TEXTS[:3])
        assert run["generate"](LINES) == model.generate(LINES, temperature=0, max_length=6)
        assert len({*run["generate"](["the"] * 8, 5.0)}) > 1
    close([sum(own.log_probs) for own in scores], expected, 1e-3)


@pytest.mark.once
def test_ctranslate2_prunes_as_keras_does(script, monkeypatch):
    pytest.importorskip("ctranslate2")
    engine = script(transformer(ka.Seq2Seq), "ctranslate2", beam_size=2, length_penalty=1)["engine"]
    hypotheses = [["the", "film", "was"], ["the"], []]
    assert engine.choose(["the", "</s>"], hypotheses) in hypotheses

    def choice(first_steps):
        steps = [first_steps, [-1, -1], [-1.1]]
        scored = [
            SimpleNamespace(tokens=[*tokens, "</s>"], log_probs=own)
            for tokens, own in zip(hypotheses, steps, strict=True)
        ]
        monkeypatch.setattr(engine, "MODEL", SimpleNamespace(score_batch=lambda *_, **__: scored))
        return engine.choose(["the", "</s>"], hypotheses)

    # The long one ends best both times. In the second it is third after two steps, and is lost.
    assert choice([-1, -0.5, -0.5, -1]) == ["the", "film", "was"]
    assert choice([-1, -2, 0, 0]) == ["the"]


@pytest.mark.once
@pytest.mark.parametrize(
    "make, options, cause",
    [
        (lambda: ka.Seq2Seq(WORDS, WORDS, 8), {}, "option architecture=recurrent"),
        (lambda: transformer(ka.Seq2Seq, copy=True), {}, "option copy"),
        (lambda: transformer(ka.Seq2Seq, score="concat"), {}, "option score=Concat"),
        (lambda: transformer(ka.LanguageModel, position="relative"), {}, "position=Relative"),
        (lambda: transformer(ka.LanguageModel, sliding_window=2), {}, "option sliding_window"),
        (lambda: stored("gan"), {}, "this is a GAN"),
        (lambda: stored("gan"), {"beam_size": 2}, "generates no text"),
        (lambda: stored("gan"), {"format": "onnx", "quantization": "int8"}, "is for"),
    ],
)
def test_what_a_format_lacks_is_refused_by_name(tmp_path, make, options, cause):
    pytest.importorskip("ctranslate2")
    with pytest.raises(ka.InputError, match=cause):
        ka.export(make(), tmp_path / "served", **{"format": "ctranslate2", **options})
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize("task", ["stored", "multi", "regression", "pretrained"])
def test_a_classifier_reads_texts_and_pairs(script, format, task, tmp_path):
    texts = [*LINES, (TEXTS[0], TEXTS[1]), " ".join(TEXTS[:5])]
    if task == "pretrained":
        model = ka.TextClassifier.from_pretrained(hugging_face_folder(tmp_path / "bert"), [3, 7])
    else:
        own = task != "stored" and ka.TextClassifier(WORDS, ["a", "b"], 4, task=task, max_length=9)
        model = own or stored("classify")
    run = script(opinionated(model), format)
    if task == "regression":
        return close(run["classify"](texts), model.classify(texts), 1e-4)
    close(run["predict"](texts), model.probabilities(texts), 1e-4)
    assert run["classify"](texts) == model.classify(texts) and run["classify"]([]) == []
    with pytest.raises(TypeError, match="a list of strings"):
        run["classify"](TEXTS[0])


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize("kind", ["stored", "pretrained"])
def test_a_tagger_decodes_its_crf(script, format, kind, tmp_path):
    model, sentences = stored("tag"), [x.split() for x in (*LINES, " ".join(TEXTS[:5]))]
    if kind == "pretrained":
        tags = ["O", "B-X", "I-X"]
        model = ka.Tagger.from_pretrained(hugging_face_folder(tmp_path / "bert"), tags)
    tag = script(opinionated(model), format)["tag"]
    assert [*map(tag, sentences)] == model.tag(sentences)


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize(
    "name, request_", [("gan", 3), ("vae", 2), ("cgan", ["dog", "cat"]), ("text-to-image", LINES)]
)
def test_a_generator_gives_the_same_samples(script, format, name, request_):
    model = stored(name)
    close(script(model, format)["generate"](request_, 5), model.generate(request_, 5), 1e-4)


@pytest.mark.parametrize("format", formats())
def test_a_generator_of_rows_prints_a_table(script, format, capsys):
    script(model := stored("gan-of-a-table"), format, ["4"])
    rows = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert [*rows] == model.columns.names and len(rows) == 4


@pytest.mark.parametrize("format", formats(onnx=True))
def test_a_tabular_gan_gives_the_same_rows(script, format):
    model = ka.TabularGAN.from_frame(FRAME, units=4, latent_dim=2, seed=0)
    found, expected = script(model, format)["generate"](50, 1), model.generate(50, seed=1)
    found["joined"] = found["joined"].dt.strftime("%d/%m/%Y")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=0.011)


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize("name", ["pix2pix", "colorize", "inpaint", "upscale"])
def test_an_image_of_any_size_is_translated(script, format, name, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (13, 30, 4), "uint8")
    pixels[..., 3] = 255
    pixels[2:5, 3:9, 3] = 0
    Image.fromarray(pixels).save(file := tmp_path / "new.png")
    found = script(model := stored(name), format)["translate"](file)
    close(found.clip(0, 1), model.translate_image(file), 1e-4)


@pytest.mark.parametrize("format", formats())
def test_glimpses_and_the_turing_machine(script, format, tmp_path):
    model = opinionated(stored("glimpse-by-default"))
    best = model.predict(ka.data.read_images(PHOTOS, model.image_shape) / 255, verbose=0).argmax(
        axis=1
    )
    assert script(model, format)["classify"](PHOTOS) == [model.classes[x] for x in best]
    ka.export(model := stored("memory"), tmp_path / "memory", format)
    np.save(tmp_path / "x.npy", x := normal(2, 5, model.input_shape[-1]))
    close(np.load(io.BytesIO(run_alone(tmp_path / "memory", "../x.npy"))), model(x), 1e-4)


def map_of_a_table(folder):
    frame = FRAME.assign(note=[*TEXTS, *TEXTS, *TEXTS[:8]])
    model = ka.SOM((3, 3), table_encoder=ka.TableEncoder.from_frame(frame, types={"note": "text"}))
    model.fit(frame, epochs=2, verbose=0)
    model.segment(3)
    return model, frame, frame


def map_of_embeddings(folder):
    model = ka.SOM((3, 3), embedder=ka.Embedder.for_texts(hugging_face_folder(folder / "bert")))
    model.fit(TEXTS, epochs=2, verbose=0)
    return model, TEXTS, TEXTS


def map_of_photos(folder):
    model = stored("deep-som")
    return model, PHOTOS, ka.data.read_images(PHOTOS, model.row_shape) / 255


@pytest.mark.parametrize("format", formats())
@pytest.mark.parametrize(
    "make",
    [
        map_of_a_table,
        map_of_embeddings,
        map_of_photos,
        lambda _: (stored("som-of-documents"), TEXTS, TEXTS),
        lambda _: (stored("som"), *[pd.read_csv(STORED / "files" / "table.csv")] * 2),
    ],
)
def test_a_map_places_its_examples(script, format, make, tmp_path):
    model, given, values = make(tmp_path)
    found, expected = script(model, format)["assign"](given), model.assign(values)
    names = [name for name in found if name != "class"]
    assert found[names].to_numpy().tolist() == expected[names].to_numpy().tolist()


@pytest.mark.parametrize("format", formats(onnx=True))
@pytest.mark.parametrize("step", ["h", pytest.param("ME", marks=pytest.mark.thorough)])
def test_a_forecast_of_several_series_with_gaps(script, format, step, capsys, tmp_path):
    times = pd.date_range("2023-10-26", periods=80, freq=step, tz="Europe/Paris")
    one = ka.data.generate_sales(80).assign(date=times).drop([70, 71])
    frame = pd.concat([one.assign(shop="a"), one.assign(shop="b", sales=9 * one["sales"])])
    roles = {"targets": "sales", "known": "promotion", "series": "shop", "minimum": 0}
    model = opinionated(ka.Forecaster.from_frame(frame, 3, context=9, units=4, **roles))
    frame["sales"] = frame["sales"].where(frame.index < 77)
    frame.to_csv(tmp_path / "past.csv", index=False)
    script(model, format, ["past.csv"])
    found, expected = pd.read_csv(io.StringIO(capsys.readouterr().out)), model.forecast(frame)
    found["date"] = pd.to_datetime(found["date"], utc=True).dt.tz_convert("Europe/Paris")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-2)


def run_alone(folder, *arguments, text=""):
    """Run the script in a process in which importing this package fails."""
    (folder / "keras_attn.py").write_text("raise ImportError")
    command, given = [sys.executable, "run.py", *arguments], text.encode()
    settings = {**os.environ, "KERAS_BACKEND": "tensorflow"}
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, env=settings)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.once
@pytest.mark.slow
def test_the_command_exports_from_any_backend_and_replaces_nothing(keras_attn):
    line = f"export {STORED / 'classify'} --format onnx --out served"
    assert keras_attn(line).status == 0
    model, found = stored("classify"), run_alone(Path("served"), text="\n".join([" ", *TEXTS]))
    assert found.decode().splitlines() == ["", *model.classify(TEXTS)]
    assert json.loads(Path("served/description.json").read_text())["labels"] == model.labels
    assert Path("served/requirements.txt").read_text().split() == ["onnxruntime", "numpy", "regex"]
    done = keras_attn(line)
    assert done.status == 2 and "replaces nothing" in done.stderr
