import re
from pathlib import Path

from keras_attn_recipes import command

import keras
import pytest

import keras_attn as ka

MESSAGES = {"torch": "on PyTorch", "jax": "Expected HOST:PORT", "tensorflow": "a TF_CONFIG like"}


def test_distribute_refuses_pytorch_and_half_a_cluster(monkeypatch):
    monkeypatch.setenv("KERAS_DISTRIBUTION_NUM_PROCESSES", "2")
    monkeypatch.setenv("TF_CONFIG", '{"task": {"type": "worker", "index": 0}}')
    with pytest.raises(ka.InputError, match=MESSAGES[keras.backend.backend()]), ka.distribute():
        pass


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch is refused")
def test_the_example_of_the_docs_runs(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs/distributing.md"
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1], {})
    assert int(keras.saving.load_model("dates.keras").optimizer.iterations) > 0


@pytest.mark.once
@pytest.mark.parametrize("recipe", ["translate", "som", "gan"])
def test_a_saved_model_is_not_distributed(recipe, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [])
    with pytest.raises(SystemExit, match="2"):
        command.main([recipe, "--distribute", "--model", "model.keras"])
    assert "does not go with --distribute" in capsys.readouterr().err
