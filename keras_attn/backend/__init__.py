"""The few things that `keras.ops` cannot say. No other package names a backend.

Each backend's module gives the same names:

- `SEED_DTYPE`: the dtype of a seed tensor.
- `HAS_XLA`: whether `jit_compile=True` means XLA, which needs no C compiler on the machine.
- `EXPORTS_ANY_LENGTH`: whether an exported loop keeps a length that is left open.
- `scan(step, carry, xs)`: a differentiable loop over the first axis of `xs`, where
  `step(carry, x)` gives `(carry, y)`. Returns the last carry and the stacked `y`.
- `scan_in_turn(step, carry, xs)`: `scan` for large steps, of which at most two may run at once.
- `barrier(nest)`: the same tensors, of which none is used until all are computed, and likewise
  their gradients. TensorFlow would otherwise run independent loops side by side, in more memory.
- `map_recomputing(function, blocks, shared)`: stacks `function(block, shared)` over the first axis
  of `blocks`. Both are dicts of tensors. The gradient runs each call again, and keeps nothing.
- `compile_inference(function, layer, loops=False)`: `function`, compiled, reading `layer`'s
  current weights. It takes tensors or arrays. `loops` says that it is a long loop of small steps,
  which repays a full compiler.
- `differentiate_each(function, groups, state=())`: where `function()` gives `(losses, extras)`,
  gives the extras and each loss's gradients at its own group of variables. `state` lists every
  other variable that it reads or assigns inside a step.
- `input_gradient(function, x)`: the gradient of a scalar at `x`, itself differentiable.
- `without_gradients(function)`: `function()`, as a constant.
- `apply_gradients(optimizer, gradients, variables)`: one update.
- `when(condition, function, state)`: runs `function()`, which may assign to the variables of
  `state`, if a scalar tensor is true.
- `train_step` and `test_step`: Keras' two methods, for a model that has a
  `stateful_step(data, is_training)`, which assigns to variables and returns the logs.
- `argmax(x)`: the first index of the last axis' greatest float. Keras' own has no ONNX form. To
  compare `x` with its maximum is no substitute: a compiler may compute it twice, and round apart.
- `is_traced(x)`: whether a tensor is being compiled, and so has no values yet.
- `exact_einsum(formula, a, b)`: a product in true float32, where a GPU would use TF32.
- `fused_dtypes()`: those in which `fused_attention` runs, with its scores in float32.
- `fused_attention(query, key, value, *, mask, scale, is_causal)`: `ops.dot_product_attention`, by
  the fastest kernel that can take these arguments.
- `has_flash_attention(dtype)`: whether that kernel works without holding all the scores.
- `can_use_cudnn()`: whether a cuDNN recurrent kernel may be called at this point.
- `is_out_of_memory(error)`: whether an exception says that the device's memory ran out.
- `gpu_conditions()`: a context in which a CPU imposes what a GPU would. See `testing`.
- `comparable_noise()`: a context in which a seed gives the same numbers with XLA as without.
- `keep_compilations(folder)`: lets later processes reuse compiled programs, if the backend can.
- `prompt_epochs()`: a context for `fit`, in which no epoch ends by waiting for its input pipeline.
- `prepare_onnx()`: teaches the converter to ONNX the operations that it lacks.
- `device_name()`: where the computation runs, in words.
- `compiles_each_shape()`: whether every new batch shape costs a compilation.

These are the same on every backend:

- `differentiate(function, variables, state=())`: `differentiate_each` for one loss and one group.
- `without_cudnn()`: a context for what cuDNN cannot do: second derivatives, and exporting.
- `cudnn_is_allowed()`: whether the program is outside that context.
- `call_on_tensorflow(function, model, *arguments)`: calls a function there, in order to export.
- `hide_gpus_from_tensorflow()`: leaves the card to JAX or PyTorch while TensorFlow reads data.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import keras

from keras_attn._core.types import Nest, Tensor, Variables
from keras_attn.backend._handing_over import call_on_tensorflow as call_on_tensorflow
from keras_attn.backend._shared import cudnn_is_allowed as cudnn_is_allowed
from keras_attn.backend._shared import hide_gpus_from_tensorflow as hide_gpus_from_tensorflow
from keras_attn.backend._shared import without_cudnn as without_cudnn

_NAME = keras.backend.backend()
if _NAME not in ("jax", "tensorflow", "torch"):
    raise ImportError(f"keras_attn runs on TensorFlow, JAX and PyTorch, not on {_NAME!r}.")
_module = import_module(f"{__name__}._{_NAME}")


def differentiate(
    function: Callable[[], tuple[Tensor, Nest]], variables: Variables, state: Variables = ()
) -> tuple[Nest, list[Tensor]]:
    def listed() -> tuple[list[Tensor], Nest]:
        loss, extras = function()
        return [loss], extras

    extras, (gradients,) = _module.differentiate_each(listed, [variables], state)
    return extras, gradients


def __getattr__(name: str) -> Any:
    if name == "replicas":  # the name under which version 0.1.0 published `part`
        return import_module(f"{__name__}.distributed")
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_module, name)
