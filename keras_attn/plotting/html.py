"""The frame and the tables that the package's web pages share."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from keras_attn._core.types import FilePath

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.7 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2430; background: white }}
h1 {{ font-size: 1.4rem; margin: 0 }}
h2 {{ font-size: 1.1rem; margin: 2rem 0 0 }}
p, th {{ color: #566070; font-size: .9rem }}
table {{ border-collapse: collapse; display: block; overflow-x: auto }}
th, td {{ text-align: start; vertical-align: baseline; padding: .4rem 1rem .4rem 0;
  border-bottom: 1px solid #e2e6ec }}
td[dir] {{ overflow-wrap: anywhere; width: 100% }}
td span, mark {{ border-radius: 3px; padding: 2px 1px }}
mark {{ color: inherit; padding: 2px 4px }}
mark small {{ font-size: .7rem; font-weight: 600; margin-inline-start: .4em }}
.numbers :is(th, td):not(:first-child) {{ text-align: end; padding: .3rem .8rem;
  font-variant-numeric: tabular-nums }}
.wrong {{ color: #b3261e; font-weight: 600 }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def write_page(title: str, parts: Iterable[str], path: FilePath | None) -> str:
    """Return a self-contained page of HTML parts, and save it if there is a path."""
    page = _PAGE.format(title=title, body="\n".join(parts))
    if path is not None:
        Path(path).write_text(page, encoding="utf-8")
    return page


def table(names: Sequence[object], rows: Iterable[Iterable[str]], kind: str = "texts") -> str:
    """Join rows of cells from `cell` under a row of names."""
    head = "".join(f"<th>{escape(str(name))}" for name in names)
    lines = (f"<tr>{''.join(row)}" for row in rows)
    return "\n".join([f'<table class="{kind}">', f"<tr>{head}</tr>", *lines, "</table>"])


def cell(value: object, attributes: str = "") -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"<td{attributes and ' '}{attributes}>{escape(text)}"


def blue(strength: float) -> str:
    return f"rgba(66,146,230,{0.7 * strength:.2f})"
