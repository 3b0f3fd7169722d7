"""What makes a recipe a program: flags in, messages out, and an exit status."""

import io
import shlex
import sys
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from keras_attn_recipes._runner import cluster, flags
from keras_attn_recipes._runner.folder import RunFolder
from keras_attn_recipes._runner.record import with_config

import tyro

import keras_attn as ka
from keras_attn.errors import InputError

Options = TypeVar("Options")
CACHE = Path("~/.cache/keras-attn")


def run(recipe: Callable[[Options], None], options: type[Options], name: str) -> None:
    """Parse the flags into a dataclass, and run the recipe on it. Bad input exits with 2."""
    try:
        arguments, notes = with_config(sys.argv[1:], options, name)
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    parsed = tyro.cli(options, args=flags.join_repeats(arguments))
    for note in notes:
        say(f"warning: {note}.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    say_once = cache(say)  # Python shows a warning again for each line that gives rise to it
    warnings.showwarning = lambda message, *_, **__: say_once(
        f"warning: {flags.name_flags(message, parsed)}"
    )
    typed = flags.note_typed(arguments)
    if getattr(parsed, "model", None) and (ignored := typed & flags.WARNED_UNDER_MODEL):
        names = ", ".join(map(flags.spell, sorted(ignored)))
        say(f"warning: --model skips training, so it ignores {names}.")
    ka.backend.keep_compilations(CACHE.expanduser())
    try:
        with cluster.joined(parsed):
            recipe(parsed)
    except InputError as error:
        say(f"error: {flags.name_flags(error, parsed)}")
        sys.exit(2)
    except OSError as error:
        say(f"error: {str(error).rstrip('.')}.{_how_to_resume(typed)}")
        sys.exit(1)
    except Exception as error:
        if not (isinstance(error, MemoryError) or ka.backend.is_out_of_memory(error)):
            raise
        say(f"error: {_too_little_memory(typed)}")
        sys.exit(1)
    except KeyboardInterrupt:
        say(f"\ninterrupted.{_how_to_resume(typed)}")
        sys.exit(130)
    finally:
        RunFolder.release()


def _how_to_resume(typed: set[str]) -> str:
    """Say what a run that was cut short has kept, and how to go on with it."""
    folder = RunFolder.in_use
    if folder is None or "model" in typed:
        return ""
    added = [] if "out" in typed else ["--out", str(folder.path)]
    added += [] if "resume" in typed else ["--resume"]
    command = shlex.join(["keras-attn", folder.name, *sys.argv[1:], *added])
    model = folder.path / "model.keras"
    kept = f"{model} holds the last good model." if model.exists() else "No epoch was saved yet."
    return f" {kept} To go on: {command}"


def _too_little_memory(typed: set[str]) -> str:
    advice = "There is not enough memory. Lower --batch-size, or give less data or a smaller model."
    folder = RunFolder.in_use
    if folder is None or "model" in typed or not (folder.path / "model.keras").exists():
        return advice
    return f"{advice} {folder.path / 'model.keras'} is kept, so give the new run another --out."


def say(message: str) -> None:
    """Report progress, on standard error."""
    print(message, file=sys.stderr, flush=True)


def load_model(path: Path, expected: type | tuple[type, ...], compile: bool = False) -> Any:
    """Open a `.keras` file that must hold a model of one class."""
    model = ka.load_model(path, compile=compile)
    if not isinstance(model, expected):
        kind = type(model).__name__
        raise InputError(f"{path} holds a {kind}, which is another recipe's model.")
    return model
