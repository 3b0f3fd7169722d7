"""Running an `LSTMCell` or a `GRUCell` over a padded sequence with cuDNN's fused kernel."""

import warnings
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Tensor

Recurrence = Callable[[Tensor, Tensor], Tensor]
"""From (T, B, D) inputs and their (T, B) mask to the (T, B, units) outputs."""

_LAYERS = {keras.layers.LSTMCell: keras.layers.LSTM, keras.layers.GRUCell: keras.layers.GRU}


def find_kernel(cell: keras.Layer, loop: Recurrence) -> Recurrence | None:
    """Return cuDNN's version of `loop`, if there is one with the same outputs and gradients.

    Which kernels exist depends on the backend, the dtype and the version of Keras, and some
    versions' have been wrong. So the two are compared once, on this device.
    """
    if type(cell) not in _LAYERS or not backend.can_use_cudnn():
        return None
    # Keras copies the weights into cuDNN's layout at each call, which no user can change.
    warnings.filterwarnings("ignore", "RNN module weights are not part of", module=r"keras\.")
    kernel = partial(_run, _stock_layer(cell))
    try:
        found = _outputs_and_gradients(kernel, cell)
    except Exception:  # each backend has its own errors for a kernel that it lacks
        return None
    # cuDNN multiplies in TF32, and a 16-bit loop rounds at every step.
    tolerance = 0.01 if cell.compute_dtype == "float32" else 0.05
    expected = _outputs_and_gradients(loop, cell)
    pairs = zip(found, expected, strict=True)
    if all(np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b) for a, b in pairs):
        return kernel
    warnings.warn(
        f"cuDNN does not give the results of {type(cell).__name__} with Keras {keras.__version__}, "
        "so a slower loop is used.",
        stacklevel=2,
    )
    return None


def _stock_layer(cell: keras.Layer) -> keras.Layer:
    """Return Keras' own layer, which knows each backend's kernel, around the cell's weights."""
    layer = _LAYERS[type(cell)](
        cell.units, return_sequences=True, use_cudnn=True, seed=0, dtype=cell.dtype_policy
    )
    layer.cell = cell
    return layer


def _run(layer: keras.Layer, inputs: Tensor, mask: Tensor) -> Tensor:
    """Run a kernel that takes no mask. A masked step repeats the output before it, or zeros.

    Each row's real steps are moved to its front, where padding cannot have changed them.
    """
    inputs, mask = ops.swapaxes(inputs, 0, 1), ops.cast(ops.swapaxes(mask, 0, 1), "int32")
    length = ops.shape(mask)[1]
    order = ops.argsort(ops.arange(length, dtype="int32") - length * mask, axis=1)
    outputs = layer(ops.take_along_axis(inputs, order[..., None], axis=1))
    after_zeros = ops.pad(outputs, ((0, 0), (1, 0), (0, 0)))
    steps_taken = ops.cumsum(mask, axis=1)
    return ops.swapaxes(ops.take_along_axis(after_zeros, steps_taken[..., None], axis=1), 0, 1)


def _outputs_and_gradients(recurrence: Recurrence, cell: keras.Layer) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    inputs = ops.cast(random.normal(size=(4, 3, cell.kernel.shape[0])), cell.compute_dtype)
    mask = ops.convert_to_tensor(np.arange(4)[:, None] < [4, 2, 0])

    def loss() -> tuple[Tensor, Tensor]:
        outputs = ops.cast(recurrence(inputs, mask), "float32")
        return ops.sum(ops.square(outputs)), outputs

    outputs, gradients = backend.differentiate(loss, cell.trainable_variables)
    return [ops.convert_to_numpy(x) for x in (outputs, *gradients)]
