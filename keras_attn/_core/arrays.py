"""NumPy's view of whatever a user passes."""

from typing import Any

import numpy as np
from keras import ops


def as_array(x: Any) -> np.ndarray:
    return ops.convert_to_numpy(x) if ops.is_tensor(x) else np.asarray(x)
