"""What makes a recipe a program: flags in, messages out, and an exit status."""

import io
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from keras_attn_recipes import cluster, flags
from keras_attn_recipes.folder import RunFolder

import keras
import tyro

import keras_attn as ka
from keras_attn import InputError

Options = TypeVar("Options")
Loaded = TypeVar("Loaded")

ANSWERS = {"auto": None, "yes": True, "no": False}
DECIMALS = {"auto": None, "point": ".", "comma": ","}


def run(recipe: Callable[[Options], None], options: type[Options]) -> None:
    """Parse the flags into a dataclass, and run the recipe on it. Bad input exits with 2."""
    parsed = tyro.cli(options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    typed = flags.note_typed(sys.argv)
    if getattr(parsed, "model", None) and (ignored := typed & flags.WARNED_UNDER_MODEL):
        names = ", ".join(map(flags.spell, sorted(ignored)))
        say(f"warning: --model skips training, so it ignores {names}.")
    try:
        with cluster.joined(parsed):
            recipe(parsed)
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"error: {str(error).rstrip('.')}.{_way_on(typed)}")
        sys.exit(1)
    except Exception as error:
        if not (isinstance(error, MemoryError) or ka.backend.is_out_of_memory(error)):
            raise
        say(f"error: {_too_little_memory(typed)}")
        sys.exit(1)
    except KeyboardInterrupt:
        say(f"\ninterrupted.{_way_on(typed)}")
        sys.exit(130)
    finally:
        RunFolder.release()


def _way_on(typed: set[str]) -> str:
    """Say what a run that was cut short has kept, and how to go on with it."""
    folder = RunFolder.in_use
    if folder is None or "model" in typed:
        return ""
    added = ["--out", str(folder.path)] * ("out" not in typed)
    added += ["--resume"] * ("resume" not in typed)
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


def read_inputs(options: Any) -> list[str] | None:
    """Read the texts of `--input`: a file's lines, a table's column or a folder's files."""
    if not options.input:
        return None
    column, header = getattr(options, "text", None), ANSWERS[getattr(options, "header", "auto")]
    return ka.data.read_corpus(
        options.input, None, text=column, header=header, encoding=options.encoding
    )


def count_skipped(problems: Iterable[str]) -> None:
    if count := len({*problems}):
        say(f"skipped {count:,} missing or unreadable photo{'s' * (count > 1)}")


def announce(model: keras.Model) -> None:
    frozen = getattr(model, "backbone", None)
    say(
        f"training {model.count_params() - (frozen.count_params() if frozen else 0):,} parameters "
        f"with {keras.backend.backend()} on {cluster.describe()}"
    )


def load_model(path: Any, expected: type[Loaded]) -> Loaded:
    """Open a `.keras` file that must hold a model of one class."""
    model = ka.load_model(path, compile=False)
    if not isinstance(model, expected):
        raise InputError(
            f"{path} holds a {type(model).__name__}, not a model that this recipe makes."
        )
    return model
