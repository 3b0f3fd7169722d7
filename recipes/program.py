"""What makes a recipe a program: flags in, messages out, and an exit status."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from keras_attn_recipes import cluster

import keras
import tyro

from keras_attn import InputError

Options = TypeVar("Options")
Loaded = TypeVar("Loaded")

ANSWERS = {"auto": None, "yes": True, "no": False}


def run(recipe: Callable[[Options], None], options: type[Options]) -> None:
    """Parse the flags into a dataclass, and run the recipe on it. Bad input exits with 2."""
    parsed = tyro.cli(options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        with cluster.joined(parsed):
            recipe(parsed)
    except (InputError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        say("\ninterrupted. To go on from the last whole epoch, add --resume and the same --out.")
        sys.exit(130)


def say(message: str) -> None:
    """Report progress, on standard error."""
    print(message, file=sys.stderr, flush=True)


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
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a saved model, such as a run's model.keras.")
    try:
        model = keras.saving.load_model(path, compile=False)
    except Exception as error:  # Keras wraps the cause in a dump of the whole config
        cause: BaseException = error
        while cause.__context__ is not None and not isinstance(cause, InputError):
            cause = cause.__context__
        reason = str(cause) if isinstance(cause, InputError) else "it is not a whole .keras file."
        if missing := re.search(r"Could not locate (?:class|function) ('\w+')", str(cause)):
            reason = f"it needs {missing[1]}, which no installed plugin registers."
        raise InputError(f"{path} cannot be loaded: {reason}") from error
    if not isinstance(model, expected):
        raise InputError(f"{path} holds a {type(model).__name__}, which is for another recipe.")
    return model
