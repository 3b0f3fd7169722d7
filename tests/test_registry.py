import json
import os
import shutil
from pathlib import Path

import keras
import pytest

import keras_attn as ka
from helpers import python, succeeds


@pytest.fixture(autouse=True)
def restored_registry(monkeypatch):
    monkeypatch.setitem(ka.registry._plugins, "score", dict(ka.registry._plugins["score"]))


def test_a_name_gives_a_new_instance_and_an_instance_itself():
    score = ka.get("score", "dot")
    assert isinstance(score, ka.scores.Dot) and score is not ka.get("score", "dot")
    assert ka.get("score", score) is score
    assert keras.saving.get_registered_name(ka.LuongAttention) == "keras_attn>LuongAttention"


def test_a_taken_name_is_an_error_unless_it_is_replaced():
    class Second(ka.scores.Dot):
        pass

    with pytest.raises(ValueError, match=r"'dot' is already registered, by keras_attn.scores.Dot"):
        ka.register("score", "dot")(Second)
    assert type(ka.get("score", "dot")) is ka.scores.Dot
    ka.register("score", "dot", replace=True)(Second)
    assert type(ka.get("score", "dot")) is Second


def test_wrong_kinds_are_refused():
    with pytest.raises(ValueError, match="'score', 'alignment'"):
        ka.available("scores")
    with pytest.raises(TypeError, match="must subclass Score"):
        ka.register("score", "dense")(keras.layers.Dense)
    with pytest.raises(ValueError, match="instance of Score"):
        ka.Attention(score=ka.alignments.Soft())


@pytest.mark.once
@pytest.mark.slow
def test_an_installed_plugin_serves_everywhere(tmp_path):
    package = shutil.copytree(Path(__file__).parents[1] / "examples/plugin", tmp_path / "package")
    settings = package / "pyproject.toml"
    settings.write_text(settings.read_text().replace("scores =", 'bad = "absent_plugin"\nscores ='))
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    succeeds("-m", "pip", "install", *offline, "--target", tmp_path / "site", package)
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])

    def installed(*arguments):
        return succeeds(*arguments, PYTHONPATH=path, cwd=tmp_path)

    checked = installed(
        "-c",
        "import keras, keras_attn as ka\n"
        "score = ka.get('score', 'negative_distance', scale=0.5)\n"
        "print(keras.saving.get_registered_name(type(score)))\n"
        "print(ka.MultiHead(2, score=score).score.scale)\n"
        "keras.Sequential([keras.Input((3, 2)), ka.Attention(score)]).save('instance.keras')",
    )
    assert checked.stdout.split() == ["keras_attn_example>NegativeDistance", "0.5"]
    assert "Could not load the plugin 'absent_plugin'" in checked.stderr

    command = ["-m", "keras_attn_recipes"]
    assert "ring            Teach a GAN" in installed(*command, "--help").stdout
    assert json.loads(installed(*command, "ring", "--epochs", 1).stdout)["distance"] > 0
    assert " passed" in installed("-m", "pytest", "-q", package / "tests").stdout
    assert "negative_distance" in installed(*command, "list").stdout
    small = ["--limit", 30, "--epochs", 1, "--units", 8, "--beam-size", 1, "--out", "run"]
    trained = installed(*command, "translate", "--score", "negative_distance", *small)
    assert json.loads(trained.stdout)["perplexity"] > 1

    for model in ("run/model.keras", "instance.keras"):
        missing = python(
            *command, "translate", "--model", model, "--input", "-", stdin="", cwd=tmp_path
        )
        assert missing.returncode == 2
        assert "negative_distance" in missing.stderr or "keras_attn_example" in missing.stderr
