"""A MkDocs hook that writes the command's reference from its own `--help`."""

import io
import sys
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points
from typing import Any
from unittest.mock import patch

from keras_attn_recipes import command

_MARK = "<!-- recipes -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    if _MARK not in markdown:
        return markdown
    points = entry_points(group="keras_attn.recipes")
    names = sorted(point.name for point in points if point.module.startswith("keras_attn_recipes."))
    names.append("export")
    return markdown.replace(_MARK, "\n".join(f"## {x}\n\n```text\n{_help(x)}```\n" for x in names))


def _help(name: str) -> str:
    with redirect_stdout(text := io.StringIO()), suppress(SystemExit), patch.object(sys, "argv"):
        command.main([name, "--help"])
    return text.getvalue()
