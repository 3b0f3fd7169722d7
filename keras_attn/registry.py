"""The registry of plugins, which maps a kind and a name to a class."""

import warnings
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

import keras

from keras_attn.errors import InputError, check_choice

__all__ = ["KINDS", "available", "get", "lookup", "register"]

KINDS = (
    "score",
    "alignment",
    "position",
    "gan_loss",
    "gan_penalty",
    "lattice",
    "neighborhood",
    "layer",
    "model",
)

Class = TypeVar("Class", bound=type)

_plugins: dict[str, dict[str, type]] = {kind: {} for kind in KINDS}
_contracts: dict[str, type] = {"layer": keras.Layer, "model": keras.Model}


def contract(kind: str) -> Callable[[Class], Class]:
    """Declare the base class that every plugin of `kind` must have."""

    def declare(base: Class) -> Class:
        _contracts[kind] = base
        return base

    return declare


def register(kind: str, name: str, *, replace: bool = False) -> Callable[[Class], Class]:
    """Make a class available by name, and serializable by Keras.

    Args:
        kind: One of `KINDS`, such as `"score"` or `"alignment"`.
        name: The name by which users ask for the class.
        replace: Allow a name that is already registered, as a notebook cell that is run twice
            needs.

    Returns:
        A class decorator, which returns the class unchanged.

    Raises:
        InputError: If `kind` is unknown. The decorator raises it if the name or the class's name is
            taken and `replace` is false.
        TypeError: From the decorator, if the class does not subclass the base class of `kind`.
    """
    check_choice("kind", kind, KINDS)

    def add(plugin: Class) -> Class:
        base = _contracts.get(kind, object)
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise TypeError(f"Every {kind} must subclass {base.__name__}. Received: {plugin!r}")
        package = plugin.__module__.partition(".")[0]
        saved_name = f"{package}>{plugin.__name__}"
        # Keras would overwrite a taken name silently, and old files would load the wrong class.
        owners = {
            f"{kind} name {name!r}": _plugins[kind].get(name),
            f"class name {saved_name!r}": keras.saving.get_registered_object(saved_name),
        }
        for what, owner in owners.items():
            if owner not in (None, plugin) and not replace:
                raise InputError(
                    f"The {what} is already registered, by {owner.__module__}.{owner.__name__}. "
                    "Choose another, or pass `replace=True`."
                )
        _plugins[kind][name] = keras.saving.register_keras_serializable(package)(plugin)
        return plugin

    return add


def available(kind: str) -> list[str]:
    """List the registered plugins of one kind.

    Args:
        kind: One of `KINDS`, such as `"score"` or `"alignment"`.

    Returns:
        Their names, sorted.

    Raises:
        InputError: If `kind` is unknown.
    """
    check_choice("kind", kind, KINDS)
    return sorted(_plugins[kind])


def lookup(kind: str, name: str) -> type:
    """Find the class that is registered under a name.

    Args:
        kind: One of `KINDS`, such as `"score"` or `"alignment"`.
        name: The registered name.

    Returns:
        The class.

    Raises:
        InputError: If `kind` or `name` is unknown.
    """
    known = available(kind)
    if name not in known:
        raise InputError(
            f"Unknown {kind} {name!r}. Known: {', '.join(known)}. "
            "If it comes from a plugin, install that package or import its module first."
        )
    return _plugins[kind][name]


def get(kind: str, identifier: Any, **options: Any) -> Any:
    """Resolve a name, a saved config or an instance to a plugin.

    Args:
        kind: One of `KINDS`, such as `"score"` or `"alignment"`.
        identifier: A registered name, an instance, or the dict that Keras saved for one.
        **options: Arguments for the constructor, when `identifier` is a name.

    Returns:
        A new instance for a name or a config. An instance is returned unchanged.

    Raises:
        InputError: If `kind` or the name is unknown, a config needs a plugin that is not
            registered, or the instance is not of that kind.
    """
    check_choice("kind", kind, KINDS)
    if isinstance(identifier, str):
        return lookup(kind, identifier)(**options)
    if isinstance(identifier, dict):
        return restore(kind, identifier)
    base = _contracts.get(kind, object)
    if not isinstance(identifier, base):
        raise InputError(
            f"Expected a registered {kind} name or an instance of {base.__name__}. "
            f"Received: {identifier!r}"
        )
    return identifier


def restore(kind: str, saved: dict[str, Any]) -> Any:
    """Deserialize a plugin from its Keras config, with a clear error if it is not registered."""
    name = saved.get("registered_name") or ""
    if ">" in name and keras.saving.get_registered_object(name) is None:
        raise InputError(
            f"This model needs the {kind} plugin {name!r}. "
            f"Install or import {name.partition('>')[0]!r} before loading it."
        )
    return keras.saving.deserialize_keras_object(saved)


def load_plugins() -> None:
    """Import the modules that installed packages announce under `keras_attn.plugins`."""
    for point in entry_points(group="keras_attn.plugins"):
        try:
            point.load()
        except Exception as error:  # one broken plugin must not break the others
            warnings.warn(f"Could not load the plugin {point.value!r}: {error!r}", stacklevel=2)
