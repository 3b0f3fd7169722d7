"""What the model knows beside its weights: its vocabulary or schema, and how it searches."""

import json
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
DESCRIPTION = json.loads((FOLDER / "description.json").read_text("utf-8"))


def check_list(texts: Sequence) -> None:
    if isinstance(texts, str):  # whose characters would each be taken for a text
        raise TypeError(f"Expected a list of strings, such as [{texts!r}]. Received one string.")
