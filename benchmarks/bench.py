"""Run the speed benchmarks, and write their table and chart. The machine should be idle."""

import json
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path

import attention_speed
import bench_report
import fine_tuning_speed
import gan_speed
import glimpse_speed
import growth_speed
import long_attention
import recipe_speed
import som_speed
import translation_speed
import tyro
from harness import Figure, Setup, Unmeasured, apart

BENCHMARKS: dict[str, Callable[[Setup], Iterator[Figure]]] = {
    "translator": translation_speed.training,
    "beam": translation_speed.beam_search,
    "map": som_speed.batch,
    "exact": som_speed.exact_products,
    "online": som_speed.online,
    "multi-head": attention_speed.multi_head,
    "blocks": long_attention.blocks,
    "block-memory": long_attention.block_memory,
    "generation": long_attention.generation,
    "fine-tuning": fine_tuning_speed.step,
    "concat": attention_speed.concat,
    "gan": gan_speed.step,
    "windows": attention_speed.windows,
    "glimpses": glimpse_speed.scaling,
    "map-memory": som_speed.memory,
    "growth": growth_speed.growth,
    "recipes": recipe_speed.recipes,
}
_VERSIONED = ("keras", "jax", "tensorflow", "torch", "fastersom", "torchsom", "minisom")


@dataclass(frozen=True)
class Options(Setup):
    only: tuple[str, ...] = tuple(BENCHMARKS)
    """Run these, and take the others' figures from --out."""
    publish: bool = False
    """Put the table and the chart in the docs too."""


def machine() -> dict[str, str]:
    import keras_attn as ka

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of an {(processor or [platform.machine()])[0]}"
    found = {package.name.lower(): package.version for package in distributions()}
    versions = ", ".join(f"{name} {found[name]}" for name in _VERSIONED if name in found)
    return {"device": ka.backend.device_name(), "cores": cores, "versions": versions}


def main(options: Options) -> None:
    if unknown := {*options.only} - {*BENCHMARKS}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Known: {', '.join(BENCHMARKS)}.")
    options.out.mkdir(parents=True, exist_ok=True)

    def kept(name: str) -> Path:
        return options.out / f"{name}.json"

    if options.only or not kept("machine").exists():
        kept("machine").write_text(json.dumps(apart(options.backends[0], machine)))
    for name in options.only:
        figures = []
        try:
            for figure in BENCHMARKS[name](options):
                print(f"{figure.case} [{figure.column}]: {figure.text}", file=sys.stderr)
                figures.append(asdict(figure))
        except Unmeasured as reason:
            figures.append(asdict(Figure(f"`{name}`", "", "", f"unmeasured: {reason}")))
        kept(name).write_text(json.dumps(figures))

    every = []
    for name in BENCHMARKS:
        if kept(name).exists():
            every += [Figure(**figure) for figure in json.loads(kept(name).read_text())]
    if missing := [f"`{name}`" for name in BENCHMARKS if not kept(name).exists()]:
        every.append(Figure(", ".join(missing), "", "", "not run"))
    where = json.loads(kept("machine").read_text())
    print(page := bench_report.page(every, **where))
    (options.out / "speed.md").write_text(page, encoding="utf-8")
    bench_report.chart(every, options.out / "speed.png")
    if options.publish:
        bench_report.publish(options.out, "cpu" if where["device"] == "CPU" else "gpu")


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
