"""A model's compiled inference functions."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from keras_attn._core.types import Nest

Compiled = Callable[..., Nest]


class CompileCache:
    """Keeps the most recently used functions, where Keras does not look for weights to save."""

    def __init__(self, size: int = 32) -> None:
        self._size = size
        self._functions: OrderedDict[Hashable, Compiled] = OrderedDict()

    def get(self, key: Hashable, compile: Callable[[], Compiled]) -> Compiled:
        """Return the function that is kept under `key`, or else the one that `compile` makes."""
        if key not in self._functions:
            self._functions[key] = compile()
            if len(self._functions) > self._size:
                self._functions.popitem(last=False)
        self._functions.move_to_end(key)
        return self._functions[key]

    def clear(self) -> None:
        self._functions.clear()

    def __len__(self) -> int:
        return len(self._functions)
