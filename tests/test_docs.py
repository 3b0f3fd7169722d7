"""Every Python block of the README, the docs and the docstrings runs."""

import re
import sys
import textwrap
import types
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attn as ka

ROOT = Path(__file__).parents[1]
FILES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("keras_attn/**/*.py")]
BLOCKS = {
    str(file.relative_to(ROOT)): blocks
    for file in sorted(FILES)
    if (blocks := re.findall(r"```python\n(.*?)```", file.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.once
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
        exec(compile(textwrap.dedent(block), name, "exec"), vars(page))
