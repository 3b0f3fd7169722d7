"""The benchmarks' figures as Markdown and as a chart."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness import BACKENDS, Figure
from matplotlib import ticker
from matplotlib.figure import Figure as Picture

DOCS = Path(__file__).parent.parent / "docs"
_MARKS = {"jax": ("o", "#0072B2"), "tensorflow": ("s", "#E69F00"), "torch": ("D", "#009E73")}


def page(figures: Sequence[Figure], device: str, cores: str, versions: str) -> str:
    """A figure with no peer is a recipe's, and one with no column says what is missing."""
    parts = [
        f"Measured on {'' if device == 'CPU' else f'one {device} and '}{cores}, with {versions}.",
        _table([f for f in figures if f.peer], "Benchmark", "Beside"),
        _table([f for f in figures if f.column and not f.peer], "Recipe"),
        "\n".join(f"- {f.case}: {f.text}" for f in figures if not f.column),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(figures: Sequence[Figure], *headings: str) -> str:
    columns = list(dict.fromkeys(figure.column for figure in figures))
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for figure in figures:
        rows.setdefault((figure.case, figure.peer)[: len(headings)], {})[figure.column] = (
            figure.text
        )
    header = [*headings, *(BACKENDS.get(column, column) for column in columns)]
    body = [[*names, *(row.get(column, "") for column in columns)] for names, row in rows.items()]
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *body)]
    return "\n".join(lines) if rows else ""


def chart(figures: Sequence[Figure], path: Path) -> None:
    shown = [figure for figure in figures if figure.gain]
    cases = list(dict.fromkeys((figure.case, figure.peer) for figure in shown))
    picture = Picture(figsize=(8, 1 + 0.36 * len(cases)), dpi=150, layout="constrained")
    axes = picture.subplots()
    for place, (backend, (marker, colour)) in enumerate(_MARKS.items()):
        if own := [figure for figure in shown if figure.column == backend]:
            rows = [cases.index((f.case, f.peer)) + 0.2 * (place - 1) for f in own]
            gains = [figure.gain or 0 for figure in own]
            axes.scatter(gains, rows, 22, colour, marker=marker, label=BACKENDS[backend], zorder=3)
    axes.axvline(1, color="0.2", linewidth=0.8)
    for row in range(0, len(cases), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.set(xscale="log", ylim=(max(1, len(cases)) - 0.5, -0.5))
    axes.set_xlabel("times better than the peer")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.grid(axis="x", color="0.85", linewidth=0.5)
    axes.set_yticks(range(len(cases)), [case.replace("`", "") for case, _ in cases])
    peers = axes.secondary_yaxis("right")
    peers.set_yticks(range(len(cases)), [peer.replace("`", "") for _, peer in cases], color="0.4")
    for side in (axes, peers):
        side.tick_params(axis="y", length=0, labelsize=9)
    if shown:
        picture.legend(loc="outside upper center", ncols=3, frameon=False)
    picture.savefig(path)


def publish(folder: Path, kind: str) -> None:
    """Replace what stands between the page's two marks for a kind of machine."""
    shutil.copy(folder / "speed.png", DOCS / "images" / f"speed-{kind}.png")
    image = f"![Each benchmark's gain over its peer](images/speed-{kind}.png)"
    new = f"<!-- {kind} -->\n{image}\n\n{(folder / 'speed.md').read_text('utf-8')}\n<!-- end -->"
    file = DOCS / "speed.md"
    text = re.sub(f"(?s)<!-- {kind} -->.*?<!-- end -->", lambda _: new, file.read_text("utf-8"))
    file.write_text(text, encoding="utf-8")
