"""The record of a run's command in `settings.json`, and `--config`, which repeats it."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from keras_attn_recipes._runner import flags

import keras

from keras_attn._core.owned_folder import file_checksum
from keras_attn._core.types import Config
from keras_attn.data.io.files import locate
from keras_attn.data.io.text import read_text
from keras_attn.errors import InputError

_PACKAGES = (
    "keras-attn",
    "keras",
    "jax",
    "tensorflow",
    "torch",
    "numpy",
    "keras-hub",
    "tokenizers",
)
_DATA = ("data", "validation", "test")
_NOT_REPEATED = ("out", "resume", "config")


def describe_run(recipe: str, options: Any) -> Config:
    """Return the command, the flags that were given, the other options, checksums and versions."""
    values = {
        field.name: _absolute(value) if field.name in flags.PATHS else value
        for field in fields(options)
        if field.name not in _NOT_REPEATED
        for value in [getattr(options, field.name)]
    }
    is_given = {x: flags.is_given(options, x) or flags.was_typed(f"no_{x}") for x in values}
    return {
        "command": shlex.join(["keras-attn", recipe, *sys.argv[1:]]),
        "directory": Path.cwd(),
        "flags": {name: value for name, value in values.items() if is_given[name]},
        "defaults": {name: value for name, value in values.items() if not is_given[name]},
        "files": _checksums(values.get(name) for name in _DATA),
        "versions": _versions(),
    }


def _checksums(sources: Iterable[Any]) -> dict[str, int]:
    """Return the checksum of each source that is a plain file."""
    paths = keras.tree.flatten([*sources])
    return {path: file_checksum(Path(path)) for path in paths if path and Path(path).is_file()}


def _absolute(source: Any) -> Any:
    if isinstance(source, tuple):
        return [*map(_absolute, source)]
    is_file = source and source != "-" and locate(source)[0].exists()
    return str(Path(source).absolute()) if is_file else source


def _versions() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def with_config(arguments: Sequence[str], options: Any, recipe: str) -> tuple[list[str], list[str]]:
    """Put the flags of any `--config` file before a command's own, which override them.

    Returns:
        The arguments, and notes on how this run differs from the recorded one.
    """
    words = [part for x in arguments for part in (x.split("=", 1) if x[:9] == "--config=" else [x])]
    if "--config" not in words[:-1]:
        return [*arguments], []
    path = Path(words[words.index("--config") + 1])
    saved = _read(path := path / "settings.json" if path.is_dir() else path, recipe)
    defaults = {field.name: field.default for field in fields(options)}
    as_json = json.loads(json.dumps(defaults, default=str))
    # A default that has changed since the run is given as a flag, so that the run is the same.
    chosen = {k: v for k, v in saved.get("defaults", {}).items() if v != as_json.get(k, v)}
    chosen |= {name.replace("-", "_"): value for name, value in saved["flags"].items()}
    if unknown := chosen.keys() - defaults.keys():
        raise InputError(f"{path} has {min(unknown)!r}, which is no flag of `keras-attn {recipe}`.")
    typed = {
        name.removeprefix("no_") if name not in defaults else name for name in flags.names(words)
    }
    left_out = typed | (set(options.for_new_model) if "init" in typed else set())
    added = [_as_flag(name, value) for name, value in chosen.items() if name not in left_out]
    then = {"backend": saved.get("backend"), **saved.get("versions", {})}
    now = {"backend": keras.backend.backend(), **_versions()}
    changed = [name for name in now if then.get(name) not in (None, now[name])]
    notes = [
        f"{path} was run with {name} {then[name]}, and this is {now[name]}" for name in changed
    ]
    recorded = saved.get("files", {})
    reused = _checksums(
        value for name, value in chosen.items() if name in _DATA and name not in typed
    )
    notes += [
        f"{file} has changed since the run of {path}"
        for file, checksum in reused.items()
        if recorded.get(file, checksum) != checksum
    ]
    return [*(word for flag in added for word in flag), *arguments], notes


def _read(path: Path, recipe: str) -> Config:
    """Read a run's `settings.json`, or a JSON object of flags."""
    try:
        saved = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"--config {path} is not JSON: {error}.") from error
    if not isinstance(saved, dict):
        raise InputError(f'--config {path} must hold flags by name, such as {{"epochs": 3}}.')
    if "recipe" not in saved:
        return {"flags": saved}
    if saved["recipe"] != recipe:
        raise InputError(f"--config {path} is of a run of `keras-attn {saved['recipe']}`.")
    if not isinstance(saved.get("flags"), dict):
        raise InputError(
            f"--config {path} is from version 0.1.0, which did not record a run's files."
        )
    return saved


def _as_flag(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flags.spell(name if value else f"no_{name}")]
    if isinstance(value, list):
        return [flags.spell(name), *map(str, value)]
    return [f"{flags.spell(name)}={value}"]
