"""Renaming a layer or its sublayers without changing the paths of its weights in saved files."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def stored_as(class_name: str | None = None, **attributes: str) -> Callable[[Class], Class]:
    """Keep the names under which Keras stores a layer's weights.

    Keras names a sublayer's weights after the attribute that holds it or, inside a list, after
    its class. Files that users have saved fix both.

    Args:
        class_name: The stored name of the class.
        **attributes: For each stored name of an attribute, its name in the code.
    """

    def keep_names(cls: Any) -> Any:
        cls.__name__ = class_name or cls.__name__
        for stored, current in attributes.items():
            setattr(cls, stored, property(attrgetter(current)))
        if attributes:  # Keras finds sublayers through `dir`, so it must see only the stored names
            list_names, hidden = cls.__dir__, set(attributes.values())
            cls.__dir__ = lambda self: [name for name in list_names(self) if name not in hidden]
        return cls

    return keep_names
