"""Making sure that every flag acts, and naming flags in messages."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from keras import tree

from keras_attn.data.io.tfds import is_tfds
from keras_attn.errors import InputError

Idle = dict[str, str]
"""Options that would do nothing, each with the rest of a sentence that says why."""

PATHS = (
    "data",
    "validation",
    "test",
    "input",
    "future",
    "score_pairs",
    "images",
    "model",
    "init",
    "backbone",
    "features",
    "encoder",
    "embeddings",
    "stop_words",
)
"""The options that may name files or folders to read."""
_SOURCES = ("data", "validation", "test", "input", "score_pairs")
_LISTS = {
    "drop",
    "type",
    "where",
    "weight",
    "banned",
    "stop",
    "target",
    "known",
    "series",
    "time",
    "quantiles",
}
# --data and --resume are here because they have an error of their own.
_EVERY_MODEL_RUN = {
    *_SOURCES,
    "out",
    "model",
    "seed",
    "encoding",
    "distribute",
    "resume",
    "init",
    "config",
}
# Programs written for version 0.1.0 pass these with --model, and get a warning instead.
WARNED_UNDER_MODEL = {"epochs", "learning_rate", "limit", "units", "cell", "dropout", "tokens"}
WARNED_UNDER_MODEL |= {"attention", "score", "alignment", "copy", "loss", "lattice", "shape"}

ANSWERS = {"auto": None, "yes": True, "no": False}
DECIMALS = {"auto": None, "point": ".", "comma": ","}
# Where a flag and its values have other names than the library's argument.
_ARGUMENTS = {"num_layers": "layers", "num_heads": "heads", "column": "label", "folder": "out"}
_ARGUMENTS |= {"types": "type", "text": "columns", "targets": "target"}
_VALUES = {"True": "yes", "False": "no", '"."': "point", '","': "comma"}
_VALUES |= {'"multi"': "multi", '"regression"': "regression"}

_typed: set[str] = set()


def names(arguments: Sequence[str]) -> set[str]:
    """Return the flags of a command line, as names of options."""
    return {x[2:].partition("=")[0].replace("-", "_") for x in arguments if x.startswith("--")}


def note_typed(arguments: Sequence[str]) -> set[str]:
    """Remember which flags a command line has, and give their `names`."""
    _typed.clear()
    _typed.update(names(arguments))
    return {*_typed}


def join_repeats(arguments: Sequence[str]) -> list[str]:
    """Read `--drop a --drop b` as `--drop a b`. The parser would keep only the last."""
    groups: list[list[str]] = [[]]
    lists: dict[str, list[str]] = {}
    current = groups[0]
    for word in arguments:
        flag, is_joined, value = word.partition("=")
        if not word.startswith("--"):
            current.append(word)
        elif flag in lists:
            current = lists[flag]
            if len(current) == 1:  # which may be --drop=a
                current[:] = current[0].split("=", 1)
            current += [value] if is_joined else []
        else:
            groups.append(current := [word])
            lists |= {flag: current} if flag[2:] in _LISTS else {}
    return [word for group in groups for word in group]


def spell(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def is_changed(options: Any, name: str) -> bool:
    """Tell whether a recipe has this option, with another value than its default."""
    return any(x.name == name and getattr(options, name) != x.default for x in fields(options))


def was_typed(name: str) -> bool:
    return name in _typed


def not_given(options: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults of those options that the user has left alone."""
    return {name: x for name, x in defaults.items() if not is_given(options, name)}


def is_given(options: Any, name: str) -> bool:
    return was_typed(name) or is_changed(options, name)


def sources(options: Any, names: Iterable[str] = _SOURCES) -> list[str]:
    """Return the files, folders and data sets that some options name."""
    values = (getattr(options, name, None) for name in names)
    return [str(x) for x in tree.flatten(list(values)) if x]


def unless(acts: object, reason: str, *names: str) -> Idle:
    """Name options as idle, unless a condition holds."""
    return {} if acts else dict.fromkeys(names, reason)


def idle_in_any_recipe(options: Any, with_model: Sequence[str] | None) -> Idle:
    """Find the flags of training under `--model`, and those about files that are not given.

    Args:
        options: A recipe's.
        with_model: The recipe's own options that act under `--model`. `None` lets all pass.
    """
    given = sources(options)
    files = [source for source in given if not Path(source).is_dir()]
    idle = unless(given, "no file is read", "encoding", "fine", "unit")
    idle |= unless(files, "no table is read", "label", "text", "pair", "drop", "columns", "type")
    idle |= unless(not all(map(is_tfds, files)), "no table is read", "header", "decimal")
    if options.init:
        idle |= dict.fromkeys(options.for_new_model, "the model of --init has its own")
    if options.model and with_model is not None:
        acting = {*_EVERY_MODEL_RUN, *WARNED_UNDER_MODEL, *with_model}
        others = (field.name for field in fields(options) if field.name not in acting)
        idle |= dict.fromkeys(others, "--model skips training")
        idle |= unless(not getattr(options, "test", None), "--test is scored", "validation")
    return idle


def refuse_idle(options: Any, idle: Mapping[str, str]) -> None:
    """Refuse any of these options that is not at its default.

    A run that is resumed must repeat the flags that it started with, so it is let through.
    """
    if options.resume and options.out and (options.out / "settings.json").exists():
        return
    for name, reason in idle.items():
        if is_changed(options, name) and not (options.model and name in WARNED_UNDER_MODEL):
            flag = spell(f"no_{name}" if getattr(options, name) is False else name)
            raise InputError(f"{flag} would do nothing, because {reason}. Leave it out.")


def name_flags(message: object, options: Any) -> str:
    """Turn the Python arguments in a message of the library, such as `header=False`, into flags."""
    known = {field.name for field in fields(options)}

    def as_flag(found: re.Match[str]) -> str:
        name = found[1] if found[1] in known else _ARGUMENTS.get(found[1], "")
        if name not in known:
            return found[0]
        return f"{spell(name)} {_VALUES.get(found[2], found[2])}" if found[2] else spell(name)

    return re.sub(r"`(\w+)(?:=([^`]+))?`", as_flag, str(message))
