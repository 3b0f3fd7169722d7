"""What a GPU asks of every model: 16-bit policies, and steps that never wait for the host."""

import traceback

import keras
import numpy as np
import pytest

import keras_attn as ka
from tiny_models import CASES, compiled

# Compiling all of them thrice takes minutes, so `make test-all` does that for two.
MODELS = [
    pytest.param(name, marks=() if name in ("gan", "language_model") else pytest.mark.once)
    for name in ka.available("model")
]


def first_update(name, policy):
    keras.config.set_dtype_policy(policy)
    model, data = compiled(name)
    weights = model.trainable_weights or model.map.weights[:1]
    if model.trainable_weights and policy == "mixed_float16":
        for optimizer in getattr(model.optimizer, "both", [model.optimizer]):
            assert isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
            optimizer.initial_scale = 128  # Keras' own may overflow, and the step be skipped
            if optimizer.built:
                optimizer.dynamic_scale.assign(128)
    before = [np.array(weight.numpy()) for weight in weights]
    assert np.isfinite([*model.fit(*data, epochs=1, verbose=0).history.values()]).all()
    assert {weight.dtype for weight in weights} == {"float32"}
    moves = [(w.numpy() - old).ravel() for w, old in zip(weights, before, strict=True)]
    return model, np.concatenate(moves)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_step_in_16_bits_is_near_that_in_32(name):
    """Under float16 that shows too that every optimizer undoes its scaling of the loss."""
    expected = first_update(name, "float32")[1]
    for policy in ("mixed_bfloat16", "mixed_float16"):
        model, update = first_update(name, policy)
        assert np.linalg.norm(update - expected) < 0.2 * np.linalg.norm(expected), policy
        used = np.array(CASES[name].use(model))
        assert used.size and (used.dtype.kind == "U" or np.isfinite(used).all())


@pytest.mark.skipif(keras.backend.backend() != "torch", reason="a compiled step cannot")
@pytest.mark.parametrize("name", sorted({*CASES} - {"som", "competitive_learning"}))
def test_no_step_reads_a_value_on_the_host(name):
    import torch

    readers = {"item", "numpy", "cpu", "tolist", "__bool__", "__int__", "__float__", "__index__"}
    found = []

    def stack():
        return "".join(traceback.format_stack(limit=7))

    class Listening(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            # Keras itself reads the seed of each random draw.
            if function.__name__ in readers and "torch_seed_generator" not in stack():
                found.append(stack())
            return function(*args, **(kwargs or {}))

    model, data = compiled(name)
    model.fit(*data, verbose=0)
    batch = keras.tree.map_structure(keras.ops.convert_to_tensor, data)
    with Listening():
        model.train_step(batch)
    assert not found, found[0]
