"""The error for mistakes that the caller can correct, and checks of arguments."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

__all__ = ["InputError"]


class InputError(ValueError):
    """A file, a name, a shape or a setting is wrong; the message says which, and why."""


def check_positive(**values: int | None) -> None:
    """Raise `InputError` for any value that is neither `None` nor a positive integer."""
    for name, value in values.items():
        is_integer = hasattr(value, "__index__") and not getattr(value, "ndim", 0)
        if value is not None and not (is_integer and value > 0):
            raise InputError(f"`{name}` must be a positive integer. Received: {value!r}")


def check_choice(name: str, value: object, choices: "tuple[object, ...]") -> None:
    """Raise `InputError` unless the value is one of `choices`."""
    if value not in choices:
        known = ", ".join(map(repr, choices))
        raise InputError(f"`{name}` must be one of {known}. Received: {value!r}")


def check_rate(**values: float) -> None:
    """Raise `InputError` for any fraction, such as a dropout rate, outside [0, 1)."""
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"`{name}` must be at least 0 and below 1. Received: {value!r}")


def check_seed(seed: int) -> None:
    """Raise `InputError` for a seed outside the range that all backends accept."""
    if not 0 <= seed < 2**30:
        raise InputError(f"`seed` must be from 0 to {2**30 - 1}. Received: {seed!r}")


def import_extra(module: str, extra: str, user: str) -> Any:
    """Import an optional dependency, or say which extra of the package `user` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise InputError(f"{user} needs {package}: install keras-attn[{extra}].") from error


def listed(names: Iterable[object], most: int = 20) -> str:
    """Join the first names for a message, and say how many are left out."""
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (
        f" and {len(shown) - most:,} more" if len(shown) > most else ""
    )
