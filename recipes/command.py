"""The `keras-attn` command: finds a recipe by name, and imports only that one."""

import ast
import gc
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points, version
from importlib.util import find_spec
from pathlib import Path

_EXPORT = EntryPoint("export", "keras_attn_recipes.export:main", "")


def main(arguments: Sequence[str] | None = None) -> None:
    name, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    recipes = {point.name: point for point in entry_points(group="keras_attn.recipes")}
    commands = {**recipes, "export": _EXPORT}
    if name in ("-h", "--help"):
        print(_usage(commands))
    elif name == "--version":
        print(version("keras-attn"))
    elif name == "list":
        _list_plugins(recipes)
    elif name in commands:
        sys.argv = [f"keras-attn {name}", *flags]
        try:
            _load(commands[name])()
        except KeyboardInterrupt:  # while Keras loads, before the recipe can say more
            sys.exit(130)
    else:
        known = ", ".join(["export", "list", *sorted(recipes)])
        print(f"error: Unknown recipe {name!r}. Known: {known}.", file=sys.stderr)
        sys.exit(2)


def _load(command: EntryPoint) -> Callable[[], None]:
    """Import a recipe. Its modules live to the end, so looking for garbage in them wastes time."""
    if "keras" in sys.modules:  # this is a caller's process, whose own objects may yet be garbage
        return command.load()
    gc.disable()
    try:
        return command.load()
    finally:
        gc.freeze()
        gc.enable()


def _usage(recipes: dict[str, EntryPoint]) -> str:
    summaries = {name: _summary(point) for name, point in sorted(recipes.items())}
    summaries["list"] = "Show every registered plugin."
    rows = "\n".join(f"  {name:<16}{summary}" for name, summary in summaries.items())
    return (
        f"usage: keras-attn RECIPE [FLAGS]\n\n{rows}\n\n"
        "`keras-attn RECIPE --help` lists a recipe's flags. KERAS_BACKEND picks the backend."
    )


def _summary(point: EntryPoint) -> str:
    """Read the first line of a recipe's docstring, without the seconds that importing takes."""
    try:
        source = Path(find_spec(point.module).origin).read_bytes()  # type: ignore[union-attr, arg-type]
        return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    except Exception:  # one broken recipe must not hide the others
        return "(cannot be read)"


def _list_plugins(recipes: dict[str, EntryPoint]) -> None:
    from keras_attn import registry

    names = {kind: registry.available(kind) for kind in registry.KINDS}
    for kind, known in {**names, "recipe": sorted(recipes)}.items():
        if known:
            print(f"{kind}: {', '.join(known)}")
