"""What makes a recipe a program: flags in, messages out, and an exit status."""

import io
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from keras_attn_recipes import cluster
from keras_attn_recipes.folder import RunFolder

import keras
import tyro

import keras_attn as ka
from keras_attn import InputError

Options = TypeVar("Options")
Loaded = TypeVar("Loaded")

ANSWERS = {"auto": None, "yes": True, "no": False}
DECIMALS = {"auto": None, "point": ".", "comma": ","}
_ONLY_FOR_TRAINING = {"epochs", "learning-rate", "limit", "units", "cell", "dropout", "tokens"}
_ONLY_FOR_TRAINING |= {"attention", "score", "alignment", "copy", "loss", "lattice", "shape"}


def run(recipe: Callable[[Options], None], options: type[Options]) -> None:
    """Parse the flags into a dataclass, and run the recipe on it. Bad input exits with 2."""
    parsed = tyro.cli(options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    flags = {flag.partition("=")[0][2:] for flag in sys.argv if flag.startswith("--")}
    if getattr(parsed, "model", None) and (ignored := sorted(flags & _ONLY_FOR_TRAINING)):
        say(f"warning: --model skips training, so it ignores --{', --'.join(ignored)}.")
    try:
        with cluster.joined(parsed):
            recipe(parsed)
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    except (OSError, MemoryError) as error:
        lacks = "There is not enough memory. Give less data, or a smaller model or batch"
        cause = lacks if isinstance(error, MemoryError) else str(error).rstrip(".")
        say(f"error: {cause}.{_way_on(flags)}")
        sys.exit(1)
    except KeyboardInterrupt:
        say(f"\ninterrupted.{_way_on(flags)}")
        sys.exit(130)
    finally:
        RunFolder.release()


def _way_on(flags: set[str]) -> str:
    """Say what a run that was cut short has kept, and how to go on with it."""
    folder = RunFolder.in_use
    if folder is None or "model" in flags:
        return ""
    added = ["--out", str(folder.path)] * ("out" not in flags)
    added += ["--resume"] * ("resume" not in flags)
    command = shlex.join(["keras-attn", folder.name, *sys.argv[1:], *added])
    model = folder.path / "model.keras"
    kept = f"{model} holds the last good model." if model.exists() else "No epoch was saved yet."
    return f" {kept} To go on: {command}"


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
