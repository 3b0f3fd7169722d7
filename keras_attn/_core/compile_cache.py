"""A model's compiled inference functions."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from threading import RLock

from keras_attn._core.types import Nest

Compiled = Callable[..., Nest]


class CompileCache:
    """Keeps the most recently used functions, where Keras does not look for weights to save.

    Threads take turns at them, under `lock`, since tracing a model changes its layers' state.
    """

    def __init__(self, size: int = 32) -> None:
        self._size = size
        self._functions: OrderedDict[Hashable, Compiled] = OrderedDict()
        self.lock = RLock()

    def get(self, key: Hashable, compile: Callable[[], Compiled]) -> Compiled:
        """Return the function that is kept under `key`, or else the one that `compile` makes."""
        with self.lock:
            if key not in self._functions:
                self._functions[key] = partial(self._in_turn, compile())
                if len(self._functions) > self._size:
                    self._functions.popitem(last=False)
            self._functions.move_to_end(key)
            return self._functions[key]

    def _in_turn(self, function: Compiled, *inputs: Nest) -> Nest:
        with self.lock:
            return function(*inputs)

    def clear(self) -> None:
        self._functions.clear()

    def __len__(self) -> int:
        return len(self._functions)
