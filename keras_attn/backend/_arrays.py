"""For the backends that want tensors, where JAX takes NumPy's arrays as they are."""

from collections.abc import Callable

from keras import ops, tree

from keras_attn._core.types import Nest


def taking_arrays(function: Callable[..., Nest]) -> Callable[..., Nest]:
    return lambda *inputs: function(*tree.map_structure(ops.convert_to_tensor, inputs))
