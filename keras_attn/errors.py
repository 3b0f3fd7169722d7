"""The error for whatever the caller can put right."""

__all__ = ["InputError"]


class InputError(ValueError):
    """A file, a name, a shape or a setting is wrong; the message says which, and why."""


def check_positive(**values: int | None) -> None:
    """Refuse any size that is given and is not a positive whole number."""
    for name, value in values.items():
        if value is not None and not (hasattr(value, "__index__") and value > 0):
            raise InputError(f"`{name}` must be a positive integer. Received: {value!r}")


def check_choice(name: str, value: object, choices: "tuple[object, ...]") -> None:
    """Refuse a value that is none of `choices`."""
    if value not in choices:
        known = ", ".join(map(repr, choices))
        raise InputError(f"`{name}` must be one of {known}. Received: {value!r}")


def check_rate(**values: float) -> None:
    """Refuse any rate outside [0, 1)."""
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"`{name}` must be at least 0 and below 1. Received: {value!r}")


def check_seed(seed: int) -> None:
    """Refuse a seed that some backend cannot take."""
    if not 0 <= seed < 2**30:
        raise InputError(f"`seed` must be from 0 to {2**30 - 1}. Received: {seed!r}")
