"""Every Python block of the README, the docs and the docstrings runs."""

import re
import sys
import textwrap
import tomllib
import types
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import succeeds
from tiny_encoders import hugging_face_folder

ROOT = Path(__file__).parents[1]
FILES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("keras_attn/**/*.py")]
BLOCKS = {
    str(file.relative_to(ROOT)): blocks
    for file in sorted(FILES)
    if (blocks := re.findall(r"```python\n(.*?)```", file.read_text("utf-8"), re.DOTALL))
}
EXPORTING = BLOCKS.pop("docs/exporting.md")
del BLOCKS["docs/distributing.md"]  # PyTorch refuses it, so tests/distributing has it

pytestmark = pytest.mark.once


@pytest.mark.parametrize("name", BLOCKS)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, plugins in ka.registry._plugins.items():
        monkeypatch.setitem(ka.registry._plugins, kind, dict(plugins))
    page = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", page)
    if name.endswith(".py"):
        vars(page).update(ka=ka, keras=keras, np=np)
    for block in BLOCKS[name]:
        if "from_pretrained(" in block:
            block = re.sub(r'hf://[^"]+', str(hugging_face_folder(tmp_path / "bert")), block)
        if "keras_hub" in block:
            pytest.importorskip("keras_hub")
        exec(compile(textwrap.dedent(block), name, "exec"), vars(page))


@pytest.mark.slow
def test_exporting_examples_run_on_tensorflow(tmp_path):
    pytest.importorskip("tf2onnx")
    succeeds("-c", "\n".join(EXPORTING), cwd=tmp_path, KERAS_BACKEND="tensorflow")


def test_no_block_escapes_under_another_name():
    fences = [re.findall(r"```(\w*)\n.*?```", file.read_text("utf-8"), re.DOTALL) for file in FILES]
    assert {kind for kinds in fences for kind in kinds} <= {"python", "sh", "toml"}


def test_the_install_without_tensorflow_names_every_other_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    command = re.search(r"pip install jax (.*?)export", (ROOT / "docs/index.md").read_text(), re.S)
    left_out = needed - {*re.findall(r"[\w-]+", command[1])}
    assert left_out == {
        "tensorflow",
        "tensorflow-datasets",
        "importlib-resources",
        "numpy",
        "scipy",
    }
