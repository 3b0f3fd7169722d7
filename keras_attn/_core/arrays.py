"""NumPy's view of whatever a user passes, and of results that come in blocks."""

from typing import Any

import numpy as np
from keras import ops


def as_array(x: Any) -> np.ndarray:
    return ops.convert_to_numpy(x) if ops.is_tensor(x) else np.asarray(x)


class GrowingArray:
    """Collects the rows of many blocks in one buffer.

    A list of small arrays would fragment the heap. On PyTorch, the large tensors that each block
    frees could then not be reused, and memory would grow by their size with every block.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()

    def extend(self, block: Any, count: int) -> None:
        """Add the first `count` rows of an array or a tensor."""
        rows = as_array(block)[:count]
        self._element_type, self._row_shape = rows.dtype, rows.shape[1:]
        self._buffer += rows.tobytes()

    def result(self) -> np.ndarray:
        return np.frombuffer(self._buffer, self._element_type).reshape(-1, *self._row_shape)
