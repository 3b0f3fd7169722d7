"""Every flag of every recipe acts or is refused."""

import json
import typing
from dataclasses import fields
from importlib import import_module
from pathlib import Path

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.recipe import Recipe

import keras
import pytest

import keras_attn as ka
from tiny_runs import RUNS, write_files

pytestmark = pytest.mark.once
STORED = Path(__file__).parents[1] / "promises/stored"


@pytest.fixture(autouse=True)
def files(keras_attn):
    write_files()


@pytest.mark.parametrize(
    "line",
    [
        "classify --score nonsense",
        "classify --heads 2",
        "classify --attention none --alignment sparsemax",
        "classify --tokens subword --min-count 3",
        "classify --label 2",
        "classify --data pets --header no",
        "classify --encoder bert --adversarial 1",
        "classify --freeze",
        "classify --tokens char --embeddings a.txt",
        "classify --data a.txt --task regression --class-weight balanced",
        "tag --encoder bert --units 8",
        "tag --init m.keras --crf",
        "gan --init m.keras --loss hinge",
        "som --init m.keras --shape 3x3",
        "tag --model m.keras --input a.txt --patience 2",
        "tag --pretokenized",
        "tag --encoding latin-1",
        "language-model --heads 2",
        "language-model --top-k 3",
        "language-model --data a.txt --temperature 0 --top-p 0.5",
        "language-model --task translation --unit paragraph",
        "translate --heads 2",
        "translate --word-dropout 0.2",
        "translate --attention bahdanau --input-feeding",
        "translate --beam-size 1 --length-penalty 0.5",
        "memory --cell lstm --controller gru",
        "som --data table.csv --stop-words a.txt",
        "som --data pets --robust",
        "som --data pets --standardize",
        "som --learning-rate 0.1",
        "som --precision mixed_bfloat16",
        "som --autoencoder --algorithm online",
        "gan --data table.csv --size 16",
        "gan --data pets --drop x",
        "pix2pix --data pairs --encoding latin-1",
        "text-to-image --data captions.csv --count 2",
        "text-to-image --data captions.csv --validation captions.csv --hold-out 0.2",
        "glimpse --canvas 40",
        "glimpse --task cluttered --shift 1",
        "caption --data captions.csv --beam-size 1 --length-penalty 0.5",
        "tag --model m.keras --input a.txt --layers 3",
        "tag --model m.keras --input a.txt --no-lowercase",
        "tag --model m.keras --test tags.tsv --validation tags.tsv",
        "translate --model m.keras --input a.txt --max-length 5000",
        "gan --model m.keras --precision mixed_bfloat16",
        "gan --model m.keras --features backbone.keras",
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(keras_attn, line):
    done, flag = keras_attn(line), [word for word in line.split() if word.startswith("--")][-1]
    assert done.status == 2 and f"{flag} would do nothing, because" in done.stderr, done.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize("flag", ["--time", "--quantiles"])
def test_a_repeated_list_keeps_every_value(flag):
    assert flags.join_repeats([flag, "0.1", flag, "0.9"]) == [flag, "0.1", "0.9"]


@pytest.mark.parametrize(
    "line, cause",
    [
        (f"{RUNS['caption']} --length-penalty nan", "length"),
        (
            f"language-model --data a.txt --init {STORED}/language-model/model.keras --prefix 語",
            "語",
        ),
    ],
)
def test_a_bad_decoding_flag_is_refused_before_training(keras_attn, line, cause):
    done = keras_attn(f"{line} --out run")
    assert done.status == 2 and cause in done.stderr, done.stderr
    assert not Path("run/model.keras").exists()


def test_a_run_that_began_with_such_a_flag_resumes(keras_attn):
    line = f"{RUNS['som']} --epochs 1 --out run"
    assert keras_attn(line).status == 0
    settings = json.loads(Path("run/settings.json").read_text())
    Path("run/settings.json").write_text(json.dumps({**settings, "units": 3}))
    assert keras_attn(f"{line} --units 3 --resume").status == 0


def test_max_length_acts_on_a_saved_classifier(keras_attn):
    Path("long.txt").write_text("film " * 700)
    line = f"classify --model {STORED}/classify/model.keras --input long.txt"
    for flag, count in (("", 512), ("--max-length 5000", 700), ("--max-length 9", 9)):
        assert keras_attn(f"{line} {flag} --out {count}").status == 0
        assert Path(f"{count}/attention.html").read_text().count("<span") == count


def test_batch_size_acts_on_a_saved_model(keras_attn, monkeypatch):
    sizes, call = [], ka.Tagger.call

    def counting(self, inputs, training=None):
        sizes.append(len(inputs[0]))
        return call(self, inputs, training)

    monkeypatch.setattr(ka.Tagger, "call", counting)
    assert keras_attn(f"tag --model {STORED}/tag/model.keras --input a.txt --batch-size 2").stdout
    assert {*sizes} == {2}


# These need more epochs, steps or rows than a tiny run has, or a header, capitals or other cells.
NEED_MORE = {"patience", "average_decay", "least_batches", "subsample"}
NEED_MORE |= {"header", "decimal", "lowercase", "fine"}
UNSEEN = {
    "classify": {"tokens"},  # its texts have no punctuation to split off
    "language-model": {"max_length"},  # of what is generated afterwards
    "forecast": {"minimum"},  # likewise, of what is forecast
    "online som": {"batch_size"},  # which changes only the speed
    "deep som": {"distance", "sigma", "standardize"},  # the values tried are its defaults
    "glimpse": {"scales"},  # likewise
}


class Trained(BaseException):
    pass


def another_value(field, value):
    """Give the words that set a flag to something else, or None if it names a file or a column."""
    flag, hint = flags.spell(field.name), field.type
    named = {
        "score": "dot",
        "alignment": "sparsemax",
        "loss": "hinge",
        "penalty": "gradient_penalty",
    }
    named |= {"lattice": "rectangular", "neighborhood": "bubble", "shape": "3x2", "limit": "3"}
    named |= {"memory_shape": "5 2", "vocabulary_size": "12", "position": "alibi", "canvas": "30"}
    if field.name == "sigma" and value is None:
        return f"{flag} 0.5 0.2"
    if named.get(field.name):
        return f"{flag} {named[field.name]}"
    if isinstance(value, bool):
        return flags.spell(f"no_{field.name}") if value else flag
    if choices := [x for x in choices_of(hint) if x != value]:
        return f"{flag} {'no' if field.name == 'augment' else choices[-1]}"
    kinds = {hint, *typing.get_args(hint), *typing.get_args((*typing.get_args(hint), None)[0])}
    if int in kinds:
        return f"{flag} {3 if value == 2 else 2}"
    return f"{flag} {0.25 if value != 0.25 else 0.5}" if float in kinds else None


def choices_of(hint):
    found = typing.get_args(hint)
    return found if typing.get_origin(hint) is typing.Literal else sum(map(choices_of, found), ())


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("name", RUNS)
def test_every_flag_of_training_changes_the_model_or_is_refused(keras_attn, monkeypatch, name):
    """The flags that a resumed run may change act after training, and have tests of their own."""
    outcomes, module = (
        [],
        import_module(f"keras_attn_recipes.{RUNS[name].split()[0].replace('-', '_')}"),
    )

    def finish(recipe, checkpoint, *_):
        numbers = [keras.ops.convert_to_numpy(x).tobytes() for x in recipe.model.weights]
        outcomes.append((numbers, checkpoint.history))
        raise Trained

    def outcome(words, out):
        try:
            done = keras_attn(f"{RUNS[name]} --epochs 1 {words} --out {out}")
        except Trained:
            return outcomes[-1]
        assert done.status == 2 and "error" in done.stderr, (words, done.stderr)
        return None

    monkeypatch.setattr(Recipe, "_finish_training", finish)
    usual, ignored = outcome("", "usual"), []
    assert usual == outcome("", "again")
    settings = json.loads(Path("usual/settings.json").read_text())
    exempt = NEED_MORE | UNSEEN.get(name, set())
    for field in fields(module.Options):
        words = field.name in settings and another_value(field, settings[field.name])
        if words and field.name not in exempt and outcome(words, field.name) == usual:
            ignored.append(words)
    assert not ignored, ", ".join(ignored)
